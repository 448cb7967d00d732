// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a struct whose object another process has destroyed does nothing
 *   to the object that has its handle now
 * Needs: series
 * Topic: sharing
 */
#include "cm.h"
#include "holder.h"

static struct t_device device;
static struct t_agent worker;
static bool worker_goes_first;
static char memory[16];

static long deregister(long unused)
{
	return ibv_dereg_mr(t_me.mr);
}

static int before_command(int object, int method)
{
	if (worker_goes_first && object == UVERBS_OBJECT_MR &&
	    method == UVERBS_METHOD_MR_DESTROY) {
		worker_goes_first = false;
		T_OK(t_call(&worker, deregister, 0));
		t_agent_kill(&worker);
	}
	return 0;
}

static struct ibv_mr *import_workers_mr(void)
{
	t_export(0);
	worker = t_agent_start();
	T_OK(t_call(&worker, t_import, 0));
	t_call(&worker, t_make_objects, 0);
	return T_CHECK(ibv_import_mr(t_me.pd, t_call(&worker, t_mr_handle, 0)));
}

static long make_qp(long unused)
{
	return t_create_qp(t_me.pd, t_me.cq, IBV_QPT_RC)->handle;
}

static long unimport(long unused)
{
	ibv_unimport_mr(t_me.mr);
	return 0;
}

static void replace_by_qp(struct ibv_mr *mr)
{
	uint32_t handle = mr->handle;

	T_OK(ibv_dereg_mr(mr));
	T_EQUAL(t_call(&worker, make_qp, 0), handle);
}

static void kill_and_reclaim(void)
{
	t_agent_kill(&worker);
	T_OK(ibv_reclaim(t_me.context));
	t_check_objects(0);
}

static void holder_keeps_it(void)
{
	struct ibv_mr *mr = import_workers_mr();
	struct ibv_mr *stale = T_CHECK(ibv_import_mr(t_me.pd, mr->handle));

	replace_by_qp(mr);
	kill_and_reclaim();
	ibv_unimport_mr(stale);
}

static void maker_unimports_it(void)
{
	replace_by_qp(import_workers_mr());
	t_call(&worker, unimport, 0);
	kill_and_reclaim();
}

static void maker_deregisters_it(void)
{
	struct ibv_mr *mr = import_workers_mr();

	T_OK(ibv_dereg_mr(mr));
	mr = T_CHECK(ibv_reg_mr(t_me.pd, memory, 8, 0));
	T_EQUAL(t_call(&worker, t_mr_handle, 0), mr->handle);
	T_EQUAL(t_call(&worker, deregister, 0), ENOENT);
	T_OK(ibv_dereg_mr(mr));
	kill_and_reclaim();
}

static void both_deregister_it(void)
{
	struct ibv_mr *mr = import_workers_mr();
	uint32_t handle = mr->handle;

	worker_goes_first = true;
	T_EQUAL(ibv_dereg_mr(mr), ENOENT);
	ibv_unimport_mr(mr);
	mr = T_CHECK(ibv_reg_mr(t_me.pd, memory, 8, 0));
	T_EQUAL(mr->handle, handle);
	T_OK(ibv_reclaim(t_me.context));
	T_OK(ibv_dereg_mr(mr));
}

static void deregister_in_child(void *mr)
{
	T_OK(ibv_dereg_mr(mr));
}

static void child_destroyed_it(void)
{
	t_export(0);
	t_me.mr = T_CHECK(ibv_reg_mr(t_me.pd, memory, 8, 0));
	t_wait(t_spawn(deregister_in_child, t_me.mr));
	T_OK(t_dealloc(0));
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	T_EQUAL(t_me.pd->handle, t_me.handle);
	worker = t_agent_start();
	T_OK(t_call(&worker, t_import, 0));
	t_agent_kill(&worker);
	T_OK(t_dealloc(0));
}

static void import_after_an_id(void *unused)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);

	T_ERRNO(ibv_import_pd(id->verbs, id->verbs->cmd_fd, id->pd->handle), NULL,
		ESTALE);
}

/* The child's first id has put a file of its own under the inherited number. */
static void reopened_context(void)
{
	rdma_free_devices(T_CHECK(rdma_get_devices(NULL)));
	t_wait(t_spawn(import_after_an_id, NULL));
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(holder_keeps_it),
		T_PART(maker_unimports_it),
		T_PART(maker_deregisters_it),
		T_PART(both_deregister_it),
		T_PART(child_destroyed_it),
		T_PART(reopened_context),
		{},
	};

	t_before_command = before_command;
	device = t_plug("rxe", 0);
	strcpy(t_me.device, device.name);
	return t_run_parts(parts, &device);
}
