// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: if rdma_cm is loaded before ib_uverbs, only a monitor tells of a
 *   removal that waits; the packaged modprobe file prevents that order
 * Needs: series
 * Topic: removal
 */
#include <poll.h>

#include "helpers.h"

/* As at boot, where ib_iser needs rdma_cm before anything needs ib_uverbs. */
static void reload(const char *configuration)
{
	char command[256];

	/*
	 * Earlier tests in this guest may have left a hardware driver loaded. If one
	 * opened rxe or siw before unplug.ko changed it, ib_uverbs never puts the module.
	 */
	snprintf(command, sizeof(command),
		 "rmmod -f siw rdma_rxe && rmmod rdma_ucm && rmmod $(ls /sys/module/ib_uverbs/holders) rdma_cm ib_uverbs && modprobe -d /run/kernel -C %s -a rdma_cm ib_uverbs rdma_ucm rdma_rxe siw",
		 configuration);
	T_OK(system(command));
}

/* Requires the id to hear of a removal before it is destroyed, or not to. */
static void remove_device(void *hears)
{
	struct t_device device = t_plug("siw-wait", 0);
	struct ibv_device_monitor *monitor = T_CHECK(ibv_create_device_monitor());
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct sockaddr_in address = t_address(&device, 0);
	struct pollfd events = { channel->fd, POLLIN };
	struct ibv_device_event event;
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(id, (struct sockaddr *)&address));
	t_unplug(&device);
	do {
		T_OK(ibv_get_device_event(monitor, &event));
	} while (event.event_type != IBV_DEVICE_EVENT_REMOVED);

	/* The monitor spoke, so ib_uverbs is waiting: rdma_cm has had its turn or not. */
	T_EQUAL(poll(&events, 1, 0), !!hears);
	if (hears)
		t_cm_expect(channel, RDMA_CM_EVENT_DEVICE_REMOVAL);
	T_OK(rdma_destroy_id(id));
	t_await_unplug(&device);
	rdma_destroy_event_channel(channel);
	T_OK(ibv_destroy_device_monitor(monitor));
}

/* The file must not override an administrator's "install" line. */
static void keeps_a_ban(void)
{
	T_OK(system("mkdir -p /run/ban && cp \"$T_TREE/librdmacm/rdma-cm-order.conf\" /run/ban"));
	T_OK(system("echo install rdma_cm /bin/false >/run/ban/ban.conf"));
	T_OK(system("modprobe -d /run/kernel -C /run/ban -D rdma_cm | grep -q /bin/false"));
}

int main(void)
{
	t_require_guest();
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	reload("/dev/null");
	t_wait(t_spawn(remove_device, NULL));
	reload("\"$T_TREE/librdmacm/rdma-cm-order.conf\"");
	t_wait(t_spawn(remove_device, "yes"));
	keeps_a_ban();
	return 0;
}
