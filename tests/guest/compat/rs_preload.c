// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: event loops under librspreload, whose sockets it replaces
 */
#include <poll.h>
#include <sys/epoll.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "preload.h"

static struct sockaddr_in address;

static void send_and_wait(void *unused)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	char byte;

	T_OK(connect(fd, (void *)&address, sizeof(address)));
	T_EQUAL(send(fd, "x", 1, 0), 1);
	T_EQUAL(recv(fd, &byte, 1, 0), 1);
	_exit(0);
}

/* The accepted socket becomes an rsocket in its first transfer. */
static void poll_with_fork_support(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct pollfd fds[] = { { listener, POLLIN }, { -1, POLLIN } };
	pid_t client;
	char byte;

	T_OK(bind(listener, (void *)&address, sizeof(address)));
	T_OK(listen(listener, 1));
	client = t_spawn(send_and_wait, NULL);
	fds[1].fd = accept(listener, NULL, NULL);
	T_CHECK(poll(fds, 2, 20000) > 0 && fds[1].revents);
	T_EQUAL(recv(fds[1].fd, &byte, 1, 0), 1);
	T_EQUAL(send(fds[1].fd, "y", 1, 0), 1);
	t_wait(client);
}

#if T_BASE >= 65
static void epoll_after_fallback(void)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = 7 };
	int fd = socket(AF_INET, SOCK_STREAM, 0), epoll = epoll_create1(0);
	int listener = t_kernel_listener(address), peer;
	char byte;

	T_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, fd, &event));
	T_OK(connect(fd, (void *)&address, sizeof(address)));
	peer = accept(listener, NULL, NULL);
	T_EQUAL(send(peer, "x", 1, 0), 1);
	T_OK(close(peer));
	/* The base returns ENOENT itself, and finds the old socket ready. */
	T_CHECK(epoll_ctl(epoll, EPOLL_CTL_MOD, fd, &event) >= 0);
	event.data.u32 = 0;
	T_EQUAL(epoll_wait(epoll, &event, 1, 20000), 1);
	T_EQUAL(event.data.u32, 7);
	T_EQUAL(recv(fd, &byte, 1, 0), 1);
}
#endif

int main(int argc, char *argv[])
{
	struct t_device device;

	if (argc > 1) {
		address = t_preloaded_address(argv);
		if (getenv("RDMAV_FORK_SAFE"))
			poll_with_fork_support();
#if T_BASE >= 65
		else
			epoll_after_fallback();
#endif
		_exit(0);
	}

	t_require_guest();
	device = t_plug("rxe", 0);
	t_run_preloaded(&device, "7001");

	/* For the semaphore of fork support */
	mkdir("/dev/shm", 01777);
	T_OK(mount("none", "/dev/shm", "tmpfs", 0, NULL));
	T_OK(setenv("RDMAV_FORK_SAFE", "1", 1));
	t_run_preloaded(&device, "7002");
	return 0;
}
