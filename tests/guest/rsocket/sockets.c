// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: flags, time-outs, signals, close, fork and a lack of descriptors
 *    work on rsockets as they do on TCP; a second argument names one part
 * Cases: tcp rxe siw
 * Topic: fixes
 * Timeout: 240
 */
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "oracle.h"

static int listener;
static char block[65536];

static long recv_one(int fd)
{
	char byte;

	return S(recv, fd, &byte, 1, 0);
}

static long send_for_ever(int fd)
{
	while (S(send, fd, block, sizeof(block), MSG_NOSIGNAL) > 0)
		;
	return -1;
}

static long poll_briefly(int fd)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	return S(poll, &entry, 1, 1500) < 0 ? -1 : 0;
}

static void echo(struct t_rs_pair pair)
{
	T_EQUAL(S(send, pair.client, "x", 1, 0), 1);
	T_EQUAL(recv_one(pair.server), 1);
	T_EQUAL(S(send, pair.server, "y", 1, 0), 1);
	T_EQUAL(recv_one(pair.client), 1);
}

static void serves(void)
{
	struct t_rs_pair pair = new_pair(listener);

	echo(pair);
	close_pair(pair);
}

static int pending_error(int fd)
{
	socklen_t size = sizeof(int);
	int error;

	T_OK(S(getsockopt, fd, SOL_SOCKET, SO_ERROR, &error, &size));
	return error;
}

static void message_flags(void)
{
	struct t_rs_pair pair = new_pair(listener);
	volatile int negative = -1;
	char a[3] = {}, b[4] = {};
	struct iovec iov[] = { { a, 0 }, { a, 2 }, { b, 3 } };
	struct msghdr msg = { .msg_iov = iov, .msg_iovlen = 3 };

	T_ERRNO(S(recvmsg, pair.server, &msg, MSG_DONTWAIT), -1, EAGAIN);
	T_EQUAL(S(writev, pair.client, iov + 1, 0), 0);
	T_EQUAL(S(send, pair.client, "hello!", 6, 0), 6);
	T_CHECK(S(recvmsg, pair.server, &msg, MSG_PEEK) >= 2);
	msg.msg_flags = MSG_PEEK;
	T_EQUAL(S(recvmsg, pair.server, &msg, MSG_WAITALL), 5);
	T_OK(strcmp(a, "he") || strcmp(b, "llo") || msg.msg_flags);
	T_EQUAL(S(readv, pair.server, iov, 0), 0);
	T_ERRNO(S(readv, pair.server, iov, negative), -1, EINVAL);
	T_EQUAL(S(readv, pair.server, iov, 3), 1);
	T_EQUAL(a[0], '!');
	close_pair(pair);
}

static void lengths(void)
{
	struct sockaddr_in address = name_of(listener);
	char buffer[4096] = { 9, 9, 9, 9 };
	int fd = new_socket(SOCK_STREAM);
	socklen_t size = 2;

	T_OK(S(getsockopt, fd, SOL_SOCKET, SO_ERROR, buffer, &size));
	T_CHECK(size == 2 && buffer[1] == 0 && buffer[2] == 9);
#if T_BASE >= 65
	size = 3;
	T_OK(S(getsockopt, fd, IPPROTO_TCP, TCP_INFO, buffer, &size));
	T_CHECK(size == 3 && buffer[3] == 9);
#endif
	T_ERRNO(S(getsockopt, fd, SOL_SOCKET, SO_ERROR, buffer, NULL), -1, EFAULT);
	T_ERRNO(S(setsockopt, fd, SOL_SOCKET, SO_REUSEADDR, NULL, 4), -1, EFAULT);
	memcpy(buffer, &address, sizeof(address));
	T_ERRNO(S(connect, fd, (struct sockaddr *)buffer, sizeof(buffer)), -1, EINVAL);
	T_ERRNO(S(shutdown, listener, 7), -1, EINVAL);
	T_OK(S(close, fd));
}

