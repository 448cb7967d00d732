// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: with the variable set, a removal that waits ends the waits for
 *   completions and closes idle contexts, though no event is read
 * Cases: rxe-wait siw-wait
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

#include "cm.h"

static struct t_device device;

static int count_threads(void)
{
	struct stat task;

	T_OK(stat("/proc/self/task", &task));
	return task.st_nlink - 2;
}

static void use_and_leave(void)
{
	T_OK(rdma_destroy_id(t_bound_id(NULL, &device, RDMA_PS_TCP)));
}

/* The removal cannot end while the context is open. */
static void remove_idle(struct t_usage before)
{
	t_unplug(&device);
	t_await_unplug(&device);
	while (!T_TSAN && count_threads() > 1)
		usleep(10000);
	t_check_usage(before);
}

static void idle_context(void)
{
	struct t_usage before = t_usage();
	int round;

	for (round = 0; round < 2; round++) {
		use_and_leave();
		remove_idle(before);
		t_replug(&device);
	}
}

static int receive(struct rdma_cm_id *id)
{
	struct ibv_sge none = {};
	struct ibv_wc wc;

	T_OK(rdma_post_recvv(id, NULL, &none, 1));
	T_EQUAL(rdma_get_recv_comp(id, &wc), 1);
	return wc.status;
}

/* librdmacm is not told of the QP's end, and must not flush it. */
static struct rdma_cm_id *lose_qp(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);

	attr.send_cq = T_CHECK(ibv_create_cq(id->verbs, 1, NULL, NULL, 0));
	attr.recv_cq = attr.send_cq;
	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(ibv_destroy_qp(id->qp));
	T_OK(ibv_destroy_cq(attr.send_cq));
	return id;
}

static void blocked_receive(void)
{
	struct t_pair pair = { .from = &device };
	struct t_usage before = t_usage();
	struct rdma_cm_id *other = lose_qp();
	struct t_call call;

	t_advance(&pair, T_ESTABLISHED);
	t_block(&call, receive, pair.server);
	t_remove(&device);
	T_EQUAL(t_finish(&call, 1), IBV_WC_WR_FLUSH_ERR);
	T_OK(rdma_destroy_id(other));
	t_close_pair(&pair);
	t_await_unplug(&device);
	t_check_usage(before);
}

/* The device seems to have left sysfs, but is as good as ever. */
static void changed_root(void)
{
	struct t_pair pair = { .from = &device };
	int root = open("/", O_PATH);

	t_advance(&pair, T_ESTABLISHED);
	T_OK(chroot("/dev"));
	sleep(1);
	T_OK(fchdir(root));
	T_OK(chroot("."));
	t_exchange(pair.client, pair.server);
	t_close_pair(&pair);
}

static void main_ends_its_thread(void)
{
	/* The sanitizer's thread would keep the process alive. */
	if (T_TSAN)
		return;
	use_and_leave();
	T_CHECK(T_TSAN || count_threads() == 2);
	pthread_exit(NULL);
}

static void use_in_child(void *unused)
{
	T_CHECK(T_TSAN || count_threads() == 1);
	use_and_leave();
	T_CHECK(T_TSAN || count_threads() == 2);
	/* The sanitizer's leak check would look for the parent's threads */
	_exit(0);
}

static void forked(void)
{
	use_and_leave();
	t_wait(t_spawn(use_in_child, NULL));
}

static void variable_off(void)
{
	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "0", 1));
	use_and_leave();
	T_CHECK(T_TSAN || count_threads() == 1);
}

static void alias_only(void)
{
	T_OK(unsetenv("RDMAV_ALLOW_DISASSOC_DESTROY"));
	T_OK(setenv("MLX5_DEVICE_FATAL_CLEANUP", "1", 1));
	use_and_leave();
	T_CHECK(T_TSAN || count_threads() == 1);
}

/* The signal's default action would end the process if the thread took it. */
static void signals_stay_pending(void)
{
	sigset_t set;

	use_and_leave();
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	T_OK(pthread_sigmask(SIG_BLOCK, &set, NULL));
	T_OK(kill(getpid(), SIGUSR1));
	usleep(300000);
	T_EQUAL(sigwaitinfo(&set, NULL), SIGUSR1);
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(idle_context),
		T_PART(blocked_receive),
		T_PART(changed_root),
		T_PART(main_ends_its_thread),
		T_PART(forked),
		T_PART(variable_off),
		T_PART(alias_only),
		T_PART(signals_stay_pending),
		{},
	};

	t_require_guest();
	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
