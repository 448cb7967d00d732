// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a connect, receive, poll or epoll wait can be ended by another
 *    thread or cancelled, as on TCP
 * Cases: tcp rxe siw
 */
#include <setjmp.h>
#include <sys/time.h>

#include "oracle.h"

static struct sockaddr_in unanswered;
static sigjmp_buf way_out;

static long connect_unanswered(int fd)
{
	return connect_to(fd, unanswered);
}

static long poll_input(int fd)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	return S(poll, &entry, 1, -1);
}

static long recv_one(int fd)
{
	char byte;

	return S(recv, fd, &byte, 1, 0);
}

/* Returns once the call has got as far as waiting for the peer's answer. */
static struct t_rs_call *start_connect(int fd, struct deaf deaf)
{
	struct t_rs_call *call;

	unanswered = deaf.address;
	call = T_RS_START(connect_unanswered, fd);
	if (!on_tcp)
		await(deaf.id->channel->fd, POLLIN);
	return call;
}

static void cancel(struct t_rs_call *call)
{
	void *result;

	T_OK(pthread_cancel(call->thread));
	T_OK(pthread_join(call->thread, &result));
	T_CHECK(result == PTHREAD_CANCELED);
	free(call);
}

static void check_closed(int fd)
{
	T_ERRNO(fcntl(fd, F_GETFD), -1, EBADF);
}

static void shutdown_ends_connect(void)
{
	int how;

	for (how = SHUT_RD; how <= SHUT_RDWR; how++) {
		struct deaf deaf = new_deaf();
		int fd = new_socket(SOCK_STREAM);
		struct t_rs_call *call = start_connect(fd, deaf);

		T_OK(S(shutdown, fd, how));
		t_rs_finish(call, -1, ECONNRESET);
		close_deaf(deaf);
		T_OK(S(close, fd));
		check_closed(fd);
	}
}

/* Linux lets the calls sleep on after close(), so TCP gets a shutdown too. */
static void close_under(int fd)
{
	if (on_tcp)
		T_OK(shutdown(fd, SHUT_RDWR));
	T_OK(S(close, fd));
}

static void close_ends_connect(void)
{
	struct deaf deaf = new_deaf();
	int fd = new_socket(SOCK_STREAM);
	struct t_rs_call *call = start_connect(fd, deaf);

	close_under(fd);
	t_rs_finish(call, -1, ECONNRESET);
	check_closed(fd);

	/* A blocking receive waits for a connect that began without blocking. */
	fd = new_socket(SOCK_STREAM | SOCK_NONBLOCK);
	T_ERRNO(connect_to(fd, deaf.address), -1, EINPROGRESS);
	T_OK(S(fcntl, fd, F_SETFL, 0));
	call = T_RS_START(recv_one, fd);
	close_under(fd);
	t_rs_finish(call, -1, ECONNRESET);
	check_closed(fd);
	close_deaf(deaf);
}

static void cancel_connect(void)
{
	struct deaf deaf = new_deaf();
	int fd = new_socket(SOCK_STREAM);

	cancel(start_connect(fd, deaf));
	T_OK(S(close, fd));
	check_closed(fd);
	close_deaf(deaf);
}

static void cancel_receive(void)
{
	int listener = new_listener();
	struct t_rs_pair pair = new_pair(listener);

	cancel(T_RS_START(recv_one, pair.client));
	T_OK(S(close, pair.client));
	check_closed(pair.client);
	T_OK(recv_one(pair.server));
	T_OK(S(close, pair.server));
	T_OK(S(close, listener));
}

static void jump(int signal)
{
	siglongjmp(way_out, 1);
}

/* A cleanup handler that the jump had left behind would crash the exit. */
static long jump_from_connect(int fd)
{
	if (!sigsetjmp(way_out, 1))
		T_FAIL("connect gave %ld", connect_unanswered(fd));
	T_OK(S(close, fd));
	check_closed(fd);
	pthread_exit(NULL);
}

static void leave_connect(void)
{
	struct deaf deaf = new_deaf();
	struct t_rs_call *call;

	signal(SIGUSR1, jump);
	unanswered = deaf.address;
	call = T_RS_START(jump_from_connect, new_socket(SOCK_STREAM));
	if (!on_tcp)
		await(deaf.id->channel->fd, POLLIN);
	T_OK(pthread_kill(call->thread, SIGUSR1));
	t_rs_finish(call, 0, 0);
	close_deaf(deaf);
}

static int to_end;

static void close_in_handler(int signal)
{
	T_OK(S(close, to_end));
}

static void shut_down_in_handler(int signal)
{
	T_OK(S(shutdown, to_end, SHUT_RDWR));
}

static void end_own_connect(void (*handler)(int signal), int flags, int error)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct deaf deaf = new_deaf();
	struct t_rs_call *call;

	T_OK(sigaction(SIGUSR1, &action, NULL));
	to_end = new_socket(SOCK_STREAM);
	call = start_connect(to_end, deaf);
	T_OK(pthread_kill(call->thread, SIGUSR1));
	t_rs_finish(call, -1, error);
	if (handler != close_in_handler)
		T_OK(S(close, to_end));
	check_closed(to_end);
	close_deaf(deaf);
}

