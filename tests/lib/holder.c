// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The steps that tests of sharing have in common.
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>

#include "holder.h"

struct t_holder t_me;

/* What a process inherits is not its to free, nor is it a leak. */
struct t_holder t_inherited[256];
static unsigned int num_inherited;

static void open_device(void)
{
	t_inherited[num_inherited++ % T_COUNT(t_inherited)] = t_me;
	t_me.context = t_open(t_me.device);
	t_me.pd = NULL;
}

long t_export(long unused)
{
	open_device();
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	t_me.fd = fcntl(t_me.context->cmd_fd, F_DUPFD_CLOEXEC, 0);
	t_me.handle = t_me.pd->handle;
	return 0;
}

long t_import(long unused)
{
	open_device();
	t_me.pd = ibv_import_pd(t_me.context, t_me.fd, t_me.handle);
	return t_me.pd ? 0 : errno;
}

long t_dealloc(long unused)
{
	return ibv_dealloc_pd(t_me.pd);
}

long t_make_objects(long unused)
{
	static char buffer[64];

	t_me.cq = T_CHECK(ibv_create_cq(t_me.pd->context, 32, NULL, NULL, 0));
	t_me.qp = t_create_qp(t_me.pd, t_me.cq, IBV_QPT_RC);
	t_me.mr = T_CHECK(ibv_reg_mr(t_me.pd, buffer, sizeof(buffer), 0));
	return 0;
}

long t_destroy_objects(long unused)
{
	T_OK(ibv_dereg_mr(t_me.mr));
	T_OK(ibv_destroy_qp(t_me.qp));
	T_OK(ibv_destroy_cq(t_me.cq));
	return 0;
}

long t_close(long unused)
{
	return ibv_close_device(t_me.context);
}

long t_mr_handle(long unused)
{
	return t_me.mr->handle;
}

static long get_fd(long unused)
{
	return t_me.fd;
}

static long get_handle(long unused)
{
	return t_me.handle;
}

void t_meet(struct t_agent *creator)
{
	t_call(creator, t_export, 0);
	t_me.fd = t_agent_fd(creator, t_call(creator, get_fd, 0));
	t_me.handle = t_call(creator, get_handle, 0);
}

bool t_pd_lives(void)
{
	return t_has_handle(t_me.fd, UVERBS_OBJECT_PD, t_me.handle);
}

void t_check_objects(int sets)
{
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_CQ), sets);
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_QP), sets);
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_MR), sets);
}
