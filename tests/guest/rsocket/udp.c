// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: shutdown, time-outs, fork and exec work on datagram rsockets as
 *    on UDP
 * Cases: udp rxe
 */
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "oracle.h"

static long recv_one(int fd)
{
	char byte;

	return S(recv, fd, &byte, 1, 0);
}

static int new_looped(void)
{
	int fd = new_bound(SOCK_DGRAM);

	T_OK(connect_to(fd, name_of(fd)));
	return fd;
}

static void shutdown_ends_wait(void)
{
	int fd = new_looped();
	struct t_rs_call *reader = T_RS_START(recv_one, fd);
	char byte;

	T_OK(S(shutdown, fd, SHUT_RD));
	t_rs_finish(reader, 0, 0);
	T_OK(recv_one(fd));
	T_ERRNO(S(recv, fd, &byte, 1, MSG_DONTWAIT), -1, EAGAIN);
	await(fd, POLLIN);
	T_OK(S(close, fd));
}

static void receive_time_out(void)
{
	struct timeval time = { .tv_usec = 300000 };
	int fd = new_looped();
	double start = t_now();

	T_OK(S(setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &time, sizeof(time)));
	T_ERRNO(recv_one(fd), -1, EAGAIN);
	T_CHECK(t_now() - start >= 0.29);
	T_EQUAL(S(send, fd, "x", 1, 0), 1);
	await(fd, POLLIN);
	T_EQUAL(recv_one(fd), 1);
	T_OK(S(close, fd));
}

static void send_one(void *fd)
{
	T_EQUAL(S(send, *(int *)fd, "x", 1, 0), 1);
	_exit(0);
}

static void child_sends(void)
{
	int fd = new_looped(), i;

	for (i = 0; i < 2; i++) {
		t_wait(t_spawn(send_one, &fd));
		await(fd, POLLIN);
		T_EQUAL(recv_one(fd), 1);
	}
	T_OK(S(close, fd));
}

static long send_to(int from, struct sockaddr_in to, size_t size)
{
	static char data[70000];

	return S(sendto, from, data, size, 0, (struct sockaddr *)&to, sizeof(to));
}

static void stop(pid_t child)
{
	T_OK(kill(child, SIGKILL));
	T_EQUAL(waitpid(child, NULL, 0), child);
}

static void send_and_stay(void *fds)
{
	T_EQUAL(send_to(((int *)fds)[0], name_of(((int *)fds)[1]), 1), 1);
	pause();
}

static void child_leaves_port(void)
{
	int fds[] = { new_bound(SOCK_DGRAM), new_bound(SOCK_DGRAM) };
	pid_t child = t_spawn(send_and_stay, fds);

	await(fds[1], POLLIN);
	T_EQUAL(recv_one(fds[1]), 1);
	T_EQUAL(send_to(fds[0], name_of(fds[1]), 1), 1);
	await(fds[1], POLLIN);
	stop(child);
	T_OK(S(close, fds[0]));
	T_OK(S(close, fds[1]));
}

static void child_sends_to_parent(void)
{
	int fd = new_bound(SOCK_DGRAM), fds[] = { fd, fd };
	pid_t child = t_spawn(send_and_stay, fds);

	await(fd, POLLIN);
	T_EQUAL(recv_one(fd), 1);
	stop(child);
	T_OK(S(close, fd));
}

/* Its parent exits without closing, and it then tells the test of its success. */
static void rebind_as_daemon(void *done)
{
	int fd = new_looped();
	struct sockaddr_in address = name_of(fd);
	pid_t parent = getpid();

	T_OK(daemon(1, 1));
	while (!kill(parent, 0))
		usleep(10000);
	T_OK(S(close, fd));
	fd = new_socket(SOCK_DGRAM);
	T_OK(S(bind, fd, (struct sockaddr *)&address, sizeof(address)));
	T_EQUAL(send_to(fd, address, 1), 1);
	_exit(write(*(int *)done, "", 1) != 1);
}

static void daemon_frees_port(void)
{
	int ends[2];
	char byte;

	T_OK(pipe(ends));
	t_wait(t_spawn(rebind_as_daemon, &ends[1]));
	close(ends[1]);
	T_EQUAL(read(ends[0], &byte, 1), 1);
	close(ends[0]);
}

static void first_datagram_too_long(void)
{
	int fd = new_bound(SOCK_DGRAM);

	T_ERRNO(send_to(fd, t_address(&device, 9), on_tcp ? 70000 : 3000), -1, EMSGSIZE);
	T_OK(S(close, fd));
}

/* UDP needs no descriptor to send, but an rsocket needs its first QP. */
static void send_without_fds(void *arg)
{
	struct sockaddr_in to = t_address(&device, 9);
	struct rlimit limit, none;
	int fd = *(int *)arg;

	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	none = (struct rlimit){ .rlim_max = limit.rlim_max };
	T_OK(setrlimit(RLIMIT_NOFILE, &none));
	if (!on_tcp)
		T_ERRNO(rsendto(fd, "x", 1, 0, (struct sockaddr *)&to, sizeof(to)), -1, EMFILE);
	T_OK(setrlimit(RLIMIT_NOFILE, &limit));
	T_EQUAL(S(sendto, fd, "x", 1, 0, (struct sockaddr *)&to, sizeof(to)), 1);
	_exit(0);
}

static void child_lacks_fds(void)
{
	int fd = new_bound(SOCK_DGRAM);

	t_wait(t_spawn(send_without_fds, &fd));
	T_OK(S(close, fd));
}

static void sleep_after_exec(void *out)
{
	dup2(*(int *)out, STDOUT_FILENO);
	T_OK(execl("/bin/sh", "sh", "-c", "echo; exec sleep 60", NULL));
}

static void exec_frees_port(int fd)
{
	struct sockaddr_in address = name_of(fd);
	int ends[2];
	pid_t child;
	char byte;

	T_OK(pipe(ends));
	child = t_spawn(sleep_after_exec, &ends[1]);
	T_EQUAL(read(ends[0], &byte, 1), 1);
	T_OK(S(close, fd));
	fd = new_socket(SOCK_DGRAM);
	T_OK(S(bind, fd, (struct sockaddr *)&address, sizeof(address)));
	T_OK(S(close, fd));
	stop(child);
	close(ends[0]);
	close(ends[1]);
}

int main(int argc, char *argv[])
{
	int fd;

	on_tcp = !strcmp(argv[1], "udp");
	device = t_plug("rxe", 0);
	shutdown_ends_wait();
	receive_time_out();
	child_sends();
	child_leaves_port();
	child_sends_to_parent();
	daemon_frees_port();
	first_datagram_too_long();
	child_lacks_fds();
	/* Older bases have no such flag. */
	if (T_BASE < 65)
		return 0;
	exec_frees_port(new_bound(SOCK_DGRAM | SOCK_CLOEXEC));
	fd = new_bound(SOCK_DGRAM);
	T_OK(S(fcntl, fd, F_SETFD, FD_CLOEXEC));
	exec_frees_port(fd);
	return 0;
}
