// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: rdma_acceptor passes requests on, bounds their wait, follows its
 *   device and address, and admits only its own user
 * Cases: rxe siw-wait
 * Needs: series
 * Timeout: 300
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "handover.h"

#include "examples/rdma_acceptor.h"

#define PATH "/tmp/acceptor.socket"
#define NOBODY 65534

static pid_t acceptor;
static FILE *messages;
static int port = 7600;

static void run(const char *options, const char *address, const char *socket)
{
	char command[256];
	int output[2];

	snprintf(command, sizeof(command), "exec rdma_acceptor %s %s %d %s",
		 options, address, port, socket);
	T_OK(pipe2(output, O_CLOEXEC));
	acceptor = fork();
	if (!acceptor) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		dup2(output[1], STDERR_FILENO);
		execl("/bin/sh", "sh", "-c", command, NULL);
		T_FAIL("cannot start a shell");
	}
	close(output[1]);
	messages = T_CHECK(fdopen(output[0], "r"));
}

static void await_message(const char *text)
{
	char line[256];

	do {
		T_CHECK(fgets(line, sizeof(line), messages));
		fputs(line, stdout);
	} while (!strstr(line, text));
}

static void await_queue(void)
{
	while ((ends[1] = get_queue(PATH)) < 0)
		usleep(10000);
}

static void start(const char *options, const char *address)
{
	run(options, address, PATH);
	await_message("listening");
	await_queue();
}

static void expect_exit(int code)
{
	int status;

	T_EQUAL(waitpid(acceptor, &status, 0), acceptor);
	T_EQUAL(status, code << 8);
}

static void stop(void)
{
	T_OK(kill(acceptor, SIGTERM));
	expect_exit(0);
	T_ERRNO(access(PATH, F_OK), -1, ENOENT);
}

static struct rdma_cm_id *receive_tag(int *tag)
{
	char data[RDMA_MAX_ID_DATA];
	size_t length = sizeof(data);
	struct rdma_cm_id *id;

	T_OK(rdma_receive_id(ends[1], NULL, &id, data, &length));
	T_CHECK(length >= sizeof(*tag));
	memcpy(tag, data, sizeof(*tag));
	return id;
}

static void serve_one(struct rdma_cm_id *client, int wanted)
{
	int tag;

	serve_here(receive_tag(&tag), client);
	T_EQUAL(tag, wanted);
}

static void serve_new_client(void *unused)
{
	serve_one(call(port, 42), 42);
}

/* In a child, so that this process keeps no removal waiting */
static void expect_service(void)
{
	t_wait(t_spawn(serve_new_client, NULL));
}

static void requests_outlive_workers(void)
{
	struct rdma_cm_id *client, *id;

	start("", "0.0.0.0");
	client = call(port, 7);
	t_await_input(ends[1]);
	close(ends[1]);
	await_queue();
	serve_one(client, 7);

	client = call(port, 8);
	t_await_input(ends[1]);
	stop();
	expect_refused(client);
	T_ERRNO(rdma_receive_id(ends[1], NULL, &id, NULL, NULL), -1, ECONNRESET);
}

static void late_request_is_rejected(void)
{
	struct rdma_cm_id *late, *client;
	double asked;

	start("-t 4", device.ip);
	serve_one(call(port, 1), 1);
	asked = t_now();
	late = call(port, 2);
	t_await_input(ends[1]);
	sleep(3);
	client = call(port, 3);
	expect_refused(late);
	T_CHECK(t_now() - asked >= 3.9);
	serve_one(client, 3);
	stop();
}

/* Sockets that are made from now on hold only a few requests. */
static void set_socket_size(int bytes)
{
	char command[80];

	snprintf(command, sizeof(command),
		 "echo %d >/proc/sys/net/core/wmem_default", bytes);
	T_OK(system(command));
}

static void socket_is_full(void)
{
	struct rdma_cm_id *clients[12], *id;
	int i, tag;

	set_socket_size(4608);
	start("-t 6", device.ip);
	set_socket_size(212992);

	/* The acceptor still answers, and then rejects them all. */
	for (i = 0; i < T_COUNT(clients); i++)
		clients[i] = call(port, i);
	await_queue();
	for (i = 0; i < T_COUNT(clients); i++)
		expect_refused(clients[i]);
	T_CHECK(!is_readable(ends[1]));

	/* A worker that catches up in time gets them all. */
	for (i = 0; i < T_COUNT(clients); i++)
		clients[i] = call(port, i);
	for (i = 0; i < T_COUNT(clients); i++) {
		id = receive_tag(&tag);
		T_OK(rdma_destroy_id(id));
		expect_refused(T_CHECK(clients[tag]));
		clients[tag] = NULL;
	}
	stop();
}

