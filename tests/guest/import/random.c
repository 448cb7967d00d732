// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: processes that import, create, deallocate, fork, daemonise,
 *   chroot, run out of descriptors, are cancelled, stopped and killed at random
 *   never free a PD or an object early, and never leak one
 * Cases: rxe siw
 * Needs: series
 * Topic: sharing
 *
 * The kernel's list of handles is compared with a model after every step.
 * T_STEPS sets their number; T_KILLS runs it until that many kills instead.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "holder.h"

#define PROCESSES 5
#define MOST_HOLDS 3

static struct process {
	struct t_agent agent;
	bool alive, objects, stopped, chrooted;
	/* It has its parent's objects, as a daemon does */
	bool copies;
	/* It has a lease, and so can import wherever it is */
	bool imported;
	int holds;
} processes[PROCESSES];

static bool creator_holds;
/* Sets of objects whose maker has died */
static int orphans;
static int kills;

/* In each agent */
static struct ibv_pd *held[MOST_HOLDS];
static bool opened, fresh;
static struct t_holder copies;

static long import(long index)
{
	/* Sometimes on the inherited context, and sometimes on a new one */
	if (!opened && fresh)
		t_me.context = t_open(t_me.device);
	opened = true;
	held[index] = ibv_import_pd(t_me.context, t_me.fd, t_me.handle);
	t_me.pd = held[0];
	return held[index] ? 0 : errno;
}

static void *import_when_cancelled(void *index)
{
	T_OK(pthread_cancel(pthread_self()));
	held[(long)index] = ibv_import_pd(t_me.context, t_me.fd, t_me.handle);
	pthread_testcancel();
	return NULL;
}

static long import_in_cancelled_thread(long index)
{
	pthread_t thread;

	held[index] = NULL;
	T_OK(pthread_create(&thread, NULL, import_when_cancelled, (void *)index));
	T_OK(pthread_join(thread, NULL));
	t_me.pd = held[0];
	return !held[index];
}

static long import_without_fds(long unused)
{
	T_OK(t_deny_fds(true));
	T_ERRNO(ibv_import_pd(t_me.context, t_me.fd, t_me.handle), NULL, EMFILE);
	return t_deny_fds(false);
}

static long destroy_copies(long unused)
{
	return ibv_dereg_mr(copies.mr) ?: ibv_destroy_qp(copies.qp) ?:
	       ibv_destroy_cq(copies.cq);
}

static long dealloc(long index)
{
	return ibv_dealloc_pd(held[index]);
}

static long forget(long use_fresh)
{
	copies = t_me;
	opened = false;
	fresh = use_fresh;
	return 0;
}

static long set_handle(long handle)
{
	t_me.handle = handle;
	return 0;
}

static int holders(void)
{
	int i, count = creator_holds;

	for (i = 0; i < PROCESSES; i++)
		count += processes[i].holds;
	return count;
}

static void check(bool lives)
{
	int i, sets = orphans;

	for (i = 0; i < PROCESSES; i++)
		sets += processes[i].objects;
	t_check_objects(sets);
	T_EQUAL(t_count_handles(t_me.fd, UVERBS_OBJECT_PD), lives);
}

static void next_pd(void)
{
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	t_me.handle = t_me.pd->handle;
	creator_holds = true;
}

static void after_dealloc(void)
{
	/* The last importer's dealloc reclaims, even if the creator holds on. */
	if (holders() == creator_holds)
		orphans = 0;
	if (holders())
		return;
	check(false);
	next_pd();
}

/* Every holder without objects deallocates at the same moment. */
static void race(void)
{
	bool racing[PROCESSES], any = creator_holds;
	int i;

	for (i = 0; i < PROCESSES; i++) {
		racing[i] = processes[i].holds > processes[i].objects &&
			    !processes[i].stopped;
		any |= racing[i];
		if (racing[i])
			t_send_call(&processes[i].agent, dealloc,
				    --processes[i].holds);
	}
	if (creator_holds)
		T_OK(t_dealloc(0));
	creator_holds = false;
	for (i = 0; i < PROCESSES; i++)
		if (racing[i])
			T_OK(t_result(&processes[i].agent));
	if (any)
		after_dealloc();
}

