// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Takes a server through a worker's death, an upgrade, and a device's removal
 * and return. It follows the server by reading what that prints.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "prefork.h"

static FILE *server;
static char line[256];
static pid_t master, worker;

static void expect_success(pid_t pid, const char *what)
{
	int status;

	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	if (status)
		fail(what, 0);
}

static void stop_server(void)
{
	if (master)
		kill(master, SIGTERM);
}

/* A child must not stop the server when it exits. */
static pid_t fork_child(void)
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	if (!pid)
		master = 0;
	return pid;
}

/* Shows the server's lines, up to the first that has this text. */
static void await(const char *text)
{
	do {
		if (!fgets(line, sizeof(line), server)) {
			master = 0;
			fail("the server has ended", 0);
		}
		fputs(line, stdout);
		if (strstr(line, "did not take over"))
			fail("the upgrade", 0);
	} while (!strstr(line, text));
}

static long number_after(const char *text)
{
	const char *at = strstr(line, text);

	if (!at)
		fail("the server printed something else", 0);
	return atol(at + strlen(text));
}

static void await_workers(const struct options *options, unsigned int count)
{
	while (count--) {
		await("is on port");
		worker = number_after("pid ");
		if (number_after("has ") >= options->size >> 10)
			fail("a worker has pinned the data again", 0);
	}
}

static void await_registration(const struct options *options)
{
	if (!strstr(line, "registered"))
		await("registered");
	if (number_after("has ") < options->size >> 10)
		fail("the master should have pinned the data", 0);
	await_workers(options, options->workers);
}

static void start_server(const struct options *options)
{
	int output[2];

	CHECK(!pipe2(output, O_CLOEXEC));
	master = fork_child();
	if (!master) {
		CHECK(dup2(output[1], STDOUT_FILENO) >= 0);
		/* getopt() has put the mode and the address last. */
		options->argv[optind] = strdup("server");
		execvp(options->argv[0], options->argv);
		fail(options->argv[0], errno);
	}
	atexit(stop_server);
	close(output[1]);
	server = fdopen(output[0], "r");
	CHECK(server);
	await("master:");
	if (strstr(line, "waiting"))
		fail("cannot open the device", 0);
}

/* In a child, so that this process keeps no device open. */
static void verify(const struct options *options)
{
	pid_t pid = fork_child();

	if (!pid) {
		run_client(options);
		exit(EXIT_SUCCESS);
	}
	expect_success(pid, "the client");
}

static void upgrade_under_traffic(const struct options *options)
{
	pid_t client, old = master;
	int control[2];
	char byte;

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, control));
	client = fork_child();
	if (!client) {
		close(control[0]);
		run_traffic(options, control[1]);
		exit(EXIT_SUCCESS);
	}
	close(control[1]);
	if (read(control[0], &byte, 1) == 1) {
		printf("$ kill -USR2 %d\n", old);
		CHECK(!kill(old, SIGUSR2));
		await("has taken over");
		master = number_after("pid ");
		if (number_after("and has "))
			fail("the new master has pinned memory", 0);
		expect_success(old, "the old master");
	}
	close(control[0]);
	expect_success(client, "the client");
}

/* A removal may wait for the server, which gets on by itself meanwhile. */
static void run_command(const char *command)
{
	printf("$ %s\n", command);
	if (system(command))
		fail(command, 0);
}

void run_demo(const struct options *options, const char *remove_command,
	      const char *add_command)
{
	printf("\n1. One port and one registration serve %u workers\n",
	       options->workers);
	start_server(options);
	await_registration(options);
	verify(options);

	printf("\n2. A worker is killed, and the PD lives on\n");
	CHECK(!kill(worker, SIGKILL));
	await_workers(options, 1);

	printf("\n3. A new master takes over, under traffic\n");
	upgrade_under_traffic(options);

	if (remove_command) {
		printf("\n4. The device is removed, and everything is freed\n");
		run_command(remove_command);
		await("freed all");
		if (number_after("all, ") || number_after("and "))
			fail("the master has leaked", 0);

		printf("\n5. The device returns, and is used again\n");
		run_command(add_command);
		await_registration(options);
		verify(options);
	}
	stop_server();
	master = 0;
	await("stopped");
	if (number_after("with "))
		fail("the master has leaked", 0);
	printf("\nEvery step was right.\n");
}
