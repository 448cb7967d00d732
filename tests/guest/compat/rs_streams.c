// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: what programs do with stream rsockets, and may go on doing
 * Cases: rxe siw
 */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "rsockets.h"

static struct t_device device;
static int listener;

/* TCP would clear the flag. */
static void accepted_inherits_nonblock(void)
{
	int second = t_rs_bound(&device);
	struct t_rs_pair pair = { .client = t_rs_socket() };

	T_OK(rfcntl(second, F_SETFL, O_NONBLOCK));
	T_OK(rlisten(second, 1));
	T_OK(t_rs_connect(pair.client, t_rs_name(second)));
	T_EQUAL(t_rs_poll(second), POLLIN);
	pair.server = raccept(second, NULL, NULL);
	T_ERRNO(t_rs_recv(pair.server), -1, EAGAIN);
	t_rs_close(pair);
	T_OK(rclose(second));
}

/* TCP would fail the bind with EINVAL. */
static void lenient_calls(void)
{
	struct sockaddr_in address = t_address(&device, 0);
	struct t_rs_pair pair = t_rs_pair(&device, listener);
	int socket = t_rs_socket();

	T_OK(rbind(socket, (void *)&address, 0));
	T_OK(rclose(socket));

	T_OK(rclose(pair.server));
	T_OK(t_rs_recv(pair.client));
	T_OK(rshutdown(pair.client, SHUT_RDWR));
	T_OK(rclose(pair.client));
}

/* The client takes the last descriptor, so its request is refused. */
static void accept_after_shortage(void)
{
	int client = t_rs_socket(), spare = dup(STDIN_FILENO);
	struct rlimit usual, low;

	T_OK(close(spare));
	T_OK(getrlimit(RLIMIT_NOFILE, &usual));
	low = (struct rlimit){ spare + 1, usual.rlim_max };
	T_OK(setrlimit(RLIMIT_NOFILE, &low));
	T_EQUAL(t_rs_connect(client, t_rs_name(listener)), -1);
	T_OK(setrlimit(RLIMIT_NOFILE, &usual));
	T_OK(rclose(client));

	client = t_rs_socket();
	T_OK(t_rs_connect(client, t_rs_name(listener)));
	/* The service thread queues the connection a moment later. */
	sleep(1);
	spare = raccept(listener, NULL, NULL);
	T_CHECK(spare >= 0);
	t_rs_close((struct t_rs_pair){ client, spare });
}

static void read_inherited(void *arg)
{
	struct t_rs_pair *pair = arg;
	struct sockaddr_in peer;
	socklen_t size = sizeof(peer);

	T_OK(rgetpeername(pair->server, (void *)&peer, &size));
	T_EQUAL(peer.sin_port, t_rs_name(pair->client).sin_port);
	if (T_BASE >= 65)
		T_OK(rfcntl(pair->server, F_SETFD, FD_CLOEXEC));
}

static void child_reads_names(void)
{
	struct t_rs_pair pair = t_rs_pair(&device, listener);

	t_wait(t_spawn(read_inherited, &pair));
	t_rs_echo(pair);
	t_rs_close(pair);
}

static long accept_one(int socket)
{
	return raccept(socket, NULL, NULL);
}

static void cancel(struct t_rs_call *call)
{
	T_OK(pthread_cancel(call->thread));
	T_OK(pthread_join(call->thread, NULL));
	free(call);
}

static sigjmp_buf escape;

static void jump_out(int signal)
{
	siglongjmp(escape, 1);
}

/* rclose() must not wait for a call that will never return. */
static void close_after_abandoned_calls(void)
{
	struct t_rs_pair pair = t_rs_pair(&device, listener);
	struct pollfd hang_up = { .fd = pair.server };
	struct itimerval timer = { .it_value.tv_usec = 100000 };
	int second = t_rs_listener(&device);
	struct sockaddr_in address = t_rs_name(second);

	cancel(T_RS_START(accept_one, second));
	T_OK(rclose(second));
	second = t_rs_socket();
	T_OK(rbind(second, (void *)&address, sizeof(address)));
	T_OK(rclose(second));

	signal(SIGALRM, jump_out);
	if (!sigsetjmp(escape, 1)) {
		T_OK(setitimer(ITIMER_REAL, &timer, NULL));
		t_rs_recv(pair.server);
		T_FAIL("rrecv returned");
	}
	T_OK(rclose(pair.client));
	while (rpoll(&hang_up, 1, 0) != 1)
		usleep(1000);
	T_OK(rclose(pair.server));
}

static struct pollfd idle;

static void *poll_for_ever(void *unused)
{
	rpoll(&idle, 1, -1);
	T_FAIL("rpoll returned");
}

static void close_promptly(int signal)
{
	double start = t_now();

	T_OK(rclose(idle.fd));
	T_CHECK(t_now() - start < 1.9);
	_exit(0);
}

static void close_after_cancelled_poll(void *unused)
{
	pthread_t thread;

	idle = (struct pollfd){ t_rs_listener(&device), POLLIN };
	T_OK(pthread_create(&thread, NULL, poll_for_ever, NULL));
	usleep(300000);
	T_OK(pthread_cancel(thread));
	T_OK(pthread_join(thread, NULL));
	close_promptly(0);
}

static void close_in_handler(void *unused)
{
	/* That sanitizer rightly reports the free() in a handler. */
	if (T_TSAN)
		return;
	idle = (struct pollfd){ t_rs_listener(&device), POLLIN };
	signal(SIGALRM, close_promptly);
	ualarm(300000, 0);
	poll_for_ever(NULL);
}

