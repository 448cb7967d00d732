// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a persistent MR outlives its maker, and goes with any holder's
 *   ibv_dereg_mr() or its PD's last dealloc
 * Cases: rxe siw
 * Needs: series
 * Topic: server
 */
#include <fcntl.h>
#include <sys/mman.h>

#include "cm.h"
#include "holder.h"
#include "examples/ibv_persist_mr.h"

static struct t_device device;
static char *memory;

static bool lives(uint32_t handle)
{
	return t_has_handle(t_me.fd, UVERBS_OBJECT_MR, handle);
}

static long publish_memory(long unused)
{
	uint32_t handle = 0;

	T_OK(publish(t_me.pd, memory, 4096, &handle));
	return handle;
}

static void visit(void *unused)
{
	_exit(t_import(0) ?: t_dealloc(0));
}

static uint32_t leave_an_mr(void)
{
	struct t_agent maker = t_agent_start();
	uint32_t handle;

	T_OK(t_call(&maker, t_import, 0));
	t_call(&maker, t_make_objects, 0);
	handle = t_call(&maker, publish_memory, 0);
	t_agent_kill(&maker);
	t_wait(t_spawn(visit, NULL));
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_QP), 0);
	T_CHECK(lives(handle));
	return handle;
}

static void finish(void)
{
	t_check_objects(0);
	T_CHECK(!t_pd_lives());
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
}

static void outlives_its_maker(void)
{
	struct ibv_mr *mr, *stale;
	struct ibv_pd *other;
	uint32_t handle;

	t_export(0);
	other = T_CHECK(ibv_alloc_pd(t_me.context));
	handle = leave_an_mr();
	mr = T_CHECK(ibv_import_mr(t_me.pd, handle));
	stale = T_CHECK(ibv_import_mr(t_me.pd, handle));
	strcpy(memory, "payload");
	t_copy_through(&device, mr, memory, memory + 8, 8);
	T_OK(strcmp(memory + 8, "payload"));
	T_OK(ibv_dereg_mr(mr));
	T_CHECK(!lives(handle));

	/* Neither the other holder nor the PD's end takes its handle's next MR */
	t_me.cq = T_CHECK(ibv_create_cq(t_me.context, 1, NULL, NULL, 0));
	t_me.qp = t_create_qp(other, t_me.cq, IBV_QPT_RC);
	t_me.mr = T_CHECK(ibv_reg_mr(other, memory, 8, 0));
	mr = T_CHECK(ibv_reg_mr(other, memory, 8, 0));
	T_EQUAL(mr->handle, handle);
	T_EQUAL(ibv_dereg_mr(stale), ENOENT);
	T_EQUAL(ibv_persist_mr(stale), ENOENT);
	ibv_unimport_mr(stale);
	T_OK(t_dealloc(0));
	T_OK(ibv_dereg_mr(mr));
	t_destroy_objects(0);
	T_OK(ibv_dealloc_pd(other));
	finish();
}

static void goes_with_the_pd(bool imported)
{
	struct t_agent worker;
	struct ibv_mr *mr;

	t_export(0);
	mr = T_CHECK(ibv_reg_mr(t_me.pd, memory, 8, 0));
	T_EQUAL(t_dealloc(0), EBUSY);
	T_OK(ibv_persist_mr(mr));
	T_OK(ibv_persist_mr(mr));
	T_ERRNO(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, 0),
		IBV_REREG_MR_ERR_INPUT, EINVAL);
	if (imported) {
		leave_an_mr();
		worker = t_agent_start();
		T_OK(t_call(&worker, t_import, 0));
	}
	T_OK(t_dealloc(0));
	T_EQUAL(lives(mr->handle), imported);
	ibv_unimport_mr(mr);
	if (imported) {
		T_OK(t_call(&worker, t_dealloc, 0));
		t_agent_kill(&worker);
	}
	finish();
}

static long register_memory(long unused)
{
	t_me.mr = T_CHECK(ibv_reg_mr(t_me.pd, memory, 8, 0));
	return t_me.mr->handle;
}

static long deregister(long unused)
{
	return ibv_dereg_mr(t_me.mr);
}

/* Returns the handle of the MR that a new importer has registered. */
static uint32_t start_maker(struct t_agent *maker)
{
	*maker = t_agent_start();
	T_OK(t_call(maker, t_import, 0));
	return t_call(maker, register_memory, 0);
}

