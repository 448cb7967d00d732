// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* What a program does around the libraries, and what it sees of itself. */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#include "calls.h"

#define MAX_FDS 128
#define SETTLE_SECONDS 2
#define UVERBS_MAJOR 231
#define JAIL "/run/empty"

/* Opened early, since /proc is out of reach after a chroot. */
static int load_fd, stat_fd, firmware_fd;
static unsigned int fd_limit, limited_calls;
static bool jailed;
static dev_t anonymous_dev;

void watch_process(void)
{
	int anonymous = eventfd(0, 0);
	struct stat st;

	T_OK(fstat(anonymous, &st));
	anonymous_dev = st.st_dev;
	close(anonymous);
	load_fd = open("/proc/loadavg", O_RDONLY);
	stat_fd = open("/proc/self/stat", O_RDONLY);
	firmware_fd = open("/proc/connectx", O_RDONLY);
	T_CHECK(load_fd >= 0 && stat_fd >= 0);
}

/* The text of a /proc file from one of its fields on, counted from 1. */
static const char *field(int fd, int number)
{
	static char text[512];
	ssize_t length = pread(fd, text, sizeof(text) - 1, 0);
	char *start = text;

	T_CHECK(length > 0);
	text[length] = 0;
	while (--number)
		start = T_CHECK(strchr(start, ' ')) + 1;
	return start;
}

bool guest_is_idle(void)
{
	return atoi(field(load_fd, 4)) == 1;
}

bool is_waiting(pid_t process)
{
	char path[32];
	bool waiting;
	int fd;

	snprintf(path, sizeof(path), "/proc/%d/stat", process);
	fd = open(path, O_RDONLY);
	waiting = *field(fd, 3) == 'S';
	close(fd);
	return waiting;
}

/* The ConnectX's firmware may sleep for 2 ms before it sees a doorbell. */
static bool firmware_is_idle(void)
{
	char before[1024] = "", after[1024] = "";

	if (firmware_fd < 0)
		return true;
	T_CHECK(pread(firmware_fd, before, sizeof(before), 0) > 0);
	usleep(3000);
	T_CHECK(pread(firmware_fd, after, sizeof(after), 0) > 0);
	return !memcmp(before, after, sizeof(before));
}

void settle(void)
{
	double deadline = t_now() + SETTLE_SECONDS;

	while (!(guest_is_idle() && firmware_is_idle()) && t_now() < deadline)
		usleep(500);
}

static void set_limit(rlim_t fds)
{
	struct rlimit limit;

	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = fds;
	T_OK(setrlimit(RLIMIT_NOFILE, &limit));
}

/* Unlike a listing of /proc/self/fd, this needs no free descriptor. */
static void find_open_fds(bool is_open[MAX_FDS])
{
	struct pollfd fds[MAX_FDS];
	int i;

	for (i = 0; i < MAX_FDS; i++)
		fds[i] = (struct pollfd){ .fd = i };
	/* poll() takes no more entries than the limit. */
	if (limited_calls)
		set_limit(MAX_FDS);
	while (poll(fds, MAX_FDS, 0) < 0)
		T_EQUAL(errno, EINTR);
	if (limited_calls)
		set_limit(fd_limit);
	for (i = 0; i < MAX_FDS; i++)
		is_open[i] = !(fds[i].revents & POLLNVAL);
}

static const char *kind_of(int fd)
{
	struct stat st;

	if (fstat(fd, &st))
		return "closed";
	switch (st.st_mode & S_IFMT) {
	case S_IFCHR:
		return major(st.st_rdev) == UVERBS_MAJOR ? "uverbs" : "device";
	case S_IFSOCK:
		return "socket";
	case S_IFDIR:
		return "directory";
	}
	return st.st_dev == anonymous_dev ? "anonymous" : "file";
}

void note_usage(void)
{
	bool is_open[MAX_FDS];
	int i;

	find_open_fds(is_open);
	note(" #");
	for (i = 0; i < MAX_FDS; i++)
		if (is_open[i])
			note(" %s", kind_of(i));
	for (i = atoi(field(stat_fd, 20)); i; i--)
		note(" thread");
}

static void limit_fds(void)
{
	int spare = pick(4), fd;
	bool is_open[MAX_FDS];

	note("limit(%d spare)", spare);
	find_open_fds(is_open);
	for (fd = 0; fd < MAX_FDS - 1 && (is_open[fd] || spare--); fd++)
		;
	fd_limit = fd;
	set_limit(fd_limit);
	limited_calls = 2 + pick(8);
}

void age_limit(void)
{
	if (limited_calls && !--limited_calls) {
		set_limit(1024);
		note("unlimit()\n");
	}
}

static void enter_jail(void)
{
	if (jailed)
		return;
	mkdir(JAIL, 0755);
	T_OK(CALL(chroot(JAIL), "chroot()"));
	T_OK(chdir("/"));
	jailed = true;
}

static int use_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context;
	struct ibv_pd *pd;

	context = list && list[0] ? ibv_open_device(list[0]) : NULL;
	pd = context ? ibv_alloc_pd(context) : NULL;
	return !pd || ibv_dealloc_pd(pd) || ibv_close_device(context);
}

static void fork_child(void)
{
	static const char *const kinds[] = { "exit", "close", "open" };
	int kind = pick(3), status;
	pid_t child;

	note("fork(%s)", kinds[kind]);
	child = fork();
	T_CHECK(child >= 0);
	if (!child) {
		/* exit() would move the offset of the parent's stdin. */
		close(STDIN_FILENO);
		if (kind == 1)
			closefrom(3);
		exit(kind == 2 ? use_device() : 0);
	}
	while (waitpid(child, &status, 0) < 0)
		T_EQUAL(errno, EINTR);
	note_result(status);
}

static void fork_init(void)
{
	CALL(ibv_fork_init(), "ibv_fork_init()");
}

static void ignore(int signal)
{
}

/* A signal that the program blocks stays pending, unless a thread takes it. */
static void send_blocked_signal(void)
{
	struct timespec no_time = {};
	sigset_t set;

	/* Upstream's rsocket threads take signals, at a moment of their own. */
	if (uses_rsockets)
		return;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	signal(SIGUSR2, ignore);
	T_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	T_OK(kill(getpid(), SIGUSR2));
	settle();
	CALL(sigtimedwait(&set, NULL, &no_time), "sigtimedwait()");
	T_OK(sigprocmask(SIG_UNBLOCK, &set, NULL));
}

const struct action process_actions[] = {
	{ limit_fds, 5 },
	{ enter_jail, 1 },
	{ fork_child, 5 },
	{ fork_init, 1 },
	{ send_blocked_signal, 3 },
	{}
};
