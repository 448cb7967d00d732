// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: an importer's forks, handlers and cancellations harm nobody
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "holder.h"

static atomic_int forks;
static char buffer[8];

static void visit(void *unused)
{
	T_OK(t_import(0));
	T_OK(t_dealloc(0));
	_exit(0);
}

static long work(long unused)
{
	return t_import(0) ?: t_make_objects(0);
}

static long tear_down(long unused)
{
	return t_destroy_objects(0) ?: t_dealloc(0) ?: t_close(0);
}

/* By the time that it destroys its copies, their handles are the master's. */
static void daemonises(void)
{
	struct t_agent worker = t_agent_start(), daemon;

	T_OK(t_call(&worker, work, 0));
	daemon = t_agent_fork(&worker);
	t_agent_kill(&worker);
	t_wait(t_spawn(visit, NULL));
	t_check_objects(0);
	t_make_objects(0);
	T_EQUAL(t_call(&daemon, t_mr_handle, 0), t_me.mr->handle);
	T_OK(t_call(&daemon, tear_down, 0));
	t_agent_stop(&daemon);
	t_destroy_objects(0);
}

static void tear_down_copies(void)
{
	T_OK(tear_down(0));
	t_me.context = NULL;
}

static void leave(void *unused)
{
	_exit(0);
}

static void finish(void)
{
	t_check_objects(1);
	t_wait(t_spawn(visit, NULL));
	t_check_objects(1);
	T_OK(tear_down(0));
	_exit(0);
}

/* The program's handler is the older, so it runs before ours. */
static void handler_tears_down(void *unused)
{
	T_OK(pthread_atfork(NULL, NULL, tear_down_copies));
	T_OK(work(0));
	t_wait(t_spawn(leave, NULL));
	finish();
}

static void no_handler_runs(void *unused)
{
	pid_t child;

	T_OK(work(0));
	child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (!child)
		_exit(tear_down(0));
	t_wait(child);
	finish();
}

static void heap_has_holes(void *unused)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *start;
	pid_t child;

	T_CHECK(malloc(8 * page));
	T_OK(work(0));
	start = (char *)((uintptr_t)t_me.pd / page * page);
	T_OK(madvise(start, page, MADV_DONTFORK));
	if ((char *)sbrk(0) > start && (char *)sbrk(0) < start + 256 * page)
		T_OK(madvise(start, (char *)sbrk(0) - start, MADV_DONTFORK));
	child = fork();
	if (!child)
		_exit(0);
	t_wait(child);
	_exit(0);
}

static void cycle(void)
{
	struct ibv_pd *pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd,
						  t_me.handle));
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(pd, buffer, sizeof(buffer), 0));

	ibv_unimport_mr(T_CHECK(ibv_import_mr(pd, mr->handle)));
	T_OK(ibv_dereg_mr(mr));
	T_OK(ibv_dealloc_pd(pd));
}

static void arm_timer(void)
{
	struct itimerval timer = { .it_value.tv_usec = 2000 + forks * 97 };

	setitimer(ITIMER_REAL, &timer, NULL);
}

static void fork_now(int signal)
{
	int saved_errno = errno;
	pid_t child = fork();

	if (!child)
		_exit(0);
	t_wait(child);
	if (++forks < 20)
		arm_timer();
	errno = saved_errno;
}

static void forks_in_a_signal_handler(void *unused)
{
	T_OK(work(0));
	signal(SIGALRM, fork_now);
	arm_timer();
	while (forks < 20)
		cycle();
	finish();
}

/* The cancel is pending at every point, and none of our calls acts on it. */
static void *cycle_when_cancelled(void *done)
{
	T_OK(pthread_cancel(pthread_self()));
	cycle();
	*(bool *)done = true;
	pthread_testcancel();
	return NULL;
}

static void is_cancelled(void *unused)
{
	bool done = false;
	pthread_t thread;

	t_me.context = t_open(t_me.device);
	T_OK(pthread_create(&thread, NULL, cycle_when_cancelled, &done));
	T_OK(pthread_join(thread, NULL));
	T_CHECK(done);
	T_OK(work(0));
	finish();
}

static void has_closed_stdin(void *unused)
{
	t_me.context = t_open(t_me.device);
	close(STDIN_FILENO);
	T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	T_EQUAL(open("/dev/null", O_RDONLY), STDIN_FILENO);
	_exit(0);
}

int main(void)
{
	void (*const workers[])(void *) = {
		handler_tears_down, no_handler_runs, heap_has_holes,
		forks_in_a_signal_handler, is_cancelled, has_closed_stdin,
	};
	int i;

	strcpy(t_me.device, t_plug("rxe", 0).name);
	t_export(0);
	daemonises();
	for (i = 0; i < T_COUNT(workers); i++)
		t_wait(t_spawn(workers[i], NULL));
	T_OK(t_dealloc(0));
	t_check_objects(0);
	T_CHECK(!t_pd_lives());
	return t_close(0);
}
