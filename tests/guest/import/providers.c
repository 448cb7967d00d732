// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on every provider, a second process can import a PD and work
 *   on it, or is refused with EOPNOTSUPP, as Documentation/providers.md says
 * Needs: series
 * Timeout: 300
 */
#include <infiniband/mlx5dv.h>

#include "holder.h"
#include "objects.h"

static const char *provider;
static uint32_t mr_handle;
static struct t_objects objects;
static struct t_usage before;

static bool is(const char *name)
{
	return !strcmp(provider, name);
}

/* The importer must ring the doorbells of the context that has its queues. */
static void check_doorbells(int own_context)
{
	if (t_is_software(provider))
		return;
	/* bnxt_re only reads its pacing register there */
	T_EQUAL(t_standin_doorbells(own_context), is("bnxt_re"));
}

static void check_refusals(void)
{
	struct ibv_ah_attr attr = { .is_global = 1, .port_num = 1 };

	if (is("bnxt_re") || is("hns") || is("mlx4") || is("vmw_pvrdma"))
		T_ERRNO(ibv_create_ah(t_me.pd, &attr), NULL, EOPNOTSUPP);
}

static long work(long unused)
{
	struct ibv_mr *mr = T_CHECK(ibv_import_mr(t_me.pd, mr_handle));
	struct ibv_wc wc;
	int kind;

	T_EQUAL(mr->lkey, t_me.mr->lkey);
	ibv_unimport_mr(mr);

	objects = (struct t_objects){ provider, t_me.pd->context, { t_me.pd } };
	for (kind = T_PD + 1; kind < T_KINDS; kind++)
		if (!t_create(&objects, kind) && kind <= T_QP)
			T_FAIL("no %s: %s", t_kind_names[kind], strerror(errno));
	check_refusals();
	T_OK(ibv_req_notify_cq(objects.of[T_CQ], 0));
	T_CHECK(ibv_poll_cq(objects.of[T_CQ], 1, &wc) >= 0);
	t_make_ready(&objects);
	T_OK(t_post_recv(&objects, 1));
	/* An iWARP QP cannot be connected to itself, as the kernel says */
	T_EQUAL(t_post_send(&objects, 1), is("siw") ? ENOTCONN : 0);
	T_EQUAL(t_dealloc(0), EBUSY);
	return 0;
}

static long finish(long unused)
{
	t_destroy_all(&objects);
	T_OK(t_close(0));
	t_check_usage(before);
	return 0;
}

/* ibv_import_device()'s context refuses what is not of its kernel context. */
static void check_twin(void)
{
	struct ibv_context *other = t_open(t_me.device);
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(other, 1, NULL, NULL, 0));
	struct ibv_qp_init_attr attr = { .send_cq = cq, .recv_cq = cq,
					 .cap = { 1, 1, 1, 1 }, .qp_type = IBV_QPT_RC };

	if (is("efa"))
		attr.qp_type = IBV_QPT_UD;
	T_ERRNO(ibv_create_qp(t_me.pd, &attr), NULL, EINVAL);
	T_ERRNO(ibv_import_pd(t_me.context, mr_handle), NULL, ENOENT);
	T_OK(ibv_destroy_cq(cq));
	T_OK(ibv_close_device(other));
}

enum way { JOINED, USED_BEFORE, COMPANION, TWO_ARGUMENTS };

static long import(long way)
{
	struct ibv_pd *own = NULL;
	int own_context;

	before = t_usage();
	if (way == TWO_ARGUMENTS) {
		t_me.context = T_CHECK(ibv_import_device(dup(t_me.fd)));
		t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.handle));
		check_twin();
		return 0;
	}

	t_me.context = t_open(t_me.device);
	if (way == USED_BEFORE) {
		T_OK(t_close(0));
		objects = t_create_all(provider, t_me.device);
		t_destroy_all(&objects);
		t_me.context = objects.context;
	} else if (way == COMPANION) {
		own = T_CHECK(ibv_alloc_pd(t_me.context));
	}
	t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	T_EQUAL(t_me.pd->context == t_me.context, !own);
	own_context = t_standin_count("opened");
	check_doorbells(own_context);
	return own ? ibv_dealloc_pd(own) : 0;
}