static void worker_shuts_queue_down(void)
{
	start("", device.ip);
	T_ERRNO(send(ends[1], "", 1, MSG_NOSIGNAL), -1, EPIPE);
	T_OK(shutdown(ends[1], SHUT_RDWR));
	await_message("making another");
	await_queue();
	expect_service();
	stop();
}

static void datagram_service(void)
{
	struct rdma_cm_id *client, *id;
	int tag;

	if (!strcmp(device.driver, "siw"))
		return;
	start("-u", device.ip);
	client = call_in(RDMA_PS_UDP, port, 9);
	id = receive_tag(&tag);
	T_EQUAL(tag, 9);
	accept_with(id, 0);
	t_cm_expect(client->channel, RDMA_CM_EVENT_ESTABLISHED);
	stop();
}

static void unplug(void)
{
	t_unplug(&device);
	t_await_unplug(&device);
}

static void device_returns(void)
{
	unplug();
	run("", device.ip, PATH);
	await_message("waiting");
	await_queue();
	t_replug(&device);
	await_message("listening");
	expect_service();

	unplug();
	await_message("waiting");
	t_replug(&device);
	await_message("listening");
	expect_service();
	stop();
}

static void device_returns_to_wildcard(void)
{
	start("", "0.0.0.0");
	expect_service();
	unplug();
	t_replug(&device);
	expect_service();
	stop();
}

static void change_address(const char *verb, const struct t_device *on)
{
	char command[64];

	snprintf(command, sizeof(command), "ip address %s %s/24 dev %s", verb, device.ip,
		 on->netdev);
	T_OK(system(command));
}

static void address_moves(void)
{
	struct t_device other = t_plug(device.driver, 1);

	device.ip = "203.0.113.9";
	run("", device.ip, PATH);
	await_message("waiting");
	await_queue();
	change_address("add", &device);
	await_message("listening");
	expect_service();

	change_address("delete", &device);
	await_message("waiting");
	change_address("add", &other);
	await_message("listening");
	expect_service();
	stop();
	change_address("delete", &other);
	t_unplug(&other);
}

static void nobody_is_refused(void *unused)
{
	T_OK(setuid(NOBODY));
	T_ERRNO(get_queue(PATH), -1, EACCES);
}

static void nobody_is_admitted(void *unused)
{
	T_OK(setuid(NOBODY));
	T_CHECK(get_queue(PATH) >= 0);
}

static void ask_abstract(void *user)
{
	struct sockaddr_un address = { AF_UNIX, "\0acceptor" };
	int sock = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	char greeting[32];

	T_OK(setuid((long)user));
	while (connect(sock, (void *)&address, offsetof(struct sockaddr_un, sun_path) + 9))
		usleep(10000);
	T_EQUAL(recv(sock, greeting, sizeof(greeting), 0), user ? 0 : 15);
}

static void only_its_user(void)
{
	umask(0);
	start("", device.ip);
	t_wait(t_spawn(nobody_is_refused, NULL));
	stop();

	start("-m 666", device.ip);
	t_wait(t_spawn(nobody_is_admitted, NULL));
	stop();

	run("", device.ip, "@acceptor");
	t_wait(t_spawn(ask_abstract, (void *)0));
	t_wait(t_spawn(ask_abstract, (void *)NOBODY));
	stop();
}

static void refuses(const char *options, const char *socket, const char *why,
		    int code)
{
	run(options, device.ip, socket);
	await_message(why);
	expect_exit(code);
}

static void bad_starts(void)
{
	refuses("-t 0", PATH, "out of range", 2);
	refuses("-m 666", "@acceptor", "no mode", 2);
	refuses("", "/tmp/no/such/folder", "cannot make the socket", 1);
	close(creat(PATH, 0600));
	refuses("", PATH, "cannot make the socket", 1);
	T_OK(unlink(PATH));
}

static void second_acceptor(void)
{
	pid_t first;

	start("", device.ip);
	first = acceptor;
	refuses("", "/tmp/another.socket", "cannot listen", 1);
	run("", "0.0.0.0", "/tmp/another.socket");
	await_message("cannot listen");
	expect_exit(1);
	port++;
	refuses("", PATH, "cannot make the socket", 1);
	port--;
	await_queue();

	/* This leaves the socket's file behind. */
	T_OK(kill(first, SIGKILL));
	T_EQUAL(waitpid(first, NULL, 0), first);
	start("", device.ip);
	expect_service();
	stop();
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(requests_outlive_workers),
		T_PART(late_request_is_rejected),
		T_PART(socket_is_full),
		T_PART(worker_shuts_queue_down),
		T_PART(datagram_service),
		T_PART(only_its_user),
		T_PART(bad_starts),
		T_PART(second_acceptor),
		T_PART(device_returns),
		T_PART(device_returns_to_wildcard),
		T_PART(address_moves),
		{},
	};

	t_require_guest();
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
