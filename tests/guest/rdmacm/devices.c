// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: librdmacm finds a device again, and tells it from the old one
 */
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "cm.h"

static struct t_device device;
static char buffer[64];
static bool no_netlink;

/* Without netlink, libibverbs knows no device index. */
int socket(int domain, int type, int protocol)
{
	if (no_netlink && domain == AF_NETLINK) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return syscall(SYS_socket, domain, type, protocol);
}

static struct t_device *unplug_in_dump;

/* The kernel has put the first device in its answer when this returns. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	ssize_t ret = syscall(SYS_sendmsg, fd, message, flags);

	if (unplug_in_dump)
		t_unplug(unplug_in_dump);
	unplug_in_dump = NULL;
	return ret;
}

static void exchange_on(const struct t_device *on)
{
	struct t_pair pair = { .from = on };

	t_advance(&pair, T_ESTABLISHED);
	t_exchange(pair.client, pair.server);
	t_close_pair(&pair);
}

/* The new device would get the old one's fd, and its MR the same handle. */
static void reuse(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_mr *old = T_CHECK(rdma_reg_msgs(id, buffer, sizeof(buffer)));
	struct ibv_mr *new;

	t_unplug(&device);
	T_OK(rdma_destroy_id(id));
	t_replug(&device);
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	new = T_CHECK(rdma_reg_msgs(id, buffer, sizeof(buffer)));
	T_CHECK(new->context != old->context);
	T_OK(ibv_dereg_mr(old));
	T_CHECK(t_pinned_kib());
	T_OK(ibv_dereg_mr(new));
	T_OK(rdma_destroy_id(id));
	exchange_on(&device);
}

static void two_devices(void)
{
	struct t_usage before = t_usage();
	struct t_device second = t_plug("siw", 1);
	struct ibv_context **old, **new;
	int count;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	old = rdma_get_devices(&count);
	T_EQUAL(count, 2);
	t_unplug(&device);
	new = rdma_get_devices(&count);
	T_EQUAL(count, 1);
	T_CHECK(new[0] == old[1]);
	rdma_free_devices(new);
	rdma_free_devices(old);
	exchange_on(&second);

	/* Nothing uses it when it goes, so it takes a look at the list. */
	t_unplug(&second);
	T_ERRNO(rdma_get_devices(&count), NULL, ENODEV);
	t_check_usage(before);
	rdma_destroy_event_channel(T_CHECK(rdma_create_event_channel()));
}

static void removal_during_scan(void)
{
	struct t_device second = t_plug("siw", 1);
	struct rdma_cm_id *id = t_bound_id(NULL, &second, RDMA_PS_TCP);
	struct ibv_context **list;

	unplug_in_dump = &device;
	list = T_CHECK(rdma_get_devices(NULL));
	T_CHECK(list[0] == id->verbs && !list[1]);
	rdma_free_devices(list);
	t_unplug(&second);
}

static void failed_open(void)
{
	struct sockaddr_in address = t_address(&device, 0);
	struct rlimit normal, tight;
	struct rdma_cm_id *id;
	int count, spare;

	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_OK(getrlimit(RLIMIT_NOFILE, &normal));
	spare = dup(0);
	close(spare);

	/* Listing the devices takes one fd at a time, and a context two. */
	tight = (struct rlimit){ spare + 1, normal.rlim_max };
	T_OK(setrlimit(RLIMIT_NOFILE, &tight));
	T_ERRNO(rdma_get_devices(&count), NULL, EMFILE);
	T_ERRNO(rdma_bind_addr(id, (void *)&address), -1, EMFILE);
	T_OK(setrlimit(RLIMIT_NOFILE, &normal));

	T_OK(rdma_destroy_id(id));
	rdma_free_devices(T_CHECK(rdma_get_devices(&count)));
	T_EQUAL(count, 1);
	exchange_on(&device);
}

static void no_index(void)
{
	struct rdma_cm_id *id;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	no_netlink = true;
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_EQUAL(ibv_get_device_index(id->verbs->device), -1);
	T_OK(rdma_destroy_id(id));
	t_unplug(&device);
	t_replug(&device);
	exchange_on(&device);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(reuse),
		T_PART(failed_open),
		T_PART(no_index),
		T_PART(two_devices),
		T_PART(removal_during_scan),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
