// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a removed device's context closes with its last user, not before
 * Cases: last-user last-user-wait reuse two-devices failed-open no-index
 */
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "cm.h"

enum user { ID, LIST, MR, CQ, CHANNEL, USERS };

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

static void exchange_on(const struct t_device *device)
{
	struct t_pair pair = { .from = device };

	t_advance(&pair, T_ESTABLISHED);
	t_exchange(pair.client, pair.server);
	t_close_pair(&pair);
}

/* No event is read and no list taken, so nothing tells of the removal. */
static void leave_last(struct t_device *device, enum user last)
{
	struct t_usage before = t_usage();
	struct rdma_cm_id *id = t_bound_id(NULL, device, RDMA_PS_TCP);
	struct ibv_context *context = id->verbs;
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	struct ibv_mr *mr = T_CHECK(rdma_reg_msgs(id, buffer, sizeof(buffer)));
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 1, NULL, NULL, 0));
	struct ibv_comp_channel *channel =
		T_CHECK(ibv_create_comp_channel(context));
	int i, fd = context->cmd_fd;

	t_remove(device);
	for (i = 1; i <= USERS; i++) {
		T_CHECK(fcntl(fd, F_GETFD) >= 0);
		switch ((last + i) % USERS) {
		case ID:
			T_OK(rdma_destroy_id(id));
			break;
		case LIST:
			rdma_free_devices(list);
			break;
		case MR:
			T_OK(ibv_dereg_mr(mr));
			break;
		case CQ:
			T_OK(ibv_destroy_cq(cq));
			break;
		case CHANNEL:
			T_OK(ibv_destroy_comp_channel(channel));
			break;
		}
	}
	t_check_usage(before);
	t_await_unplug(device);
}

static void last_user(const char *kind)
{
	struct t_device device = t_plug(kind, 0);
	struct ibv_context *context;
	struct rdma_cm_id *id;
	enum user last;

	for (last = ID; last < USERS; last++) {
		leave_last(&device, last);
		t_replug(&device);
	}

	/* A live device's context stays, with no user at all. */
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	context = id->verbs;
	T_OK(rdma_destroy_id(id));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
}

/* The new device would get the old one's fd, and its MR the same handle. */
static void reuse(void)
{
	struct t_device device = t_plug("rxe", 0);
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
	struct t_device first = t_plug("rxe", 0), second = t_plug("siw", 1);
	struct ibv_context **old, **new;
	int count;

	old = rdma_get_devices(&count);
	T_EQUAL(count, 2);
	t_unplug(&first);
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

static void failed_open(void)
{
	struct t_device device = t_plug("rxe", 0);
	struct sockaddr_in address = t_address(&device, 0);
	struct rlimit normal, tight;
	struct ibv_context **list;
	struct rdma_cm_id *id;
	int count, spare;

	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_OK(getrlimit(RLIMIT_NOFILE, &normal));
	spare = dup(0);
	close(spare);

	/* Listing the devices takes one fd at a time, and a context two. */
	tight = (struct rlimit){ spare + 1, normal.rlim_max };
	T_OK(setrlimit(RLIMIT_NOFILE, &tight));
	list = T_CHECK(rdma_get_devices(&count));
	T_EQUAL(count, 0);
	rdma_free_devices(list);
	T_ERRNO(rdma_bind_addr(id, (void *)&address), -1, EMFILE);
	T_OK(setrlimit(RLIMIT_NOFILE, &normal));

	T_OK(rdma_destroy_id(id));
	rdma_free_devices(T_CHECK(rdma_get_devices(&count)));
	T_EQUAL(count, 1);
	exchange_on(&device);
}

static void no_index(void)
{
	struct t_device device = t_plug("rxe", 0);
	struct rdma_cm_id *id;

	no_netlink = true;
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_EQUAL(ibv_get_device_index(id->verbs->device), -1);
	T_OK(rdma_destroy_id(id));
	t_unplug(&device);
	t_replug(&device);
	exchange_on(&device);
}

int main(int argc, char *argv[])
{
	if (!strcmp(argv[1], "last-user"))
		last_user("rxe");
	else if (!strcmp(argv[1], "last-user-wait"))
		last_user("siw-wait");
	else if (!strcmp(argv[1], "reuse"))
		reuse();
	else if (!strcmp(argv[1], "two-devices"))
		two_devices();
	else if (!strcmp(argv[1], "failed-open"))
		failed_open();
	else
		no_index();
	return 0;
}
