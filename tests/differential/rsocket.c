// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Random calls to rsockets, which talk to each other. */
#include <fcntl.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/mman.h>

#include <rdma/rsocket.h>

#include "calls.h"

enum state { CLOSED, FRESH, BOUND, LISTENING, CONNECTING, CONNECTED, ENDED };

struct sock {
	int fd;
	enum state state;
	bool datagram, nonblocking;
	/* For sending, or for accepting if it listens. */
	bool shut;
};

bool uses_rsockets;
static struct sock socks[6];

static const char *describe(const struct sock *sock)
{
	static const char *const states[] = {
		"closed",     "fresh",	   "bound", "listening",
		"connecting", "connected", "ended",
	};
	static char text[64];

	snprintf(text, sizeof(text), "s%td %s %s %s%s", sock - socks,
		 sock->datagram ? "datagram" : "stream",
		 sock->nonblocking ? "nonblocking" : "blocking",
		 states[sock->state], sock->shut ? " shut" : "");
	return text;
}

#define SOCK_CALL(sock, function, ...)                                         \
	CALL(function(sock->fd, ##__VA_ARGS__), #function "(%s)", describe(sock))

/* Two are kept for raccept(). */
static void create(void)
{
	struct sock *sock = &socks[2 + pick(T_COUNT(socks) - 2)];
	bool datagram = chance(strcmp(device.driver, "siw") ? 25 : 3);

	if (sock->state)
		return;
	uses_rsockets = true;
	note("rsocket(%s)", datagram ? "datagram" : "stream");
	sock->fd = rsocket(AF_INET, datagram ? SOCK_DGRAM : SOCK_STREAM, 0);
	if (!note_result(sock->fd < 0 ? -1 : 0))
		*sock = (struct sock){ sock->fd, FRESH, datagram };
}

/* Mostly the address of a socket that can be reached. */
static struct sockaddr_in destination(struct sock *from)
{
	struct sockaddr_in address = t_address(&device, PORT_CLOSED), name;
	socklen_t length = sizeof(name);
	struct sock *sock;

	for (sock = socks; sock < socks + T_COUNT(socks); sock++)
		if (sock->datagram == from->datagram &&
		    sock->state == (sock->datagram ? BOUND : LISTENING) &&
		    chance(90) && !rgetsockname(sock->fd, (void *)&name, &length))
			address.sin_port = name.sin_port;
	return address;
}

static void bind_sock(struct sock *sock)
{
	struct sockaddr_in address = t_address(&device, 0);

	if (chance(15))
		address.sin_addr.s_addr = INADDR_ANY;
	if (!SOCK_CALL(sock, rbind, (void *)&address, sizeof(address)))
		sock->state = BOUND;
}

static void listen_sock(struct sock *sock)
{
	if (!sock->datagram && !SOCK_CALL(sock, rlisten, 4))
		sock->state = LISTENING;
}

static void accept_sock(struct sock *sock)
{
	struct sock *new = &socks[pick(2)];

	if (new->state)
		return;
	note("raccept(%s)", describe(sock));
	new->fd = raccept(sock->fd, NULL, NULL);
	if (!note_result(new->fd < 0 ? -1 : 0))
		*new = (struct sock){ new->fd, CONNECTED };
}

/* How far a non-blocking connect gets depends on who may preempt it. */
static void allow_preemption(bool allow)
{
	struct sched_param param = { .sched_priority = !allow };

	T_OK(sched_setscheduler(0, (allow ? SCHED_OTHER : SCHED_FIFO) |
				   SCHED_RESET_ON_FORK, &param));
}

static void connect_sock(struct sock *sock)
{
	struct sockaddr_in address = destination(sock);
	int result;

	allow_preemption(!sock->nonblocking);
	result = SOCK_CALL(sock, rconnect, (void *)&address, sizeof(address));
	allow_preemption(true);
	if (!result)
		sock->state = CONNECTED;
	else if (errno == EINPROGRESS)
		sock->state = CONNECTING;
	else if (errno == ECONNREFUSED)
		sock->state = ENDED;
}

/* Upstream crashes in a transfer without a QP, which ends the episode. */
static bool worth_trying(struct sock *sock)
{
	return sock->datagram || sock->state >= CONNECTING || chance(10);
}

static void send_some(struct sock *sock)
{
	struct sockaddr_in address = destination(sock);
	int size = 1 + pick(sock->datagram ? 900 : BUFFER_SIZE), i;
	char data[BUFFER_SIZE], first = pick(256);
	struct iovec halves[] = { { data, size / 2 },
				  { data + size / 2, size - size / 2 } };

	if (!worth_trying(sock))
		return;
	for (i = 0; i < size; i++)
		data[i] = first + i;
	if (sock->datagram && chance(90))
		SOCK_CALL(sock, rsendto, data, size, 0, (void *)&address,
			  sizeof(address));
	else if (sock->datagram || chance(70))
		SOCK_CALL(sock, rsend, data, size, 0);
	else
		SOCK_CALL(sock, rwritev, halves, 2);
}

static void receive_some(struct sock *sock)
{
	int flags = (chance(85) ? MSG_DONTWAIT : 0) | (chance(15) ? MSG_PEEK : 0);
	unsigned char data[BUFFER_SIZE];
	unsigned int hash = 0;
	long size;

	if (!worth_trying(sock))
		return;
	size = SOCK_CALL(sock, rrecv, data, 1 + pick(sizeof(data)), flags);
	while (size-- > 0)
		hash = hash * 31 + data[size];
	note(" hash=%x", hash);
}

static void poll_sock(struct sock *sock)
{
	struct pollfd fd = { sock->fd, ONE_OF(POLLIN, POLLOUT, POLLIN | POLLOUT) };
	int timeout = chance(90) ? 0 : -1;

	if (CALL(rpoll(&fd, 1, timeout), "rpoll(%s, events %#x, timeout %d)",
		 describe(sock), fd.events, timeout) <= 0)
		return;
	note(" revents=%#x", fd.revents);
	if (sock->state == CONNECTING && fd.revents & (POLLOUT | POLLERR))
		sock->state = fd.revents & POLLERR ? ENDED : CONNECTED;
}

static void toggle_blocking(struct sock *sock)
{
	if (!SOCK_CALL(sock, rfcntl, F_SETFL, sock->nonblocking ? 0 : O_NONBLOCK))
		sock->nonblocking = !sock->nonblocking;
}

static void use_option(struct sock *sock)
{
	static const int options[][3] = {
		{ SOL_SOCKET, SO_REUSEADDR, 1 }, { SOL_SOCKET, SO_SNDBUF, 16384 },
		{ SOL_SOCKET, SO_RCVBUF, 16384 }, { SOL_SOCKET, SO_KEEPALIVE, 1 },
		{ SOL_SOCKET, SO_ERROR, 0 },	 { IPPROTO_TCP, TCP_NODELAY, 1 },
		{ SOL_RDMA, RDMA_SQSIZE, 32 },	 { SOL_RDMA, RDMA_IOMAPSIZE, 4 },
	};
	const int *option = *ANY(options);
	socklen_t length = sizeof(int);
	int value = option[2];

	note("for option %d.%d, ", option[0], option[1]);
	if (chance(50))
		SOCK_CALL(sock, rsetsockopt, option[0], option[1], &value, length);
	else if (!SOCK_CALL(sock, rgetsockopt, option[0], option[1], &value,
			    &length))
		note(" value=%d", value);
}

static void get_name(struct sock *sock)
{
	struct sockaddr_storage name = {};
	socklen_t length = sizeof(name);

	if (!(chance(50) ? SOCK_CALL(sock, rgetsockname, (void *)&name, &length) :
			   SOCK_CALL(sock, rgetpeername, (void *)&name, &length)))
		note(" family=%d length=%d", name.ss_family, length);
}

static void map_buffer(struct sock *sock)
{
	if (sock->datagram || sock->state != CONNECTED)
		return;
	if (chance(60))
		SOCK_CALL(sock, riomap, buffer, BUFFER_SIZE,
			  chance(50) ? PROT_WRITE : 0, 0, 0);
	else
		SOCK_CALL(sock, riounmap, buffer, BUFFER_SIZE);
}

static void shut_down(struct sock *sock)
{
	int how = ONE_OF(SHUT_RD, SHUT_WR, SHUT_RDWR);

	if (sock->datagram)
		return;
	note("for how %d, ", how);
	if (!SOCK_CALL(sock, rshutdown, how) &&
	    how != (sock->state == LISTENING ? SHUT_WR : SHUT_RD))
		sock->shut = true;
}

static void close_sock(struct sock *sock)
{
	SOCK_CALL(sock, rclose);
	sock->state = CLOSED;
}

static bool has_listener(void)
{
	struct sock *sock;

	for (sock = socks; sock < socks + T_COUNT(socks); sock++)
		if (sock->state == LISTENING)
			return true;
	return false;
}

static void transfer(struct sock *sock)
{
	(chance(40) ? send_some : chance(65) ? receive_some :
	 chance(70) ? poll_sock : close_sock)(sock);
}

static void advance(void)
{
	struct sock *sock = ANY(socks);

	switch (sock->state) {
	case CLOSED:
		break;
	case FRESH:
		(chance(25) ? toggle_blocking :
		 sock->datagram || !has_listener() ? bind_sock :
						     connect_sock)(sock);
		break;
	case BOUND:
		(sock->datagram ? transfer : listen_sock)(sock);
		break;
	case LISTENING:
		if (chance(40))
			(sock->nonblocking || chance(30) ? accept_sock :
							   toggle_blocking)(sock);
		break;
	case CONNECTING:
		(chance(80) ? poll_sock : connect_sock)(sock);
		break;
	case CONNECTED:
		transfer(sock);
		break;
	case ENDED:
		close_sock(sock);
		break;
	}
}

static void stray(void)
{
	static void (*const steps[])(struct sock *) = {
		bind_sock,	 listen_sock, accept_sock, connect_sock,
		send_some,	 receive_some, poll_sock,  toggle_blocking,
		use_option,	 use_option,  get_name,	   map_buffer,
		shut_down,	 close_sock,
	};
	struct sock *sock = ANY(socks);

	if (sock->state)
		(*ANY(steps))(sock);
}

const struct action rsocket_actions[] = {
	{ create, 12 }, { advance, 100 }, { stray, 18 }, {}
};