static void nonblocking_connect(void)
{
	struct t_rs_pair pair = { new_socket(SOCK_STREAM | SOCK_NONBLOCK) };
	struct deaf deaf = new_deaf();

	T_ERRNO(connect_to(pair.client, deaf.address), -1, EINPROGRESS);
	T_ERRNO(recv_one(pair.client), -1, EAGAIN);
	T_OK(S(close, pair.client));
	close_deaf(deaf);

	pair.client = new_socket(SOCK_STREAM | SOCK_NONBLOCK);
	T_CHECK(connect_to(pair.client, deaf.address));
	if (errno != ECONNREFUSED) {
		T_CHECK(await(pair.client, POLLOUT) & POLLERR);
		T_EQUAL(pending_error(pair.client), ECONNREFUSED);
	}
	T_OK(S(close, pair.client));

	pair.client = new_socket(SOCK_STREAM | SOCK_NONBLOCK);
	T_CHECK(!connect_to(pair.client, name_of(listener)) || errno == EINPROGRESS);
	T_OK(S(fcntl, pair.client, F_SETFL, 0));
	T_EQUAL(S(send, pair.client, "x", 1, 0), 1);
	pair.server = accept_one(listener);
	T_EQUAL(recv_one(pair.server), 1);
	close_pair(pair);
}

static void time_outs(void)
{
	struct pollfd entry = { .fd = listener, .events = POLLIN };
	struct timeval time = { .tv_usec = 900 };
	double start = t_now();
	fd_set in;

	T_OK(S(poll, &entry, 1, 1600));
	T_CHECK(t_now() - start >= 1.6);

	start = t_now();
	T_OK(S(select, 0, NULL, NULL, NULL, &time));
	T_CHECK(t_now() - start >= 0.0009);

	FD_ZERO(&in);
	FD_SET(listener, &in);
	time = (struct timeval){ .tv_sec = -1 };
	T_ERRNO(S(select, listener + 1, &in, NULL, NULL, &time), -1, EINVAL);
	T_ERRNO(S(select, -1, &in, NULL, NULL, NULL), -1, EINVAL);
}

static void select_stdin(void)
{
	struct timeval time = { .tv_sec = 20 };
	int ends[2];
	fd_set in;

	T_OK(pipe(ends));
	T_OK(dup2(ends[0], 0));
	T_EQUAL(write(ends[1], "", 1), 1);
	FD_ZERO(&in);
	FD_SET(0, &in);
	T_EQUAL(S(select, 1, &in, NULL, NULL, &time), 1);
	close(ends[0]);
	close(ends[1]);
}

static void derived_events(void)
{
	struct t_rs_pair pair = new_pair(listener);
	struct pollfd entry = { .fd = pair.server, .events = POLLRDNORM | POLLRDHUP };

	T_OK(S(poll, &entry, 1, 20));
	T_EQUAL(await(pair.client, POLLWRNORM), POLLWRNORM);
	T_EQUAL(S(send, pair.client, "x", 1, 0), 1);
	T_EQUAL(await(pair.server, POLLRDNORM | POLLRDHUP), POLLRDNORM);
	T_OK(S(shutdown, pair.client, SHUT_WR));
	T_EQUAL(await(pair.server, POLLRDHUP), POLLRDHUP);
	close_pair(pair);
}

static void ignore(int signal)
{
}

/* Interrupts the program every so often, until it is called with 0. */
static void tick(long microseconds)
{
	struct itimerval timer = { { 0, microseconds }, { 0, microseconds } };
	struct sigaction action = { .sa_handler = ignore };

	T_OK(sigaction(SIGALRM, &action, NULL));
	T_OK(setitimer(ITIMER_REAL, &timer, NULL));
}

static void signals_end_waits(void)
{
	struct t_rs_pair pair = new_pair(listener);
	struct pollfd entry = { .fd = pair.server, .events = POLLIN };
	fd_set in;

	FD_ZERO(&in);
	FD_SET(pair.server, &in);
	tick(50000);
	T_ERRNO(recv_one(pair.server), -1, EINTR);
	T_ERRNO(accept_one(listener), -1, EINTR);
	T_ERRNO(S(poll, &entry, 1, -1), -1, EINTR);
	T_ERRNO(S(select, pair.server + 1, &in, NULL, NULL, NULL), -1, EINTR);
	T_CHECK(FD_ISSET(pair.server, &in));
	tick(0);
	echo(pair);
	close_pair(pair);
}

static struct sockaddr_in unanswered;

static long connect_unanswered(int fd)
{
	return connect_to(fd, unanswered);
}

