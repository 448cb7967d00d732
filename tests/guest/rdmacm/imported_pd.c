// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a second process connects on an imported PD, and the inlines
 *    move data in an imported MR
 * Cases: rxe siw
 * Needs: series
 */
#include <sys/mman.h>

#include "cm.h"

#define PART 64

static struct t_device device;
static struct ibv_mr *exported;

static void complete(int (*get)(struct rdma_cm_id *id, struct ibv_wc *wc),
		     struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	T_EQUAL(get(id, &wc), 1);
	T_OK(wc.status);
}

static void worker(void *arg)
{
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	struct ibv_pd *pd = T_CHECK(ibv_import_pd(list[0],
						  exported->context->cmd_fd,
						  exported->pd->handle));
	struct ibv_mr *mr = T_CHECK(ibv_import_mr(pd, exported->handle));
	struct ibv_srq_init_attr srq = { .attr = { 4, 1 } };
	struct t_pair pair = { .from = &device, .pd = pd };
	char *data = arg;

	T_CHECK(pd->context != list[0] && !mr->addr);
	T_OK(t_pinned_kib());
	t_advance(&pair, T_ADDR_RESOLVED);
	T_OK(rdma_create_srq(pair.client, pd, &srq));
	t_advance(&pair, T_ESTABLISHED);

	T_OK(rdma_post_recv(pair.server, NULL, data + PART, PART, mr));
	T_OK(rdma_post_send(pair.client, NULL, data, PART, mr, 0));
	complete(rdma_get_send_comp, pair.client);
	complete(rdma_get_recv_comp, pair.server);
	T_OK(rdma_post_write(pair.client, NULL, data + PART, PART, mr, 0,
			     (uintptr_t)data + 2 * PART, mr->rkey));
	complete(rdma_get_send_comp, pair.client);
	T_OK(rdma_post_read(pair.client, NULL, data + 3 * PART, PART, mr, 0,
			    (uintptr_t)data + 2 * PART, mr->rkey));
	complete(rdma_get_send_comp, pair.client);
	/* mlx5 pins its queues. */
	T_CHECK(device.connectx || !t_pinned_kib());
	t_exchange(pair.server, pair.client);

	t_close_pair(&pair);
	ibv_unimport_mr(mr);
	T_OK(ibv_dealloc_pd(pd));
	rdma_free_devices(list);
}

int main(int argc, char *argv[])
{
	char *data = mmap(NULL, 4 * PART, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	struct ibv_context *context;
	struct ibv_pd *pd;

	device = t_plug(argv[1], 0);
	context = t_open(device.name);
	pd = T_CHECK(ibv_alloc_pd(context));
	exported = T_CHECK(ibv_reg_mr(pd, data, 4 * PART,
		IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
		IBV_ACCESS_REMOTE_READ));
	memset(data, 'x', PART);

	t_wait(t_spawn(worker, data));
	T_OK(memcmp(data, data + 3 * PART, PART));
	T_OK(ibv_dereg_mr(exported));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
	return 0;
}
