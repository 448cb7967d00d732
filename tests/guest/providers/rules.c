// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the stand-ins catch a wrong join and a wrong order of teardown;
 *   providers/addresses does the same for doorbell records and rings
 * Needs: series
 */
#include <sys/mman.h>

#include <infiniband/mlx5dv.h>

#include "holder.h"
#include "objects.h"

static struct t_device device;

static void export(const char *provider)
{
	device = t_plug(provider, 0);
	strcpy(t_me.device, device.name);
	t_export(0);
}

static void stale_doorbell(void *provider)
{
	export(provider);
	t_join_wrongly(t_me.context);
	T_CHECK(t_standin_doorbells(t_standin_count("opened")));
}

/* The status page is the context's first key. */
static void one_shot_key(void *provider)
{
	export(provider);
	T_ERRNO(mmap(NULL, getpagesize(), PROT_READ, MAP_SHARED, t_me.fd, 0),
		MAP_FAILED, EINVAL);
}

static void stale_uar(void *provider)
{
	export(provider);
	T_ERRNO(ibv_create_cq(t_join_wrongly(t_me.context), 32, NULL, NULL, 0), NULL, EINVAL);
}

/* A steering domain has a DEVX QP, on a PD, a CQ, a UAR and umems of its own. */
static void make_domain(void)
{
	T_CHECK(mlx5dv_dr_domain_create(t_me.context, MLX5DV_DR_DOMAIN_TYPE_NIC_RX));
}

static void uar_in_use(void *provider)
{
	int faults;

	export(provider);
	faults = t_standin_count("faults");
	make_domain();
	T_OK(t_close(0));
	T_CHECK(t_standin_count("faults") > faults);
}

static long import_and_steer(long unused)
{
	T_OK(t_import(0));
	make_domain();
	return 0;
}

/* The order that the rules allow is the one in which a dead importer's go. */
static void right_order(void *provider)
{
	struct t_agent agent;
	int objects, faults;

	export(provider);
	objects = t_standin_count("all");
	faults = t_standin_count("faults");
	agent = t_agent_start();
	t_call(&agent, import_and_steer, 0);
	t_agent_kill(&agent);
	T_OK(t_dealloc(0));
	T_EQUAL(t_standin_count("all"), objects - 1);
	T_EQUAL(t_standin_count("faults"), faults);
}

static const struct check {
	void (*function)(void *provider);
	const char *provider;
} checks[] = {
	{ stale_doorbell, "erdma" },	  { stale_doorbell, "hns" },
	{ stale_doorbell, "irdma" },	  { stale_doorbell, "mana" },
	{ stale_doorbell, "mlx4" },	  { stale_doorbell, "qedr" },
	{ stale_doorbell, "vmw_pvrdma" }, { one_shot_key, "cxgb4" },
	{ stale_uar, "mlx5" },		  { uar_in_use, "mlx5-ethernet" },
	{ right_order, "mlx5-ethernet" },
};

/* Being wrong on purpose, a check leaks. */
static void run(void *arg)
{
	const struct check *check = arg;

	check->function((void *)check->provider);
	t_unplug(&device);
	_exit(0);
}

int main(void)
{
	int i;

	for (i = 0; i < T_COUNT(checks); i++)
		t_wait(t_spawn(run, (void *)&checks[i]));
	return 0;
}
