// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: re-registering an on-demand MR leaves fork protection balanced
 *
 * No device here has on-demand paging, so the kernel is given a pinned MR while
 * the library believes that it has the flag.
 */
#include <sys/mman.h>
#include <sys/wait.h>

#include <infiniband/driver.h>

#include "helpers.h"

static char *pages;

/* As on a kernel that does not copy pinned pages at a fork. */
enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_DISABLED;
}

static bool is_protected(int page)
{
	pid_t child = fork();
	unsigned char resident;
	int status;

	if (!child)
		_exit(!!mincore(pages + page * 4096, 1, &resident));
	T_EQUAL(waitpid(child, &status, 0), child);
	return status;
}

int main(void)
{
	struct ibv_mr *pinned, *on_demand;
	struct ibv_context *context;
	struct ibv_pd *pd;

	T_OK(ibv_fork_init());
	context = t_open(t_plug("mlx5", 0).name);
	pd = T_CHECK(ibv_alloc_pd(context));
	pages = mmap(NULL, 2 * 4096, PROT_READ | PROT_WRITE,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pinned = T_CHECK(ibv_reg_mr(pd, pages, 4096, 0));
	on_demand = T_CHECK(ibv_reg_mr(pd, pages, 4096, 0));
	T_OK(ibv_dofork_range(pages, 4096));
	verbs_get_mr(on_demand)->access = IBV_ACCESS_ON_DEMAND;

	T_OK(ibv_rereg_mr(on_demand, IBV_REREG_MR_CHANGE_TRANSLATION, NULL,
			  pages + 4096, 4096, 0));
	T_CHECK(is_protected(0));
	T_CHECK(!is_protected(1));

	T_OK(ibv_rereg_mr(on_demand, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0,
			  IBV_ACCESS_LOCAL_WRITE));
	T_CHECK(is_protected(1));
	T_OK(ibv_dereg_mr(on_demand));
	T_OK(ibv_dereg_mr(pinned));
	T_CHECK(!is_protected(0) && !is_protected(1));
	T_OK(ibv_dealloc_pd(pd));
	return ibv_close_device(context);
}