static void poll_briefly(void *count)
{
	struct pollfd fds[] = { { listener, POLLIN }, { listener, POLLIN } };

	T_OK(rpoll(fds, (uintptr_t)count, 200));
}

static void *poll_and_exit(void *key)
{
	poll_briefly((void *)1);
	T_OK(pthread_key_create(key, poll_briefly));
	T_OK(pthread_setspecific(*(pthread_key_t *)key, (void *)2));
	return NULL;
}

static void poll_in_key_destructor(void)
{
	pthread_key_t key;
	pthread_t thread;

	T_OK(pthread_create(&thread, NULL, poll_and_exit, &key));
	T_OK(pthread_join(thread, NULL));
}

static void listen_after_shutdown(void)
{
	int second = t_rs_listener(&device);

	T_OK(rshutdown(second, SHUT_RDWR));
	T_OK(rlisten(second, 1));
	t_rs_close(t_rs_pair(&device, second));
	T_OK(rclose(second));
}

/* Together they fill rxe's largest CQ. mlx5's send queue holds fewer. */
static void largest_queues(void)
{
	struct t_rs_pair pair = { .client = t_rs_socket() };
	int size = device.connectx ? 4095 : 16383;

	T_OK(rsetsockopt(pair.client, SOL_RDMA, RDMA_SQSIZE, &size, sizeof(size)));
	T_OK(rsetsockopt(pair.client, SOL_RDMA, RDMA_RQSIZE, &size, sizeof(size)));
	T_OK(t_rs_connect(pair.client, t_rs_name(listener)));
	pair.server = raccept(listener, NULL, NULL);
	t_rs_echo(pair);
	t_rs_close(pair);
}

#if T_BASE >= 65
static long wait_for_event(int epoll)
{
	struct epoll_event event;

	return repoll_wait(epoll, &event, 1, 30000);
}

static void connect_while_polled(void)
{
	struct t_rs_pair pair = { .client = t_rs_bound(&device) };
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = repoll_create(0);
	struct t_rs_call *call;

	T_OK(repoll_ctl(epoll, EPOLL_CTL_ADD, pair.client, &event));
	call = T_RS_START(wait_for_event, epoll);
	usleep(200000);
	T_OK(t_rs_connect(pair.client, t_rs_name(listener)));
	pair.server = raccept(listener, NULL, NULL);
	T_EQUAL(rsend(pair.server, "x", 1, 0), 1);
	t_rs_finish(call, 1, 0);
	T_OK(repoll_ctl(epoll, EPOLL_CTL_DEL, pair.client, NULL));
	T_OK(rclose(epoll));
	t_rs_close(pair);
}

/* libev adds a descriptor only if it cannot modify it. */
static void modify_reused_number(void)
{
	struct epoll_event event = { .events = EPOLLOUT };
	int epoll = repoll_create(0), first = t_rs_socket();
	struct t_rs_pair pair;

	T_OK(repoll_ctl(epoll, EPOLL_CTL_ADD, first, &event));
	T_OK(rclose(first));
	pair = t_rs_pair(&device, listener);
	T_EQUAL(pair.client, first);
	T_OK(repoll_ctl(epoll, EPOLL_CTL_MOD, pair.client, &event));
	T_EQUAL(wait_for_event(epoll), 1);
	T_OK(repoll_ctl(epoll, EPOLL_CTL_DEL, pair.client, NULL));
	T_OK(rclose(epoll));
	t_rs_close(pair);
}

/* epoll would fail this with EBADF. */
static void delete_after_close(void)
{
	struct epoll_event event = { .events = EPOLLIN };
	int epoll = repoll_create(0), socket = t_rs_socket();

	T_OK(repoll_ctl(epoll, EPOLL_CTL_ADD, socket, &event));
	T_OK(rclose(socket));
	T_CHECK(repoll_wait(epoll, &event, 1, 0) >= 0);
	T_OK(repoll_ctl(epoll, EPOLL_CTL_DEL, socket, NULL));
	T_OK(rclose(epoll));
}
#endif

/* A device that the process can no longer see has not been removed. */
static void errors_in_a_chroot(void)
{
	struct t_rs_pair pair = t_rs_pair(&device, listener);
	int socket = t_rs_socket();
	char jail[] = "/tmp/jailXXXXXX";

	T_OK(chroot(T_CHECK(mkdtemp(jail))));
	T_ERRNO(t_rs_connect(socket, t_address(&device, 9)), -1, ECONNREFUSED);
	t_rs_echo(pair);
	T_OK(rclose(pair.client));
	T_OK(t_rs_recv(pair.server));
}

#define RUN(part) (puts(#part), part())

int main(int argc, char *argv[])
{
	t_require_guest();
	device = t_plug(argv[1], 0);
	t_wait(t_spawn(close_after_cancelled_poll, NULL));
	t_wait(t_spawn(close_in_handler, NULL));
	listener = t_rs_listener(&device);
	if (t_rpoll_is_sound())
		RUN(poll_in_key_destructor);
	RUN(listen_after_shutdown);
	RUN(largest_queues);
	if (T_BASE >= 65)
		RUN(accepted_inherits_nonblock);
	RUN(lenient_calls);
	RUN(accept_after_shortage);
	RUN(child_reads_names);
	RUN(close_after_abandoned_calls);
#if T_BASE >= 65
	/* That sanitizer does not see the socket's state publish its CQ. */
	if (!T_TSAN)
		RUN(connect_while_polled);
	RUN(modify_reused_number);
	RUN(delete_after_close);
#endif
	RUN(errors_in_a_chroot);
	_exit(0);
}
