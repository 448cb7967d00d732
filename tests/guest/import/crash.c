// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a dead importer's objects are destroyed, and no others
 * Cases: rxe siw
 * Needs: series
 * Topic: sharing
 */
#include "holder.h"

static struct t_device device;
static bool on_rxe;

static struct t_agent start_worker(void)
{
	struct t_agent agent = t_agent_start();

	T_OK(t_call(&agent, t_import, 0));
	t_call(&agent, t_make_objects, 0);
	return agent;
}

/* An import by a process that then leaves as it should. */
static void visit(void)
{
	struct t_agent agent = t_agent_start();

	T_OK(t_call(&agent, t_import, 0));
	T_OK(t_call(&agent, t_dealloc, 0));
	T_OK(t_call(&agent, t_close, 0));
	t_agent_stop(&agent);
}

/* The QP gets a lower handle than the CQ and the SRQ that it uses. */
static long make_other_types(long unused)
{
	struct ibv_srq_init_attr srq = { .attr = { 4, 1 } };
	struct ibv_ah_attr ah = { .is_global = 1, .port_num = 1 };
	struct ibv_qp_init_attr qp = { .cap = { 4, 4, 1, 1 },
				       .qp_type = IBV_QPT_RC };

	qp.srq = T_CHECK(ibv_create_srq(t_me.pd, &srq));
	qp.send_cq = T_CHECK(ibv_create_cq(t_me.context, 8, NULL, NULL, 0));
	qp.recv_cq = qp.send_cq;
	T_OK(ibv_destroy_qp(t_me.qp));
	T_CHECK(ibv_create_qp(t_me.pd, &qp)->handle < qp.srq->handle);
	if (on_rxe) {
		T_CHECK(ibv_alloc_mw(t_me.pd, IBV_MW_TYPE_1));
		/* The ConnectX has no IPv6 route, so take the port's IPv4 address. */
		ah.grh.sgid_index = device.connectx && device.ip;
		T_OK(ibv_query_gid(t_me.context, 1, ah.grh.sgid_index, &ah.grh.dgid));
		T_CHECK(ibv_create_ah(t_me.pd, &ah));
	}
	return 0;
}

static void check_other_types(int count)
{
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_SRQ), count);
	if (on_rxe) {
		T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_MW), count);
		/* On InfiniBand, mlx5 makes an AH without the kernel. */
		T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_AH), device.ip ? count : 0);
	}
}

static long allocate_pd(long unused)
{
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	t_make_objects(0);
	return t_me.pd->handle;
}

/* An importer's own PD goes with it, or with the last who has imported it. */
static void own_pd(bool imported)
{
	struct t_agent maker = start_worker();
	uint32_t handle = t_call(&maker, allocate_pd, 0);
	struct ibv_pd *pd = NULL;

	if (imported)
		pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, handle));
	t_agent_kill(&maker);
	visit();
	t_check_objects(0);
	T_EQUAL(t_has_handle(t_me.fd, UVERBS_OBJECT_PD, handle), imported);
	if (imported)
		T_OK(ibv_dealloc_pd(pd));
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_PD), 1);
}

static void imported_mr_is_spared(void)
{
	struct t_agent maker = start_worker();
	uint32_t handle = t_call(&maker, t_mr_handle, 0);
	struct ibv_mr *mr = T_CHECK(ibv_import_mr(t_me.pd, handle));
	static char buffer[8];

	t_agent_kill(&maker);
	visit();
	T_CHECK(t_has_handle(t_me.fd, UVERBS_OBJECT_MR, handle));

	/* Once destroyed from here, its handle is no longer the dead one's */
	T_OK(ibv_dereg_mr(mr));
	maker = start_worker();
	T_EQUAL(t_call(&maker, t_mr_handle, 0), handle);
	t_call(&maker, t_destroy_objects, 0);
	t_make_objects(0);
	T_EQUAL(t_me.mr->handle, handle);
	mr = T_CHECK(ibv_reg_mr(t_me.pd, buffer, sizeof(buffer), 0));
	t_agent_kill(&maker);
	visit();
	T_OK(ibv_dereg_mr(mr));
	t_destroy_objects(0);
}

int main(int argc, char *argv[])
{
	struct t_agent living, dying, child;

	on_rxe = !strcmp(argv[1], "rxe");
	device = t_plug(argv[1], 0);
	strcpy(t_me.device, device.name);
	t_export(0);
	t_make_objects(0);
	living = start_worker();

	/* By the next import, even while the dead one's child has its fds */
	dying = start_worker();
	t_call(&dying, make_other_types, 0);
	check_other_types(1);
	child = t_agent_fork(&dying);
	t_agent_kill(&dying);
	visit();
	t_check_objects(2);
	check_other_types(0);
	t_agent_kill(&child);

	/* A replacement's arrival does not hide the death */
	dying = start_worker();
	t_agent_kill(&dying);
	dying = start_worker();
	t_check_objects(3);

	/* Closing the context is as good as dying */
	T_OK(t_call(&dying, t_close, 0));
	visit();
	t_check_objects(2);
	t_agent_kill(&dying);

	t_call(&living, t_destroy_objects, 0);
	t_destroy_objects(0);
	imported_mr_is_spared();
	own_pd(false);
	own_pd(true);
	t_check_objects(0);

	/* By the last dealloc */
	dying = start_worker();
	t_agent_kill(&dying);
	T_OK(t_dealloc(0));
	t_check_objects(1);
	T_OK(t_call(&living, t_dealloc, 0));
	t_check_objects(0);
	T_CHECK(!t_pd_lives());
	t_agent_stop(&living);
	return t_close(0);
}
