// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: SA_RESTART resumes the wait for a pending connect, and a jump out
 *    of a receive leaves the heap alone
 */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "rsockets.h"

#define BLOCKS 3000

static struct t_device device;
static sigjmp_buf way_out;
static pid_t server;

static void on_alarm(void (*handler)(int signal), int flags)
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = flags };
	struct itimerval timer = { .it_value.tv_usec = 500000 };

	T_OK(sigaction(SIGALRM, &action, NULL));
	T_OK(setitimer(ITIMER_REAL, &timer, NULL));
}

static void stop_then_serve(void *address)
{
	int listener = t_rs_socket();

	T_OK(rbind(listener, address, sizeof(struct sockaddr_in)));
	T_OK(rlisten(listener, 1));
	raise(SIGSTOP);
	t_rs_recv(raccept(listener, NULL, NULL));
	_exit(0);
}

static void continue_server(int signal)
{
	kill(server, SIGCONT);
}

static void restart_connect(void *unused)
{
	struct sockaddr_in address = t_address(&device, 7001);
	int socket;

	server = t_spawn(stop_then_serve, &address);
	T_EQUAL(waitpid(server, NULL, WUNTRACED), server);
	socket = t_rs_socket();
	T_OK(rfcntl(socket, F_SETFL, O_NONBLOCK));
	T_ERRNO(t_rs_connect(socket, address), -1, EINPROGRESS);
	usleep(500000);
	T_OK(rfcntl(socket, F_SETFL, 0));
	on_alarm(continue_server, SA_RESTART);
	T_EQUAL(rsend(socket, "x", 1, 0), 1);
	t_wait(server);
	_exit(0);
}

static int bound(int port)
{
	struct sockaddr_in address = t_address(&device, port);
	int socket = rsocket(AF_INET, SOCK_DGRAM, 0);

	T_OK(rbind(socket, (void *)&address, sizeof(address)));
	return socket;
}

static void jump(int signal)
{
	siglongjmp(way_out, 1);
}

static void jump_from_receive(int socket)
{
	if (sigsetjmp(way_out, 1))
		return;
	on_alarm(jump, 0);
	T_FAIL("rrecv gave %ld", t_rs_recv(socket));
}

static void *close_socket(void *socket)
{
	T_OK(rclose(*(int *)socket));
	return NULL;
}

static size_t block_size(int i)
{
	return 400 + i % 30 * 16;
}

/* One of the blocks gets the closed socket's memory, if that was freed. */
static void close_after_jump(void *unused)
{
	int i, first = bound(7002), second = bound(7003);
	static char *blocks[BLOCKS], pattern[1024];
	pthread_t thread;

	jump_from_receive(first);
	T_OK(pthread_create(&thread, NULL, close_socket, &first));
	T_OK(pthread_join(thread, NULL));
	memset(pattern, 0xaa, sizeof(pattern));
	for (i = 0; i < BLOCKS; i++)
		blocks[i] = memcpy(T_CHECK(malloc(block_size(i))), pattern, block_size(i));
	jump_from_receive(second);
	for (i = 0; i < BLOCKS; i++)
		T_OK(memcmp(blocks[i], pattern, block_size(i)));
	_exit(0);
}

int main(void)
{
	device = t_plug("rxe", 0);
	t_wait(t_spawn(restart_connect, NULL));
	/* After a jump, that sanitizer takes the thread to be in the handler. */
	if (!T_TSAN)
		t_wait(t_spawn(close_after_jump, NULL));
	return 0;
}
