// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a creator holds its PDs without an fd of its own, until it
 *   forks or learns that it has shared
 * Needs: series
 */
#include <sys/resource.h>

#include "holder.h"

#define RACES 150

static long get_fd(long unused)
{
	return t_me.fd;
}

static long get_handle(long unused)
{
	return t_me.handle;
}

static long count_fds(long unused)
{
	return t_usage().fds;
}

static long allow_fds(long allow)
{
	struct rlimit limit;

	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = allow ? 1024 : 0;
	return setrlimit(RLIMIT_NOFILE, &limit);
}

/* Its PD is not the context's first object. */
static long export_later_handle(long unused)
{
	t_me.context = t_open(t_me.device);
	t_me.cq = T_CHECK(ibv_create_cq(t_me.context, 1, NULL, NULL, 0));
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	t_me.fd = t_me.context->cmd_fd;
	t_me.handle = T_CHECK(t_me.pd->handle);
	return 0;
}

static void meet(struct t_agent *creator, long (*export)(long))
{
	t_call(creator, export, 0);
	t_me.fd = t_agent_fd(creator, t_call(creator, get_fd, 0));
	t_me.handle = t_call(creator, get_handle, 0);
}

static void import_and_dealloc(void)
{
	T_OK(t_import(0));
	T_OK(t_dealloc(0));
	T_OK(t_close(0));
}

static void killed(long (*export)(long))
{
	struct t_agent creator = t_agent_start();

	meet(&creator, export);
	import_and_dealloc();
	T_CHECK(t_pd_lives());
	t_agent_kill(&creator);
	import_and_dealloc();
	T_CHECK(!t_pd_lives());
	T_OK(close(t_me.fd));
}

static void takes_no_fd(void)
{
	struct t_agent creator = t_agent_start();
	long fds = t_call(&creator, count_fds, 0);

	t_call(&creator, export_later_handle, 0);
	T_EQUAL(t_call(&creator, count_fds, 0), fds + 2);
	T_OK(t_call(&creator, t_dealloc, 0));
	T_EQUAL(t_call(&creator, count_fds, 0), fds + 2);
	t_agent_kill(&creator);
}

static void out_of_fds(bool last)
{
	struct t_agent creator = t_agent_start();

	meet(&creator, t_export);
	T_OK(t_import(0));
	if (last)
		T_OK(t_dealloc(0));
	T_OK(t_call(&creator, allow_fds, false));
	T_OK(t_call(&creator, t_dealloc, 0));
	T_EQUAL(t_pd_lives(), !last);
	if (!last)
		T_OK(t_dealloc(0));
	T_CHECK(!t_pd_lives());
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
	t_agent_kill(&creator);
}

static void dealloc_copy(void *unused)
{
	T_OK(allow_fds(true));
	T_OK(t_dealloc(0));
	_exit(0);
}

/* The child shares the very file that shows its parent to be alive. */
static void forks_out_of_fds(void)
{
	t_export(0);
	T_OK(allow_fds(false));
	t_wait(t_spawn(dealloc_copy, NULL));
	T_OK(allow_fds(true));
	T_CHECK(t_pd_lives());
	T_OK(t_dealloc(0));
	T_CHECK(!t_pd_lives());
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
}

static long allocate(long unused)
{
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	return t_me.handle = t_me.pd->handle;
}

/* Either may be the first to allocate, so neither can be the founder. */
static void forks_before_its_first_pd(void)
{
	struct t_agent makers[2];
	struct ibv_context *context;
	int i;

	context = t_me.context = t_open(t_me.device);
	t_me.fd = context->cmd_fd;
	for (i = 0; i < 2; i++)
		makers[i] = t_agent_start();
	for (i = 0; i < 2; i++) {
		t_me.handle = t_call(&makers[i], allocate, 0);
		import_and_dealloc();
		T_CHECK(t_pd_lives());
	}
	for (i = 0; i < 2; i++) {
		t_me.handle = t_call(&makers[i], get_handle, 0);
		t_agent_kill(&makers[i]);
		import_and_dealloc();
		T_CHECK(!t_pd_lives());
	}
	T_OK(ibv_close_device(context));
}

static long dealloc_after(long microseconds)
{
	double end = t_now() + microseconds / 1e6;

	while (t_now() < end)
		;
	return t_dealloc(0);
}

static long close_all(long unused)
{
	return t_close(0) ?: close(t_me.fd);
}

/* The delay homes in on the moment at which the outcome changes. */
static void first_import_races_with_dealloc(void)
{
	struct t_agent creator = t_agent_start();
	int i, won = 0;
	long delay = 0;

	for (i = 0; i < RACES; i++) {
		meet(&creator, t_export);
		t_me.context = t_open(t_me.device);
		t_send_call(&creator, dealloc_after, delay);
		t_me.pd = ibv_import_pd(t_me.context, t_me.fd, t_me.handle);
		if (!t_me.pd)
			T_EQUAL(errno, ENOENT);
		T_OK(t_result(&creator));
		T_EQUAL(t_pd_lives(), !!t_me.pd);
		if (t_me.pd)
			T_OK(t_dealloc(0));
		T_CHECK(!t_pd_lives());

		won += !!t_me.pd;
		delay = t_me.pd ? delay * 7 / 8 : delay * 9 / 8 + random() % 100;
		T_OK(t_call(&creator, close_all, 0));
		T_OK(close_all(0));
	}
	printf("the import won %d of %d races\n", won, RACES);
	t_agent_kill(&creator);
}

int main(void)
{
	struct t_usage before = t_usage();

	t_seed();
	strcpy(t_me.device, t_plug("rxe", 0).name);
	takes_no_fd();
	killed(t_export);
	killed(export_later_handle);
	out_of_fds(false);
	out_of_fds(true);
	forks_out_of_fds();
	forks_before_its_first_pd();
	first_import_races_with_dealloc();
	t_check_usage(before);
	return 0;
}