static void connect_outlives_signal(void)
{
	struct pollfd entry = { .fd = new_socket(SOCK_STREAM), .events = POLLOUT };
	struct deaf deaf = new_deaf();
	struct t_rs_call *call;

	tick(0);
	unanswered = deaf.address;
	call = T_RS_START(connect_unanswered, entry.fd);
	if (!on_tcp)
		await(deaf.id->channel->fd, POLLIN);
	T_OK(pthread_kill(call->thread, SIGALRM));
	t_rs_finish(call, -1, EINTR);
	T_OK(S(poll, &entry, 1, 20));

	tick(50000);
	T_ERRNO(connect_unanswered(entry.fd), -1, EINTR);
	tick(0);
	T_OK(S(close, entry.fd));
	close_deaf(deaf);
}

static void signals_spare_set_up(void)
{
	struct t_rs_pair pair;
	int i, second;

	for (i = 0; i < 8; i++) {
		tick(2000);
		second = new_listener();
		pair.client = new_socket(SOCK_STREAM);
		/* Interrupting siw's own TCP connect corrupts Linux 6.1's listener. */
		if (!strcmp(device.driver, "siw"))
			tick(0);
		while (connect_to(pair.client, name_of(second)) && errno != EISCONN)
			T_EQUAL(errno, EINTR);
		tick(2000);
		pair.server = TEMP_FAILURE_RETRY(accept_one(second));
		T_OK(S(close, second));
		T_EQUAL(TEMP_FAILURE_RETRY(S(send, pair.client, block, 2000, 0)), 2000);
		T_OK(S(close, pair.client));
		tick(0);
		T_EQUAL(S(recv, pair.server, block, 3000, MSG_WAITALL), 2000);
		T_OK(S(close, pair.server));
	}
}

/* A thread that did not block SIGUSR1 would die of it, with the process. */
static void signals_stay_ours(void)
{
	struct t_rs_pair pair = new_pair(listener);
	int on = 1, signal;
	sigset_t set;
#if T_BASE >= 65
	int epoll = new_epoll();
#endif

	T_OK(S(setsockopt, pair.client, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)));
	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	T_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	T_OK(kill(getpid(), SIGUSR1));
	T_OK(sigwait(&set, &signal));
	close_pair(pair);
#if T_BASE >= 65
	T_OK(S(close, epoll));
#endif
}

static void close_with_full_window(void)
{
	struct t_rs_pair pair = new_pair(listener);
	struct pollfd entry = { .fd = pair.client, .events = POLLOUT };
	long sent = 0, got;

	/* The client's credit updates take up receives of the server's too. */
	for (got = 0; got < 30; got++) {
		T_EQUAL(S(send, pair.server, "x", 1, 0), 1);
		T_EQUAL(recv_one(pair.client), 1);
	}
	while (sent < 1000 && S(poll, &entry, 1, 200))
		sent += T_CHECK(S(send, pair.client, "x", 1, MSG_DONTWAIT) == 1);
	T_OK(S(close, pair.client));
	T_EQUAL(S(recv, pair.server, block, sizeof(block), MSG_WAITALL), sent);
	T_OK(recv_one(pair.server));
	T_OK(S(close, pair.server));
}

static void shutdown_ends_waits(void)
{
	static const int hows[] = { SHUT_RD, SHUT_RDWR, SHUT_WR };
	struct t_rs_call *reader, *writer;
	struct sockaddr_in address;
	struct t_rs_pair pair;
	int i, second;

	for (i = 0; i < T_COUNT(hows); i++) {
		pair = new_pair(listener);
		reader = hows[i] == SHUT_WR ? NULL : T_RS_START(recv_one, pair.client);
		writer = hows[i] == SHUT_RD ? NULL : T_RS_START(send_for_ever, pair.client);
		T_OK(S(shutdown, pair.client, hows[i]));
		if (reader)
			t_rs_finish(reader, 0, 0);
		if (writer) {
			t_rs_finish(writer, -1, EPIPE);
		} else {
			T_EQUAL(S(send, pair.client, "x", 1, 0), 1);
			T_EQUAL(recv_one(pair.server), 1);
		}
		close_pair(pair);
	}

	second = new_listener();
	pair.client = new_socket(SOCK_STREAM);
	reader = T_RS_START(accept_one, second);
	address = name_of(second);
	T_OK(S(shutdown, second, SHUT_RDWR));
	t_rs_finish(reader, -1, EINVAL);
	T_CHECK(connect_to(pair.client, address));
	T_OK(S(close, pair.client));
	T_OK(S(close, second));
}

