// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * gigabyte DEVICE: workers get at 1 GiB that their master has filled: on the
 * base by registering it, and with the series by importing. Prints each one's
 * seconds, then the KiB that master and workers have pinned between them.
 */
#include <sys/mman.h>

#include "sharing.h"

#define SIZE (1UL << 30)
#define WORKERS 8

static const char *device;
static struct ibv_mr *masters;
static void *memory;

static struct ibv_mr *own_mr(struct ibv_context *context)
{
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));

	return T_CHECK(ibv_reg_mr(pd, memory, SIZE, IBV_ACCESS_LOCAL_WRITE));
}

static long obtain(long unused)
{
	struct ibv_context *context = t_open(device);
	double start = t_now();

#if T_UNPATCHED
	own_mr(context);
#else
	struct ibv_pd *pd = T_CHECK(ibv_import_pd(context, masters->context->cmd_fd,
						  masters->pd->handle));

	T_CHECK(ibv_import_mr(pd, masters->handle));
#endif
	printf("%.9f\n", t_now() - start);
	return t_pinned_kib();
}

int main(int argc, char *argv[])
{
	struct t_agent workers[WORKERS];
	long pinned;
	int i;

	device = argv[1];
	memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	T_CHECK(memory != MAP_FAILED);
	if (!T_UNPATCHED)
		masters = own_mr(t_open(device));
	pinned = t_pinned_kib();
	for (i = 0; i < WORKERS; i++) {
		workers[i] = t_agent_start();
		pinned += t_call(&workers[i], obtain, 0);
	}
	for (i = 0; i < WORKERS; i++)
		t_agent_kill(&workers[i]);
	printf("%ld\n", pinned);
	return 0;
}
