// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: processes create, import, persist, deregister and reclaim at
 *   random and all at once, and are killed at any point; nothing that a living
 *   one has, and no persistent MR, is ever destroyed
 * Cases: rxe siw
 * Needs: series
 * Topic: server
 *
 * T_KILLS sets the number of kills. A kill inside a create may leave an object,
 * which slows every later reclaim, so each KILLS_PER_CONTEXT get a new context.
 */
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "holder.h"

#define WORKERS 3
#define PLACES 4
#define KILLS_PER_CONTEXT 250
#define PERSISTENT (1ULL << 63)

enum step { OWN_MR, OWN_QP, OFFER, TAKE, DEREGISTER_TAKEN, RECLAIM, IMPORT, STEPS };

static struct {
	/* MRs that their makers have given away, as name_of() has them, or 0 */
	_Atomic uint64_t offers[PLACES];
	atomic_long steps[STEPS];
	atomic_long rounds[WORKERS];
	atomic_uint mortals;
	char memory[4096];
} *board;

/* Every destroy of these must find its object. */
static struct ibv_mr *own_mrs[PLACES], *taken;
static struct ibv_qp *own_qps[PLACES];

static uint64_t name_of(struct ibv_mr *mr)
{
	T_CHECK(mr->handle <= UINT16_MAX);
	return ((uint64_t)mr->rkey << 32 | mr->length << 16 | mr->handle) & ~PERSISTENT;
}

/*
 * A mortal MR is offered, and may go with its maker. mlx5 then gives its handle
 * and keys to another, so only the length keeps a taker from taking that one.
 */
static struct ibv_mr *register_memory(bool mortal)
{
	size_t length = mortal ? 9 + board->mortals++ % 4000 : 8;

	return T_CHECK(ibv_reg_mr(t_me.pd, board->memory, length, IBV_ACCESS_REMOTE_READ));
}

/* The handle must name this MR still, and not a successor. */
static void check_mr(struct ibv_mr *mr)
{
	struct ibv_mr *seen = T_CHECK(ibv_import_mr(t_me.pd, mr->handle));

	T_EQUAL(seen->rkey, mr->rkey);
	ibv_unimport_mr(seen);
}

static void deregister(struct ibv_mr **mr)
{
	check_mr(*mr);
	T_OK(ibv_dereg_mr(*mr));
	*mr = NULL;
}

static void offer(int place)
{
	bool again = taken && random() % 2, persistent = again || random() % 2;
	struct ibv_mr *mr = again ? taken : register_memory(!persistent);
	uint64_t none = 0;

	if (again)
		taken = NULL;
	if (persistent)
		T_OK(ibv_persist_mr(mr));
	if (!atomic_compare_exchange_strong(&board->offers[place], &none,
					    name_of(mr) | (persistent ? PERSISTENT : 0)))
		deregister(&mr);
	else if (persistent)
		ibv_unimport_mr(mr);
}

/* One that is not persistent may have gone with its maker. */
static void take(int place)
{
	uint64_t name = taken ? 0 : atomic_exchange(&board->offers[place], 0);

	if (!name)
		return;
	taken = ibv_import_mr(t_me.pd, (uint16_t)name);
	if (taken && name_of(taken) == (name & ~PERSISTENT))
		return;
	if (name & PERSISTENT)
		T_FAIL("persistent MR %u is lost", (uint16_t)name);
	if (taken)
		ibv_unimport_mr(taken);
	taken = NULL;
}

static void step(enum step choice, int place)
{
	if (choice == OWN_MR && own_mrs[place]) {
		deregister(&own_mrs[place]);
	} else if (choice == OWN_MR) {
		own_mrs[place] = register_memory(false);
	} else if (choice == OWN_QP) {
		if (own_qps[place])
			T_OK(ibv_destroy_qp(own_qps[place]));
		own_qps[place] = t_create_qp(t_me.pd, t_me.cq, IBV_QPT_RC);
	} else if (choice == OFFER) {
		offer(place);
	} else if (choice == TAKE) {
		take(place);
	} else if (choice == DEREGISTER_TAKEN && taken) {
		deregister(&taken);
	} else if (choice == RECLAIM) {
		T_OK(ibv_reclaim(t_me.context));
	} else if (choice == IMPORT) {
		T_OK(ibv_dealloc_pd(T_CHECK(ibv_import_pd(t_me.context, t_me.fd,
							  t_me.handle))));
	} else {
		return;
	}
	board->steps[choice]++;
}

static void work(void *rounds)
{
	t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	t_me.cq = T_CHECK(ibv_create_cq(t_me.context, 32, NULL, NULL, 0));
	for (;; ++*(atomic_long *)rounds)
		step(random() % STEPS, random() % PLACES);
}

/* A worker that found a fault has ended by itself. */
static void kill_worker(pid_t pid)
{
	int status;

	T_OK(kill(pid, SIGKILL));
	T_EQUAL(waitpid(pid, &status, 0), pid);
	T_EQUAL(status, SIGKILL);
}

static void share_and_kill(void *count)
{
	int i, kills = *(int *)count;
	pid_t workers[WORKERS] = {};
	long wanted;

	board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	t_export(0);
	for (i = 0; i < WORKERS + kills; i++) {
		int victim = i < WORKERS ? i : random() % WORKERS;

		wanted = random() % 30;
		while (workers[victim] && board->rounds[victim] < wanted) {
			T_EQUAL(waitpid(-1, NULL, WNOHANG), 0);
			usleep(500);
		}
		if (workers[victim])
			kill_worker(workers[victim]);
		if (random() % 2)
			T_OK(ibv_reclaim(t_me.context));
		board->rounds[victim] = 0;
		workers[victim] = t_spawn(work, &board->rounds[victim]);
	}
	for (i = 0; i < WORKERS; i++)
		kill_worker(workers[i]);
	for (i = 0; i < STEPS; i++)
		T_CHECK(board->steps[i] > 0);
	for (i = 0; i < PLACES; i++) {
		take(i);
		if (taken)
			deregister(&taken);
	}

	/* Only a kill between a command and its ledger entry leaves an object */
	T_OK(t_dealloc(0));
	i = t_count_handles(t_me.fd, UVERBS_OBJECT_QP) +
	    t_count_handles(t_me.fd, UVERBS_OBJECT_MR);
	printf("%d kills left %d QPs and MRs\n", kills + WORKERS, i);
	T_CHECK(i <= kills + WORKERS);
	T_OK(t_close(0));
}

int main(int argc, char *argv[])
{
	int now, left = atoi(getenv("T_KILLS") ?: "40");

	t_seed();
	strcpy(t_me.device, t_plug(argv[1], 0).name);
	for (; left > 0; left -= now) {
		now = left < KILLS_PER_CONTEXT ? left : KILLS_PER_CONTEXT;
		srandom(random());
		t_wait(t_spawn(share_and_kill, &now));
	}
	return 0;
}