/* Linux lets these calls sleep on after close(), so TCP gets a shutdown too. */
static void close_under(int fd)
{
	if (on_tcp)
		T_OK(shutdown(fd, SHUT_RDWR));
	T_OK(S(close, fd));
}

static long send_much(int fd)
{
	size_t size = 32 << 20;
	char *data = T_CHECK(calloc(1, size));
	long sent = S(send, fd, data, size, MSG_NOSIGNAL);

	free(data);
	return sent > 0 && sent < size;
}

static void close_ends_waits(void)
{
	struct t_rs_pair pair = new_pair(listener);
	struct t_rs_call *first, *second;
	int other = new_listener();

	first = T_RS_START(recv_one, pair.client);
	second = T_RS_START(send_much, pair.client);
	close_under(pair.client);
	t_rs_finish(first, 0, 0);
	t_rs_finish(second, 1, 0);
	T_OK(S(close, pair.server));

	pair = new_pair(listener);
	first = T_RS_START(poll_briefly, pair.client);
	close_under(pair.client);
	t_rs_finish(first, 0, 0);
	T_OK(S(close, pair.server));

	first = T_RS_START(accept_one, other);
	second = T_RS_START(accept_one, other);
	close_under(other);
	t_rs_finish(first, -1, EINVAL);
	t_rs_finish(second, -1, EINVAL);
}

static void close_and_go(void *arg)
{
	close_pair(*(struct t_rs_pair *)arg);
	T_OK(S(close, listener));
}

/* The parent's service threads must not hear of the child's sockets. */
static void serve_in_child(void *arg)
{
	int own = new_listener(), client = new_socket(SOCK_STREAM | SOCK_NONBLOCK);

	connect_to(client, name_of(own));
	close_and_go(arg);
	T_OK(S(close, own));
	T_OK(S(close, client));
}

static void fork_and_close(void)
{
	struct t_rs_pair pair = new_pair(listener);
	struct t_rs_call *reader = T_RS_START(recv_one, pair.server);

	t_wait(t_spawn(close_and_go, &pair));
	t_wait(t_spawn(serve_in_child, &pair));
	T_EQUAL(S(send, pair.client, "x", 1, 0), 1);
	t_rs_finish(reader, 1, 0);
	echo(pair);
	close_pair(pair);
	serves();
}

static void serve_as_nobody(void *unused)
{
	int old = new_listener(), client;
	clock_t start;

	new_pair(old);
	/* Let the service threads fall asleep; see rsocket(7). */
	sleep(1);
	T_OK(setuid(65534));
	listener = new_listener();
	serves();

	/* A request that the old listener may not read must not keep it busy. */
	client = new_socket(SOCK_STREAM | SOCK_NONBLOCK);
	connect_to(client, name_of(old));
	sleep(1);
	start = clock();
	sleep(1);
	T_CHECK(clock() - start < CLOCKS_PER_SEC / 10);
	serves();
	_exit(0);
}

static void drop_privileges(void)
{
	if (!geteuid())
		t_wait(t_spawn(serve_as_nobody, NULL));
	else
		puts("left out, since it needs root");
}

static int fillers[128], filler_count;

static void use_up_fds(int spare)
{
	struct rlimit limit;

	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = T_COUNT(fillers);
	T_OK(setrlimit(RLIMIT_NOFILE, &limit));
	while ((fillers[filler_count] = dup(1)) >= 0)
		filler_count++;
	while (spare--)
		close(fillers[--filler_count]);
}

static void release_fds(void)
{
	while (filler_count)
		close(fillers[--filler_count]);
}

static void no_descriptors(void)
{
	struct pollfd entry = { .fd = listener, .events = POLLIN };
	int spare;

	use_up_fds(0);
	/* rdma_create_id() reports the true cause from the errors topic on. */
	T_ERRNO(S(socket, AF_INET, SOCK_STREAM, 0), -1,
		!strcmp(T_TOPIC, "fixes") && !on_tcp ? ENOMEM : EMFILE);
	T_ERRNO(S(socket, AF_INET, SOCK_DGRAM, 0), -1, EMFILE);
	T_OK(S(poll, &entry, 1, 20));
	release_fds();

	/* TCP needs no descriptor to listen, so only rsockets have to retry. */
	T_OK(S(close, listener));
	for (spare = 0; spare < 5; spare++) {
		listener = new_bound(SOCK_STREAM);
		use_up_fds(spare);
		T_CHECK(!S(listen, listener, 8) || errno == EMFILE);
		release_fds();
		T_OK(S(listen, listener, 8));
		serves();
		T_OK(S(close, listener));
	}
	listener = new_listener();
}

