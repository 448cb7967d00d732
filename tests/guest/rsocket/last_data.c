// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a reader gets the data that came before a removal or a
 *   disconnect, wherever those find it, and gets none after ENODEV
 * Cases: stream datagram
 */
#include <semaphore.h>

#include "cm.h"
#include "oracle.h"

static int type, reader, writer;

static int (*real_poll_cq)(struct ibv_cq *cq, int count, struct ibv_wc *wc);
/* This runs once, as if the reader were preempted after an empty poll. */
static void (*after_poll)(void);
static struct ibv_cq *reader_cq;
static struct ibv_wc arrived[8];
static int arrivals, delivered;
static bool late;

static _Atomic(bool) slow_to_wake;
static sem_t woken, resume;

static void send_byte(void)
{
	if (type == SOCK_STREAM)
		T_EQUAL(rsend(writer, "x", 1, 0), 1);
	else
		send_datagram(writer, reader, "x");
}

static int poll_cq(struct ibv_cq *cq, int count, struct ibv_wc *wc)
{
	if (after_poll && !reader_cq) {
		reader_cq = cq;
		send_byte();
		do {
			T_CHECK(arrivals < T_COUNT(arrived));
			while (!real_poll_cq(cq, 1, &arrived[arrivals]))
				usleep(1000);
		} while (!(arrived[arrivals++].opcode & IBV_WC_RECV));
		after_poll();
		return 0;
	}
	if (cq != reader_cq || delivered == arrivals)
		return real_poll_cq(cq, count, wc);
	if (late)
		return 0;
	*wc = arrived[delivered++];
	return 1;
}

int ibv_get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, void **context)
{
	typeof(ibv_get_cq_event) *real = dlvsym(RTLD_NEXT, __func__, "IBVERBS_1.1");

	poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, -1);
	if (slow_to_wake) {
		T_OK(sem_post(&woken));
		T_OK(sem_wait(&resume));
	}
	return real(channel, cq, context);
}

static void connect_pair(void)
{
	struct ibv_context *context = T_CHECK(rdma_get_devices(NULL))[0];

	real_poll_cq = context->ops.poll_cq;
	context->ops.poll_cq = poll_cq;
	if (type == SOCK_STREAM) {
		struct t_rs_pair pair = new_pair(new_listener());

		/* The kernel tells the older id first, so no disconnect overtakes that. */
		reader = pair.client;
		writer = pair.server;
	} else {
		reader = new_bound(SOCK_DGRAM);
		writer = new_bound(SOCK_DGRAM);
		/* The first datagram gives the reader a CQ to poll. */
		send_byte();
		T_EQUAL(t_rs_recv(reader), 1);
		/*
		 * ThreadSanitizer cannot see that an id's events follow its making,
		 * but sees this socket's message to the CM service.
		 */
		new_bound(SOCK_DGRAM);
	}
}

static void remove_device(void)
{
	socklen_t size = sizeof(int);
	int error;

	t_unplug(&device);
	do {
		usleep(1000);
		T_OK(rgetsockopt(reader, SOL_SOCKET, SO_ERROR, &error, &size));
	} while (error != ENODEV);
}

/* The pause lets the CM service hear of it. */
static void disconnect(void)
{
	T_OK(rclose(writer));
	usleep(300000);
}

static void removed_after_poll(void)
{
	after_poll = remove_device;
	T_EQUAL(t_rs_recv(reader), 1);
	T_ERRNO(t_rs_recv(reader), -1, ENODEV);
}

static void completes_too_late(void)
{
	after_poll = remove_device;
	late = true;
	T_ERRNO(t_rs_recv(reader), -1, ENODEV);
	late = false;
	T_ERRNO(t_rs_recv(reader), -1, ENODEV);
}

/* The kernel drops the completion's event, and fails the read with EIO. */
static void removed_before_waking(void)
{
	struct t_rs_call *call;

	call = T_RS_START(t_rs_recv, reader);
	slow_to_wake = true;
	send_byte();
	T_OK(sem_wait(&woken));
	slow_to_wake = false;
	/* A datagram's first event may be that of the service's own send. */
	usleep(300000);
	remove_device();
	T_OK(sem_post(&resume));
	t_rs_finish(call, 1, 0);
	T_ERRNO(t_rs_recv(reader), -1, ENODEV);
}

static void disconnected_after_poll(void)
{
	after_poll = disconnect;
	T_EQUAL(t_rs_recv(reader), 1);
	T_EQUAL(t_rs_recv(reader), 0);
}

static void waits_for_all(void)
{
	char data[3];

	send_byte();
	await(reader, POLLIN);
	send_byte();
	disconnect();
	T_EQUAL(rrecv(reader, data, sizeof(data), MSG_WAITALL), 2);
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(disconnected_after_poll),
		T_PART(waits_for_all),
		T_PART(removed_after_poll),
		T_PART(completes_too_late),
		T_PART(removed_before_waking),
		{},
	};

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	T_OK(sem_init(&woken, 0, 0));
	T_OK(sem_init(&resume, 0, 0));
	type = strcmp(argv[1], "stream") ? SOCK_DGRAM : SOCK_STREAM;
	device = t_plug("rxe", 0);
	t_before_part = connect_pair;
	/* Datagrams have no disconnect. */
	return t_run_parts(type == SOCK_DGRAM ? parts + 2 : parts, &device);
}
