// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under librspreload a server sleeps after a removal, a datagram
 *    receive is restarted, and epoll takes a file that was opened again
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/time.h>

#include "preload.h"

static struct t_device device;

static int bound(int type)
{
	struct sockaddr_in address = t_address(&device, 0);
	int fd = socket(AF_INET, type, 0);

	T_OK(bind(fd, (void *)&address, sizeof(address)));
	return fd;
}

/* Servers log a failed accept, and poll again. */
static void listener_sleeps(void *unused)
{
	struct pollfd entry = { .fd = bound(SOCK_STREAM), .events = POLLIN };
	int failures = 0;

	T_OK(listen(entry.fd, 1));
	T_OK(fcntl(entry.fd, F_SETFL, O_NONBLOCK));
	t_unplug(&device);
	t_await_unplug(&device);
	while (poll(&entry, 1, 1000)) {
		T_EQUAL(accept(entry.fd, NULL, NULL), -1);
		T_EQUAL(++failures, 1);
	}
	_exit(0);
}

#if T_BASE >= 65
static void count_signal(int signal)
{
	static int count;

	if (++count == 3)
		_exit(0);
}

static void receive_restarts(void *unused)
{
	struct itimerval timer = { { 0, 200000 }, { 0, 200000 } };
	int fd = bound(SOCK_DGRAM);
	char byte;

	signal(SIGALRM, count_signal);
	T_OK(setitimer(ITIMER_REAL, &timer, NULL));
	T_FAIL("recv gave %zd: %m", recv(fd, &byte, 1, 0));
}

/* A control FIFO is closed at its end of file, and has the same inode again. */
static void fifo_is_reopened(void *unused)
{
	struct epoll_event event = { .events = EPOLLIN };
	int i, in, out, epoll = epoll_create1(0);

	T_OK(mkfifo("control", 0600));
	for (i = 0; i < 3; i++) {
		in = open("control", O_RDONLY | O_NONBLOCK);
		/* The base returns EEXIST itself, and goes on watching the number. */
		T_CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, in, &event) != -1);
		out = open("control", O_WRONLY);
		T_EQUAL(write(out, "x", 1), 1);
		T_EQUAL(epoll_wait(epoll, &event, 1, 20000), 1);
		T_OK(close(out));
		T_OK(close(in));
	}
	_exit(unlink("control"));
}
#endif

int main(int argc, char *argv[])
{
	const char *again[] = { "preloaded", "preloaded", NULL };

	t_require_guest();
	if (argc == 1)
		t_exec_preloaded(again);

	device = t_plug("rxe", 0);
#if T_BASE >= 65
	t_wait(t_spawn(receive_restarts, NULL));
	t_wait(t_spawn(fifo_is_reopened, NULL));
#endif
	t_wait(t_spawn(listener_sleeps, NULL));
	return 0;
}
