// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Failing, telling the time, and starting a process.
 */
#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <sys/socket.h>

#include "prefork.h"

void fail(const char *what, int error)
{
	fprintf(stderr, "rdma_prefork: failed: %s%s%s\n", what,
		error ? ": " : "", error ? strerror(error) : "");
	exit(EXIT_FAILURE);
}

int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void __attribute__((noreturn))
run_child(const char *path, char *argv[], const char *role, int *fds, int end)
{
	sigset_t blocked;
	int i;

	for (i = FD_LINK; i < end; i++)
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, end);
	for (i = FD_LINK; i < end; i++)
		CHECK(dup2(fds[i], i) >= 0);
	/* The acceptor outlives a killed master, and would hold its pipes open. */
	if (!strcmp(role, "acceptor"))
		for (i = 0; i <= STDERR_FILENO; i++)
			CHECK(dup2(FD_LINK, i) >= 0);
	/* So that signalling every process of the server upgrades it once */
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	setenv(ROLE_VARIABLE, role, 1);
	execvp(path, argv);
	perror(path);
	_exit(EXIT_FAILURE);
}

/*
 * Runs a program with a new link at FD_LINK, and fds[i] at each i after that and
 * before end. The exec closes every other descriptor, which could keep a removal
 * waiting. Returns our end of the link; if the fork fails, that is closed at once.
 */
int spawn(const char *path, char *argv[], const char *role, int *fds, int end,
	  pid_t *pid)
{
	int link[2];

	CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link));
	fds[FD_LINK] = link[1];
	*pid = fork();
	if (!*pid)
		run_child(path, argv, role, fds, end);
	if (*pid < 0)
		perror("rdma_prefork: fork");
	close(link[1]);
	return link[0];
}
