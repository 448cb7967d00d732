// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the C library's calls work on librspreload's descriptors as they
 *    do on the kernel's sockets
 * Cases: kernel preloaded
 * Needs: series
 */
#ifdef __OPTIMIZE__
#undef _FORTIFY_SOURCE
#define _FORTIFY_SOURCE 2
#endif
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/time.h>

#include "preload.h"

/* The tests' library has a write() and an ioctl() that go straight to the kernel. */
#define NEXT(call) ((typeof(&call))dlsym(RTLD_NEXT, #call))

static struct t_device device;
static int listener, client, server;
static char got[20000];

static struct sockaddr_in name_of(int fd)
{
	struct sockaddr_in address;
	socklen_t size = sizeof(address);

	T_OK(getsockname(fd, (void *)&address, &size));
	return address;
}

static int bound(int type)
{
	struct sockaddr_in address = t_address(&device, 0);
	int fd = socket(AF_INET, type, 0);

	T_OK(bind(fd, (void *)&address, sizeof(address)));
	return fd;
}

static int option(int fd, int name)
{
	socklen_t size = sizeof(int);
	int value;

	T_OK(getsockopt(fd, SOL_SOCKET, name, &value, &size));
	return value;
}

static void deliver(int from, const char *text)
{
	struct pollfd entry = { .fd = server, .events = POLLIN };

	T_EQUAL(NEXT(write)(from, text, strlen(text)), strlen(text));
	T_EQUAL(poll(&entry, 1, 20000), 1);
}

/* A length that the compiler cannot know makes it call __read_chk() and so on. */
static void fortified(void)
{
	struct pollfd entry = { .fd = server, .events = POLLIN };
	struct timespec none = {};
	volatile size_t one = 1;

	T_OK(poll(&entry, one, 0));
	T_OK(ppoll(&entry, one, &none, NULL));
	deliver(client, "abc");
	T_EQUAL(read(server, got, one), 1);
	T_EQUAL(recv(server, got + 1, one, 0), 1);
	T_EQUAL(recvfrom(server, got + 2, one, 0, NULL, NULL), 1);
	T_OK(memcmp(got, "abc", 3));
}

static int wait_with_mask(int call, const sigset_t *mask, int seconds)
{
	struct pollfd entry = { .fd = server, .events = POLLIN };
	struct epoll_event event = { .events = EPOLLIN };
	struct timespec time = { .tv_sec = seconds };
	static int epoll;
	fd_set in;

	FD_ZERO(&in);
	FD_SET(server, &in);
	if (call == 0)
		return ppoll(&entry, 1, &time, mask);
	if (call == 1)
		return pselect(server + 1, &in, NULL, NULL, &time, mask);
	if (!epoll) {
		epoll = epoll_create1(0);
		T_OK(epoll_ctl(epoll, EPOLL_CTL_ADD, server, &event));
	}
	return epoll_pwait(epoll, &event, 1, seconds * 1000, mask);
}

static void ignore(int signal)
{
}

static void signal_masks(void)
{
	sigset_t blocked, usual;
	int call;

	signal(SIGUSR1, ignore);
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR1);
	T_OK(sigprocmask(SIG_BLOCK, &blocked, &usual));
	/* Older bases do not wrap epoll. */
	for (call = 0; call < (T_BASE >= 65 ? 3 : 2); call++) {
		T_OK(wait_with_mask(call, NULL, 0));
		T_OK(raise(SIGUSR1));
		T_ERRNO(wait_with_mask(call, &usual, 20), -1, EINTR);
		T_EQUAL(NEXT(write)(client, "x", 1), 1);
		T_EQUAL(wait_with_mask(call, &usual, 20), 1);
		T_EQUAL(read(server, got, 1), 1);
	}
	signal(SIGUSR1, SIG_DFL);
}

static void ioctls(void)
{
	int on = 1, count;

	T_OK(NEXT(ioctl)(server, FIONBIO, &on));
	T_ERRNO(read(server, got, 1), -1, EAGAIN);
	deliver(client, "abc");
	T_OK(NEXT(ioctl)(server, FIONREAD, &count));
	T_EQUAL(count, 3);
	on = 0;
	T_OK(NEXT(ioctl)(server, FIONBIO, &on));
	T_OK(fcntl(server, F_GETFL) & O_NONBLOCK);
}

static void send_file(void)
{
	static char data[sizeof(got)];
	int i, file = fileno(T_CHECK(tmpfile()));
	off_t offset = 3;

	for (i = 0; i < sizeof(data); i++)
		data[i] = random();
	T_EQUAL(pwrite(file, data, sizeof(data), 0), sizeof(data));
	T_EQUAL(sendfile(client, file, NULL, 3), 3);
	T_EQUAL(sendfile(client, file, &offset, 1 << 30), sizeof(data) - 3);
	T_EQUAL(offset, sizeof(data));
	T_EQUAL(lseek(file, 0, SEEK_CUR), 3);
	T_OK(sendfile(client, file, &offset, 1));
	T_EQUAL(recv(server, got, sizeof(got), MSG_WAITALL), sizeof(got));
	T_OK(memcmp(data, got, sizeof(got)));
}

