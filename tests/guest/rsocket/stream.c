// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a removal ends every call on a stream rsocket, with ENODEV or as
 *    a disconnect, spares other devices' sockets, and leaves nothing behind
 * Cases: rxe siw rxe-wait siw-wait
 */
#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include "rsockets.h"

#define FAILED (POLLIN | POLLERR)

static char block[4096], window[4096];
/* A listener that never answers. */
static struct sockaddr_in silent;

static long accept_one(int socket)
{
	return raccept(socket, NULL, NULL);
}

static long connect_to_silent(int socket)
{
	return t_rs_connect(socket, silent);
}

/* These four give one result, whether a removal or a disconnect was seen first. */
static long receive(int socket)
{
	long result = t_rs_recv(socket);

	return result == -1 && errno == ENODEV ? 0 : result;
}

static long send_failed(void)
{
	return errno == ENODEV || errno == ECONNRESET ? 0 : -1;
}

static long ended(long events)
{
	return events & POLLHUP ? (events & ~POLLHUP) | POLLERR : events;
}

static long poll_connection(int socket)
{
	return ended(t_rs_poll(socket));
}

static long send_for_ever(int socket)
{
	while (rsend(socket, block, sizeof(block), 0) > 0)
		;
	return send_failed();
}

static long writev_for_ever(int socket)
{
	struct iovec iov = { block, sizeof(block) };

	while (rwritev(socket, &iov, 1) > 0)
		;
	return send_failed();
}

static long epoll_one(int socket)
{
#if T_BASE >= 65
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = repoll_create(0);

	T_OK(repoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event));
	T_EQUAL(repoll_wait(epoll, &event, 1, -1), 1);
	T_OK(repoll_ctl(epoll, EPOLL_CTL_DEL, socket, NULL));
	T_OK(rclose(epoll));
	return ended(event.events);
#else
	return poll_connection(socket);
#endif
}

static int sockets[32], socket_count;

static int keep(int socket)
{
	sockets[socket_count++] = socket;
	return socket;
}

static struct t_rs_pair keep_pair(const struct t_device *device, int listener)
{
	struct t_rs_pair pair = t_rs_pair(device, listener);

	keep(pair.client);
	keep(pair.server);
	return pair;
}

/* Never blocks, so nothing but the library can notice the removal for it. */
static void spin_until_removed(int socket)
{
	struct pollfd fd = { .fd = socket };
	double deadline = t_now() + 20;

	while (rpoll(&fd, 1, 0) >= 0 && !(fd.revents & POLLERR) && t_now() < deadline)
		usleep(1000);
	T_EQUAL(fd.revents, POLLERR);
}

static void check_dead(int socket)
{
	struct pollfd fd = { .fd = socket, .events = POLLOUT };
	socklen_t size = sizeof(int);
	int error;

	spin_until_removed(socket);
	T_EQUAL(t_rs_poll(socket), FAILED);
	T_EQUAL(rpoll(&fd, 1, 0), 1);
	T_EQUAL(fd.revents, POLLOUT | POLLERR);
	T_OK(rgetsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &size));
	T_EQUAL(error, ENODEV);
	T_CHECK(!rrecv(socket, block, 1, MSG_DONTWAIT) || errno == ENODEV);
	T_OK(receive(socket));
	T_EQUAL(rsend(socket, block, 1, MSG_DONTWAIT), -1);
	T_OK(send_failed());
	T_ERRNO((ssize_t)riowrite(socket, block, 1, 0, 0), -1, ENODEV);
	T_ERRNO(riomap(socket, block, 1, PROT_NONE, 0, -1), -1, ENODEV);
	T_ERRNO(rshutdown(socket, SHUT_RDWR), -1, ENODEV);
}

/* Over half of a receive buffer, so that its reader owes the sender credits */
static char bulk[70000];

static void deliver_bulk(int from, int to)
{
	T_EQUAL(rsend(from, bulk, sizeof(bulk), 0), sizeof(bulk));
	while (rrecv(to, bulk, sizeof(bulk), MSG_PEEK) < (ssize_t)sizeof(bulk))
		t_rs_poll(to);
}

static void drain_bulk(int socket)
{
	T_EQUAL(rrecv(socket, bulk, sizeof(bulk), 0), sizeof(bulk));
	T_OK(receive(socket));
}

static void check_reports_once(int listener)
{
	struct pollfd fd = { .fd = listener, .events = POLLIN };

	T_OK(rfcntl(listener, F_SETFL, O_NONBLOCK));
	T_ERRNO(accept_one(listener), -1, ENODEV);
	T_OK(rpoll(&fd, 1, 100));
	T_ERRNO(accept_one(listener), -1, EAGAIN);
	T_ERRNO(rlisten(listener, 1), -1, ENODEV);
}

