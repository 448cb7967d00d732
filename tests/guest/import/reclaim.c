// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: ibv_reclaim() and a destroy that is refused take what dead
 *   importers left, all of it, and nothing else
 * Cases: rxe siw
 * Needs: series
 * Topic: sharing
 * Timeout: 800
 */
#include <sys/mman.h>
#include <sys/resource.h>

#include "cm.h"
#include "holder.h"

/* More than the kernel can list in one command */
#define CROWD 16400

static struct t_device device;
static struct {
	atomic_int destroying, replaced;
	char memory[16];
} *shared;
static void (*before_qp_destroy)(void);
static int refuse_qp_destroys;

static int before_command(int object, int method)
{
	if (object != UVERBS_OBJECT_QP || method != UVERBS_METHOD_QP_DESTROY)
		return 0;
	if (before_qp_destroy)
		before_qp_destroy();
	errno = refuse_qp_destroys;
	return refuse_qp_destroys ? -1 : 0;
}

static struct t_agent start_worker(void)
{
	struct t_agent worker = t_agent_start();

	T_OK(t_call(&worker, t_import, 0));
	t_call(&worker, t_make_objects, 0);
	return worker;
}

/* Has a worker do one more thing, and kills it. */
static long leave_objects(long (*function)(long), long arg)
{
	struct t_agent worker = start_worker();
	long result = t_call(&worker, function, arg);

	t_agent_kill(&worker);
	return result;
}

static void finish(void)
{
	T_OK(t_dealloc(0));
	t_check_objects(0);
	T_CHECK(!t_pd_lives());
	T_OK(t_close(0));
}

static void dead_and_living(void)
{
	struct t_agent living;
	struct t_usage before;

	T_EQUAL(ibv_reclaim(NULL), EINVAL);
	t_export(0);
	T_OK(ibv_reclaim(t_me.context));
	living = start_worker();
	leave_objects(t_mr_handle, 0);
	t_check_objects(2);
	before = t_usage();
	T_OK(ibv_reclaim(t_me.context));
	t_check_usage(before);
	t_check_objects(1);
	t_call(&living, t_destroy_objects, 0);
	t_call(&living, t_make_objects, 0);
	t_agent_kill(&living);

	T_OK(t_deny_fds(true));
	T_EQUAL(ibv_reclaim(t_me.context), EMFILE);
	T_OK(t_deny_fds(false));
	finish();
}

static void through_a_companion(void)
{
	struct ibv_context *busy = t_open(device.name);
	struct ibv_pd *own = T_CHECK(ibv_alloc_pd(busy)), *pd;

	t_export(0);
	pd = T_CHECK(ibv_import_pd(busy, t_me.fd, t_me.handle));
	T_CHECK(pd->context != busy);
	leave_objects(t_mr_handle, 0);
	T_OK(ibv_reclaim(busy));
	t_check_objects(0);
	T_OK(ibv_dealloc_pd(pd) ?: ibv_dealloc_pd(own) ?: ibv_close_device(busy));
	finish();
}

static long fail_to_destroy(long error)
{
	refuse_qp_destroys = error;
	return ibv_destroy_qp(t_me.qp);
}

static void after_a_failed_destroy(void)
{
	t_export(0);
	T_EQUAL(leave_objects(fail_to_destroy, ENOMEM), ENOMEM);
	refuse_qp_destroys = EBUSY;
	T_EQUAL(ibv_reclaim(t_me.context), EBUSY);
	refuse_qp_destroys = 0;
	finish();
}

static void wait_for_replacement(void)
{
	int i;

	/* With a correct library the master waits for us, so give up soon */
	shared->destroying = true;
	for (i = 0; i < 100 && !shared->replaced; i++)
		usleep(10000);
}

static void reclaim_with(void *hook)
{
	before_qp_destroy = hook;
	_exit(t_import(0));
}

static pid_t start_reclaim(void (*hook)(void))
{
	pid_t reclaimer = t_spawn(reclaim_with, hook);

	while (!shared->destroying)
		usleep(1000);
	return reclaimer;
}

/* The master destroys a dead worker's MR after a reclaim has read the ledger. */
static void handle_reused(void)
{
	struct ibv_mr *theirs, *mine[3];
	pid_t reclaimer;
	int i;

	t_export(0);
	theirs = T_CHECK(ibv_import_mr(t_me.pd, leave_objects(t_mr_handle, 0)));
	reclaimer = start_reclaim(wait_for_replacement);
	T_OK(ibv_dereg_mr(theirs));
	for (i = 0; i < 3; i++)
		mine[i] = T_CHECK(ibv_reg_mr(t_me.pd, shared->memory, 8, 0));
	shared->replaced = true;
	t_wait(reclaimer);
	for (i = 0; i < 3; i++)
		T_OK(ibv_dereg_mr(mine[i]));
	finish();
}

static long make_qps(long count)
{
	while (count--)
		t_create_qp(t_me.pd, t_me.cq, IBV_QPT_RC);
	return 0;
}

static void be_slow(void)
{
	shared->destroying = true;
	sleep(1);
}

/* A reclaim that takes longer than the others' patience is not a stopped one. */
static void slow_reclaim(void)
{
	pid_t reclaimer;

	t_export(0);
	leave_objects(make_qps, 12);
	reclaimer = start_reclaim(be_slow);
	T_OK(ibv_reclaim(t_me.context));
	t_check_objects(0);
	t_wait(reclaimer);
	finish();
}

