// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: after a removal each holder gets DEVICE_FATAL and frees all
 * Cases: rxe siw rxe-eio siw-wait
 * Needs: series
 * Topic: sharing
 */
#include "holder.h"

static struct t_usage before;
static bool waits;

static long import_beside_own_pd(long unused)
{
	t_me.context = t_open(t_me.device);
	t_me.cq = T_CHECK(ibv_create_cq(t_me.context, 1, NULL, NULL, 0));
	t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	T_CHECK(t_me.pd->context != t_me.context);
	return ibv_destroy_cq(t_me.cq);
}

static long tear_down(long unused)
{
	struct ibv_async_event event = {};

	while (!waits && event.event_type != IBV_EVENT_DEVICE_FATAL) {
		T_OK(ibv_get_async_event(t_me.pd->context, &event));
		ibv_ack_async_event(&event);
	}
	T_EQUAL(t_dealloc(0), EBUSY);
	t_destroy_objects(0);
	T_OK(t_dealloc(0));
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
	t_check_usage(before);
	return 0;
}

static long set_handle(long handle)
{
	t_me.handle = handle;
	return 0;
}

static long receive(long socket)
{
	before = t_usage();
	t_me.fd = t_receive_fd(socket);
	return 0;
}

int main(int argc, char *argv[])
{
	struct t_agent agents[3];
	struct t_device device;
	int i, pair[2];

	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	t_inject_eio(strstr(argv[1], "eio"));
	device = t_plug(argv[1], 0);
	waits = device.waits;
	strcpy(t_me.device, device.name);
	T_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	for (i = 0; i < T_COUNT(agents); i++)
		agents[i] = t_agent_start();
	before = t_usage();

	t_export(0);
	t_make_objects(0);
	for (i = 0; i < T_COUNT(agents); i++) {
		t_send_fd(pair[0], t_me.fd);
		t_call(&agents[i], receive, pair[1]);
		t_call(&agents[i], set_handle, t_me.handle);
		T_OK(t_call(&agents[i], i ? t_import : import_beside_own_pd, 0));
		t_call(&agents[i], t_make_objects, 0);
	}

	t_unplug(&device);
	t_call(&agents[0], tear_down, 0);
	tear_down(0);
	t_agent_kill(&agents[2]);
	t_call(&agents[1], tear_down, 0);
	t_await_unplug(&device);
	t_agent_stop(&agents[0]);
	t_agent_stop(&agents[1]);
	return 0;
}
