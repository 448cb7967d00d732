// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: devices whose node GUID is 0 work, and no id is handed out
 *    without its device
 * Topic: fixes
 *
 * Soft-RoCE has a GUID, so this hides it from librdmacm.
 */
#include <sys/syscall.h>

#include <rdma/rdma_cma_abi.h>

#include "cm.h"

static struct t_device device, other;
static bool no_index;

__be64 ibv_get_device_guid(struct ibv_device *any)
{
	return 0;
}

ssize_t write(int fd, const void *buffer, size_t size)
{
	const struct ucma_abi_query *command = buffer;
	ssize_t ret = syscall(SYS_write, fd, buffer, size);
	struct ucma_abi_query_addr_resp *answer;

	if (ret != sizeof(*command) ||
	    command->cmd != UCMA_CMD_QUERY ||
	    command->option != UCMA_QUERY_ADDR)
		return ret;
	answer = (void *)(uintptr_t)command->response;
	answer->node_guid = 0;
	if (no_index)
		answer->ibdev_index = -1;
	return ret;
}

static void exchange_on(const struct t_device *on)
{
	struct t_pair pair = { .from = on };

	t_advance(&pair, T_ESTABLISHED);
	T_OK(strcmp(pair.client->verbs->device->name, on->name));
	T_CHECK(pair.server->verbs == pair.client->verbs);
	t_exchange(pair.client, pair.server);
	t_close_pair(&pair);
}

static void by_index(void)
{
	struct sockaddr_in any = { .sin_family = AF_INET };
	struct rdma_cm_id *id;

	exchange_on(&device);
	exchange_on(&other);
	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(id, (void *)&any));
	T_CHECK(!id->verbs);
	T_OK(rdma_destroy_id(id));
}

static void ambiguous(void)
{
	struct t_pair pair = { .from = &device };
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	t_advance(&pair, T_CONNECTING);
	no_index = true;
	t_set_nonblocking(pair.passive->fd);
	T_ERRNO(rdma_get_cm_event(pair.passive, &event), -1, EAGAIN);
	t_cm_expect(pair.active, RDMA_CM_EVENT_REJECTED);

	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_CHECK(!id->verbs);
	T_ERRNO(rdma_resolve_addr(id, NULL, (void *)&pair.address, T_PATIENCE_MS),
		-1, ENODEV);
	T_OK(rdma_destroy_id(id));
	t_close_pair(&pair);
}

static void only_device(void)
{
	t_unplug(&other);
	no_index = true;
	exchange_on(&device);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(by_index),
		T_PART(ambiguous),
		T_PART(only_device),
		{},
	};

	device = t_plug("rxe", 0);
	other = t_plug("siw", 1);
	return t_run_parts(parts, &device);
}
