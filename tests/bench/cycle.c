// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * cycle DEVICE: the life of a program that never shares. Prints the fds that a
 * context takes. Then, for each line that it reads, prints the seconds of a
 * cycle that starts from a known device, and of one that has to find it.
 */
#include "helpers.h"

#define REPEATS 5

static int fds;

static void cycle(struct ibv_context *context)
{
	static char buffer[4096];
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(pd, buffer, sizeof(buffer), 0));
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 32, NULL, NULL, 0));
	struct ibv_qp *qp = t_create_qp(pd, cq, IBV_QPT_RC);

	if (!fds)
		fds = t_usage().fds;
	T_OK(ibv_destroy_qp(qp));
	T_OK(ibv_destroy_cq(cq));
	T_OK(ibv_dereg_mr(mr));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
}

/* The best of a few, since the first runs in a cold emulator. */
static double measure(struct ibv_device *device, bool find)
{
	double start, best = 1e9;
	int i;

	for (i = 0; i < REPEATS; i++) {
		start = t_now();
		cycle(find ? t_open(device->name) : ibv_open_device(device));
		start = t_now() - start;
		best = start < best ? start : best;
	}
	return best;
}

int main(int argc, char *argv[])
{
	struct ibv_device *device = t_open(argv[1])->device;
	int before = t_usage().fds;

	measure(device, false);
	printf("%d\n", fds - before);
	while (getchar() != EOF)
		printf("%.9f %.9f\n", measure(device, false), measure(device, true));
	return 0;
}
