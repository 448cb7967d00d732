// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Adding and removing software devices, in the guest only. */
#include <arpa/inet.h>
#include <spawn.h>
#include <sys/wait.h>

#include "standin.h"

/*
 * A process of its own, since a removal may wait for this one. Being spawned,
 * it keeps none of our fds open.
 */
static pid_t rdma_link(const char *verb, const struct t_device *device)
{
	const char *argv[] = { "rdma", "link", verb, device->name,
			       "type", device->driver,
			       "netdev", device->netdev, NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;

	if (access("/sys/module/unplug", F_OK))
		t_skip("it adds and removes devices, so runs in the guest only");
	if (!t_is_software(device->driver))
		return t_standin_link(verb, device);
	if (strcmp(verb, "add"))
		argv[4] = NULL;
	T_OK(posix_spawn_file_actions_init(&actions));
	T_OK(posix_spawn_file_actions_addclosefrom_np(&actions, 3));
	T_OK(posix_spawnp(&child, argv[0], &actions, NULL, (char **)argv,
			  environ));
	posix_spawn_file_actions_destroy(&actions);
	return child;
}

struct t_device t_plug(const char *kind, int slot)
{
	struct t_device device = {
		.driver = strncmp(kind, "siw", 3) ? "rxe" : "siw",
		.netdev = slot ? "net1" : "net0",
		.ip = slot ? "198.51.100.1" : "192.0.2.1",
		.waits = strstr(kind, "wait"),
	};

	if (!t_is_software(kind))
		device.driver = kind;
	snprintf(device.name, sizeof(device.name), "%s%d", kind, slot);
	t_replug(&device);
	return device;
}

void t_replug(struct t_device *device)
{
	t_await_unplug(device);
	device->unplugger = rdma_link("add", device);
	t_await_unplug(device);
}

void t_unplug(struct t_device *device)
{
	device->unplugger = rdma_link("delete", device);
	if (!device->waits)
		t_await_unplug(device);
}

void t_await_unplug(struct t_device *device)
{
	if (device->unplugger)
		t_wait(device->unplugger);
	device->unplugger = 0;
}

struct ibv_context *t_open(const char *name)
{
	struct ibv_device **list = T_CHECK(ibv_get_device_list(NULL));
	struct ibv_context *context;
	int i;

	for (i = 0; list[i] && strcmp(list[i]->name, name); i++)
		;
	if (!list[i])
		T_FAIL("there is no device %s", name);
	context = T_CHECK(ibv_open_device(list[i]));
	ibv_free_device_list(list);
	return context;
}

struct sockaddr_in t_address(const struct t_device *device, int port)
{
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr.s_addr = inet_addr(device->ip),
	};
}