int main(int argc, char *argv[])
{
	struct t_usage before = t_rs_usage();
	struct t_device device = t_plug(argv[1], 0);
	struct t_device other = t_plug(argv[1], 1);
	struct t_rs_pair idle, unread, shut, pair, spared;
	struct sockaddr_in any = { .sin_family = AF_INET };
	struct t_rs_call *calls[8], *polls[8], *acceptor, *connector;
	int listener, polled, wildcard, opening, bound;
	int i, call_count = 0, poll_count = 0;
	struct rdma_cm_id *silent_id;
	double start;
	char text[8];

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	wildcard = t_rs_socket();
	T_OK(rbind(wildcard, (void *)&any, sizeof(any)));
	T_OK(rlisten(wildcard, 8));
	spared = t_rs_pair(&other, wildcard);

	listener = keep(t_rs_listener(&device));
	idle = keep_pair(&device, listener);
	T_EQUAL(riomap(idle.client, window, sizeof(window), PROT_WRITE, 0, 0),
		0);
	t_rs_echo(idle);

	unread = keep_pair(&device, listener);
	T_EQUAL(rsend(unread.client, "unread", 6, 0), 6);
	T_EQUAL(t_rs_poll(unread.server), POLLIN);
	shut = keep_pair(&device, listener);
	T_OK(rshutdown(shut.client, SHUT_WR));
	T_EQUAL(t_rs_poll(shut.server), POLLIN);

	pair = keep_pair(&device, listener);
	calls[call_count++] = T_RS_START(receive, pair.client);
	polls[poll_count++] = T_RS_START(poll_connection, pair.server);
	pair = keep_pair(&device, listener);
	polls[poll_count++] = T_RS_START(t_rs_select, pair.client);
	polls[poll_count++] = T_RS_START(epoll_one, pair.server);
	pair = keep_pair(&device, listener);
	calls[call_count++] = T_RS_START(writev_for_ever, pair.server);
	pair = keep_pair(&device, listener);
	calls[call_count++] = T_RS_START(send_for_ever, pair.client);
	calls[call_count++] = T_RS_START(receive, pair.client);
	acceptor = T_RS_START(accept_one, listener);
	polled = keep(t_rs_listener(&device));
	polls[poll_count++] = T_RS_START(t_rs_poll, polled);
	polls[poll_count++] = T_RS_START(t_rs_poll, keep(t_rs_bound(&device)));
	bound = keep(t_rs_bound(&device));

	silent = t_address(&device, 7471);
	T_OK(rdma_create_id(NULL, &silent_id, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(silent_id, (void *)&silent));
	T_OK(rdma_listen(silent_id, 8));
	opening = keep(t_rs_bound(&device));
	T_OK(rfcntl(opening, F_SETFL, O_NONBLOCK));
	T_ERRNO(connect_to_silent(opening), -1, EINPROGRESS);
	polls[poll_count++] = T_RS_START(t_rs_poll, opening);
	connector = T_RS_START(connect_to_silent, keep(t_rs_bound(&device)));

	start = t_now();
	t_unplug(&device);
	for (i = 0; i < call_count; i++)
		t_rs_finish(calls[i], 0, 0);
	t_rs_finish(acceptor, -1, ENODEV);
	t_rs_finish(connector, -1, ENODEV);
	for (i = 0; i < poll_count; i++)
		t_rs_finish(polls[i], FAILED, 0);
	printf("all calls had returned %.2f s after the removal began\n",
	       t_now() - start);

	check_dead(idle.client);
	check_dead(idle.server);
	T_EQUAL(rrecv(unread.server, text, sizeof(text), MSG_WAITALL), 6);
	T_OK(memcmp(text, "unread", 6));
	T_OK(receive(unread.server));
	T_EQUAL(t_rs_recv(shut.server), 0);
	check_reports_once(polled);
	T_ERRNO(t_rs_recv(opening), -1, ENODEV);
	T_ERRNO(connect_to_silent(opening), -1, ENODEV);
	T_ERRNO(connect_to_silent(bound), -1, ENODEV);
	T_ERRNO(t_rs_recv(bound), -1, ENODEV);

	T_OK(rdma_destroy_id(silent_id));
	for (i = 0; i < socket_count; i++)
		T_OK(rclose(sockets[i]));
	t_rs_echo(spared);

	t_replug(&device);
	pair = t_rs_pair(&device, wildcard);
	t_rs_echo(pair);
	deliver_bulk(pair.client, pair.server);
	deliver_bulk(pair.server, pair.client);

	t_unplug(&device);
	t_unplug(&other);
	spin_until_removed(pair.client);
	drain_bulk(pair.client);
	drain_bulk(pair.server);
	spin_until_removed(spared.client);
	t_rs_close(pair);
	t_rs_close(spared);
	T_OK(rclose(wildcard));
	t_await_unplug(&device);
	t_await_unplug(&other);
	t_check_usage(before);
	return 0;
}
