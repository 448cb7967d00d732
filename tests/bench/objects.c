// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * objects DEVICE: makes and destroys one object of every kind but the PD,
 * between two system calls that mark the place in a trace.
 */
#include "objects.h"

int main(int argc, char *argv[])
{
	struct t_objects objects = { "rxe", t_open(argv[1]) };
	int kind;

	T_CHECK(t_create(&objects, T_PD));
	T_CHECK(access("begin", F_OK));
	for (kind = T_PD + 1; kind < T_KINDS; kind++)
		T_CHECK(t_create(&objects, kind) || kind > T_QP);
	while (--kind > T_PD)
		if (objects.of[kind])
			T_OK(t_destroy(&objects, kind));
	T_CHECK(access("end", F_OK));
	t_destroy_all(&objects);
	return ibv_close_device(objects.context);
}