static void accept_lacks_fds(void)
{
	struct t_rs_pair pair = new_pair(listener);
	int fd = new_socket(SOCK_STREAM);

	/* A connection takes three more on rsockets, and the client gets the first. */
	use_up_fds(on_tcp ? 0 : 2);
	connect_to(fd, name_of(listener));
	if (on_tcp) {
		T_ERRNO(accept_one(listener), -1, EMFILE);
		release_fds();
		T_OK(close(accept_one(listener)));
	} else {
		T_EQUAL(await(listener, POLLIN), POLLIN);
		T_ERRNO(accept_one(listener), -1, EMFILE);
		release_fds();
	}
	T_OK(S(close, fd));
	close_pair(pair);
	serves();
}

#if T_BASE >= 65
static int watch(int epoll, int op, int fd, int events, int tag)
{
	struct epoll_event event = { .events = events, .data.u32 = tag };

	return S(epoll_ctl, epoll, op, fd, &event);
}

/* Returns the tag of the one event, or 0. */
static int next_event(int epoll, int timeout)
{
	struct epoll_event events[4];
	int count = S(epoll_wait, epoll, events, 4, timeout);

	T_CHECK(count == 0 || count == 1);
	return count ? events[0].data.u32 : 0;
}

static void epoll_rules(void)
{
	struct t_rs_pair pair = new_pair(listener);
	int epoll = new_epoll(), ends[2], round;
	struct epoll_event event;

	T_ERRNO(watch(epoll, EPOLL_CTL_MOD, pair.server, EPOLLIN, 1), -1, ENOENT);
	T_ERRNO(watch(epoll, EPOLL_CTL_DEL, pair.server, EPOLLIN, 1), -1, ENOENT);
	T_ERRNO(watch(epoll, 99, pair.server, EPOLLIN, 1), -1, EINVAL);
	T_ERRNO(S(epoll_wait, epoll, &event, 0, 0), -1, EINVAL);
	T_OK(watch(epoll, EPOLL_CTL_ADD, pair.server, EPOLLIN | EPOLLONESHOT, 1));
	T_ERRNO(watch(epoll, EPOLL_CTL_ADD, pair.server, EPOLLIN, 1), -1, EEXIST);
	T_OK(next_event(epoll, 20));
	T_EQUAL(S(send, pair.client, "x", 1, 0), 1);
	T_EQUAL(next_event(epoll, -1), 1);
	T_OK(next_event(epoll, 20));
	T_OK(watch(epoll, EPOLL_CTL_MOD, pair.server, EPOLLIN, 2));
	T_EQUAL(next_event(epoll, -1), 2);
	close_pair(pair);
	T_OK(next_event(epoll, 20));

	/* Each round gets the numbers of the last, which are still registered. */
	for (round = 3; round < 5; round++) {
		T_OK(pipe(ends));
		T_OK(watch(epoll, EPOLL_CTL_ADD, ends[1], EPOLLOUT, round));
		T_ERRNO(watch(epoll, EPOLL_CTL_ADD, ends[1], EPOLLOUT, 9), -1, EEXIST);
		T_EQUAL(next_event(epoll, -1), round);
		close(ends[0]);
		close(ends[1]);
		ends[0] = new_listener();
		T_OK(watch(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN, round));
		T_OK(S(close, ends[0]));
	}
	T_OK(watch(epoll, EPOLL_CTL_ADD, listener, EPOLLIN, 1));
	T_OK(S(close, epoll));
}

/* An entry goes with its file, whatever takes the number next. */
static void epoll_next_file(void)
{
	int epoll = new_epoll(), ends[2];

	T_OK(pipe(ends));
	T_OK(watch(epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN, 1));
	close(ends[0]);
	T_EQUAL(open("/proc/self/exe", O_RDONLY), ends[0]);
	T_OK(next_event(epoll, 20));
	close(ends[0]);
	close(ends[1]);
	T_OK(S(close, epoll));
}

