// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: stream rsockets that fail, or are closed early, neither hang
 *    nor crash, and keep nothing that holds a removal up
 * Cases: iomap unaccepted reconnect unconnected setup killed-rxe killed-siw
 *    stranger-siw
 * Timeout: 60
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "rsockets.h"

static struct t_device device;
static int listener;

static void iomap(void)
{
	struct t_rs_pair pair = t_rs_pair(&device, listener);
	static char told[64], untold[64], local[64];

	T_EQUAL(riomap(pair.server, told, 64, PROT_WRITE, 0, 0), 0);
	t_rs_echo(pair);
	T_EQUAL(riomap(pair.server, untold, 64, PROT_WRITE, 0, 64), 64);
	T_EQUAL(riomap(pair.server, local, 64, PROT_NONE, 0, 128), 128);
	T_EQUAL(riowrite(pair.client, "direct", 7, 0, 0), 7);
	T_EQUAL(rsend(pair.client, "", 1, 0), 1);
	T_EQUAL(t_rs_recv(pair.server), 1);
	T_OK(strcmp(told, "direct"));
	t_rs_close(pair);
}

static void unaccepted(void)
{
	int second = t_rs_listener(&device), client = t_rs_socket();
	struct t_rs_call *reader;

	T_OK(t_rs_connect(client, t_rs_name(second)));
	T_EQUAL(t_rs_poll(second), POLLIN);
	reader = T_RS_START(t_rs_recv, client);
	T_OK(rclose(second));
	t_rs_finish(reader, 0, 0);
	T_OK(rclose(client));
}

/* A socket that stayed with the service would keep its thread's fds open. */
static void reconnect(void)
{
	struct t_rs_pair pair = { .client = t_rs_socket() };

	T_OK(rfcntl(pair.client, F_SETFL, O_NONBLOCK));
	while (t_rs_connect(pair.client, t_rs_name(listener)))
		T_EQUAL(errno, EINPROGRESS);
	T_OK(t_rs_connect(pair.client, t_rs_name(listener)));
	T_OK(rfcntl(pair.client, F_SETFL, 0));
	pair.server = raccept(listener, NULL, NULL);
	t_rs_echo(pair);
	t_rs_close(pair);
}

static void unconnected(void)
{
	struct ibv_path_data route = {};
	int socket = t_rs_socket();

	T_OK(rsetsockopt(socket, SOL_RDMA, RDMA_ROUTE, &route, sizeof(route)));
	T_ERRNO(t_rs_recv(socket), -1, ENOTCONN);
	T_ERRNO(rsend(socket, "", 1, 0), -1, ENOTCONN);
	T_OK(rclose(socket));
}

/* Each verb of a connect fails in turn, until there is none left to fail. */
static void setup(void)
{
	int socket, step, failures = 0, successes = 0;

	for (step = 0; successes < 3; step++) {
		socket = t_rs_socket();
		t_fail_command(step, ENOMEM);
		if (t_rs_connect(socket, t_rs_name(listener))) {
			failures++;
			successes = 0;
		} else {
			successes++;
		}
		t_fail_command(0, 0);
		T_OK(rclose(socket));
	}
	printf("%d steps failed\n", failures);
	T_CHECK(failures >= 6);
}

static int port_pipe[2];

static void connect_and_sleep(void *unused)
{
	struct sockaddr_in address;

	T_EQUAL(read(port_pipe[0], &address, sizeof(address)), sizeof(address));
	T_OK(t_rs_connect(t_rs_socket(), address));
	pause();
}

static pid_t peer;

static void killed(void)
{
	struct sockaddr_in address = t_rs_name(listener);
	struct t_rs_call *reader;
	int socket;

	T_EQUAL(write(port_pipe[1], &address, sizeof(address)),
		sizeof(address));
	socket = raccept(listener, NULL, NULL);
	reader = T_RS_START(t_rs_recv, socket);
	T_OK(kill(peer, SIGKILL));
	t_rs_finish(reader, 0, 0);
	T_OK(rclose(socket));
	T_EQUAL(waitpid(peer, NULL, 0), peer);
	close(port_pipe[0]);
	close(port_pipe[1]);
}

/* An iWARP request without private data. */
static void stranger(void)
{
	struct ibv_qp_init_attr attr = { .cap = { 1, 1, 1, 1 },
					 .qp_type = IBV_QPT_RC };
	struct sockaddr_in address = t_rs_name(listener);
	struct t_rs_pair pair;
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(id, NULL, (void *)&address, 20000));
	T_OK(rdma_resolve_route(id, 20000));
	T_OK(rdma_create_qp(id, NULL, &attr));
	T_EQUAL(rdma_connect(id, NULL), -1);
	rdma_destroy_ep(id);

	pair = t_rs_pair(&device, listener);
	t_rs_echo(pair);
	t_rs_close(pair);
}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	{ "iomap", iomap },
	{ "unaccepted", unaccepted },
	{ "reconnect", reconnect },
	{ "unconnected", unconnected },
	{ "setup", setup },
	{ "killed-rxe", killed },
	{ "killed-siw", killed },
	{ "stranger-siw", stranger },
};

int main(int argc, char *argv[])
{
	struct t_usage before = t_rs_usage();
	int i;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	for (i = 0; strcmp(cases[i].name, argv[1]); i++)
		T_CHECK(i + 1 < T_COUNT(cases));
	if (getenv("T_FOR_RXE"))
		device = t_plug("rxe", 0);
	else
		device = t_plug(strstr(argv[1], "siw") ? "siw-wait" : "rxe-wait", 0);
	if (cases[i].run == killed) {
		T_OK(pipe(port_pipe));
		peer = t_spawn(connect_and_sleep, NULL);
	}
	listener = t_rs_listener(&device);
	cases[i].run();

	t_unplug(&device);
	while (!(t_rs_poll(listener) & POLLERR))
		usleep(1000);
	T_OK(rclose(listener));
	t_await_unplug(&device);
	t_check_usage(before);
	return 0;
}
