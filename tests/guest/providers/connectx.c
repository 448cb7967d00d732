// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on the real mlx5 driver, DEVX objects, ECE and multicast work, and
 *   leave nothing behind in the process or in firmware, also after a reset
 * Needs: series
 * Timeout: 300
 */
#include <arpa/inet.h>

#include <infiniband/mlx5dv.h>

#include "cm.h"

#define ALLOC_TRANSPORT_DOMAIN 0x816
/* ECE_OPTIONS in tests/kmod/connectx */
#define OFFERED 0x7
#define GRH_SIZE 40

static struct t_device device;

static int firmware_objects(void)
{
	return t_firmware_count("td") + t_firmware_count("umem") +
	       t_firmware_count("uar") + t_firmware_count("uctx");
}

static void use_devx(bool remove)
{
	static char page[4096] __attribute__((aligned(4096)));
	uint32_t in[4] = { htobe32(ALLOC_TRANSPORT_DOMAIN << 16) }, out[4];
	int idle = firmware_objects(), opened;
	struct t_usage before = t_usage();
	struct ibv_context *context = t_open(device.name);
	struct mlx5dv_devx_umem *umem;
	struct mlx5dv_devx_obj *object;
	struct mlx5dv_devx_uar *uar;

	opened = firmware_objects();
	object = T_CHECK(mlx5dv_devx_obj_create(context, in, sizeof(in), out, sizeof(out)));
	umem = T_CHECK(mlx5dv_devx_umem_reg(context, page, sizeof(page), 0));
	uar = T_CHECK(mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC_DEDICATED));
	T_EQUAL(firmware_objects(), opened + 3);
	if (remove)
		t_unplug(&device);
	mlx5dv_devx_free_uar(uar);
	T_OK(mlx5dv_devx_umem_dereg(umem));
	T_OK(mlx5dv_devx_obj_destroy(object));
	T_OK(ibv_close_device(context));
	t_check_usage(before);
	T_OK(t_pinned_kib());
	if (!remove)
		T_EQUAL(firmware_objects(), idle);
}

static void devx(void)
{
	use_devx(false);
	use_devx(true);
}

static void check_ece(struct ibv_qp *qp, uint32_t options)
{
	struct ibv_ece ece = {};

	T_OK(ibv_query_ece(qp, &ece));
	T_EQUAL(ece.options, options);
}

/* The active side offers less than firmware can do, and the passive one follows. */
static void ece(void)
{
	struct t_pair pair = { .from = &device, .own_qps = true };
	struct ibv_ece offer = {};

	t_advance(&pair, T_ROUTE_RESOLVED);
	T_OK(ibv_query_ece(pair.client_qp, &offer));
	T_EQUAL(offer.options, OFFERED);
	offer.options = 0x5;
	T_OK(rdma_set_local_ece(pair.client, &offer));
	T_OK(rdma_move_qp(pair.client, pair.client_qp, IBV_QPS_INIT, NULL, 0));
	t_advance(&pair, T_REQUESTED);
	T_OK(rdma_move_qp(pair.server, pair.server_qp, IBV_QPS_RTS, NULL, 0));
	check_ece(pair.server_qp, offer.options);
	t_advance(&pair, T_ACCEPTED);
	t_cm_expect(pair.active, RDMA_CM_EVENT_CONNECT_RESPONSE);
	T_OK(rdma_get_remote_ece(pair.client, &offer));
	T_EQUAL(offer.options, 0x5);
	t_close_pair(&pair);
}

static void multicast(void)
{
	struct sockaddr_in group = { AF_INET, 0, { inet_addr("239.1.2.3") } };
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_UD);
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_UDP);
	char data[2][GRH_SIZE + 8] = { "group" };
	struct ibv_mr *mr = T_CHECK(rdma_reg_msgs(id, data, sizeof(data)));
	struct ibv_ah *ah;

	T_OK(rdma_create_qp(id, NULL, &attr));
	T_OK(rdma_join_multicast(id, (void *)&group, NULL));
	ah = T_CHECK(ibv_create_ah(id->pd, &id->event->param.ud.ah_attr));
	T_OK(rdma_post_recv(id, NULL, data[1], sizeof(data[1]), mr));
	T_OK(rdma_post_ud_send(id, NULL, data[0], 8, mr, IBV_SEND_SIGNALED, ah,
			       id->event->param.ud.qp_num));
	t_complete(id->recv_cq);
	T_OK(strcmp(data[1] + GRH_SIZE, "group"));

	t_unplug(&device);
	T_OK(rdma_leave_multicast(id, (void *)&group));
	T_OK(ibv_destroy_ah(ah));
	T_OK(rdma_dereg_mr(mr));
	rdma_destroy_ep(id);
	T_OK(t_usage().device_mappings);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(ece),
		T_PART(devx),
		T_PART(multicast),
		{},
	};

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	device = t_plug("connectx-crash", 0);
	return t_run_parts(parts, &device) || t_firmware_count("faults");
}
