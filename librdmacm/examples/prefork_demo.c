// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Takes a server through a worker's death and a device's removal and return.
 */
#include <signal.h>
#include <sys/wait.h>

#include "prefork.h"

static void expect_success(pid_t pid, const char *what)
{
	int status;

	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	if (status)
		fail(what, 0);
}

/* In a child, so that the master stays clear of librdmacm. */
static void verify(const struct options *options)
{
	pid_t pid = fork();

	if (!pid) {
		run_client(options);
		exit(EXIT_SUCCESS);
	}
	expect_success(pid, "the client");
}

static pid_t start_command(const char *command)
{
	pid_t pid;

	printf("$ %s\n", command);
	pid = fork();
	if (!pid) {
		execl("/bin/sh", "sh", "-c", command, NULL);
		fail("/bin/sh", errno);
	}
	return pid;
}

static void start(struct master *master)
{
	if (!master_start(master))
		fail("cannot open the device", errno);
	if (pinned_kib() < master->options->size >> 10)
		fail("the master should have pinned the data", 0);
}

static void stop(struct master *master, int fds)
{
	master_stop(master);
	printf("master: freed all, %ld KiB pinned and %d fds left over\n",
	       pinned_kib(), open_fds() - fds);
	if (pinned_kib() || open_fds() != fds)
		fail("the master has leaked", 0);
}

/*
 * Some drivers' removals end only when every user has let go, so the command
 * runs meanwhile. If it fails, no worker will end.
 */
static void remove_device(struct master *master, const char *command, int fds)
{
	pid_t remover = start_command(command);
	siginfo_t first;
	unsigned int i;

	CHECK(!waitid(P_ALL, 0, &first, WEXITED | WNOWAIT));
	if (first.si_pid == remover) {
		expect_success(remover, command);
		remover = 0;
	}
	/* Each worker is to notice by itself */
	for (i = 0; i < master->options->workers; i++) {
		CHECK(!waitid(P_PID, master->workers[i], &first,
			      WEXITED | WNOWAIT));
		if (first.si_status != EXIT_REMOVED)
			fail("a worker did not end cleanly", 0);
	}
	stop(master, fds);
	if (remover)
		expect_success(remover, command);
}

void run_demo(const struct options *options, const char *remove_command,
	      const char *add_command)
{
	struct master master;
	int fds = open_fds();

	master_init(&master, options);
	printf("\n1. One registration serves %u workers\n", options->workers);
	start(&master);
	verify(options);

	printf("\n2. A worker is killed, and the PD lives on\n");
	CHECK(!kill(master.workers[0], SIGKILL));
	CHECK(master_tend(&master));
	verify(options);

	if (remove_command) {
		printf("\n3. The device is removed, and everything is freed\n");
		remove_device(&master, remove_command, fds);

		printf("\n4. The device returns, and is used again\n");
		expect_success(start_command(add_command), add_command);
		start(&master);
		verify(options);
	}
	stop(&master, fds);
	printf("\nEvery step was right.\n");
}
