// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: an mlx5 context that imports keeps the pointers that it gave
 *   out, and uses nothing of its old kernel context or of its parent's
 * Cases: clock qp-numbers inherited-qp-numbers inherited-records inherited-uars
 *   exported
 * Needs: series
 */
#include <sys/mman.h>

#include <infiniband/mlx5dv.h>
#include <rdma/mlx5_user_ioctl_cmds.h>

#include "holder.h"
#include "standin.h"

static void import(struct ibv_context *context)
{
	t_me.pd = T_CHECK(ibv_import_pd(context, t_me.fd, t_me.handle));
	T_CHECK(t_me.pd->context == context);
}

static long keep_clock(long unused)
{
	struct mlx5dv_context dv = { .comp_mask = MLX5DV_CONTEXT_MASK_HCA_CORE_CLOCK };
	struct ibv_context *context = t_open(t_me.device);
	struct mlx5dv_clock_info info;

	T_OK(mlx5dv_query_device(context, &dv));
	T_CHECK(dv.hca_core_clock);
	import(context);
	T_EQUAL(*(volatile uint32_t *)dv.hca_core_clock, 0);
	T_OK(mlx5dv_get_clock_info(context, &info));
	/* No mapping keeps the old kernel context. */
	T_EQUAL(t_standin_count("context"), 1);
	return 0;
}

static long use_qp_numbers(long unused)
{
	struct ibv_context *context = t_open(t_me.device);
	uint32_t before, after;

	T_OK(mlx5dv_reserved_qpn_alloc(context, &before));
	T_OK(mlx5dv_reserved_qpn_dealloc(context, before));
	import(context);
	T_OK(mlx5dv_reserved_qpn_alloc(context, &after));
	T_OK(mlx5dv_reserved_qpn_dealloc(context, after));
	T_OK(t_dealloc(0));
	return ibv_close_device(context);
}

/* The importer's old block has the handle of one of these. */
static void qp_numbers(void)
{
	uint32_t in[16] = {}, out[4];
	struct mlx5dv_devx_obj *objects[4];
	struct t_agent agent = t_agent_start();
	int i;

	for (i = 0; i < T_COUNT(objects); i++)
		objects[i] = T_CHECK(mlx5dv_devx_obj_create(t_me.context, in, sizeof(in),
							    out, sizeof(out)));
	T_OK(t_call(&agent, use_qp_numbers, 0));
	for (i = 0; i < T_COUNT(objects); i++)
		T_OK(mlx5dv_devx_obj_destroy(objects[i]));
	t_agent_kill(&agent);
}

static long reserve_in_child(long unused)
{
	uint32_t number;

	import(t_me.context);
	T_OK(mlx5dv_reserved_qpn_alloc(t_me.context, &number));
	return number;
}

static void inherited_qp_numbers(void)
{
	struct t_agent agent;
	uint32_t number;

	T_OK(mlx5dv_reserved_qpn_alloc(t_me.context, &number));
	agent = t_agent_start();
	T_OK(mlx5dv_reserved_qpn_alloc(t_me.context, &number));
	T_CHECK(t_call(&agent, reserve_in_child, 0) != number);
	t_agent_kill(&agent);
}

static long record_page(long unused)
{
	struct mlx5dv_cq cq = {};
	struct mlx5dv_obj object = { .cq = { t_me.cq, &cq } };

	T_OK(mlx5dv_init_obj(&object, MLX5DV_OBJ_CQ));
	return (uintptr_t)cq.dbrec / getpagesize();
}

static long create_in_child(long unused)
{
	import(t_me.context);
	t_make_objects(0);
	return record_page(0);
}

/* After ibv_fork_init(), a child does not have its parent's page. */
static void inherited_records(void)
{
	struct t_agent agent;

	t_make_objects(0);
	agent = t_agent_start();
	T_CHECK(t_call(&agent, create_in_child, 0) != record_page(0));
	t_agent_kill(&agent);
}

static void *blueflame(void)
{
	struct mlx5dv_qp qp = {};
	struct mlx5dv_obj object = { .qp = { t_me.qp, &qp } };

	T_OK(mlx5dv_init_obj(&object, MLX5DV_OBJ_QP));
	return qp.bf.reg;
}