static void epoll_edges(void)
{
	struct t_rs_pair pair = new_pair(listener);
	int epoll = new_epoll(), i;

	T_OK(watch(epoll, EPOLL_CTL_ADD, pair.server, EPOLLIN | EPOLLOUT | EPOLLET, 1));
	T_EQUAL(next_event(epoll, -1), 1);
	for (i = 0; i < 2; i++) {
		T_OK(next_event(epoll, 20));
		T_EQUAL(S(send, pair.client, "x", 1, 0), 1);
		T_EQUAL(next_event(epoll, -1), 1);
	}
	T_OK(watch(epoll, EPOLL_CTL_MOD, pair.server, EPOLLRDHUP | EPOLLET, 2));
	T_OK(next_event(epoll, 20));
	T_OK(S(shutdown, pair.client, SHUT_WR));
	T_EQUAL(next_event(epoll, -1), 2);
	T_OK(next_event(epoll, 20));
	close_pair(pair);
	T_OK(S(close, epoll));
}

static void close_epoll(void *epoll)
{
	T_OK(S(close, *(int *)epoll));
}

static void *write_later(void *fd)
{
	usleep(100000);
	T_EQUAL(write(*(int *)fd, "", 1), 1);
	return NULL;
}

static void use_epoll(void *epoll)
{
	pthread_t thread;
	int ends[2];

	T_OK(pipe(ends));
	T_OK(watch(*(int *)epoll, EPOLL_CTL_ADD, ends[0], EPOLLIN, 7));
	T_OK(pthread_create(&thread, NULL, write_later, &ends[1]));
	T_EQUAL(next_event(*(int *)epoll, -1), 7);
	T_OK(pthread_join(thread, NULL));
}

static void epoll_stdin(void)
{
	int epoll = new_epoll(), ends[2];
	pthread_t thread;

	T_OK(pipe(ends));
	T_OK(dup2(ends[0], 0));
	T_OK(watch(epoll, EPOLL_CTL_ADD, 0, EPOLLIN, 7));
	T_OK(pthread_create(&thread, NULL, write_later, &ends[1]));
	T_EQUAL(next_event(epoll, 20000), 7);
	T_OK(pthread_join(thread, NULL));
	T_OK(watch(epoll, EPOLL_CTL_DEL, 0, 0, 0));
	T_OK(S(close, epoll));
	close(ends[0]);
	close(ends[1]);
}

static void epoll_and_fork(void)
{
	int epoll = new_epoll();

	T_OK(next_event(epoll, 20));
	t_wait(t_spawn(close_epoll, &epoll));
	t_wait(t_spawn(use_epoll, &epoll));
	use_epoll(&epoll);
	T_OK(S(close, epoll));
}
#endif

#define PART(name) { #name, name }
/* For what needs the topic "sockets" */
#define LATER(name) { #name, name, true }
/* ThreadSanitizer bars a close under another thread's call, and threads in a child. */
#define NO_TSAN(name) { #name, name, true, true }
static const struct {
	const char *name;
	void (*run)(void);
	bool later, upsets_tsan;
} parts[] = {
	/* First, since rpoll() keeps the descriptor that it once gets. */
	PART(no_descriptors), LATER(accept_lacks_fds),
	PART(message_flags), PART(lengths), LATER(nonblocking_connect),
	PART(time_outs), PART(select_stdin), LATER(derived_events),
	PART(signals_end_waits), LATER(connect_outlives_signal),
	LATER(signals_spare_set_up), PART(signals_stay_ours),
	PART(close_with_full_window), LATER(shutdown_ends_waits),
	NO_TSAN(close_ends_waits), NO_TSAN(fork_and_close), NO_TSAN(drop_privileges),
#if T_BASE >= 65
	LATER(epoll_rules), LATER(epoll_next_file), LATER(epoll_edges),
	PART(epoll_stdin), NO_TSAN(epoll_and_fork),
#endif
};

int main(int argc, char *argv[])
{
	int i;

	on_tcp = !strcmp(argv[1], "tcp");
	device = t_plug(on_tcp ? "rxe" : argv[1], 0);
	listener = new_listener();
	for (i = 0; i < T_COUNT(parts); i++) {
		if (argc > 2 && strcmp(argv[2], parts[i].name))
			continue;
		if (parts[i].later && *T_TOPIC && strcmp(T_TOPIC, "sockets"))
			continue;
		if (T_TSAN && parts[i].upsets_tsan)
			continue;
		puts(parts[i].name);
		parts[i].run();
	}
	T_OK(S(close, listener));
	return 0;
}
