// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Adding and removing devices. That happens in the guest only, unless
 * 'tests/run --device' names a real one and how to remove it.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "standin.h"

#define CONNECTX_ADDRESS "198.18.0.1"

void t_require_guest(void)
{
	if (getenv("T_DEVICE") || access("/run/modules/unplug.ko", F_OK))
		t_skip("it needs devices or rights that only the guest gives");
}

void t_load_module(const char *name)
{
	char path[64];
	int fd;

	snprintf(path, sizeof(path), "/sys/module/%s/initstate", name);
	if (!access(path, F_OK))
		return;
	snprintf(path, sizeof(path), "/run/modules/%s.ko", name);
	fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		t_skip("it needs a test module, so runs in the guest only");
	T_CHECK(!syscall(SYS_finit_module, fd, "", 0) || errno == EEXIST);
	close(fd);
}

/* The newest kernel boots without the module, since its rxe disassociates. */
void t_help_removal(const struct t_device *device)
{
	if (device->waits || !strcmp(device->driver, "siw"))
		t_load_module("unplug");
}

/*
 * A process of its own, since a removal may wait for this one. Being spawned,
 * it keeps none of our fds open.
 */
static pid_t start(const char *argv[])
{
	posix_spawn_file_actions_t actions;
	pid_t child;

	T_OK(posix_spawn_file_actions_init(&actions));
	T_OK(posix_spawn_file_actions_addclosefrom_np(&actions, 3));
	T_OK(posix_spawnp(&child, argv[0], &actions, NULL, (char **)argv,
			  environ));
	posix_spawn_file_actions_destroy(&actions);
	return child;
}

static pid_t run_users_command(const char *variable)
{
	const char *argv[] = { "sh", "-c", getenv(variable), NULL };

	if (!argv[2])
		t_skip("it removes the device, which takes --unplug and --replug");
	return start(argv);
}

static pid_t run_connectx(bool adding, const char *kind)
{
	const char *argv[] = { "connectx", "unbind", NULL, NULL };

	if (adding) {
		argv[1] = "plug";
		argv[2] = strstr(kind, "-ib") ? "infiniband" : NULL;
	} else if (strstr(kind, "-crash")) {
		argv[1] = "crash";
	} else if (strstr(kind, "-freeze")) {
		argv[1] = "freeze";
	}
	return start(argv);
}

static pid_t run_nitro(bool adding)
{
	const char *argv[] = { "nitro", adding ? "plug" : "unbind", NULL };

	return start(argv);
}

static pid_t rdma_link(const char *verb, const struct t_device *device)
{
	const char *argv[] = { "rdma", "link", verb, device->name,
			       "type", device->driver,
			       "netdev", device->netdev, NULL };
	bool adding = !strcmp(verb, "add");

	if (getenv("T_DEVICE"))
		return run_users_command(adding ? "T_REPLUG" : "T_UNPLUG");
	t_require_guest();
	if (device->connectx)
		return run_connectx(adding, device->connectx);
	if (!strcmp(device->driver, "nitro"))
		return run_nitro(adding);
	if (!t_is_software(device->driver))
		return t_standin_link(verb, device);
	if (adding)
		t_help_removal(device);
	else
		argv[4] = NULL;
	return start(argv);
}

/* It takes the place of rxe, or of siw if it is an iWARP device. */
static struct t_device real_device(struct t_device device, int slot)
{
	if (slot || device.connectx || device.waits != !!getenv("T_WAITS") ||
	    strcmp(device.driver, T_CHECK(getenv("T_DRIVER"))))
		t_skip("it needs another kind of device, or a second one");
	snprintf(device.name, sizeof(device.name), "%s", getenv("T_DEVICE"));
	device.ip = T_CHECK(getenv("T_ADDRESS"));
	return device;
}

struct t_device t_plug(const char *kind, int slot)
{
	struct t_device device = {
		.driver = strncmp(kind, "siw", 3) ? "rxe" : "siw",
		.netdev = slot ? "net1" : "net0",
		.ip = slot ? "198.51.100.1" : "192.0.2.1",
		.waits = strstr(kind, "wait"),
	};

	if (!slot && !strcmp(kind, "rxe"))
		kind = getenv("T_FOR_RXE") ?: kind;
	if (!strncmp(kind, "connectx", strlen("connectx")))
		device.connectx = kind;
	else if (!t_is_software(kind))
		device.driver = kind;
	if (getenv("T_DEVICE"))
		return real_device(device, slot);
	snprintf(device.name, sizeof(device.name), "%s%d", kind, slot);
	if (device.connectx) {
		strcpy(device.name, "mlx5_0");
		device.netdev = "eth0";
		T_OK(setenv("T_ADDRESS", CONNECTX_ADDRESS, 1));
		device.ip = strstr(kind, "-ib") ? NULL : CONNECTX_ADDRESS;
	} else if (!strcmp(kind, "nitro")) {
		strcpy(device.name, "efa_0");
		device.ip = NULL;
		device.waits = true;
	}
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

void t_change_neighbour(const struct t_device *device)
{
	const char *argv[] = { "ip", "neighbour", "replace", device->ip, "dev", device->netdev,
			       "lladdr", "02:00:00:00:00:77", NULL };

	t_wait(start(argv));
	argv[2] = "delete";
	argv[6] = NULL;
	t_wait(start(argv));
}

void t_rename(const char *from, const char *to)
{
	const char *argv[] = { "rdma", "dev", "set", from, "name", to, NULL };

	t_require_guest();
	t_wait(start(argv));
}

int t_firmware_count(const char *kind)
{
	return t_count_in(T_CHECK(fopen("/proc/connectx", "re")), kind);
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

const char *t_own_address(void)
{
	return getenv("T_ADDRESS") ?: "192.0.2.1";
}

struct sockaddr_in t_address(const struct t_device *device, int port)
{
	if (!device->ip)
		t_skip("it needs a device with an IP address");
	return (struct sockaddr_in){
		.sin_family = AF_INET,
		.sin_port = htons(port),
		.sin_addr.s_addr = inet_addr(device->ip),
	};
}