static void free_copies(void *domain)
{
	void *parents = blueflame();

	import(t_me.context);
	T_OK(ibv_dealloc_td(domain));
	T_OK(ibv_destroy_qp(t_me.qp));
	t_make_objects(0);
	T_CHECK(blueflame() != parents);
	t_destroy_objects(0);
	T_OK(t_dealloc(0));
	_exit(t_close(0));
}

/* The child neither reuses nor destroys a UAR of an object that it inherited. */
static long inherited_uars(long unused)
{
	struct ibv_parent_domain_init_attr parent = {};
	struct ibv_td_init_attr attr = {};

	T_OK(t_import(0));
	t_make_objects(0);
	parent.pd = t_me.pd;
	parent.td = T_CHECK(ibv_alloc_td(t_me.context, &attr));
	t_wait(t_spawn(free_copies, parent.td));
	t_create_qp(T_CHECK(ibv_alloc_parent_domain(t_me.context, &parent)), t_me.cq,
		    IBV_QPT_RC);
	return 0;
}

#if T_BASE >= 65
static struct exports {
	uint64_t object[32], umem[32];
} *exports;

static long export_half(long unused)
{
	static char page[4096];
	struct mlx5dv_devx_umem *umem;
	struct mlx5dv_devx_obj *object;
	uint32_t in[16] = {}, out[4];
	int i;

	T_OK(t_import(0));
	for (i = 0; i < 2; i++) {
		object = T_CHECK(mlx5dv_devx_obj_create(t_me.context, in, sizeof(in),
							out, sizeof(out)));
		umem = T_CHECK(mlx5dv_devx_umem_reg(t_me.context, page, sizeof(page), 0));
	}
	T_OK(mlx5dv_devx_obj_export(object, exports->object));
	return mlx5dv_devx_umem_export(umem, exports->umem);
}

static void check_devx(int count)
{
	T_EQUAL(t_count_handles(t_me.fd, MLX5_IB_OBJECT_DEVX_OBJ), count);
	T_EQUAL(t_count_handles(t_me.fd, MLX5_IB_OBJECT_DEVX_UMEM), count);
}

/* A reclaim spares what a dead importer had exported, for others to destroy. */
static void exported(void)
{
	struct t_agent agent;

	exports = mmap(NULL, sizeof(*exports), PROT_READ | PROT_WRITE,
		       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	T_CHECK(exports != MAP_FAILED);
	agent = t_agent_start();
	T_OK(t_call(&agent, export_half, 0));
	t_agent_kill(&agent);
	check_devx(2);

	agent = t_agent_start();
	T_OK(t_call(&agent, t_import, 0));
	check_devx(1);
	T_OK(mlx5dv_devx_obj_destroy(
		T_CHECK(mlx5dv_devx_obj_import(t_me.context, exports->object))));
	T_OK(mlx5dv_devx_umem_dereg(
		T_CHECK(mlx5dv_devx_umem_import(t_me.context, exports->umem))));
	check_devx(0);
	t_agent_kill(&agent);
}
#else
static void exported(void)
{
	t_skip("this release cannot export direct verbs objects");
}
#endif

int main(int argc, char *argv[])
{
	struct t_device device = t_plug("mlx5", 0);
	struct t_agent agent;

	strcpy(t_me.device, device.name);
	t_export(0);
	if (!strcmp(argv[1], "clock")) {
		agent = t_agent_start();
		t_call(&agent, keep_clock, 0);
		t_agent_kill(&agent);
	} else if (!strcmp(argv[1], "qp-numbers")) {
		qp_numbers();
	} else if (!strcmp(argv[1], "inherited-qp-numbers")) {
		inherited_qp_numbers();
	} else if (!strcmp(argv[1], "inherited-uars")) {
		agent = t_agent_start();
		t_call(&agent, inherited_uars, 0);
		t_agent_kill(&agent);
	} else if (!strcmp(argv[1], "exported")) {
		exported();
	} else {
		inherited_records();
	}
	T_EQUAL(t_standin_count("faults"), 0);
	return 0;
}
