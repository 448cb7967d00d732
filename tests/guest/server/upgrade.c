// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under traffic, behind one acceptor on a wildcard address,
 *   rdma_prefork's master is replaced T_STEPS times and killed T_KILLS times.
 *   Only the clients of a worker that ends notice, and none finds the port closed
 * Cases: rxe siw
 * Needs: series
 * Timeout: 400
 */
#include <dirent.h>
#include <endian.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "cm.h"

#define WORKERS 2
#define CLIENTS 3
#define PORT 7471
#define DATA_WORDS ((1 << 20) / 8)
#define MOST_WORDS 2048
/* The reason with which an InfiniBand CM rejects for lack of a listener */
#define INVALID_SERVICE_ID 8

static struct t_device device;
static FILE *server;
static int server_output;
static pid_t master, workers[WORKERS];
static int registrations, upgrades;

static atomic_int killed[4096], kills;
/* Odd from just before a kill until the worker has been replaced */
static atomic_int kill_clock;
static atomic_bool stopping;
static atomic_int connections, transfers, dropped, lost_with_worker;

struct client {
	pthread_t thread;
	unsigned int seed;
	double resumed;
	/* It stays connected, where the others hang up after a transfer or two. */
	bool stays;
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	struct {
		__be64 offset, length;
		uint64_t reply[MOST_WORDS];
	} buffer;
};

static bool was_killed(pid_t worker)
{
	int i;

	for (i = 0; i < kills; i++)
		if (killed[i] == worker)
			return true;
	return false;
}

/* Returns the worker's pid, or 0 if a worker died with the request. */
static pid_t connect_client(struct client *client)
{
	struct rdma_conn_param param = { .retry_count = 7, .rnr_retry_count = 7 };
	struct rdma_cm_event *event;
	int started = kill_clock;
	__be32 pid = 0;

	T_OK(rdma_connect(client->id, &param));
	t_await_input(client->id->channel->fd);
	T_OK(rdma_get_cm_event(client->id->channel, &event));
	if (event->event == RDMA_CM_EVENT_ESTABLISHED)
		memcpy(&pid, event->param.conn.private_data, sizeof(pid));
	else if (event->status == INVALID_SERVICE_ID ||
		 (started == kill_clock && !(started % 2)))
		T_FAIL("a client got %s, status %d", rdma_event_str(event->event),
		       event->status);
	T_OK(rdma_ack_cm_event(event));
	return be32toh(pid);
}

/* Returns false if the connection ends first. */
static bool complete(struct rdma_cm_id *id, struct ibv_cq *cq)
{
	struct pollfd fds[] = { { cq->channel->fd, POLLIN },
				{ id->channel->fd, POLLIN } };
	struct ibv_wc wc;
	void *unused;

	for (;;) {
		T_OK(ibv_req_notify_cq(cq, 0));
		if (ibv_poll_cq(cq, 1, &wc))
			return !wc.status;
		T_CHECK(poll(fds, 2, T_PATIENCE_MS) > 0);
		if (!fds[0].revents)
			return false;
		T_OK(ibv_get_cq_event(cq->channel, &cq, &unused));
		ibv_ack_cq_events(cq, 1);
	}
}

static bool transfer(struct client *client)
{
	size_t words = 1 + rand_r(&client->seed) %
				   (rand_r(&client->seed) % 2 ? MOST_WORDS : 4);
	size_t i, first = rand_r(&client->seed) % (DATA_WORDS - words);
	struct rdma_cm_id *id = client->id;

	client->buffer.offset = htobe64(first * 8);
	client->buffer.length = htobe64(words * 8);
	memset(client->buffer.reply, 0, words * 8);
	if (rdma_post_recv(id, NULL, client->buffer.reply, words * 8, client->mr) ||
	    rdma_post_send(id, NULL, &client->buffer, 16, client->mr, 0) ||
	    !complete(id, id->send_cq) || !complete(id, id->recv_cq))
		return false;
	for (i = 0; i < words; i++)
		T_CHECK(client->buffer.reply[i] ==
			(first + i) * 0x9e3779b97f4a7c15ULL + 1);
	transfers++;
	return true;
}

/*
 * Clients that never paused would leave the emulator no time for an upgrade. On
 * a busy host their work takes longer, and so must the pause.
 */