static long finish_borrowed(long unused)
{
	objects.of[T_PD] = NULL;
	t_destroy_all(&objects);
	ibv_unimport_pd(t_me.pd);
	return finish(0);
}

static long import_inherited(long unused)
{
	t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	return t_me.pd->context != t_me.context;
}

static long make_devx_object(long unused)
{
	static char page[4096];

	T_CHECK(mlx5dv_devx_umem_reg(t_me.pd->context, page, sizeof(page), 0));
	return 0;
}

/* What librdmacm does in a forked child; it is in no installed header. */
int verbs_reopen_context(struct ibv_context *context);

static long reopen(long context)
{
	int kind;

	objects = (struct t_objects){ provider, (void *)context };
	T_OK(verbs_reopen_context(objects.context));
	for (kind = T_PD; kind <= T_QP; kind++)
		T_CHECK(t_create(&objects, kind));
	t_make_ready(&objects);
	T_OK(t_post_recv(&objects, 1));
	/* Nothing was shared, so there is no file lock */
	return system("! grep -q OFDLCK /proc/locks");
}

static void reopened(void)
{
	struct ibv_context *context = t_open(t_me.device);
	struct t_agent child = t_agent_start();

	T_OK(t_call(&child, reopen, (long)context));
	T_EQUAL(t_count_handles(context->cmd_fd, UVERBS_OBJECT_QP), 0);
	t_agent_kill(&child);
	T_OK(ibv_close_device(context));
}

static void refused(void)
{
	struct ibv_context *context = t_open(t_me.device);
	const char *cell = t_documented(provider, "PD import");

	T_CHECK(!strncmp(cell, "no", 2) || (sizeof(long) < 8 && strstr(cell, "64-bit")));
	T_ERRNO(ibv_import_pd(context, t_me.fd, t_me.handle), NULL, EOPNOTSUPP);
	T_ERRNO(ibv_import_pd(t_me.context, t_me.handle), NULL, EOPNOTSUPP);
	T_ERRNO(ibv_import_device(t_me.fd), NULL, EOPNOTSUPP);
	T_OK(ibv_close_device(context));
	T_OK(t_dealloc(0));
}

static void shared(void)
{
	static char buffer[64];
	struct t_agent agent, last;
	int way, others;

	t_check_documented(provider, "PD import");
	reopened();
	t_me.mr = T_CHECK(ibv_reg_mr(t_me.pd, buffer, sizeof(buffer), 0));
	mr_handle = t_me.mr->handle;
	others = t_standin_count("other");

	for (way = JOINED; way <= TWO_ARGUMENTS; way++) {
		agent = t_agent_start();
		T_OK(t_call(&agent, import, way));
		t_call(&agent, work, 0);
		t_call(&agent, way == TWO_ARGUMENTS ? finish_borrowed : finish, 0);
		t_agent_kill(&agent);
	}

	agent = t_agent_start();
	T_OK(t_call(&agent, import_inherited, 0));
	t_call(&agent, work, 0);
	if (is("mlx5"))
		t_call(&agent, make_devx_object, 0);
	t_agent_kill(&agent);

	last = t_agent_start();
	T_OK(t_call(&last, import, JOINED));
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_QP), 0);
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_CQ), 0);
	T_OK(ibv_dereg_mr(t_me.mr));
	T_OK(t_dealloc(0));
	T_CHECK(t_pd_lives());
	T_OK(t_call(&last, t_dealloc, 0));
	T_OK(t_call(&last, t_close, 0));
	/* The creator's context has a private one */
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_PD), is("irdma"));
	/* Not even the dead one's UARs are left */
	if (is("mlx5"))
		T_EQUAL(t_standin_count("other"), others);
	t_agent_kill(&last);
}

static void test(const char *name)
{
	struct t_device device = t_plug(name, 0);

	provider = name;
	strcpy(t_me.device, device.name);
	t_export(0);
	if (ibv_is_pd_import_supported(t_me.context))
		shared();
	else
		refused();
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
	t_unplug(&device);
}

int main(void)
{
	t_each_provider(test);
	return 0;
}
