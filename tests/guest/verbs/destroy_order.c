// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: in any order, a destroy after a removal gives what it would
 *   have given before it: EBUSY while the object is in use
 * Cases: rxe siw
 */
#include "objects.h"

#define ROUNDS 12

/* Destroys everything in a random order, and notes each result. */
static void destroy_all(struct t_objects *objects, unsigned int seed,
			char *results, int most)
{
	int kind, left = 0, ret;

	for (kind = 0; kind < T_KINDS; kind++)
		left += !!objects->of[kind];
	while (left) {
		kind = rand_r(&seed) % T_KINDS;
		if (!objects->of[kind])
			continue;
		ret = t_destroy(objects, kind);
		T_CHECK(!ret || ret == EBUSY);
		T_CHECK(--most);
		*results++ = ret ? 'B' : '.';
		left -= !ret;
	}
	*results = 0;
	T_OK(ibv_close_device(objects->context));
}

int main(int argc, char *argv[])
{
	static char live[ROUNDS][1000], removed[1000];
	struct t_usage before = t_usage();
	struct t_device device = t_plug(argv[1], 0);
	struct t_objects objects[ROUNDS];
	unsigned int seed = t_seed();
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	int i;

	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	for (i = 0; i < ROUNDS; i++) {
		objects[i] = t_create_all(argv[1], device.name);
		destroy_all(&objects[i], seed + i, live[i], sizeof(live[i]));
		objects[i] = t_create_all(argv[1], device.name);
	}
	pd = T_CHECK(ibv_alloc_pd(t_open(device.name)));
	cq = T_CHECK(ibv_create_cq(pd->context, 32, NULL, NULL, 0));
	qp = t_create_qp(pd, cq, IBV_QPT_RC);

	t_unplug(&device);
	for (i = 0; i < ROUNDS; i++) {
		t_inject_eio(i % 2);
		destroy_all(&objects[i], seed + i, removed, sizeof(removed));
		if (strcmp(removed, live[i]))
			T_FAIL("results were %s, and are %s", live[i], removed);
	}

	/* The kernel has yet to take the QP out of its multicast groups */
	t_inject_eio(false);
	t_fail_command(0, EBUSY);
	T_OK(ibv_destroy_qp(qp));
	T_OK(ibv_destroy_cq(cq));
	objects[0].context = pd->context;
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(objects[0].context));
	t_check_usage(before);
	return 0;
}
