// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a signal handler can take completion events, whichever verb it
 *   interrupts; and unless the program asks, none of those takes a mutex
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "helpers.h"

static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_qp *qp;
static volatile int interrupting, locks, events;

/* The worst moment for a signal is while the library has a mutex. */
int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	static int (*real)(pthread_mutex_t *mutex);
	int ret;

	if (!real)
		real = dlsym(RTLD_NEXT, "pthread_mutex_lock");
	ret = real(mutex);
	if (interrupting) {
		locks++;
		raise(SIGIO);
	}
	return ret;
}

/* A send on a QP in the error state completes at once. */
static void make_event(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_SEND }, *bad;
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) > 0)
		;
	T_OK(ibv_req_notify_cq(cq, 0));
	T_OK(ibv_post_send(qp, &wr, &bad));
}

static void take_event(int signal)
{
	int saved_errno = errno, was_interrupting = interrupting;
	struct ibv_cq *named;
	void *unused;

	interrupting = false;
	T_OK(ibv_get_cq_event(channel, &named, &unused));
	ibv_ack_cq_events(named, 1);
	events++;
	make_event();
	interrupting = was_interrupting;
	errno = saved_errno;
}

int main(void)
{
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	struct t_device device = t_plug("rxe", 0);
	static struct ibv_mr *mrs[40];
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct t_link link;
	size_t i;

	/* DPDK sets this for programs that know nothing of it */
	T_OK(setenv("MLX5_DEVICE_FATAL_CLEANUP", "1", 1));
	context = t_open(device.name);
	pd = T_CHECK(ibv_alloc_pd(context));
	channel = T_CHECK(ibv_create_comp_channel(context));
	cq = T_CHECK(ibv_create_cq(context, 64, NULL, channel, 0));
	qp = t_create_qp(pd, cq, IBV_QPT_RC);
	link = t_connect(&device, qp, t_create_qp(pd, cq, IBV_QPT_RC));
	T_OK(ibv_modify_qp(qp, &error, IBV_QP_STATE));
	signal(SIGIO, take_event);
	make_event();

	interrupting = true;
	raise(SIGIO);
	for (i = 0; i < T_COUNT(mrs); i++)
		mrs[i] = T_CHECK(ibv_reg_mr(pd, mrs, sizeof(mrs), 0));
	for (i = 0; i < T_COUNT(mrs); i++)
		T_OK(ibv_dereg_mr(mrs[i]));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
	interrupting = false;

	T_CHECK(events);
	if (!getenv("RDMAV_ALLOW_DISASSOC_DESTROY"))
		T_EQUAL(locks, 0);
	t_disconnect(&link);
	_exit(0);
}
