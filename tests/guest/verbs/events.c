// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: events can be read while a removed device is torn down, and
 *   the reader that learns of the removal comes back
 * Cases: unacked in-flight readers late interrupt
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "sharing.h"

#define READERS 2

static struct t_device device;
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_qp *qp;

static atomic_int pause_fd = -1, fatals;
static sem_t paused, resume;

/* Holds a reader between the kernel's answer and the library's use of it. */
__attribute__((no_sanitize_address)) /* it is cancelled */
ssize_t read(int fd, void *buffer, size_t size)
{
	ssize_t ret;
	int type;

	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);
	ret = syscall(SYS_read, fd, buffer, size);
	pthread_setcanceltype(type, NULL);
	if (ret > 0 && fd == pause_fd) {
		sem_post(&paused);
		sem_wait(&resume);
	}
	return ret;
}

static struct {
	pthread_t thread;
	atomic_int tid;
	void (*function)(void);
} threads[READERS];

static void *run(void *index)
{
	threads[(long)index].tid = gettid();
	threads[(long)index].function();
	threads[(long)index].tid = -1;
	return NULL;
}

/* Returns true once the thread sleeps, or false if it has finished. */
static bool blocks(long index, void (*function)(void))
{
	char path[64], state = 'R';
	int sleeps = 0;
	FILE *file;

	threads[index].function = function;
	threads[index].tid = 0;
	T_OK(pthread_create(&threads[index].thread, NULL, run, (void *)index));
	while (sleeps < 10 && threads[index].tid != -1) {
		usleep(5000);
		snprintf(path, sizeof(path), "/proc/self/task/%d/stat",
			 threads[index].tid);
		file = fopen(path, "r");
		if (file && fscanf(file, "%*d %*s %c", &state) == 1)
			sleeps = state == 'S' ? sleeps + 1 : 0;
		if (file)
			fclose(file);
	}
	return threads[index].tid != -1;
}

static void join(int index)
{
	T_OK(pthread_join(threads[index].thread, NULL));
}

static struct ibv_qp *peer;
static struct t_link connection;

/*
 * Overruns the CQ, for a completion event and an IBV_EVENT_CQ_ERR. After Linux
 * 6.1, rxe sends from a work queue, so the peer must stay until they have come.
 */
static void raise_events(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE }, *bad;
	int i;

	peer = t_create_qp(pd, cq, IBV_QPT_RC);
	connection = t_connect(&device, qp, peer);
	T_OK(ibv_req_notify_cq(cq, 0));
	/* mlx5 has one entry more than it reports. */
	for (i = 0; i <= cq->cqe + !!device.connectx; i++)
		T_OK(ibv_post_send(qp, &wr, &bad));
}

static void destroy_cq(void)
{
	T_OK(ibv_destroy_cq(cq));
}

static void remove_device(void)
{
	if (peer) {
		t_disconnect(&connection);
		T_OK(ibv_destroy_qp(peer));
	}
	t_unplug(&device);
	t_inject_eio(true);
	T_OK(ibv_destroy_qp(qp));
}

static void unacked(void)
{
	struct ibv_async_event event;
	struct ibv_cq *named;
	void *unused;

	raise_events();
	T_OK(ibv_get_cq_event(channel, &named, &unused));
	for (;;) {
		T_OK(ibv_get_async_event(context, &event));
		if (event.event_type == IBV_EVENT_CQ_ERR)
			break;
		ibv_ack_async_event(&event);
	}
	remove_device();
	T_CHECK(blocks(0, destroy_cq));
	ibv_ack_cq_events(named, 1);
	usleep(100000);
	T_CHECK(threads[0].tid != -1);
	ibv_ack_async_event(&event);
	join(0);
}

static void lose_cq_event(void)
{
	struct ibv_cq *named;
	void *unused;

	T_ERRNO(ibv_get_cq_event(channel, &named, &unused), -1, EIO);
}

static void in_flight(void)
{
	pause_fd = channel->fd;
	T_CHECK(blocks(0, lose_cq_event));
	raise_events();
	sem_wait(&paused);
	remove_device();
	destroy_cq();
	sem_post(&resume);
	join(0);
}

static void read_to_the_end(void)
{
	struct ibv_async_event event;

	while (!ibv_get_async_event(context, &event)) {
		fatals += event.event_type == IBV_EVENT_DEVICE_FATAL;
		ibv_ack_async_event(&event);
	}
	T_EQUAL(errno, EIO);
}

/* A child has none of its parent's readers to wait for. */
static long close_in_child(long unused)
{
	return ibv_close_device(context);
}

static void readers(void)
{
	struct t_agent child;

	T_CHECK(blocks(0, read_to_the_end));
	child = t_agent_start();
	remove_device();
	T_OK(t_call(&child, close_in_child, 0));
	t_agent_kill(&child);
	join(0);
	read_to_the_end();
	T_EQUAL(fatals, 1);
	destroy_cq();
}

static void read_one(void)
{
	struct ibv_async_event event;

	T_OK(ibv_get_async_event(context, &event));
	ibv_ack_async_event(&event);
}

static void close_all(void)
{
	T_OK(ibv_destroy_comp_channel(channel));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
}

/* A reader that is too late for the close hands its event over all the same. */
static void close_under_a_reader(void)
{
	pause_fd = context->async_fd;
	T_CHECK(blocks(0, read_one));
	remove_device();
	sem_wait(&paused);
	pause_fd = -1;
	destroy_cq();
	close_all();
	sem_post(&resume);
	join(0);
	/* A loop's next call must not touch the freed context */
	read_to_the_end();
	context = NULL;
}

static void be_interrupted(void)
{
	struct ibv_async_event event;

	T_ERRNO(ibv_get_async_event(context, &event), -1, EINTR);
}

static void on_signal(int number)
{
}

static void interrupt(void)
{
	struct sigaction action = { .sa_handler = on_signal };

	T_OK(sigaction(SIGUSR1, &action, NULL));
	T_CHECK(blocks(0, read_to_the_end));
	T_CHECK(blocks(1, be_interrupted));
	T_OK(pthread_kill(threads[1].thread, SIGUSR1));
	join(1);
	T_OK(pthread_cancel(threads[0].thread));
	join(0);
	readers();
}

int main(int argc, char *argv[])
{
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	sem_init(&paused, 0, 0);
	sem_init(&resume, 0, 0);
	device = t_plug("rxe", 0);
	context = t_open(device.name);
	pd = T_CHECK(ibv_alloc_pd(context));
	channel = T_CHECK(ibv_create_comp_channel(context));
	cq = T_CHECK(ibv_create_cq(context, 1, NULL, channel, 0));
	qp = t_create_qp(pd, cq, IBV_QPT_RC);

	if (!strcmp(argv[1], "unacked"))
		unacked();
	else if (!strcmp(argv[1], "in-flight"))
		in_flight();
	else if (!strcmp(argv[1], "readers"))
		readers();
	else if (!strcmp(argv[1], "late"))
		close_under_a_reader();
	else
		interrupt();
	if (context)
		close_all();
	return 0;
}
