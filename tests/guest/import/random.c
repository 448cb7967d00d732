// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: random imports, creates, deallocs, forks and kills never free
 *   a PD or an object early, and never leak one
 * Cases: rxe siw
 * Needs: series
 *
 * The kernel's list of handles is compared with a model after every step.
 * T_STEPS sets their number.
 */
#include "holder.h"

#define PROCESSES 5
#define MOST_HOLDS 3

static struct process {
	struct t_agent agent;
	bool alive, objects;
	int holds;
} processes[PROCESSES];

static bool creator_holds;
/* Sets of objects whose maker has died */
static int orphans;

/* In each agent */
static struct ibv_pd *held[MOST_HOLDS];
static bool opened, fresh;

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

static long dealloc(long index)
{
	return ibv_dealloc_pd(held[index]);
}

static long forget(long use_fresh)
{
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
	int i;

	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	t_me.handle = t_me.pd->handle;
	creator_holds = true;
	for (i = 0; i < PROCESSES; i++)
		if (processes[i].alive)
			t_call(&processes[i].agent, set_handle, t_me.handle);
}

static void after_dealloc(void)
{
	if (holders())
		return;
	orphans = 0;
	check(false);
	next_pd();
}

/* Every holder without objects deallocates at the same moment. */
static void race(void)
{
	bool racing[PROCESSES], any = creator_holds;
	int i;

	for (i = 0; i < PROCESSES; i++) {
		racing[i] = processes[i].holds > processes[i].objects;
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

static void start(struct process *process)
{
	struct process *parent = &processes[random() % PROCESSES];

	process->agent = parent->alive ? t_agent_fork(&parent->agent) :
					 t_agent_start();
	process->alive = true;
	t_call(&process->agent, forget, random() % 2);
}

static void end(struct process *process)
{
	t_agent_kill(&process->agent);
	orphans += process->objects;
	*process = (struct process){};
}

static void step(struct process *process)
{
	int choice = random() % 16;

	if (!process->alive) {
		start(process);
	} else if (choice < 2) {
		end(process);
	} else if (choice < 4) {
		race();
	} else if (choice < 8 && process->holds) {
		t_call(&process->agent,
		       process->objects ? t_destroy_objects : t_make_objects, 0);
		process->objects = !process->objects;
	} else if (choice < 12 && process->holds == 1 && process->objects) {
		T_EQUAL(t_call(&process->agent, dealloc, 0), EBUSY);
	} else if (choice < 12 && process->holds) {
		T_OK(t_call(&process->agent, dealloc, --process->holds));
		after_dealloc();
	} else if (process->holds < MOST_HOLDS) {
		T_OK(t_call(&process->agent, import, process->holds++));
		orphans = 0;
	}
	check(true);
}

int main(int argc, char *argv[])
{
	int i, steps = atoi(getenv("T_STEPS") ?: "300");

	t_seed();
	strcpy(t_me.device, t_plug(argv[1], 0).name);
	t_export(0);
	creator_holds = true;
	for (i = 0; i < steps; i++)
		step(&processes[random() % PROCESSES]);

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