/* One of two processes destroys an MR, and the other knows nothing of that. */
static void destroyed_unawares(bool by_maker)
{
	struct ibv_mr *mr, *next;
	struct t_agent maker;
	struct ibv_pd *other;
	uint32_t handle;

	t_export(0);
	other = T_CHECK(ibv_alloc_pd(t_me.context));
	handle = start_maker(&maker);
	mr = T_CHECK(ibv_import_mr(t_me.pd, handle));
	if (by_maker) {
		T_OK(ibv_persist_mr(mr));
		T_OK(t_call(&maker, deregister, 0));
		T_EQUAL(ibv_persist_mr(mr), ENOENT);
		ibv_unimport_mr(mr);
	} else {
		T_OK(ibv_dereg_mr(mr));
		T_EQUAL(t_call(&maker, deregister, 0), ENOENT);
	}
	t_agent_kill(&maker);

	next = T_CHECK(ibv_reg_mr(other, memory, 8, 0));
	T_EQUAL(next->handle, handle);
	T_OK(t_dealloc(0));
	T_OK(ibv_dereg_mr(next));
	T_OK(ibv_dealloc_pd(other));
	finish();
}

static long persist_imported(long handle)
{
	T_OK(t_import(0));
	return ibv_persist_mr(T_CHECK(ibv_import_mr(t_me.pd, handle)));
}

/*
 * The creator's deregistration leaves the marks. From Linux 6.12, mlx5 gives the
 * next MR the same keys, so nothing tells the two apart.
 */
static void destroyed_by_the_creator(bool next_is_unimported)
{
	struct t_agent worker;
	struct ibv_mr *next;
	struct ibv_pd *other;
	uint32_t handle;

	t_export(0);
	other = T_CHECK(ibv_alloc_pd(t_me.context));
	worker = t_agent_start();
	handle = register_memory(0);
	T_OK(t_call(&worker, persist_imported, handle));
	t_agent_kill(&worker);
	T_OK(deregister(0));

	next = T_CHECK(ibv_reg_mr(other, memory, 8, 0));
	T_EQUAL(next->handle, handle);
	if (next_is_unimported)
		ibv_unimport_mr(next);
	/* Otherwise the PD's destroy would succeed, and no mark be acted on */
	publish_memory(0);
	T_OK(t_dealloc(0));
	if (next_is_unimported)
		next = T_CHECK(ibv_import_mr(other, handle));
	T_OK(ibv_dereg_mr(next));
	T_OK(ibv_dealloc_pd(other));
	finish();
}

static void unimported_by_the_creator(void)
{
	struct t_agent worker;
	struct ibv_pd *other;
	uint32_t handle;

	t_export(0);
	/* That another PD has lost its struct makes no difference */
	other = T_CHECK(ibv_alloc_pd(t_me.context));
	t_me.mr = T_CHECK(ibv_reg_mr(other, memory, 8, 0));
	handle = other->handle;
	ibv_unimport_pd(other);
	T_OK(ibv_dereg_mr(t_me.mr));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_import_pd(t_me.context, handle))));

	worker = t_agent_start();
	T_OK(t_call(&worker, persist_imported, register_memory(0)));
	t_agent_kill(&worker);
	ibv_unimport_mr(t_me.mr);
	T_OK(t_dealloc(0));
	finish();
}

static long move_to_a_new_pd(long unused)
{
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(t_me.context));

	T_ERRNO(ibv_rereg_mr(t_me.mr, IBV_REREG_MR_CHANGE_PD, pd, NULL, 0, 0),
		IBV_REREG_MR_ERR_INPUT, EINVAL);
	return 0;
}

/* On another PD, the old one's last dealloc would destroy it under its maker. */
static void stays_on_its_pd(void)
{
	struct t_agent maker;
	struct ibv_mr *mr;

	t_export(0);
	mr = T_CHECK(ibv_import_mr(t_me.pd, start_maker(&maker)));
	t_call(&maker, move_to_a_new_pd, 0);
	T_OK(ibv_persist_mr(mr));
	ibv_unimport_mr(mr);
	t_call(&maker, move_to_a_new_pd, 0);
	t_agent_kill(&maker);
	T_OK(t_dealloc(0));
	finish();
}

static long persist_own(long unused)
{
	return ibv_persist_mr(t_me.mr);
}

/* Each of these destroys a persistent MR in a way that might leave its marks. */
static uint32_t by_an_early_import(void)
{
	uint32_t handle = register_memory(0);
	struct ibv_mr *early = T_CHECK(ibv_import_mr(t_me.pd, handle));

	T_OK(persist_own(0));
	ibv_unimport_mr(t_me.mr);
	T_OK(ibv_dereg_mr(early));
	return handle;
}

