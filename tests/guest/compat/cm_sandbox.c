// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a device that the process cannot open is waited for once, and a
 *   server's event loop outlives a moment without descriptors
 */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <linux/landlock.h>

#include "cm.h"

static struct t_device device, denied;
static int waits;

/* libibverbs calls this to wait for udev. Spare the test those five seconds. */
int inotify_init1(int flags)
{
	waits++;
	return -1;
}

static const char *node_of(const struct t_device *which)
{
	struct ibv_context *context = t_open(which->name);
	static char path[128];

	snprintf(path, sizeof(path), "/dev/infiniband/%s", context->device->dev_name);
	T_OK(ibv_close_device(context));
	return path;
}

static void scan_often(void)
{
	struct ibv_context **list;
	int i, count;

	for (i = 0; i < 3; i++) {
		list = T_CHECK(rdma_get_devices(&count));
		T_EQUAL(count, 1);
		rdma_free_devices(list);
	}
	T_EQUAL(waits, 1);
}

static void allow(int rules, const char *path)
{
	struct landlock_path_beneath_attr rule = { LANDLOCK_ACCESS_FS_WRITE_FILE,
						   open(path, O_PATH) };

	T_OK(syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
}

static void confine_to(const char *node)
{
	struct landlock_ruleset_attr attr = { LANDLOCK_ACCESS_FS_WRITE_FILE };
	int rules = syscall(SYS_landlock_create_ruleset, &attr, sizeof(attr), 0);

	T_CHECK(rules >= 0);
	if (node)
		allow(rules, node);
	allow(rules, "/dev/infiniband/rdma_cm");
	T_OK(syscall(SYS_landlock_restrict_self, rules, 0));
}

static void landlock(void)
{
	confine_to(node_of(&device));
	scan_often();
}

static void bind_confined(void *unused)
{
	confine_to(NULL);
	t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_EQUAL(waits, 0);
}

static void confined_child(void)
{
	rdma_free_devices(T_CHECK(rdma_get_devices(NULL)));
	t_wait(t_spawn(bind_confined, NULL));
}

static struct rlimit normal;

/* The first request is dropped, and the server then has descriptors again. */
static void request_twice(void *port)
{
	struct t_pair first = { .from = &device }, second = first;
	struct t_pair *pair;

	T_OK(setrlimit(RLIMIT_NOFILE, &normal));
	for (pair = &first; pair; pair = pair == &first ? &second : NULL) {
		t_advance(pair, T_LISTENING);
		pair->address.sin_port = *(__be16 *)port;
		t_advance(pair, T_ROUTE_RESOLVED);
		T_OK(rdma_connect(pair->client, NULL));
		t_cm_expect(pair->active, RDMA_CM_EVENT_REJECTED);
		T_OK(prlimit(getppid(), RLIMIT_NOFILE, &normal, NULL));
	}
	_exit(0);
}

/* A wildcard listener opens a device for its first request. */
static void event_loop(void)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct sockaddr_in any = { .sin_family = AF_INET };
	struct rdma_cm_event *event;
	struct rdma_cm_id *listener;
	pid_t client;
	__be16 port;

	T_OK(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(listener, (void *)&any));
	T_OK(rdma_listen(listener, 1));
	port = rdma_get_src_port(listener);
	T_OK(getrlimit(RLIMIT_NOFILE, &normal));
	T_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ channel->fd + 1, normal.rlim_max }));

	client = t_spawn(request_twice, &port);
	T_OK(rdma_get_cm_event(channel, &event));
	T_EQUAL(event->event, RDMA_CM_EVENT_CONNECT_REQUEST);
	T_OK(rdma_reject(event->id, NULL, 0));
	t_wait(client);
	_exit(0);
}

/* A container's node may have the numbers of an earlier device. */
static void stale_node(void)
{
	const char *path = node_of(&denied);

	T_OK(unlink(path));
	T_OK(mknod(path, S_IFCHR | 0666, makedev(231, 220)));
	scan_often();
	T_OK(unlink(path));
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(landlock),
		T_PART(confined_child),
		T_PART(event_loop),
		T_PART(stale_node),
		{},
	};

	t_require_guest();
	device = t_plug("rxe", 0);
	denied = t_plug("siw", 1);
	return t_run_parts(parts, &device);
}
