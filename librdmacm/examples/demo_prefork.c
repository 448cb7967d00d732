// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Takes rdma_prefork's server through a worker's death, an upgrade, a crash, and
 * a device's removal and return. It follows the server by reading what that
 * prints, and measures it through /proc.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "demo_prefork.h"
#include "prefork.h"

/* How long the device may take to get its address back */
#define RETURN_MS 60000

static struct options options;
static FILE *server;
static int server_output;
static char line[256];
static pid_t demo, master, worker;

static void expect_status(pid_t pid, int wanted, const char *what)
{
	int status;

	CHECK(pid > 0 && waitpid(pid, &status, 0) == pid);
	if (status != wanted)
		fail(what, 0);
}

/* Our children run this too when they exit. */
static void stop_server(void)
{
	if (getpid() != demo)
		return;
	if (master)
		kill(master, SIGTERM);
	stop_acceptor(&options);
}

/* In a child, so that this process keeps no device open. */
static pid_t start_client(void (*client)(int), int arg)
{
	pid_t pid = fork();

	CHECK(pid >= 0);
	if (!pid) {
		client(arg);
		exit(EXIT_SUCCESS);
	}
	return pid;
}

/* siw charges its pages as locked on older kernels. */
static long pinned_kib(pid_t pid)
{
	char text[256];
	FILE *status;
	long kib = 0;

	snprintf(text, sizeof(text), "/proc/%d/status", pid);
	status = fopen(text, "r");
	CHECK(status);
	while (fgets(text, sizeof(text), status))
		if (strstr(text, "VmPin:") || strstr(text, "VmLck:"))
			kib += atol(strchr(text, ':') + 1);
	fclose(status);
	return kib;
}

static int device_fds(pid_t pid)
{
	char text[256];
	struct dirent *entry;
	ssize_t length;
	int count = 0;
	DIR *fds;

	snprintf(text, sizeof(text), "/proc/%d/fd", pid);
	fds = opendir(text);
	CHECK(fds);
	while ((entry = readdir(fds))) {
		length = readlinkat(dirfd(fds), entry->d_name, text, sizeof(text) - 1);
		text[length > 0 ? length : 0] = 0;
		count += strstr(text, "/dev/infiniband/") ||
			 strstr(text, "[infinibandevent]");
	}
	closedir(fds);
	return count;
}

static void expect_pinned(pid_t pid, bool has_data)
{
	long kib = pinned_kib(pid);

	printf("        pid %d has %ld KiB pinned\n", pid, kib);
	if ((kib >= (long)(options.size >> 10)) != has_data)
		fail("only the first master should have pinned the data", 0);
}

/* Shows the server's lines, up to the first that has this text. */
static void await(const char *text)
{
	struct pollfd output = { .fd = fileno(server), .events = POLLIN };
	siginfo_t ended = {};

	for (;;) {
		/* The acceptor keeps the pipe open, whatever becomes of the master. */
		if (!poll(&output, 1, RETRY_MS)) {
			if (ended.si_pid && ended.si_status)
				fail("the server has ended", 0);
			waitid(P_PID, master, &ended, WEXITED | WNOHANG | WNOWAIT);
			continue;
		}
		CHECK(fgets(line, sizeof(line), server));
		fputs(line, stdout);
		if (strstr(line, "did not take over"))
			fail("the upgrade", 0);
		if (strstr(line, text))
			return;
	}
}

static pid_t pid_in_line(void)
{
	const char *at = strstr(line, "pid ");

	if (!at)
		fail("the server printed something else", 0);
	return atoi(at + strlen("pid "));
}

static void await_workers(unsigned int count)
{
	while (count--) {
		await("is on port");
		worker = pid_in_line();
		expect_pinned(worker, false);
	}
}

static void start_server(void)
{
	master = fork();
	CHECK(master >= 0);
	if (!master) {
		CHECK(dup2(server_output, STDOUT_FILENO) >= 0);
		execvp(options.argv[0], options.argv);
		fail(options.argv[0], errno);
	}
	await("master:");
	if (strstr(line, "waiting"))
		fail("cannot open the device", 0);
}

static void await_registration(void)
{
	if (!strstr(line, "registered"))
		await("registered");
	expect_pinned(master, true);
	await_workers(options.workers);
}

static struct connection must_call(void)
{
	struct connection connection;

	if (!call(&options, &connection))
		fail("cannot connect", errno);
	return connection;
}

/* Whatever a provider returns, the caller sees -1 and a positive errno. */
static void overfill(struct connection connection)
{
	unsigned int posted = 0;
	int error;

	while (!rdma_post_recv(connection.id, NULL, connection.mr->addr, 1,
			       connection.mr))
		posted++;
	error = errno;
	printf("client: receive %u finds the queue full: -1, errno %d (%s)\n",
	       posted + 1, error, strerror(error));
	if (error != ENOMEM)
		fail("a full queue should give ENOMEM", 0);
}

static void verify_and_overfill(int unused)
{
	struct connection connection;

	run_client(&options);
	connection = must_call();
	overfill(connection);
	hang_up(connection);
}

static void verify_once_open(int unused)
{
	int64_t deadline = now_ms() + RETURN_MS;
	struct connection connection;

	while (!call(&options, &connection)) {
		if (now_ms() > deadline)
			fail("the port did not open again", errno);
		usleep(RETRY_MS * 1000);
	}
	hang_up(connection);
	run_client(&options);
}