static long deregister_imported(long handle)
{
	T_OK(t_import(0));
	T_OK(ibv_dereg_mr(T_CHECK(ibv_import_mr(t_me.pd, handle))));
	return t_dealloc(0);
}

static uint32_t after_a_stale_unimport(void)
{
	struct t_agent worker = t_agent_start();
	uint32_t handle = register_memory(0);
	struct ibv_mr *stale = t_me.mr;

	T_OK(t_call(&worker, deregister_imported, handle));
	T_EQUAL(register_memory(0), handle);
	T_OK(t_call(&worker, persist_imported, handle));
	t_agent_kill(&worker);
	ibv_unimport_mr(stale);
	T_OK(deregister(0));
	return handle;
}

static uint32_t by_an_older_child(void)
{
	uint32_t handle = register_memory(0);
	struct t_agent child = t_agent_start();

	T_OK(persist_own(0));
	ibv_unimport_mr(t_me.mr);
	T_OK(t_call(&child, deregister, 0));
	t_agent_kill(&child);
	return handle;
}

/* With a persistent MR on it, the PD's own destroy cannot expose stale marks. */
static void spares_the_next_mr(uint32_t (*destroy)(void), bool pd_is_busy)
{
	struct ibv_mr *next;
	struct ibv_pd *other;
	uint32_t handle;

	t_export(0);
	other = T_CHECK(ibv_alloc_pd(t_me.context));
	handle = destroy();
	next = T_CHECK(ibv_reg_mr(other, memory, 8, 0));
	T_EQUAL(next->handle, handle);
	if (pd_is_busy)
		publish_memory(0);
	T_OK(t_dealloc(0));
	T_OK(ibv_dereg_mr(next));
	T_OK(ibv_dealloc_pd(other));
	finish();
}

static long register_twice(long unused)
{
	struct ibv_mr *stale = t_me.mr;
	uint32_t handle = register_memory(0);

	ibv_unimport_mr(stale);
	ibv_unimport_mr(t_me.mr);
	return handle;
}

static void unimported_by_an_importer(void)
{
	struct t_agent maker;
	uint32_t handle;

	t_export(0);
	handle = start_maker(&maker);
	T_OK(ibv_dereg_mr(T_CHECK(ibv_import_mr(t_me.pd, handle))));
	T_EQUAL(t_call(&maker, register_twice, 0), handle);
	t_agent_kill(&maker);
	T_OK(ibv_reclaim(t_me.context));
	T_CHECK(!lives(handle));
	T_OK(t_dealloc(0));
	finish();
}

/* A second call changes no mark, so a crash in it cannot lose the MR's. */
static void persists_again(void)
{
	struct t_agent maker;
	uint32_t handle;

	t_export(0);
	handle = start_maker(&maker);
	T_OK(t_call(&maker, persist_own, 0));
	T_OK(t_call(&maker, t_deny_fcntl, F_OFD_SETLK));
	T_OK(t_call(&maker, persist_own, 0));
	t_agent_kill(&maker);
	t_wait(t_spawn(visit, NULL));
	T_CHECK(lives(handle));
	T_OK(t_dealloc(0));
	finish();
}

static void on_the_default_pd(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(id->pd, memory, 8, 0));

	T_OK(ibv_persist_mr(mr));
	T_OK(rdma_destroy_id(id));
	T_OK(ibv_dereg_mr(mr));
}

static long import_and_publish(long pd_handle)
{
	t_me.handle = pd_handle;
	T_OK(t_import(0));
	return publish_memory(0);
}

/* The master has never heard of the worker, and its last id goes. */
static void by_a_worker_on_the_default_pd(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct t_agent worker;
	uint32_t handle;

	t_me.fd = id->verbs->cmd_fd;
	worker = t_agent_start();
	handle = t_call(&worker, import_and_publish, id->pd->handle);
	T_OK(t_call(&worker, t_dealloc, 0));
	t_agent_kill(&worker);
	T_OK(rdma_destroy_id(id));
	T_CHECK(lives(handle));
}

static long import_and_deregister(long handle)
{
	T_OK(t_import(0));
	t_me.cq = T_CHECK(ibv_create_cq(t_me.context, 32, NULL, NULL, 0));
	/* On mlx5 the first QP's UAR would take the handle. */
	T_OK(ibv_destroy_qp(t_create_qp(t_me.pd, t_me.cq, IBV_QPT_RC)));
	T_OK(ibv_dereg_mr(T_CHECK(ibv_import_mr(t_me.pd, handle))));
	return t_create_qp(t_me.pd, t_me.cq, IBV_QPT_RC)->handle;
}