/* The connection lasts until its last descriptor is closed. */
static void copies(void)
{
	int i, fds[] = { client, dup(client), fcntl(client, F_DUPFD_CLOEXEC, 50),
			 dup2(client, bound(SOCK_STREAM)), dup3(client, 60, O_CLOEXEC) };

	T_EQUAL(dup2(client, client), client);
	for (i = 0; i < T_COUNT(fds); i++) {
		T_EQUAL(fcntl(fds[i], F_GETFD), i == 2 || i == 4);
		deliver(fds[i], "x");
		T_EQUAL(read(server, got, 1), 1);
		T_OK(close(fds[i]));
		T_ERRNO(NEXT(write)(fds[i], "x", 1), -1, EBADF);
	}
	T_OK(read(server, got, 1));
}

static void close_on_exec(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	T_EQUAL(syscall(SYS_fcntl, fd, F_GETFD), FD_CLOEXEC);
	T_OK(fcntl(fd, F_SETFD, 0));
	T_OK(syscall(SYS_fcntl, fd, F_GETFD));
	T_EQUAL(fcntl(epoll_create1(EPOLL_CLOEXEC), F_GETFD), FD_CLOEXEC);
}

static void identity(void)
{
	int datagram = bound(SOCK_DGRAM);

	T_EQUAL(option(server, SO_TYPE), SOCK_STREAM);
	T_EQUAL(option(server, SO_PROTOCOL), IPPROTO_TCP);
	T_EQUAL(option(server, SO_DOMAIN), AF_INET);
	T_EQUAL(option(listener, SO_ACCEPTCONN), 1);
	T_EQUAL(option(datagram, SO_TYPE), SOCK_DGRAM);
	T_EQUAL(option(datagram, SO_DOMAIN), AF_INET);
}

static void whole_message(void)
{
	struct iovec iov[] = { { got, 1 }, { got + 1, 5 } };
	char name[32], control[64];
	struct msghdr msg = { .msg_name = name, .msg_namelen = sizeof(name),
			      .msg_iov = iov, .msg_iovlen = 2,
			      .msg_control = control, .msg_controllen = sizeof(control) };

	deliver(client, "abc");
	T_EQUAL(recvmsg(server, &msg, 0), 3);
	T_OK(msg.msg_namelen || msg.msg_controllen);
}

/* The loopback address has no RDMA device. */
static void falls_back_to_udp(void)
{
	struct sockaddr_in to = { .sin_family = AF_INET,
				  .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int fd, peer = syscall(SYS_socket, AF_INET, SOCK_DGRAM, 0);

	T_OK(bind(peer, (void *)&to, sizeof(to)));
	to = name_of(peer);
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	T_OK(connect(fd, (void *)&to, sizeof(to)));
	T_EQUAL(send(fd, "ab", 2, 0), 2);
	T_EQUAL(recv(peer, got, sizeof(got), 0), 2);

	fd = socket(AF_INET, SOCK_DGRAM, 0);
	T_EQUAL(sendto(fd, "abc", 3, 0, (void *)&to, sizeof(to)), 3);
	T_EQUAL(recv(peer, got, sizeof(got), 0), 3);
}

static void signal_ends_datagram_wait(void)
{
	struct itimerval timer = { { 0, 100000 }, { 0, 100000 } }, off = {};
	struct sigaction action = { .sa_handler = ignore };
	int fd = bound(SOCK_DGRAM);

	T_OK(sigaction(SIGALRM, &action, NULL));
	T_OK(setitimer(ITIMER_REAL, &timer, NULL));
	T_ERRNO(recv(fd, got, 1, 0), -1, EINTR);
	T_OK(setitimer(ITIMER_REAL, &off, NULL));
}

/* librdmacm makes a monitor under its lock, where it must not enter rsockets. */
static void monitor_is_the_kernels(void)
{
	struct ibv_device_monitor *monitor = T_CHECK(ibv_create_device_monitor());
	char path[32], file[32] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", monitor->fd);
	T_CHECK(readlink(path, file, sizeof(file) - 1) > 0);
	T_OK(strcmp(file, "anon_inode:[eventpoll]"));
	T_OK(ibv_destroy_device_monitor(monitor));
}

#define RUN(part) run(#part, part)

static void run(const char *name, void (*part)(void))
{
	struct sockaddr_in address = name_of(listener);

	puts(name);
	client = socket(AF_INET, SOCK_STREAM, 0);
	T_OK(connect(client, (void *)&address, sizeof(address)));
	server = accept(listener, NULL, NULL);
	part();
	close(client);
	T_OK(close(server));
}

int main(int argc, char *argv[])
{
	const char *again[] = { "wrapped", "again", NULL };

	t_require_guest();
	if (!strcmp(argv[1], "preloaded"))
		t_exec_preloaded(again);

	device = t_plug("rxe", 0);
	listener = bound(SOCK_STREAM);
	T_OK(listen(listener, 1));
	RUN(fortified);
	RUN(signal_masks);
	RUN(ioctls);
	RUN(send_file);
	RUN(copies);
	RUN(close_on_exec);
	RUN(identity);
	RUN(whole_message);
	RUN(falls_back_to_udp);
	RUN(signal_ends_datagram_wait);
	monitor_is_the_kernels();
	return 0;
}
