// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: every function of rsocket.h, on every kind of descriptor and in
 *    every state, gives what the kernel's call gives, or a listed difference
 * Cases: rxe siw
 * Timeout: 240
 */
#include <fnmatch.h>
#include <netinet/tcp.h>

#include "oracle.h"

/*
 * What rsocket(7) lists. The first row that matches counts. A result is a value,
 * or minus an errno.
 */
static const struct difference {
	const char *call, *state;
	long result;
} differences[] = {
	/* Only the polling calls take descriptors of other kinds. */
	{ "!(poll|select|epoll_*|close)", "@(file|epoll)", -EBADF },
	{ "close", "file", -EBADF },

	/* The kernel has no such calls. */
	{ "io*", "@(negative|huge|closed)", -EBADF },
	{ "@(iomap|iowrite)", "datagram*", -EOPNOTSUPP },
	{ "@(iomap|iounmap)", "@(fresh|datagram*)", -EINVAL },
	{ "iowrite", "@(fresh|bound|listening|refused)", -ENOTCONN },
	{ "iowrite", "connecting", -EAGAIN },
	{ "iowrite", "shut", -EPIPE },

	{ "@(send*|write*)", "@(fresh|bound|listening|refused)", -ENOTCONN },
	{ "@(recv*|read*)", "datagram", -EINVAL },
	{ "@(poll|select)", "@(fresh|bound|datagram)", 0 },
	{ "poll", "listening", POLLOUT },
	{ "select", "listening", 1 },
	{ "poll", "refused", POLLIN | POLLOUT | POLLERR },
	{ "poll", "ended", POLLIN | POLLOUT | POLLHUP },
	{ "connect", "listening", -EINVAL },
	{ "connect", "connecting", -EINPROGRESS },
	{ "connect", "@(connected|shut)", 0 },
	{ "connect", "@(refused|ended)", -ENOTCONN },
	{ "@(bind|listen)", "refused", -EINVAL },
	{ "getpeername", "connecting", 0 },
	{ "shutdown", "@(refused|datagram*)", 0 },
};

static int listener, peer;
static struct deaf deaf;

static int negative(void)
{
	return -1;
}

static int huge(void)
{
	return 1 << 30;
}

static int closed(void)
{
	int fd = new_socket(SOCK_STREAM);

	T_OK(S(close, fd));
	return fd;
}

static int file(void)
{
	int ends[2];

	T_OK(pipe2(ends, O_NONBLOCK));
	peer = ends[1];
	return ends[0];
}

static int fresh(void)
{
	return new_socket(SOCK_STREAM);
}

static int bound(void)
{
	return new_bound(SOCK_STREAM);
}

static int connecting(void)
{
	int fd = new_socket(SOCK_STREAM | SOCK_NONBLOCK);

	T_ERRNO(connect_to(fd, deaf.address), -1, EINPROGRESS);
	return fd;
}

static int refused(void)
{
	socklen_t size = sizeof(int);
	int fd = fresh(), error;

	T_ERRNO(connect_to(fd, t_address(&device, 9)), -1, ECONNREFUSED);
	T_OK(S(getsockopt, fd, SOL_SOCKET, SO_ERROR, &error, &size));
	return fd;
}

static int connected(void)
{
	struct t_rs_pair pair = new_pair(listener);

	peer = pair.server;
	return pair.client;
}

static int shut(void)
{
	int fd = connected();

	T_OK(S(shutdown, fd, SHUT_WR));
	return fd;
}

static int ended(void)
{
	int fd = connected();

	T_OK(S(close, peer));
	peer = -1;
	await(fd, POLLIN);
	return fd;
}

static int datagram(void)
{
	return new_socket(SOCK_DGRAM);
}

static int datagram_bound(void)
{
	return new_bound(SOCK_DGRAM);
}

#define STATE(name) { #name, name }
static const struct state {
	const char *name;
	int (*make)(void);
} states[] = {
	STATE(negative), STATE(huge), STATE(closed), STATE(file),
#if T_BASE >= 65
	{ "epoll", new_epoll },
#endif
	STATE(fresh), STATE(bound), { "listening", new_listener },
	STATE(connecting), STATE(refused), STATE(connected), STATE(shut),
	STATE(ended), STATE(datagram), STATE(datagram_bound),
};

static long poll_now(int fd)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN | POLLOUT };

	return S(poll, &entry, 1, 0) < 0 ? -1 : entry.revents;
}

static long select_now(int fd)
{
	struct timeval now = {};
	fd_set in, out;

	FD_ZERO(&in);
	if (fd >= 0 && fd < FD_SETSIZE)
		FD_SET(fd, &in);
	out = in;
	return S(select, FD_SETSIZE, &in, &out, NULL, &now);
}

#if T_BASE >= 65
static long epoll_add(int fd)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = new_epoll(), result, error;

	result = S(epoll_ctl, epoll, EPOLL_CTL_ADD, fd, &event);
	error = errno;
	T_OK(S(close, epoll));
	errno = error;
	return result;
}
#endif

struct cell {
	const char *call;
	long result;
};

static int make(const struct state *state)
{
	int fd;

	peer = -1;
	fd = state->make();
	S(fcntl, fd, F_SETFL, O_NONBLOCK);
	return fd;
}

static void destroy(const struct state *state, int fd)
{
	if (state->make == file) {
		close(fd);
		close(peer);
		return;
	}
	S(close, fd);
	S(close, peer);
}

