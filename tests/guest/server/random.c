// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: whatever processes do with a listener's requests, and
 *   whichever die, each client gets the one answer that a model predicts
 * Cases: rxe siw
 * Needs: series
 * Timeout: 300
 */
#include "handover.h"

#define AGENTS 3
#define CLIENTS 6
/* A round ends with every client answered, long before any gives up. */
#define STEPS_PER_ROUND 20

/* An agent's own state. A request's tag is its client's number. */
static struct rdma_event_channel *channel;
static struct rdma_cm_id *listener, *requests[CLIENTS];
static struct t_usage idle;
static int closed_socket;

static long agent_start(long unused)
{
	channel = new_channel();
	idle = usage_when_idle();
	return 0;
}

static long agent_listen(long unused)
{
	listener = new_listener(channel);
	return port_of(listener);
}

static long agent_await_request(long unused)
{
	t_await_input(channel->fd);
	return 0;
}

static long agent_read_request(long unused)
{
	int tag;
	struct rdma_cm_id *id = next_request(listener, &tag);

	T_CHECK(tag >= 0 && tag < CLIENTS && !requests[tag]);
	requests[tag] = id;
	return tag;
}

static long agent_send(long tag)
{
	T_OK(rdma_send_id(ends[0], requests[tag], &tag, sizeof(tag)));
	requests[tag] = NULL;
	return 0;
}

static long agent_fail_to_send(long tag)
{
	T_ERRNO(rdma_send_id(closed_socket, requests[tag], NULL, 0), -1, EPIPE);
	return 0;
}

static long agent_receive(long unused)
{
	struct rdma_cm_id *id;
	size_t length = sizeof(long);
	long tag;

	T_OK(rdma_receive_id(ends[1], channel, &id, &tag, &length));
	requests[tag] = id;
	return tag;
}

static long agent_accept(long tag)
{
	T_OK(rdma_migrate_id(requests[tag], new_channel()));
	accept_with(requests[tag], getpid());
	return 0;
}

static long agent_hang_up(long tag)
{
	t_cm_expect(requests[tag]->channel, RDMA_CM_EVENT_ESTABLISHED);
	hang_up(requests[tag]);
	requests[tag] = NULL;
	return 0;
}

static long agent_drop(long tag)
{
	T_OK(rdma_destroy_id(requests[tag]));
	requests[tag] = NULL;
	return 0;
}

static long agent_stop_listening(long unused)
{
	return rdma_destroy_id(listener);
}

static long agent_check_fds(long unused)
{
	T_CHECK(!is_readable(channel->fd));
	T_EQUAL(t_usage().fds, idle.fds);
	return 0;
}

static long agent_check_usage(long unused)
{
	t_check_usage(idle);
	return 0;
}

/* The model */

enum state { UNUSED, QUEUED, HELD, DOOMED };

static struct {
	enum state state;
	int holder;
	struct rdma_cm_id *id;
} clients[CLIENTS];

static struct t_agent parent, agents[AGENTS];
static int listening, port;

static void start_agent(int agent)
{
	agents[agent] = t_agent_fork(&parent);
	t_call(&agents[agent], agent_start, 0);
}

static int pick(enum state state)
{
	int i, first = random() % CLIENTS;

	for (i = 0; i < CLIENTS; i++)
		if (clients[(first + i) % CLIENTS].state == state)
			return (first + i) % CLIENTS;
	return -1;
}

static void connect_client(void)
{
	int tag = pick(UNUSED);

	if (tag < 0)
		return;
	clients[tag].id = call(port, tag);
	clients[tag].state = QUEUED;
	/* Otherwise the request races with the next step. */
	if (random() % 2)
		t_call(&agents[listening], agent_await_request, 0);
}

static void read_request(void)
{
	int tag;

	if (pick(QUEUED) < 0)
		return;
	tag = t_call(&agents[listening], agent_read_request, 0);
	T_EQUAL(clients[tag].state, QUEUED);
	clients[tag].state = HELD;
	clients[tag].holder = listening;
}

static void replace_agent(int agent)
{
	int tag;

	t_agent_kill(&agents[agent]);
	for (tag = 0; tag < CLIENTS; tag++)
		if (clients[tag].state == HELD && clients[tag].holder == agent)
			clients[tag].state = DOOMED;
	start_agent(agent);
}

/* The receiver may be the sender, and the sender may die in between. */
static void move(int tag, int *holder)
{
	int from = *holder;

	t_call(&agents[from], agent_send, tag);
	*holder = -1;
	if (from != listening && !(random() % 8))
		replace_agent(from);
	*holder = random() % AGENTS;
	T_EQUAL(t_call(&agents[*holder], agent_receive, 0), tag);
}

static void move_request(void)
{
	int tag = pick(HELD);

	if (tag >= 0)
		move(tag, &clients[tag].holder);
}

static void fail_to_send(void)
{
	int tag = pick(HELD);

	if (tag >= 0)
		t_call(&agents[clients[tag].holder], agent_fail_to_send, tag);
}

static void answer(void)
{
	struct t_agent *holder;
	int tag = pick(HELD);

	if (tag < 0)
		return;
	holder = &agents[clients[tag].holder];
	if (random() % 3) {
		t_call(holder, agent_accept, tag);
		expect_accepted(clients[tag].id, holder->pid);
		t_call(holder, agent_hang_up, tag);
		hang_up(clients[tag].id);
	} else {
		t_call(holder, agent_drop, tag);
		expect_refused(clients[tag].id);
	}
	clients[tag].state = UNUSED;
}

static void end_round(void)
{
	int i;

	while (pick(QUEUED) >= 0)
		read_request();
	while (pick(HELD) >= 0)
		answer();
	while ((i = pick(DOOMED)) >= 0) {
		expect_refused(clients[i].id);
		clients[i].state = UNUSED;
	}
	for (i = 0; i < AGENTS; i++)
		t_call(&agents[i], agent_check_fds, 0);
}

int main(int argc, char *argv[])
{
	static void (*const moves[])(void) = {
		connect_client, connect_client, read_request, read_request,
		move_request, move_request, fail_to_send, answer,
	};
	int i, steps = getenv("T_STEPS") ? atoi(getenv("T_STEPS")) : 200;

	t_seed();
	device = t_plug(argv[1], 0);
	open_sockets(SOCK_STREAM);
	close(ends[1]);
	closed_socket = ends[0];
	open_sockets(SOCK_SEQPACKET);

	/* Agents descend from a process that has never used librdmacm. */
	parent = t_agent_start();
	for (i = 0; i < AGENTS; i++)
		start_agent(i);
	port = t_call(&agents[listening], agent_listen, 0);

	for (i = 1; i <= steps; i++) {
		moves[random() % T_COUNT(moves)]();
		if (!(i % STEPS_PER_ROUND) || i == steps)
			end_round();
	}

	T_OK(t_call(&agents[listening], agent_stop_listening, 0));
	T_CHECK(port_is_free(port));
	for (i = 0; i < AGENTS; i++)
		t_call(&agents[i], agent_check_usage, 0);
	return 0;
}
