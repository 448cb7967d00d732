// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: event loops under librspreload, whose sockets it replaces
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include <rdma/rsocket.h>

#include "preload.h"

/* The tests' library has an ioctl() that goes straight to the kernel. */
#define NEXT(call) ((typeof(&call))dlsym(RTLD_NEXT, #call))

static struct sockaddr_in address;
static int near, far, on = 1;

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

static void next_port(void)
{
	address.sin_port = htons(ntohs(address.sin_port) + 10);
}

static void accept_after_fionbio(void)
{
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	struct pollfd fds = { listener, POLLIN };

	next_port();
	T_OK(bind(listener, (void *)&address, sizeof(address)));
	T_OK(listen(listener, 1));
	T_OK(NEXT(ioctl)(listener, FIONBIO, &on));
	near = socket(AF_INET, SOCK_STREAM, 0);
	T_OK(connect(near, (void *)&address, sizeof(address)));
	T_EQUAL(poll(&fds, 1, 20000), 1);
	far = accept(listener, NULL, NULL);
	T_CHECK(far >= 0);
	T_EQUAL(fcntl(far, F_GETFL) & O_NONBLOCK, 0);
}

static void *receive_byte(void *unused)
{
	char byte;

	T_EQUAL(recv(far, &byte, 1, 0), 1);
	return NULL;
}

static void pselect_with_small_set(void)
{
	union {
		fd_set set;
		unsigned long words[2];
	} fds = {};

	FD_SET(far, &fds.set);
	T_EQUAL(fds.words[1], 0);
	fds.words[1] = 0x55;
	T_EQUAL(send(near, "x", 1, 0), 1);
	T_EQUAL(pselect(far + 1, &fds.set, NULL, NULL, NULL, NULL), 1);
	T_EQUAL(fds.words[1], 0x55);
	receive_byte(NULL);
}

static void fionread_beside_receiver(void)
{
	pthread_t thread;
	int count = 0;

	T_OK(pthread_create(&thread, NULL, receive_byte, NULL));
	usleep(300000);
	/* The base refuses the request. */
	T_CHECK(!NEXT(ioctl)(far, FIONREAD, &count) || errno == ENOTTY);
	T_EQUAL(count, 0);
	T_EQUAL(send(near, "x", 1, 0), 1);
	T_OK(pthread_join(thread, NULL));
}

static void sendfile_from_pipe(void)
{
	int ends[2];

	T_OK(pipe(ends));
	T_EQUAL(write(ends[1], "x", 1), 1);
	T_CHECK(sendfile(near, ends[0], NULL, 1) < 0 && errno == EINVAL);
}

static void select_on_pipe(void)
{
	struct timeval timeout = { .tv_usec = 10 };
	int ends[2];
	fd_set set;

	T_OK(pipe(ends));
	FD_ZERO(&set);
	FD_SET(ends[0], &set);
	T_EQUAL(select(ends[0] + 1, &set, NULL, NULL, &timeout), 0);
	T_EQUAL(timeout.tv_usec, 10);
}

static void select_on_own_rsocket(void)
{
	int listener = rsocket(AF_INET, SOCK_STREAM, 0), fd = rsocket(AF_INET, SOCK_STREAM, 0);
	struct timeval timeout = { .tv_sec = 20 };
	fd_set set;

	next_port();
	T_OK(rbind(listener, (void *)&address, sizeof(address)));
	T_OK(rlisten(listener, 1));
	T_OK(rconnect(fd, (void *)&address, sizeof(address)));
	FD_ZERO(&set);
	FD_SET(fd, &set);
	T_EQUAL(select(fd + 1, NULL, &set, NULL, &timeout), 1);
}

static void dup3_after_vfork(void)
{
	pid_t child = vfork();

	if (!child)
		_exit(dup3(STDERR_FILENO, near, 0) != near);
	t_wait(child);
	T_EQUAL(send(near, "x", 1, 0), 1);
	receive_byte(NULL);
}

static void close_after_vfork(void)
{
	pid_t child = vfork();

	if (!child)
		_exit(dup2(near, 61) != 61 || close(near));
	t_wait(child);
	T_EQUAL(send(near, "x", 1, 0), 1);
	receive_byte(NULL);
}

static void dup2_after_fork(void *unused)
{
	struct sockaddr_in name;
	socklen_t len = sizeof(name);

	T_EQUAL(dup2(near, 60), 60);
	T_OK(getsockname(60, (void *)&name, &len));
	_exit(0);
}

static void refused_with_fork_support(void)
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	next_port();
	T_OK(NEXT(ioctl)(fd, FIONBIO, &on));
	T_CHECK(connect(fd, (void *)&address, sizeof(address)) && errno == ECONNREFUSED);
}

static void bind_without_device(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET };

	T_OK(bind(socket(AF_INET, SOCK_DGRAM, 0), (void *)&any, sizeof(any)));
}

static void run_preloaded(void)
{
	if (getenv("RDMAV_FORK_SAFE")) {
		poll_with_fork_support();
		refused_with_fork_support();
		return;
	}

#if T_BASE >= 65
	epoll_after_fallback();
#endif
	T_OK(NEXT(ioctl)(epoll_create1(0), FIONBIO, &on));
	accept_after_fionbio();
	pselect_with_small_set();
	fionread_beside_receiver();
	sendfile_from_pipe();
	select_on_pipe();
	select_on_own_rsocket();
	dup3_after_vfork();
	t_wait(t_spawn(dup2_after_fork, NULL));
	close_after_vfork();
}

int main(int argc, char *argv[])
{
	const char *no_device[] = { "preloaded", "no device", NULL };
	struct t_device device;

	if (argc == 2) {
		bind_without_device();
		_exit(0);
	}
	if (argc > 2) {
		address = t_preloaded_address(argv);
		run_preloaded();
		_exit(0);
	}

	t_require_guest();
	t_wait(t_spawn(t_exec_preloaded, no_device));
	device = t_plug("rxe", 0);
	t_run_preloaded(&device, "7001");

	/* For the semaphore of fork support */
	mkdir("/dev/shm", 01777);
	T_OK(mount("none", "/dev/shm", "tmpfs", 0, NULL));
	T_OK(setenv("RDMAV_FORK_SAFE", "1", 1));
	t_run_preloaded(&device, "7002");
	return 0;
}
