// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a PD lives until its last holder deallocates it
 * Cases: rxe siw
 * Needs: series
 * Topic: sharing
 */
#include "holder.h"

static void finish(void)
{
	T_CHECK(!t_pd_lives());
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
}

/* The creator goes first, second or last. */
static void any_order(int turn)
{
	struct t_agent agents[2];
	int i;

	t_export(0);
	for (i = 0; i < 2; i++) {
		agents[i] = t_agent_start();
		T_OK(t_call(&agents[i], t_import, 0));
	}
	for (i = 0; i < 3; i++) {
		T_CHECK(t_pd_lives());
		T_OK(i == turn ? t_dealloc(0) :
				 t_call(&agents[i - (i > turn)], t_dealloc, 0));
	}
	finish();
	t_agent_stop(&agents[0]);
	t_agent_stop(&agents[1]);
}

/* It leaves its PD, like its objects, until the kernel context ends. */
static void creator_dies(bool with_objects)
{
	struct t_agent creator = t_agent_start(), child;

	t_meet(&creator);
	if (with_objects)
		t_call(&creator, t_make_objects, 0);
	child = t_agent_fork(&creator);
	T_OK(t_import(0));
	t_agent_kill(&creator);

	t_make_objects(0);
	t_destroy_objects(0);
	t_check_objects(with_objects);
	T_OK(t_dealloc(0));
	T_CHECK(t_pd_lives());
	t_agent_kill(&child);
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
}

static void importer_dies(void)
{
	struct t_agent agent, child;

	t_export(0);
	agent = t_agent_start();
	T_OK(t_call(&agent, t_import, 0));
	child = t_agent_fork(&agent);
	t_agent_kill(&agent);
	T_OK(t_dealloc(0));
	finish();
	t_agent_kill(&child);
}

static void child_deallocates_its_copy(void)
{
	struct t_agent child;

	t_export(0);
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_import_pd(t_me.context, t_me.fd,
						  t_me.handle))));
	child = t_agent_start();
	T_OK(t_call(&child, t_dealloc, 0));
	t_agent_stop(&child);
	T_CHECK(t_pd_lives());
	T_OK(t_dealloc(0));
	finish();
}

static void in_the_creating_process(void)
{
	struct ibv_context *other = t_open(t_me.device);
	struct ibv_pd *pds[4];
	int i;

	t_export(0);
	for (i = 0; i < T_COUNT(pds); i++) {
		struct ibv_context *context = i % 2 ? other : t_me.context;

		pds[i] = T_CHECK(ibv_import_pd(context, t_me.fd, t_me.handle));
		T_CHECK(pds[i]->context == context);
	}
	T_OK(t_dealloc(0));
	for (i = 0; i < T_COUNT(pds); i++) {
		T_CHECK(t_pd_lives());
		T_OK(ibv_dealloc_pd(pds[i]));
	}
	T_OK(ibv_close_device(other));
	finish();
}

static void own_objects_are_in_the_way(void)
{
	struct t_agent agent;

	t_export(0);
	agent = t_agent_start();
	T_OK(t_call(&agent, t_import, 0));
	t_call(&agent, t_make_objects, 0);
	t_make_objects(0);
	T_EQUAL(t_call(&agent, t_dealloc, 0), EBUSY);
	T_EQUAL(t_dealloc(0), EBUSY);
	t_destroy_objects(0);
	T_OK(t_dealloc(0));
	T_EQUAL(t_call(&agent, t_dealloc, 0), EBUSY);
	t_call(&agent, t_destroy_objects, 0);
	T_OK(t_call(&agent, t_dealloc, 0));
	finish();
	t_agent_stop(&agent);
}

static void two_arguments_keep_their_meaning(void)
{
	struct ibv_context *context;
	struct ibv_pd *borrowed, *held;

	t_export(0);
	context = T_CHECK(ibv_import_device(dup(t_me.fd)));
	borrowed = T_CHECK(ibv_import_pd(context, t_me.handle));
	held = T_CHECK(ibv_import_pd(context, t_me.fd, t_me.handle));
	T_CHECK(held->context == context);
	T_EQUAL(ibv_dealloc_pd(borrowed), EBUSY);
	ibv_unimport_pd(held);
	T_CHECK(t_pd_lives());
	T_OK(ibv_dealloc_pd(borrowed));
	T_CHECK(!t_pd_lives());
	ibv_unimport_pd(t_me.pd);

	/* It is no reference */
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	T_EQUAL(t_me.pd->handle, t_me.handle);
	borrowed = T_CHECK(ibv_import_pd(context, t_me.handle));
	T_OK(t_dealloc(0));
	ibv_unimport_pd(borrowed);
	T_OK(ibv_close_device(context));
	finish();
}

/* The kernel refuses the last holder's destroy, so a later one retries it. */
static void last_dealloc_fails(void)
{
	struct ibv_pd *pd;
	int step;

	for (step = 0; step < 4; step++) {
		t_export(0);
		pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
		T_OK(t_dealloc(0));
		t_fail_command(step, ENOMEM);
		T_OK(ibv_dealloc_pd(pd));
		t_fail_command(0, 0);
		if (t_pd_lives())
			T_OK(ibv_dealloc_pd(T_CHECK(ibv_import_pd(t_me.context, t_me.fd,
								  t_me.handle))));
		finish();
	}
}

/* The struct's handle may name another PD by then, so that one must stay. */
static void creator_unimports(void)
{
	struct ibv_context *context;
	struct ibv_pd *old, *pd;

	t_export(0);
	old = t_me.pd;
	context = T_CHECK(ibv_import_device(dup(t_me.fd)));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_import_pd(context, t_me.handle))));
	T_OK(ibv_close_device(context));
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	T_EQUAL(t_me.pd->handle, t_me.handle);
	pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	ibv_unimport_pd(old);
	T_OK(ibv_dealloc_pd(pd));
	T_CHECK(t_pd_lives());
	T_OK(t_dealloc(0));
	finish();
}

int main(int argc, char *argv[])
{
	struct t_usage before = t_usage();
	int turn;

	strcpy(t_me.device, t_plug(argv[1], 0).name);
	for (turn = 0; turn < 3; turn++)
		any_order(turn);
	creator_dies(false);
	creator_dies(true);
	importer_dies();
	child_deallocates_its_copy();
	in_the_creating_process();
	own_objects_are_in_the_way();
	two_arguments_keep_their_meaning();
	last_dealloc_fails();
	creator_unimports();
	t_check_usage(before);
	return 0;
}