static void pause_client(struct client *client)
{
	double worked = client->resumed ? t_now() - client->resumed : 0;

	usleep(rand_r(&client->seed) % 200000 + (worked < 0.5 ? worked : 0.5) * 4e6);
	client->resumed = t_now();
}

static void visit(struct client *client, struct rdma_event_channel *channel)
{
	struct sockaddr_in address = t_address(&device, PORT);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	pid_t worker;

	T_OK(rdma_create_id(channel, &client->id, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(client->id, NULL, (void *)&address, T_PATIENCE_MS));
	t_cm_expect(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	T_OK(rdma_resolve_route(client->id, T_PATIENCE_MS));
	t_cm_expect(channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
	T_OK(rdma_create_qp(client->id, NULL, &attr));
	client->mr = T_CHECK(rdma_reg_msgs(client->id, &client->buffer,
					   sizeof(client->buffer)));

	worker = connect_client(client);
	connections += !!worker;
	lost_with_worker += !worker;
	while (worker) {
		if (!transfer(client)) {
			if (!was_killed(worker))
				T_FAIL("worker %d dropped a client", worker);
			dropped++;
			break;
		}
		if (stopping || (!client->stays && rand_r(&client->seed) % 2))
			break;
		pause_client(client);
	}
	rdma_destroy_qp(client->id);
	T_OK(rdma_dereg_mr(client->mr));
	T_OK(rdma_destroy_id(client->id));
}

static void *run_client(void *client)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());

	while (!stopping) {
		visit(client, channel);
		pause_client(client);
	}
	rdma_destroy_event_channel(channel);
	return NULL;
}

static void read_line(void)
{
	char line[256];
	int index, pid;

	T_CHECK(fgets(line, sizeof(line), server));
	if (sscanf(line, "worker %d: pid %d", &index, &pid) == 2)
		workers[index] = pid;
	else if (sscanf(line, "master: pid %d", &pid) == 1)
		master = pid;
	else if (!strstr(line, "replacing"))
		T_FAIL("the server says: %s", line);
	registrations += !!strstr(line, "registered");
	upgrades += !!strstr(line, "taken over");
}

static void await_workers(void)
{
	int i;

	for (i = 0; i < WORKERS; i++)
		while (!workers[i])
			read_line();
}

static void start_server(void)
{
	if (!fork()) {
		dup2(server_output, STDOUT_FILENO);
		execlp("rdma_prefork", "rdma_prefork", "-w2", "-s1", "-d",
		       device.name, "server", "0.0.0.0", NULL);
		T_FAIL("cannot run rdma_prefork");
	}
	await_workers();
}

/* From now on, the clients of this worker may be dropped. */
static pid_t doom(int index)
{
	pid_t pid = workers[index];

	T_CHECK(kills < T_COUNT(killed));
	killed[kills] = pid;
	kills++;
	workers[index] = 0;
	return pid;
}

static void await_connection(void)
{
	int made = connections;

	while (connections == made)
		usleep(10000);
}

static void kill_worker(void)
{
	kill_clock++;
	T_OK(kill(doom(random() % WORKERS), SIGKILL));
}

/* A worker dies never (-1), before the upgrade (0), or during it (1). */
static void upgrade_and_kill(int when)
{
	pid_t old = master;

	if (when == 0)
		kill_worker();
	T_OK(kill(old, SIGUSR2));
	if (when == 1) {
		usleep(random() % 500000);
		kill_worker();
	}
	while (master == old)
		read_line();
	t_wait(old);
	await_workers();
	kill_clock += kill_clock % 2;
}

static void upgrade(int round)
{
	upgrade_and_kill(-1);
}

static void upgrade_as_worker_dies(int round)
{
	upgrade_and_kill(round % 2);
}

static void crash(int round)
{
	int i, status;

	usleep(random() % 200000);
	kill_clock++;
	for (i = 0; i < WORKERS; i++)
		doom(i);
	T_OK(kill(master, SIGKILL));
	T_EQUAL(waitpid(master, &status, 0), master);
	T_EQUAL(status, SIGKILL);
	start_server();
	kill_clock++;
	await_connection();
}

static void under_traffic(int count, void (*action)(int round))
{
	static struct client clients[CLIENTS];
	int i, first = connections;

	stopping = false;
	for (i = 0; i < CLIENTS; i++) {
		clients[i].seed = random();
		clients[i].stays = !i;
		clients[i].resumed = 0;
		T_OK(pthread_create(&clients[i].thread, NULL, run_client,
				    &clients[i]));
	}
	for (i = 0; i < count; i++) {
		/* At least one client has connected for each round. */
		while (connections <= first + i)
			usleep(10000);
		action(i);
	}
	await_connection();
	stopping = true;
	for (i = 0; i < CLIENTS; i++)
		T_OK(pthread_join(clients[i].thread, NULL));
}

static int count_fds(pid_t pid)
{
	int count = -2;
	char path[32];
	DIR *fds;

	snprintf(path, sizeof(path), "/proc/%d/fd", pid);
	fds = T_CHECK(opendir(path));
	while (readdir(fds))
		count++;
	closedir(fds);
	return count;
}

static int most_worker_fds(void)
{
	int i, most = 0;

	for (i = 0; i < WORKERS; i++)
		if (count_fds(workers[i]) > most)
			most = count_fds(workers[i]);
	return most;
}

static int count_mrs(void)
{
	FILE *list = T_CHECK(popen("rdma resource show mr", "r"));
	char line[256];
	int count = 0;

	while (fgets(line, sizeof(line), list))
		count++;
	T_OK(pclose(list));
	return count;
}

static pid_t find_acceptor(void)
{
	FILE *list = T_CHECK(popen("rdma resource show cm_id", "r"));
	char line[512], *at;
	pid_t pid = 0;

	while (fgets(line, sizeof(line), list)) {
		at = strstr(line, "pid ");
		if (at && strstr(line, "LISTEN") && strstr(line, "rdma_acceptor"))
			pid = atoi(at + strlen("pid "));
	}
	T_OK(pclose(list));
	return pid;
}

int main(int argc, char *argv[])
{
	int steps = getenv("T_STEPS") ? atoi(getenv("T_STEPS")) : 3;
	int crashes = getenv("T_KILLS") ? atoi(getenv("T_KILLS")) : 2;
	int master_fds, worker_fds, acceptor_fds, output[2], status, i;
	pid_t pid, acceptor;

	t_require_guest();
	T_CHECK(steps >= 2);
	t_seed();
	device = t_plug(argv[1], 0);
	/* So that each master, and each process that outlives one, is ours */
	T_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	T_OK(pipe2(output, O_CLOEXEC));
	server_output = output[1];
	server = T_CHECK(fdopen(output[0], "r"));
	start_server();
	acceptor = T_CHECK(find_acceptor());

	under_traffic(1, upgrade);
	master_fds = count_fds(master);
	worker_fds = most_worker_fds();
	acceptor_fds = count_fds(acceptor);
	under_traffic(steps - 1, upgrade);
	printf("%d upgrades, %d connections, %d transfers verified\n", upgrades,
	       connections, transfers);
	T_EQUAL(upgrades, steps);
	T_OK(dropped + lost_with_worker);

	under_traffic(2 + steps / 10, upgrade_as_worker_dies);
	T_EQUAL(registrations, 1);
	T_EQUAL(count_mrs(), 1);

	under_traffic(crashes, crash);
	under_traffic(1, upgrade);
	printf("with %d crashes, %d connections, %d transfers verified\n", crashes,
	       connections, transfers);
	printf("ended workers dropped %d connections and %d requests\n", dropped,
	       lost_with_worker);
	T_EQUAL(registrations, 1 + crashes);
	T_EQUAL(count_mrs(), 1);
	T_EQUAL(find_acceptor(), acceptor);

	/* The server may still be closing what the last request came in. */
	for (i = 0; i < 100 && most_worker_fds() > worker_fds; i++)
		usleep(50000);
	T_CHECK(count_fds(master) <= master_fds);
	T_CHECK(most_worker_fds() <= worker_fds);
	T_CHECK(count_fds(acceptor) <= acceptor_fds);

	/* This ends when the acceptor, which another master started, has ended too. */
	T_OK(kill(master, SIGTERM));
	while ((pid = wait(&status)) > 0)
		T_CHECK(!status || (status == SIGKILL && was_killed(pid)));
	T_OK(count_mrs());
	return 0;
}
