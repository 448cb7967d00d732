// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a creator does nothing until somebody imports, and holds its PD
 *   whatever becomes of it
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>

#include "holder.h"

static void import_and_dealloc(void)
{
	T_OK(t_import(0));
	T_OK(t_dealloc(0));
	T_OK(t_close(0));
}

static long count_fds(long unused)
{
	return t_usage().fds;
}

static void takes_no_fd(void)
{
	struct t_agent creator = t_agent_start();
	long fds;

	t_meet(&creator);
	fds = t_call(&creator, count_fds, 0);
	import_and_dealloc();
	T_OK(t_call(&creator, t_dealloc, 0));
	T_CHECK(!t_pd_lives());
	T_EQUAL(t_call(&creator, count_fds, 0), fds);
	t_agent_kill(&creator);
	T_OK(close(t_me.fd));
}

static long use_pd(long unused)
{
	return t_make_objects(0) ?: t_destroy_objects(0);
}

static void daemonises(void)
{
	struct t_agent creator = t_agent_start(), daemon;

	t_meet(&creator);
	daemon = t_agent_fork(&creator);
	t_agent_kill(&creator);
	import_and_dealloc();
	T_OK(t_call(&daemon, use_pd, 0));
	T_OK(t_call(&daemon, t_dealloc, 0));
	T_CHECK(t_pd_lives());
	t_agent_kill(&daemon);
	T_OK(close(t_me.fd));
}

static void hindered(long (*hinder)(long), bool last)
{
	struct t_agent creator = t_agent_start();

	t_meet(&creator);
	T_OK(t_import(0));
	if (last)
		T_OK(t_dealloc(0));
	T_OK(t_call(&creator, hinder, true));
	T_OK(t_call(&creator, t_dealloc, 0));
	T_CHECK(t_pd_lives() || last);
	if (!last)
		T_OK(t_dealloc(0));
	/* With no locks, it can neither tell the others nor ask them */
	T_EQUAL(t_pd_lives(), hinder == t_deny_locks);
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
	t_agent_kill(&creator);
}

static long import_mr(long handle)
{
	t_me.mr = T_CHECK(ibv_import_mr(t_me.pd, handle));
	return 0;
}

static long replace_mr(long unused)
{
	uint32_t handle = t_me.mr->handle;

	T_OK(ibv_dereg_mr(t_me.mr));
	T_EQUAL(T_CHECK(ibv_reg_mr(t_me.pd, &t_me, 8, 0))->handle, handle);
	return 0;
}

/* It has a worker's MR, or one of its own with that MR's handle. */
static void keeps_its_mr(long (*hinder)(long), bool replace)
{
	struct t_agent creator = t_agent_start(), worker;
	long handle;

	t_meet(&creator);
	worker = t_agent_start();
	T_OK(t_call(&worker, t_import, 0));
	t_call(&worker, t_make_objects, 0);
	handle = t_call(&worker, t_mr_handle, 0);
	T_OK(t_call(&creator, hinder, true));
	t_call(&creator, import_mr, handle);
	if (replace)
		t_call(&creator, replace_mr, 0);
	t_agent_kill(&worker);
	import_and_dealloc();
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_QP), 0);
	T_CHECK(t_has_handle(t_me.fd, UVERBS_OBJECT_MR, handle));
	t_agent_kill(&creator);
	T_OK(close(t_me.fd));
}

static long allocate(long unused)
{
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	return t_me.handle = t_me.pd->handle;
}

static long import_and_keep(long handle)
{
	t_me.handle = handle;
	return t_import(0);
}

/* Two children allocate, and the first two imports race to tag the context. */
static void forks_before_its_first_pd(void)
{
	struct ibv_context *context = t_me.context = t_open(t_me.device);
	struct t_agent makers[2], importers[2];
	long handles[2];
	int i;

	t_me.fd = context->cmd_fd;
	for (i = 0; i < 2; i++) {
		makers[i] = t_agent_start();
		importers[i] = t_agent_start();
		handles[i] = t_call(&makers[i], allocate, 0);
	}
	for (i = 0; i < 2; i++)
		t_send_call(&importers[i], import_and_keep, handles[i]);
	for (i = 0; i < 2; i++)
		T_OK(t_result(&importers[i]));
	for (i = 0; i < 2; i++) {
		t_me.handle = handles[i];
		T_OK(t_call(&makers[i], t_dealloc, 0));
		T_CHECK(t_pd_lives());
		T_OK(t_call(&importers[i], t_dealloc, 0));
		T_CHECK(!t_pd_lives());
		t_agent_kill(&makers[i]);
		t_agent_kill(&importers[i]);
	}
	T_OK(ibv_close_device(context));
}

static void *export_in_thread(void *unused)
{
	return (void *)t_export(0);
}

static void allocating_thread_has_ended(void)
{
	struct t_agent worker;
	pthread_t thread;

	T_OK(pthread_create(&thread, NULL, export_in_thread, NULL));
	T_OK(pthread_join(thread, NULL));
	worker = t_agent_start();
	T_OK(t_call(&worker, t_import, 0));
	T_OK(t_dealloc(0));
	T_OK(t_call(&worker, t_dealloc, 0));
	T_CHECK(!t_pd_lives());
	t_agent_kill(&worker);
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
}

static void free_copy(void *launcher)
{
	T_EQUAL(getpid(), *(pid_t *)launcher);
	_exit(t_dealloc(0));
}

static void after_daemon(pid_t launcher)
{
	FILE *last = T_CHECK(fopen("/proc/sys/kernel/ns_last_pid", "w"));
	struct t_agent worker;

	while (!kill(launcher, 0))
		usleep(10000);
	t_export(0);
	worker = t_agent_start();
	T_OK(t_call(&worker, t_import, 0));
	T_OK(t_call(&worker, t_dealloc, 0));
	t_agent_kill(&worker);
	fprintf(last, "%d", launcher - 1);
	T_OK(fclose(last));
	t_wait(t_spawn(free_copy, &launcher));
	T_CHECK(t_pd_lives());
	puts("held");
}

/* Pids wrap, so a daemon's worker may get that of the process that loaded us. */
static void worker_has_launchers_pid(const char *program)
{
	char command[512], line[8] = "";
	FILE *output;

	snprintf(command, sizeof(command), "%s %s; true", program, t_me.device);
	output = T_CHECK(popen(command, "r"));
	T_CHECK(fgets(line, sizeof(line), output) && !strcmp(line, "held\n"));
	T_OK(pclose(output));
}

static void launch(const char *device)
{
	pid_t launcher = getpid();

	strcpy(t_me.device, device);
	T_OK(daemon(1, 1));
	after_daemon(launcher);
	fflush(stdout);
	_exit(0);
}

int main(int argc, char *argv[])
{
	struct t_usage before = t_usage();
	int i;

	if (argc > 1)
		launch(argv[1]);
	t_require_guest();
	strcpy(t_me.device, t_plug("rxe", 0).name);
	takes_no_fd();
	daemonises();
	for (i = 0; i < 2; i++) {
		hindered(t_deny_fds, i);
		hindered(t_chroot, i);
		hindered(t_deny_locks, i);
		keeps_its_mr(t_deny_fds, i);
		keeps_its_mr(t_chroot, i);
	}
	for (i = 0; i < 5; i++)
		forks_before_its_first_pd();
	allocating_thread_has_ended();
	worker_has_launchers_pid(argv[0]);
	t_check_usage(before);
	return 0;
}
