// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a call that lacks descriptors fails with EMFILE, and works when
 *    it is repeated with more
 * Topic: errors
 */
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "cm.h"

static struct t_device device;
static struct rlimit normal;
static bool no_netlink;
static int refusals;

int socket(int domain, int type, int protocol)
{
	if (no_netlink && domain == AF_NETLINK) {
		errno = EPROTONOSUPPORT;
		return -1;
	}
	return syscall(SYS_socket, domain, type, protocol);
}

static void spare_fds(int count)
{
	int first_free;

	T_OK(setrlimit(RLIMIT_NOFILE, &normal));
	first_free = dup(0);
	close(first_free);
	T_OK(setrlimit(RLIMIT_NOFILE,
		       &(struct rlimit){ first_free + count, normal.rlim_max }));
}

/* Tries the call with no descriptor to spare, then with one more each time. */
#define STARVE(failed)                                                         \
	do {                                                                   \
		for (refusals = 0; spare_fds(refusals), (failed); refusals++)  \
			if (errno != EMFILE || refusals > 8)                   \
				T_FAIL("%s with %d to spare: %m", #failed,     \
				       refusals);                              \
		T_OK(setrlimit(RLIMIT_NOFILE, &normal));                       \
		T_CHECK(refusals);                                             \
	} while (0)

static void list_devices(void)
{
	struct ibv_context **list;

	STARVE(!(list = rdma_get_devices(NULL)));
	T_CHECK(list[0]);
	rdma_free_devices(list);
}

static void list_without_netlink(void)
{
	no_netlink = true;
	list_devices();
}

static void bind_id(void)
{
	struct sockaddr_in address = t_address(&device, 0);
	struct rdma_cm_id *id;

	STARVE(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	STARVE(rdma_bind_addr(id, (void *)&address));
	T_CHECK(id->verbs && rdma_get_src_port(id));
	T_ERRNO(rdma_bind_addr(id, (void *)&address), -1, EINVAL);
	T_OK(rdma_destroy_id(id));
}

static void resolve(void)
{
	struct sockaddr_in address = t_address(&device, 7471);
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	STARVE(rdma_resolve_addr(id, NULL, (void *)&address, T_PATIENCE_MS));
	T_EQUAL(id->event->event, RDMA_CM_EVENT_ADDR_RESOLVED);
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	STARVE(rdma_create_qp(id, NULL, &attr));
	rdma_destroy_ep(id);
}

/* Each request to a synchronous listener needs a channel. */
static void get_request(void)
{
	struct t_pair lost = { .from = &device }, next = lost;

	t_advance(&lost, T_ROUTE_RESOLVED);
	T_OK(rdma_migrate_id(lost.listener, NULL));
	T_OK(rdma_connect(lost.client, NULL));
	spare_fds(0);
	T_ERRNO(rdma_get_request(lost.listener, &lost.server), -1, EMFILE);
	T_OK(setrlimit(RLIMIT_NOFILE, &normal));
	t_cm_expect(lost.active, RDMA_CM_EVENT_REJECTED);

	t_advance(&next, T_LISTENING);
	next.address = lost.address;
	t_advance(&next, T_ROUTE_RESOLVED);
	T_OK(rdma_connect(next.client, NULL));
	T_OK(rdma_get_request(lost.listener, &lost.server));
	t_close_pair(&next);
	t_close_pair(&lost);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(list_devices),
		T_PART(list_without_netlink),
		T_PART(bind_id),
		T_PART(resolve),
		T_PART(get_request),
		{},
	};

	T_OK(getrlimit(RLIMIT_NOFILE, &normal));
	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
