// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on every provider, an open or a create that fails at any step leaves nothing
 * Timeout: 400
 *
 * A device can be removed between any two commands or mappings.
 */
#include "ledger.h"

enum step { COMMAND, MAPPING, STEPS };

static void arm(enum step step, int skip)
{
	if (step == COMMAND)
		t_fail_command(skip, EIO);
	else
		mmap_fuse = skip + 1;
}

static void disarm(void)
{
	t_fail_command(0, 0);
	mmap_fuse = 0;
}

/* A provider may do without some steps, so the first success is not the end. */
static void fail_opens(const char *name, enum step step)
{
	struct ibv_device **list = T_CHECK(ibv_get_device_list(NULL));
	struct ibv_context *context;
	int i, skip, failures = 0;

	for (i = 0; strcmp(T_CHECK(list[i])->name, name); i++)
		;
	for (skip = 0; skip < (step == COMMAND ? 10 : 4); skip++) {
		int live = t_standin_count("all");
		struct ledger before = ledger;

		arm(step, skip);
		context = ibv_open_device(list[i]);
		disarm();
		if (context)
			T_OK(ibv_close_device(context));
		failures += !context;
		check_ledger(before);
		T_EQUAL(t_standin_count("all"), live);
	}
	T_CHECK(failures || step == MAPPING);
	ibv_free_device_list(list);
}

/* Not "other": doorbell pages stay with the context for the next create. */
static int live_objects(void)
{
	return t_standin_count("all") - t_standin_count("other");
}

static void fail_creates(struct t_objects *objects, enum t_kind kind,
			 enum step step)
{
	int live = live_objects(), skip;
	bool made = false;

	for (skip = 0; !made && skip < 8; skip++) {
		arm(step, skip);
		made = t_create(objects, kind);
		disarm();
		if (!made && live_objects() != live)
			T_FAIL("a failed %s left a kernel object", t_kind_names[kind]);
	}
	T_CHECK(made || kind > T_QP);
}

static void test(const char *provider)
{
	struct t_usage before = open_ledger();
	struct t_device device = t_plug(provider, 0);
	enum t_kind kind;
	enum step step;

	for (step = COMMAND; step < STEPS; step++) {
		struct t_objects objects = { provider, t_open(device.name) };

		/* The context that is open must not suffer from the others. */
		fail_opens(device.name, step);
		for (kind = 0; kind < T_KINDS; kind++)
			fail_creates(&objects, kind, step);
		ibv_req_notify_cq(objects.of[T_CQ], 0);
		t_destroy_all(&objects);
		T_OK(ibv_close_device(objects.context));
	}
	t_unplug(&device);
	check_nothing_left(before);
}

int main(void)
{
	t_each_provider(test);
	return 0;
}