static void handler_ends_connect(void)
{
	/* That sanitizer rightly reports the free() in a handler. */
	if (T_TSAN)
		return;
	end_own_connect(close_in_handler, 0, EINTR);
	/* TCP's restarted call begins a new connect. */
	if (!on_tcp)
		end_own_connect(shut_down_in_handler, SA_RESTART, ECONNRESET);
}

static long poll_twice(int fd)
{
	struct pollfd entry = { .fd = fd, .events = POLLIN };

	/* The first wait outlasts rpoll()'s wake-up interval, which is an event. */
	return S(poll, &entry, 1, 700) ?: S(poll, &entry, 1, 100);
}

static void cancel_poll(void)
{
	int listener = new_listener();

	cancel(T_RS_START(poll_input, listener));
	t_rs_finish(T_RS_START(poll_twice, listener), 0, 0);
	T_OK(S(close, listener));
}

static int wake_up[2];

static void *poll_always(void *listener)
{
	struct pollfd entries[] = { { wake_up[0], POLLIN }, { *(int *)listener, POLLIN } };
	char byte;

	while (S(poll, entries, 2, -1) == 1)
		T_EQUAL(read(wake_up[0], &byte, 1), 1);
	T_FAIL("poll failed");
}

/* The usual way to stop a worker: wake it, and cancel it. */
static void cancel_waking_poll(void)
{
	int i, listener = new_listener();
	pthread_t thread;
	double until;

	T_OK(pipe(wake_up));
	for (i = 0; i < 60; i++) {
		T_OK(pthread_create(&thread, NULL, poll_always, &listener));
		usleep(8000);
		T_EQUAL(write(wake_up[1], "", 1), 1);
		for (until = t_now() + i * 1e-5; t_now() < until;)
			;
		T_OK(pthread_cancel(thread));
		T_OK(pthread_join(thread, NULL));
	}
	t_rs_finish(T_RS_START(poll_twice, listener), 0, 0);
}

#if T_BASE >= 65
static long epoll_for_ever(int epoll)
{
	struct epoll_event event;

	return S(epoll_wait, epoll, &event, 1, -1);
}

static long epoll_briefly(int epoll)
{
	struct epoll_event event;

	return S(epoll_wait, epoll, &event, 1, 1500);
}

static void ignore(int signal)
{
}

static void end_epoll(void)
{
	struct t_rs_call *first, *second;
	int epoll = new_epoll();

	/* signal() asks for SA_RESTART, which epoll_wait() disregards. */
	signal(SIGUSR1, ignore);
	first = T_RS_START(epoll_for_ever, epoll);
	T_OK(pthread_kill(first->thread, SIGUSR1));
	t_rs_finish(first, -1, EINTR);

	first = T_RS_START(epoll_briefly, epoll);
	second = T_RS_START(epoll_briefly, epoll);
	T_OK(S(close, epoll));
	t_rs_finish(first, 0, 0);
	t_rs_finish(second, 0, 0);
}

static void *epoll_when_cancelled(void *epoll)
{
	pthread_cancel(pthread_self());
	T_FAIL("epoll_wait gave %ld", epoll_for_ever(*(int *)epoll));
}

static void cancel_epoll(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = new_epoll(), ends[2];
	pthread_t thread;

	T_OK(pipe(ends));
	T_OK(S(epoll_ctl, epoll, EPOLL_CTL_ADD, ends[0], &event));
	T_OK(pthread_create(&thread, NULL, epoll_when_cancelled, &epoll));
	T_OK(pthread_join(thread, NULL));
	cancel(T_RS_START(epoll_for_ever, epoll));
	T_OK(epoll_briefly(epoll));
	T_OK(S(close, epoll));
}
#endif

#define RUN(part) (puts(#part), part())

/* These leak what the abandoned call had allocated, so skip the leak check. */
static void abandon_calls(void *unused)
{
	RUN(cancel_connect);
	RUN(leave_connect);
	RUN(cancel_waking_poll);
#if T_BASE >= 65
	RUN(cancel_epoll);
#endif
	_exit(0);
}

int main(int argc, char *argv[])
{
	on_tcp = !strcmp(argv[1], "tcp");
	device = t_plug(on_tcp ? "rxe" : argv[1], 0);
	RUN(shutdown_ends_connect);
	RUN(close_ends_connect);
	/* siw takes ten seconds to destroy each QP that is still connecting. */
	if (!strcmp(argv[1], "siw"))
		return 0;
	t_wait(t_spawn(abandon_calls, NULL));
	RUN(handler_ends_connect);
	RUN(cancel_receive);
	RUN(cancel_poll);
#if T_BASE >= 65
	RUN(end_epoll);
#endif
	return 0;
}