static void end(struct process *process)
{
	t_agent_kill(&process->agent);
	orphans += process->objects;
	*process = (struct process){};
	kills++;
}

static void start(struct process *process)
{
	struct process *parent = &processes[random() % PROCESSES];
	bool forked = parent->alive && !parent->stopped && !parent->chrooted;

	process->agent = forked ? t_agent_fork(&parent->agent) : t_agent_start();
	process->alive = true;
	process->copies = forked && parent->objects;
	t_call(&process->agent, forget, random() % 2);
	if (forked && random() % 2)
		end(parent);
}

static void stop(struct process *process, bool stopped)
{
	T_OK(kill(process->agent.pid, stopped ? SIGSTOP : SIGCONT));
	process->stopped = stopped;
}

static void take_hold(struct process *process)
{
	struct t_agent *agent = &process->agent;

	t_call(agent, set_handle, t_me.handle);
	if (!process->imported && random() % 2)
		T_OK(t_call(agent, import_without_fds, 0));
	T_OK(t_call(agent, process->imported && random() % 2 ?
			   import_in_cancelled_thread : import, process->holds++));
	process->imported = true;
	orphans = 0;
}

static void drop_hold(struct process *process)
{
	bool short_of_fds = random() % 2;

	T_OK(t_call(&process->agent, t_deny_fds, short_of_fds));
	T_OK(t_call(&process->agent, dealloc, --process->holds));
	T_OK(t_call(&process->agent, t_deny_fds, false));
	after_dealloc();
}

static void step(struct process *process)
{
	int choice = random() % 20;

	if (!process->alive) {
		start(process);
	} else if (choice < 3) {
		end(process);
	} else if (process->stopped || choice == 3) {
		stop(process, !process->stopped);
	} else if (choice == 4 && process->imported && !process->chrooted) {
		T_OK(t_call(&process->agent, t_chroot, 0));
		process->chrooted = true;
	} else if (choice < 7) {
		race();
	} else if (choice < 10 && process->copies) {
		T_OK(t_call(&process->agent, destroy_copies, 0));
		process->copies = false;
	} else if (choice < 12 && process->holds) {
		t_call(&process->agent,
		       process->objects ? t_destroy_objects : t_make_objects, 0);
		process->objects = !process->objects;
	} else if (choice < 16 && process->holds == 1 && process->objects) {
		T_EQUAL(t_call(&process->agent, dealloc, 0), EBUSY);
	} else if (choice < 16 && process->holds) {
		drop_hold(process);
	} else if (process->holds < MOST_HOLDS) {
		take_hold(process);
	}
	check(true);
}

int main(int argc, char *argv[])
{
	int i, steps = atoi(getenv("T_STEPS") ?: "300");
	int most_kills = atoi(getenv("T_KILLS") ?: "0");

	t_require_guest();
	t_seed();
	/* pthread_cancel() needs it, and could not load it in a chroot */
	T_CHECK(dlopen("libgcc_s.so.1", RTLD_NOW));
	strcpy(t_me.device, t_plug(argv[1], 0).name);
	t_export(0);
	creator_holds = true;
	for (i = 0; most_kills ? kills < most_kills : i < steps; i++)
		step(&processes[random() % PROCESSES]);
	printf("%d steps, %d kills\n", i, kills);

	for (i = 0; i < PROCESSES; i++)
		if (processes[i].alive)
			end(&processes[i]);
	if (creator_holds)
		T_OK(t_dealloc(0));
	else
		T_OK(import(0) ?: dealloc(0));
	orphans = 0;
	check(false);
	return t_close(0);
}