/* The second holder's deregistration fails, and must not unlist the QP. */
static void handle_is_a_qp_by_now(void)
{
	struct t_agent worker;

	t_export(0);
	register_memory(0);
	T_OK(persist_own(0));
	worker = t_agent_start();
	T_EQUAL(t_call(&worker, import_and_deregister, t_me.mr->handle), t_me.mr->handle);
	T_EQUAL(deregister(0), ENOENT);
	ibv_unimport_mr(t_me.mr);
	t_agent_kill(&worker);
	T_OK(t_dealloc(0));
	finish();
}

static long allocate_and_publish(long unused)
{
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	return publish_memory(0) << 16 | t_me.pd->handle;
}

/*
 * This process only keeps the fd, as systemd's store does. The server has a PD
 * from a creator that it replaced and one of its own, and crashes twice.
 */
static void through_a_keeper(void)
{
	struct t_agent creator = t_agent_start(), server;
	uint32_t pds[2], mrs[2];
	struct ibv_pd *pd;
	int i;

	t_meet(&creator);
	pds[0] = t_me.handle;
	mrs[0] = t_call(&creator, publish_memory, 0);
	server = t_agent_start();
	T_OK(t_call(&server, t_import, 0));
	T_OK(t_call(&creator, t_dealloc, 0));
	t_agent_kill(&creator);
	i = t_call(&server, allocate_and_publish, 0);
	pds[1] = i & 0xffff;
	mrs[1] = i >> 16;
	t_call(&server, t_make_objects, 0);
	t_agent_kill(&server);
	server = t_agent_start();
	T_OK(t_call(&server, t_import, 0));
	t_agent_kill(&server);

	t_me.context = t_open(device.name);
	for (i = 1; i >= 0; i--) {
		pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, pds[i]));
		T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_QP), 0);
		t_me.mr = T_CHECK(ibv_import_mr(pd, mrs[i]));
		sprintf(memory, "PD %d", i);
		t_copy_through(&device, t_me.mr, memory, memory + 8, 8);
		T_OK(strcmp(memory + 8, memory));
		ibv_unimport_mr(t_me.mr);
		T_OK(ibv_dealloc_pd(pd));
		T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_MR), i);
	}
	finish();
}

/* The worker has something else at the address of the master's memory. */
static void send_unmapped(void *handle)
{
	T_CHECK(mmap(memory, 4096, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
	strcpy(memory, "private");
	T_OK(t_import(0));
	t_copy_through(&device, T_CHECK(ibv_import_mr(t_me.pd, (long)handle)),
		       memory, memory + 8, 8);
	_exit(0);
}

static void short_send(void)
{
	t_export(0);
	strcpy(memory, "shared");
	t_wait(t_spawn(send_unmapped, (void *)publish_memory(0)));
	T_OK(strcmp(memory + 8, "shared"));
	T_OK(t_dealloc(0));
	finish();
}

static size_t protected;

/* These do nothing on a kernel that copies pinned pages, as the guest's does. */
int ibv_dontfork_range(void *base, size_t size)
{
	protected += base == memory ? size : 0;
	return 0;
}

int ibv_dofork_range(void *base, size_t size)
{
	protected -= base == memory ? size : 0;
	return 0;
}

static void leaves_no_fork_protection(void)
{
	protected = 0;
	t_export(0);
	register_memory(0);
	T_EQUAL(protected, 8);
	T_OK(persist_own(0));
	T_OK(persist_own(0));
	T_OK(deregister(0));
	publish_memory(0);
	T_OK(t_dealloc(0));
	T_EQUAL(protected, 0);
	finish();
}

int main(int argc, char *argv[])
{
	struct t_usage before;

	memory = mmap(NULL, 4096, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	device = t_plug(argv[1], 0);
	strcpy(t_me.device, device.name);
	T_EQUAL(ibv_persist_mr(NULL), EINVAL);
	outlives_its_maker();
	/* librdmacm has opened the device by now */
	before = t_usage();
	goes_with_the_pd(false);
	goes_with_the_pd(true);
	destroyed_unawares(false);
	destroyed_unawares(true);
	destroyed_by_the_creator(false);
	destroyed_by_the_creator(true);
	unimported_by_the_creator();
	unimported_by_an_importer();
	stays_on_its_pd();
	spares_the_next_mr(by_an_early_import, true);
	spares_the_next_mr(after_a_stale_unimport, true);
	spares_the_next_mr(by_an_older_child, false);
	persists_again();
	handle_is_a_qp_by_now();
	through_a_keeper();
	short_send();
	leaves_no_fork_protection();
	t_check_usage(before);
	on_the_default_pd();
	by_a_worker_on_the_default_pd();
	return 0;
}
