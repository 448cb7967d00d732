// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: mlx5's software steering can be torn down after a removal that the program has not read of
 * Cases: plugged unplugged eio
 */
#include <dlfcn.h>

#include <infiniband/mlx5dv.h>

#include "ledger.h"

#define RULES 32
#define MATCH_BYTES 64

static struct mlx5dv_cq rings[32];
static int num_rings;

/* Gives every entry to the host, as a completed request, or takes all back. */
static void set_completions(const struct mlx5dv_cq *ring, int opcode)
{
	struct mlx5_cqe64 *entries = ring->buf;
	int i;

	for (i = 0; i < ring->cqe_cnt; i++)
		entries[i].op_own = opcode << 4;
}

/* Steering writes its tables with a QP of its own. Play the device for it. */
struct ibv_cq *ibv_create_cq(struct ibv_context *context, int entries,
			     void *cq_context, struct ibv_comp_channel *channel,
			     int vector)
{
	typeof(ibv_create_cq) *real = dlvsym(RTLD_NEXT, __func__, "IBVERBS_1.1");
	struct mlx5dv_obj object = {
		.cq.in = T_CHECK(real(context, entries, cq_context, channel, vector)),
		.cq.out = &rings[num_rings++],
	};

	T_CHECK(num_rings <= T_COUNT(rings));
	T_OK(mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ));
	set_completions(object.cq.out, MLX5_CQE_REQ);
	return object.cq.in;
}

int main(int argc, char *argv[])
{
	/* The size, then the outer headers, which start with the source MAC. */
	uint64_t match[1 + MATCH_BYTES / 8] = { MATCH_BYTES, UINT32_MAX };
	bool plugged = !strcmp(argv[1], "plugged");
	struct t_usage before = open_ledger();
	struct mlx5dv_dr_rule *rules[RULES];
	struct mlx5dv_dr_matcher *matcher;
	struct mlx5dv_dr_domain *domain;
	struct mlx5dv_dr_action *drop;
	struct mlx5dv_dr_table *table;
	struct ibv_context *context;
	struct t_device device;
	int i;

	alarm(40);
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	device = t_plug("mlx5-ethernet", 0);
	context = t_open(device.name);
	domain = T_CHECK(mlx5dv_dr_domain_create(context, MLX5DV_DR_DOMAIN_TYPE_NIC_RX));
	T_CHECK(num_rings);
	table = T_CHECK(mlx5dv_dr_table_create(domain, 1));
	matcher = T_CHECK(mlx5dv_dr_matcher_create(table, 0, 1, (void *)match));
	drop = T_CHECK(mlx5dv_dr_action_create_drop());
	for (i = 0; i < RULES; i++) {
		match[1] = i + 1;
		rules[i] = T_CHECK(mlx5dv_dr_rule_create(matcher, (void *)match, 1, &drop));
	}

	if (!plugged) {
		for (i = 0; i < num_rings; i++)
			set_completions(&rings[i], MLX5_CQE_INVALID);
		t_unplug(&device);
		t_inject_eio(!strcmp(argv[1], "eio"));
	}
	for (i = 0; i < RULES; i++)
		T_OK(mlx5dv_dr_rule_destroy(rules[i]));
	T_OK(mlx5dv_dr_domain_sync(domain, MLX5DV_DR_DOMAIN_SYNC_FLAGS_SW));
	T_OK(mlx5dv_dr_action_destroy(drop));
	T_OK(mlx5dv_dr_matcher_destroy(matcher));
	T_OK(mlx5dv_dr_table_destroy(table));
	T_OK(mlx5dv_dr_domain_destroy(domain));
	T_OK(ibv_close_device(context));
	if (plugged)
		t_unplug(&device);
	check_nothing_left(before);
	return 0;
}
