// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: workers that are forked without exec can receive requests,
 *   and do not block a removal once they do as rdma_prefork(1) says
 * Cases: rxe rxe-wait siw-wait
 * Needs: series
 */
#include <fcntl.h>
#include <sys/wait.h>

#include "handover.h"

static struct rdma_cm_id *listener;

static long agent_close_inherited(long unused)
{
	int null = open("/dev/null", O_RDWR | O_CLOEXEC);

	T_CHECK(dup2(null, listener->verbs->cmd_fd) >= 0);
	T_CHECK(dup2(null, listener->verbs->async_fd) >= 0);
	close(null);
	rdma_destroy_event_channel(listener->channel);
	return 0;
}

static long agent_serve(long unused)
{
	struct rdma_cm_id *id = receive(NULL);

	accept_with(id, 5);
	rdma_destroy_ep(id);
	return 0;
}

static void worker_serves(void)
{
	struct rdma_cm_id *client;
	struct t_agent worker;

	open_sockets(SOCK_SEQPACKET);
	listener = new_listener(new_channel());
	worker = t_agent_start();
	t_call(&worker, agent_close_inherited, 0);
	client = call(port_of(listener), 0);
	T_OK(rdma_send_id(ends[0], next_request(listener, NULL), NULL, 0));
	t_send_call(&worker, agent_serve, 0);
	expect_accepted(client, 5);
	T_OK(t_result(&worker));
	t_agent_kill(&worker);
}

static void idle_worker_lets_go(void)
{
	struct t_agent worker;

	listener = new_listener(new_channel());
	worker = t_agent_start();
	t_remove(&device);
	hang_up(listener);
	sleep(1);
	if (device.waits)
		T_OK(waitpid(device.unplugger, NULL, WNOHANG));
	t_call(&worker, agent_close_inherited, 0);
	t_await_unplug(&device);
	t_agent_kill(&worker);
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(worker_serves),
		T_PART(idle_worker_lets_go),
		{},
	};

	t_require_guest();
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
