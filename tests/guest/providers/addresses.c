// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: where the kernel finds pages by address alone, forked workers
 *   whose addresses coincide get their own, also after a killed one's leftovers
 * Cases: hns erdma mlx4 irdma
 * Needs: series
 * Topic: sharing
 */
#include <signal.h>
#include <sys/wait.h>

#include "holder.h"
#include "objects.h"

/* WRONG only exchanges the files, and shows that the addresses do coincide. */
enum way { WRONG, JOINED, TWO_ARGUMENTS, INHERITED, WAYS };

static const char *provider;

static bool is(const char *name)
{
	return !strcmp(provider, name);
}

static long import(long way)
{
	if (way == WRONG) {
		t_me.context = t_join_wrongly(t_me.context);
	} else if (way == JOINED) {
		T_OK(t_import(0));
	} else if (way == TWO_ARGUMENTS) {
		t_me.context = T_CHECK(ibv_import_device(dup(t_me.fd)));
		t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.handle));
	} else {
		t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	}
	return 0;
}

static long make_cq(long unused)
{
	t_me.cq = T_CHECK(ibv_create_cq(t_me.context, 32, NULL, NULL, 0));
	return 0;
}

static long make_queues(long unused)
{
	static struct t_objects objects;

	objects = (struct t_objects){ provider, t_me.pd->context, { t_me.pd } };
	T_CHECK(t_create(&objects, T_CHANNEL) && t_create(&objects, T_CQ) &&
		t_create(&objects, T_QP));
	T_CHECK(t_create(&objects, T_SRQ) || errno == EOPNOTSUPP);
	if (is("irdma"))
		T_OK(ibv_resize_cq(objects.of[T_CQ], 1024));
	return 0;
}

/* It leaves a ring that no CQ has taken, or a CQ that it could not list. */
static void kill_in_create(struct t_agent *agent)
{
	int status;

	t_standin_control(is("irdma") ? "kill before" : "kill after");
	t_send_call(agent, make_cq, 0);
	T_EQUAL(waitpid(agent->pid, &status, 0), agent->pid);
	T_EQUAL(status, SIGKILL);
	close(agent->socket);
}

/* Returns the number of times that a process got another's page. */
static int run(enum way way)
{
	long (*work)(long) = way == WRONG ? make_cq : make_queues;
	int i, faults = t_standin_count("faults");
	struct t_agent agents[4];

	t_export(0);
	/* A child must not use the free records in its parent's page. */
	if (way == INHERITED)
		make_queues(0);
	for (i = 0; i < T_COUNT(agents); i++)
		agents[i] = t_agent_start();
	for (i = 0; i < 3; i++)
		t_call(&agents[i], import, way);
	kill_in_create(&agents[0]);
	t_call(&agents[1], work, 0);
	t_call(&agents[2], work, 0);
	make_queues(0);
	/* This one reclaims what it can, and may get the dead one's slot. */
	t_call(&agents[3], import, way);
	t_call(&agents[3], work, 0);
	for (i = 1; i < T_COUNT(agents); i++)
		t_agent_kill(&agents[i]);
	return t_standin_count("faults") - faults;
}

/* irdma's rings and private PDs are objects that the program never sees. */
static void reclaim(void)
{
	struct t_agent agent;
	int objects;

	t_export(0);
	objects = t_standin_count("all");
	agent = t_agent_start();
	t_call(&agent, import, JOINED);
	t_call(&agent, make_queues, 0);
	t_agent_kill(&agent);
	T_OK(t_dealloc(0));
	T_EQUAL(t_standin_count("all"), objects - 1);
}

static long fail_to_destroy_qp(long unused)
{
	t_make_objects(0);
	t_fail_command(0, ENOMEM);
	return ibv_destroy_qp(t_me.qp);
}

/* A QP whose destroy failed is reclaimed too, and before its rings. */
static void failed_destroy(void)
{
	int faults = t_standin_count("faults"), qps = t_standin_count("qp");
	struct t_agent agent;

	t_export(0);
	agent = t_agent_start();
	t_call(&agent, import, JOINED);
	T_EQUAL(t_call(&agent, fail_to_destroy_qp, 0), ENOMEM);
	t_agent_kill(&agent);
	T_OK(t_dealloc(0));
	T_EQUAL(t_standin_count("qp"), qps);
	T_CHECK(!t_pd_lives());
	T_EQUAL(t_standin_count("faults"), faults);
}

static void borrow_inherited(void *unused)
{
	T_ERRNO(ibv_import_pd(t_me.context, t_me.handle), NULL, EOPNOTSUPP);
	import(INHERITED);
	T_CHECK(ibv_import_pd(t_me.context, t_me.handle));
	_exit(0);
}

static long import_twice(long other_fd)
{
	T_OK(t_import(0));
	make_queues(0);
	t_me.fd = other_fd;
	T_OK(t_import(0));
	return make_queues(0);
}

/* Each creator's first ticket names the same arena. */
static void two_creators(void)
{
	struct t_agent agent;
	int first_fd;

	t_export(0);
	first_fd = t_me.fd;
	t_export(0);
	agent = t_agent_start();
	t_call(&agent, import_twice, first_fd);
	t_agent_kill(&agent);
}

static void refuse_part_of_a_doorbell(void)
{
	struct t_device device = t_plug("erdma-crowded", 0);

	strcpy(t_me.device, device.name);
	t_export(0);
	T_CHECK(!ibv_is_pd_import_supported(t_me.context));
	T_EQUAL(t_import(0), EOPNOTSUPP);
}

int main(int argc, char *argv[])
{
	struct t_device device;
	enum way way;

	if (sizeof(long) < 8)
		t_skip("these providers import on 64-bit systems only");
	provider = argv[1];
	device = t_plug(provider, 0);
	strcpy(t_me.device, device.name);
	T_CHECK(run(WRONG));
	for (way = JOINED; way < WAYS; way++)
		if (run(way))
			T_FAIL("way %d gave two processes one page", way);
	reclaim();
	failed_destroy();
	t_export(0);
	t_wait(t_spawn(borrow_inherited, NULL));
	two_creators();
	if (is("erdma"))
		refuse_part_of_a_doorbell();
	/* The creators' objects are left on purpose. */
	_exit(0);
}