static struct cell outcome(const char *call, long result)
{
	if (result < -1 || (result == -1 && errno <= 0))
		T_FAIL("%s gave %ld with errno %d", call, result, errno);
	return (struct cell){ call, result < 0 ? -errno : result };
}

#define TRY(name, call) (*cell++ = outcome(name, (errno = 0, (long)(call))))
#define TRY_S(call, ...) TRY(#call, S(call, __VA_ARGS__))
/* For calls that the kernel lacks: all their results are differences. */
#define TRY_R(call, ...) TRY(#call, on_tcp ? 0 : r##call(__VA_ARGS__))
/* After a call that may have changed the state */
#define RENEW() (destroy(state, fd), fd = make(state))

static void try_all(const struct state *state, struct cell *cell)
{
	struct sockaddr_in any = t_address(&device, 0), got;
	struct sockaddr *name = (struct sockaddr *)&got;
	socklen_t size = sizeof(got), int_size = sizeof(int);
	static char byte[1];
	struct iovec iov = { byte, 1 };
	struct msghdr msg = { .msg_iov = &iov, .msg_iovlen = 1 };
	int fd = make(state), on = 1, value;

	TRY("poll", poll_now(fd));
	TRY("select", select_now(fd));
	TRY_S(getsockname, fd, name, &size);
	TRY_S(getpeername, fd, name, &size);
	TRY_S(getsockopt, fd, SOL_SOCKET, SO_KEEPALIVE, &value, &int_size);
	TRY_S(setsockopt, fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on));
#if T_BASE >= 65
	TRY_S(fcntl, fd, F_GETFD);
#endif
	TRY_S(accept, fd, name, &size);
	TRY_S(recv, fd, byte, 1, 0);
	TRY_S(recvfrom, fd, byte, 1, 0, name, &size);
	TRY_S(recvmsg, fd, &msg, 0);
	TRY_S(read, fd, byte, 1);
	TRY_S(readv, fd, &iov, 1);
	/* Whether it has a device yet depends on the service thread. */
	if (state->make != connecting) {
		TRY_R(iomap, fd, byte, 1, PROT_NONE, 0, 0);
		TRY_R(iounmap, fd, byte, 1);
	}
	TRY_R(iowrite, fd, byte, 1, 0, 0);
#if T_BASE >= 65
	struct epoll_event event = {};

	TRY_S(epoll_wait, fd, &event, 1, 0);
	TRY_S(epoll_ctl, fd, EPOLL_CTL_DEL, listener, &event);
	/* The new instance would get a closed descriptor's number. */
	TRY("epoll_add", epoll_add(state->make == closed ? 999 : fd));
#endif
	/* TCP takes one byte for a peer that has closed, which then resets. */
	TRY_S(send, fd, byte, 1, 0);
	if (state->make == ended)
		RENEW();
	TRY_S(sendto, fd, byte, 1, 0, (struct sockaddr *)NULL, 0);
	if (state->make == ended)
		RENEW();
	TRY_S(sendmsg, fd, &msg, 0);
	if (state->make == ended)
		RENEW();
	TRY_S(write, fd, byte, 1);
	if (state->make == ended)
		RENEW();
	TRY_S(writev, fd, &iov, 1);
	RENEW();
	TRY_S(bind, fd, (struct sockaddr *)&any, sizeof(any));
	RENEW();
	TRY_S(listen, fd, 1);
	RENEW();
	/* iWARP has no datagrams. */
	if (strncmp(state->name, "datagram", 8) || strcmp(device.driver, "siw"))
		TRY("connect", connect_to(fd, deaf.address));
	RENEW();
	TRY_S(shutdown, fd, SHUT_RDWR);
	TRY_S(close, fd);
	if (!cell[-1].result)
		fd = -1;
	destroy(state, fd);
}

static long expected(const char *state, const struct cell *kernel)
{
	const struct difference *row;

	for (row = differences; row < differences + T_COUNT(differences); row++)
		if (!fnmatch(row->call, kernel->call, FNM_EXTMATCH) &&
		    !fnmatch(row->state, state, FNM_EXTMATCH))
			return row->result;
	return kernel->result;
}

static struct cell cells[2][T_COUNT(states)][40];

int main(int argc, char *argv[])
{
	int side, i, count = 0, wrong = 0;
	struct cell *kernel, *ours;

	signal(SIGPIPE, SIG_IGN);
	device = t_plug(argv[1], 0);
	for (side = 0; side < 2; side++) {
		on_tcp = !side;
		listener = new_listener();
		deaf = new_deaf();
		for (i = 0; i < T_COUNT(states); i++)
			try_all(&states[i], cells[side][i]);
		close_deaf(deaf);
		T_OK(S(close, listener));
	}

	for (i = 0; i < T_COUNT(states); i++) {
		for (kernel = cells[0][i], ours = cells[1][i]; kernel->call;
		     kernel++, ours++, count++) {
			if (ours->result == expected(states[i].name, kernel))
				continue;
			printf("%s, %s: %ld, not %ld\n", states[i].name, ours->call,
			       ours->result, expected(states[i].name, kernel));
			wrong++;
		}
	}
	printf("%d of %d results are wrong\n", wrong, count);

	T_ERRNO(rsocket(AF_UNIX, SOCK_STREAM, 0), -1, ENOTSUP);
	T_ERRNO(rsocket(AF_INET, SOCK_RAW, 0), -1, ENOTSUP);
	return !!wrong;
}
