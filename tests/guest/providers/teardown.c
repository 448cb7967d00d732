// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: every provider frees every kind of object, whatever became of the device
 * Timeout: 400
 */
#include <sys/utsname.h>

#include "ledger.h"

enum fate { STAYS, UNPLUGGED, UNPLUGGED_WITH_EIO, FATES };

/* The manual lists them as "MW, SRQ (65.0)", where one base alone has it. */
static bool listed(const char *list, const char *kind)
{
	size_t length = strlen(kind);
	const char *item;

	for (item = list; *item; item += strspn(item, ", ")) {
		if (!strncmp(item, kind, length))
			return strncmp(item + length, " (", 2) ||
			       atoi(item + length + 2) == T_BASE;
		item += strcspn(item, ",");
	}
	return false;
}

static void check_manual(const struct t_objects *objects)
{
	const char *list = t_documented(objects->provider, "More objects");
	enum t_kind kind;

	for (kind = T_QP + 1; kind <= T_FLOW; kind++)
		if (kind != T_UD_QP &&
		    listed(list, t_kind_names[kind]) != !!objects->of[kind])
			T_FAIL("%s has %s %s, unlike in the manual", objects->provider,
			       objects->of[kind] ? "a" : "no", t_kind_names[kind]);
	t_check_documented(objects->provider, "Teardown");
}

/* A program that has not yet heard of the removal. Nothing may crash or hang. */
static void carry_on(struct t_objects *objects)
{
	struct t_objects late = *objects;
	struct ibv_wc wc;

	t_post_recv(objects, 1);
	t_post_send(objects, 1);
	ibv_req_notify_cq(objects->of[T_CQ], 0);
	T_CHECK(ibv_resize_cq(objects->of[T_CQ], 1024));
	ibv_poll_cq(objects->of[T_CQ], 1, &wc);
	T_CHECK(!t_create(&late, T_QP));
	T_CHECK(!t_create(&late, T_CQ));
	t_await_event(objects->context, IBV_EVENT_DEVICE_FATAL);
}

static void run(const char *provider, enum fate fate)
{
	struct t_device device = t_plug(provider, 0);
	struct t_objects objects = t_create_all(provider, device.name);
	struct ibv_wc wc;

	T_OK(t_post_recv(&objects, 1));
	T_OK(ibv_req_notify_cq(objects.of[T_CQ], 0));
	T_EQUAL(ibv_poll_cq(objects.of[T_CQ], 1, &wc), 0);
	if (fate == STAYS) {
		check_manual(&objects);
	} else {
		t_unplug(&device);
		t_inject_eio(fate == UNPLUGGED_WITH_EIO);
		carry_on(&objects);
	}
	t_destroy_all(&objects);

	/* irdma and mthca keep a PD of their own, and some keep doorbell pages. */
	T_CHECK(t_standin_count("pd") <= 1);
	T_EQUAL(t_standin_count("all"), t_standin_count("context") +
		t_standin_count("pd") + t_standin_count("other"));
	T_OK(ibv_close_device(objects.context));
	T_EQUAL(t_standin_count("all"), 0);
	t_inject_eio(false);
	if (fate == STAYS)
		t_unplug(&device);
}

static bool waits_on_this_kernel(const char *provider)
{
	const char *since = t_documented(provider, "Disassociates from");
	struct utsname system;

	T_OK(uname(&system));
	return !strcmp(since, "no") || strverscmp(system.release, since) < 0;
}

/* As the real driver does: the removal ends only when all has been released. */
static void run_waiting(const char *provider)
{
	struct t_objects objects;
	struct t_device device;
	char kind[32], path[IBV_SYSFS_PATH_MAX];

	snprintf(kind, sizeof(kind), "%s-wait", provider);
	device = t_plug(kind, 0);
	objects = t_create_all(provider, device.name);
	strcpy(path, objects.context->device->dev_path);
	t_unplug(&device);
	while (!access(path, F_OK))
		usleep(10000);
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	t_await_unplug(&device);
}

static void test(const char *provider)
{
	struct t_usage before = open_ledger();
	enum fate fate;

	/* Each round also shows that the device works again when it returns. */
	for (fate = STAYS; fate < FATES; fate++)
		run(provider, fate);
	if (waits_on_this_kernel(provider))
		run_waiting(provider);
	check_nothing_left(before);
}

int main(void)
{
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	t_each_provider(test);
	return 0;
}
