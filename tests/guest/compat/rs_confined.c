// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a stream rsocket works for real-time threads on one CPU, and in
 *    a sandbox that allows no new socket
 */
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "rsockets.h"

static struct t_device device;
static int to_peer[2], from_peer[2];

static void step(int out, int in)
{
	char byte;

	if (out >= 0)
		T_EQUAL(write(out, "", 1), 1);
	if (in >= 0)
		T_EQUAL(read(in, &byte, 1), 1);
}

/* Reads nothing, sends a byte when told to, and then ends without a close. */
static void peer(void *address)
{
	int socket, listener = t_rs_socket();

	T_OK(rbind(listener, address, sizeof(struct sockaddr_in)));
	T_OK(rlisten(listener, 1));
	step(from_peer[1], -1);
	socket = raccept(listener, NULL, NULL);
	step(-1, to_peer[0]);
	T_EQUAL(rsend(socket, "x", 1, 0), 1);
	step(-1, to_peer[0]);
	_exit(0);
}

static int connect_to_peer(int port, pid_t *pid)
{
	struct sockaddr_in address = t_address(&device, port);
	int socket;

	T_OK(pipe(to_peer) || pipe(from_peer));
	*pid = t_spawn(peer, &address);
	step(-1, from_peer[0]);
	socket = t_rs_socket();
	T_OK(t_rs_connect(socket, address));
	return socket;
}

static void run_in_real_time(int priority)
{
	struct sched_param param = { .sched_priority = priority };
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(0, &cpus);
	T_OK(sched_setaffinity(0, sizeof(cpus), &cpus));
	T_OK(pthread_setschedparam(pthread_self(), SCHED_FIFO, &param));
}

static long receive_slowly(int socket)
{
	run_in_real_time(10);
	return t_rs_recv(socket);
}

static long await_room_urgently(int socket)
{
	struct pollfd entry = { .fd = socket, .events = POLLOUT };

	run_in_real_time(20);
	return rpoll(&entry, 1, -1);
}

/* The byte wakes both threads, and the poller must let the reader take it. */
static void priorities(void *unused)
{
	struct pollfd entry = { .events = POLLOUT };
	struct t_rs_call *reader;
	static char block[4096];
	pid_t pid;

	entry.fd = connect_to_peer(7001, &pid);
	while (rpoll(&entry, 1, 500))
		rsend(entry.fd, block, sizeof(block), MSG_DONTWAIT);
	reader = T_RS_START(receive_slowly, entry.fd);
	T_RS_START(await_room_urgently, entry.fd);
	step(to_peer[1], -1);
	t_rs_finish(reader, 1, 0);
	step(to_peer[1], -1);
	t_wait(pid);
	_exit(0);
}

static void forbid_new_sockets(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { T_COUNT(code), code };

	T_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	T_OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

static void sandbox(void *unused)
{
	pid_t pid;
	int socket = connect_to_peer(7002, &pid);

	forbid_new_sockets();
	step(to_peer[1], -1);
	T_EQUAL(t_rs_recv(socket), 1);
	step(to_peer[1], -1);
	t_wait(pid);
	/* 56.1 has no thread that would learn of the peer's end. */
	if (T_BASE >= 65) {
		T_CHECK(t_rs_poll(socket) & POLLIN);
		T_OK(t_rs_recv(socket));
		T_OK(rclose(socket));
	}
	_exit(0);
}

int main(void)
{
	t_require_guest();
	device = t_plug("rxe", 0);
	if (t_rpoll_is_sound())
		t_wait(t_spawn(priorities, NULL));
	t_wait(t_spawn(sandbox, NULL));
	return 0;
}