static void *allocate(void *unused)
{
	t_export(0);
	return NULL;
}

static void use_and_finish(void *unused)
{
	pthread_t thread;

	T_OK(pthread_create(&thread, NULL, allocate, NULL));
	T_OK(pthread_join(thread, NULL));
	leave_objects(t_mr_handle, 0);
	finish();
}

/* Neither the thread that loaded the library nor the PD's is in the creator. */
static void creator_of_other_threads(void)
{
	t_wait(t_spawn(use_and_finish, NULL));
}

static long make_own_pd(long unused)
{
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	t_make_objects(0);
	return t_me.pd->handle;
}

static void pd_of_a_dead_worker(void)
{
	struct t_agent worker;
	struct ibv_pd *pd;

	t_export(0);
	worker = start_worker();
	pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_call(&worker, make_own_pd, 0)));
	t_agent_kill(&worker);
	T_OK(ibv_dealloc_pd(pd));
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_PD), 1);
	finish();
}

static long join_groups(long count)
{
	struct ibv_qp *qp = t_create_qp(t_me.pd, t_me.cq, IBV_QPT_UD);
	union ibv_gid group = { .raw = { 0xff, 0x0e, 0xff, 0xff, 0xff, 0xff } };

	for (; count; count--) {
		group.raw[15] = count;
		T_OK(ibv_attach_mcast(qp, &group, 0xc000 + count));
		T_OK(ibv_attach_mcast(qp, &group, 0xc000 + count));
		if (count % 3 == 0)
			T_OK(ibv_detach_mcast(qp, &group, 0xc000 + count));
	}
	return 0;
}

static void multicast(void)
{
	t_export(0);
	leave_objects(join_groups, 8);
	T_OK(ibv_reclaim(t_me.context));
	t_check_objects(0);
	finish();
}

static long bind_window(long handle)
{
	struct ibv_mw *mw = T_CHECK(ibv_alloc_mw(t_me.pd, IBV_MW_TYPE_2));
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_BIND_MW,
		.bind_mw = { mw, ibv_inc_rkey(mw->rkey),
			     { T_CHECK(ibv_import_mr(t_me.pd, handle)),
			       (uintptr_t)shared->memory, 8, IBV_ACCESS_REMOTE_READ } },
	};

	t_connect(&device, t_me.qp, t_create_qp(t_me.pd, t_me.cq, IBV_QPT_RC));
	T_OK(ibv_post_send(t_me.qp, &wr, &bad));
	t_complete(t_me.cq);
	return 0;
}

static void window_in_the_way(void)
{
	struct ibv_mr *mr;

	t_export(0);
	mr = T_CHECK(ibv_reg_mr(t_me.pd, shared->memory, 8, IBV_ACCESS_MW_BIND));
	leave_objects(bind_window, mr->handle);
	T_OK(ibv_dereg_mr(mr));
	finish();
}

static long use_inherited_cq(long cq)
{
	return !t_create_qp(t_me.pd, (struct ibv_cq *)cq, IBV_QPT_RC);
}

static void qp_in_the_way(void)
{
	struct ibv_cq *cq;

	t_export(0);
	cq = T_CHECK(ibv_create_cq(t_me.context, 1, NULL, NULL, 0));
	leave_objects(use_inherited_cq, (long)cq);
	T_OK(ibv_destroy_cq(cq));
	finish();
}

static void beside_a_crowd(void)
{
	static struct ibv_mr *crowd[CROWD];
	uint32_t handle;
	int i;

	alarm(device.connectx ? 600 : 120);
	T_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ RLIM_INFINITY, RLIM_INFINITY }));
	t_export(0);
	handle = leave_objects(t_mr_handle, 0);
	for (i = 0; i < CROWD; i++)
		crowd[i] = T_CHECK(ibv_reg_mr(t_me.pd, shared->memory, 8, 0));
	T_OK(ibv_reclaim(t_me.context));
	T_ERRNO(ibv_import_mr(t_me.pd, handle), NULL, ENOENT);
	for (i = 0; i < CROWD; i++)
		T_OK(ibv_dereg_mr(crowd[i]));
	finish();
}

static void clear_shared(void)
{
	memset(shared, 0, sizeof(*shared));
}

int main(int argc, char *argv[])
{
	static struct t_part parts[] = {
		T_PART(dead_and_living),
		T_PART(through_a_companion),
		T_PART(after_a_failed_destroy),
		T_PART(handle_reused),
		T_PART(creator_of_other_threads),
		T_PART(qp_in_the_way),
		T_PART(pd_of_a_dead_worker),
		/* siw has no groups or windows, and the rest is no driver's doing */
		T_PART(multicast),
		T_PART(window_in_the_way),
		T_PART(slow_reclaim),
		T_PART(beside_a_crowd),
		{},
	};
	struct t_part *part;

	shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	t_before_command = before_command;
	device = t_plug(argv[1], 0);
	strcpy(t_me.device, device.name);
	for (part = parts; part->name; part++)
		if (part->function == multicast && !strcmp(argv[1], "siw"))
			part->name = NULL;
	t_before_part = clear_shared;
	return t_run_parts(parts, &device);
}