/* Does not try again, so a closed port fails the demo. */
static void call_at_once(int control)
{
	struct connection connection;

	CHECK(write(control, "", 1) == 1);
	connection = must_call();
	fetch(connection, 0);
	hang_up(connection);
	printf("client: called while no server ran, and was served\n");
}

/*
 * Keeps one connection busy while it makes and ends others. Writes a byte to
 * the control socket when that has begun, and ends when it reads one.
 */
static void run_traffic(int control)
{
	struct pollfd stop = { .fd = control, .events = POLLIN };
	struct connection kept = must_call(), brief;
	unsigned int count = 0;
	bool last;

	CHECK(write(control, "", 1) == 1);
	do {
		last = poll(&stop, 1, 0);
		brief = must_call();
		fetch(brief, (size_t)count * MAX_REPLY % options.size);
		fetch(kept, (size_t)count++ * MAX_REPLY % options.size);
		hang_up(brief);
	} while (!last);
	hang_up(kept);
	printf("client: kept one connection and made %u more; all %u MiB were right\n",
	       count, 2 * count);
}

/* Does something once the client has begun, and then lets that end. */
static void beside_client(void (*client)(int control), void (*action)(void))
{
	int control[2];
	char byte;
	pid_t pid;

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control));
	pid = start_client(client, control[1]);
	close(control[1]);
	if (read(control[0], &byte, 1) == 1)
		action();
	send(control[0], "", 1, MSG_NOSIGNAL);
	expect_status(pid, 0, "the client");
	close(control[0]);
}

static void upgrade(void)
{
	pid_t old = master;

	printf("$ kill -USR2 %d\n", old);
	CHECK(!kill(old, SIGUSR2));
	await("has taken over");
	master = pid_in_line();
	expect_pinned(master, false);
	expect_status(old, 0, "the old master");
}

static void crash(void)
{
	printf("$ kill -KILL %d\n", master);
	CHECK(!kill(master, SIGKILL));
	expect_status(master, SIGKILL, "the killed master");
	master = 0;
	/* Its workers are our children now. Until it ends, one could take a request. */
	expect_status(worker, 0, "a worker of the killed master");
}

static void restart(void)
{
	start_server();
	await_registration();
}

/* A removal may wait for the server, which gets on by itself meanwhile. */
static void run_command(const char *command)
{
	printf("$ %s\n", command);
	if (system(command))
		fail(command, 0);
}

static void remove_and_add(const char *remove_command, const char *add_command)
{
	printf("\n5. The device is removed, and everything is freed\n");
	run_command(remove_command);
	await("freed all");
	printf("        pid %d has %ld KiB pinned, and %d descriptors of a device\n",
	       master, pinned_kib(master), device_fds(master));
	if (pinned_kib(master) || device_fds(master))
		fail("the master has leaked", 0);

	printf("\n6. The device returns, and is used again\n");
	run_command(add_command);
	await_registration();
	expect_status(start_client(verify_once_open, 0), 0, "the client");
}

static void run_demo(const char *remove_command, const char *add_command)
{
	int output[2];

	CHECK(!prctl(PR_SET_CHILD_SUBREAPER, 1));
	CHECK(!pipe2(output, O_CLOEXEC));
	server_output = output[1];
	server = fdopen(output[0], "r");
	/* So that poll() tells whether a line is left */
	CHECK(server && !setvbuf(server, NULL, _IONBF, 0));
	/* A failure must not stop the acceptor of a server that was there before. */
	close(claim_port(&options));
	demo = getpid();
	atexit(stop_server);

	printf("\n1. One port and one registration serve %u workers\n",
	       options.workers);
	restart();
	expect_status(start_client(verify_and_overfill, 0), 0, "the client");

	printf("\n2. A worker is killed, and the PD lives on\n");
	CHECK(!kill(worker, SIGKILL));
	await_workers(1);

	printf("\n3. A new master takes over, under traffic\n");
	beside_client(run_traffic, upgrade);

	printf("\n4. The master crashes, and the port stays open\n");
	crash();
	beside_client(call_at_once, restart);

	if (remove_command)
		remove_and_add(remove_command, add_command);
	CHECK(!kill(master, SIGTERM));
	await("stopped");
	expect_status(master, 0, "the master");
	master = 0;
	if (!options.acceptor && get_queue(&options) >= 0)
		fail("the acceptor should have ended", 0);
	printf("\nEvery step was right.\n");
}

void run_demo_if_asked(int argc, char *argv[])
{
	char server_mode[] = "server";
	const char *commands[2] = {};
	char **args = alloca((argc + 1) * sizeof(*args));
	bool asked = false, has_value;
	int i, count = 1;

	/* The server's command line is ours, less -R and -A. Each option has a value. */
	args[0] = argv[0];
	for (i = 1; i < argc; i += 1 + has_value) {
		const char *word = argv[i];

		has_value = word[0] == '-' && word[1] && word[1] != '-' &&
			    !word[2] && i + 1 < argc;
		if (!strncmp(word, "-R", 2) || !strncmp(word, "-A", 2)) {
			commands[word[1] == 'A'] = has_value ? argv[i + 1] : word + 2;
		} else if (!asked && !strcmp(word, "demo")) {
			asked = true;
			args[count++] = server_mode;
		} else {
			args[count++] = argv[i];
			if (has_value)
				args[count++] = argv[i + 1];
		}
	}
	args[count] = NULL;
	if (!asked)
		return;

	if (!commands[0] != !commands[1]) {
		fprintf(stderr, "rdma_prefork: -R and -A go together\n");
		exit(2);
	}
	parse_options(&options, count, args);
	run_demo(commands[0], commands[1]);
	exit(EXIT_SUCCESS);
}
