// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on the real efa driver, objects can be made, shared and freed,
 *   also while an unbind waits for them, and on a device that is dead
 * Cases: teardown import unbind dead dead-unset
 * Needs: series
 */
#include <poll.h>
#include <sys/wait.h>

#include "holder.h"
#include "objects.h"

static struct t_device device;
static struct t_objects objects;

static int count(const char *kind)
{
	return t_count_in(T_CHECK(fopen("/proc/nitro", "re")), kind);
}

/* The doorbell that the process rings must be the one that its QP has. */
static void post(void)
{
	int rung = count("rung");
	struct ibv_wc wc;

	T_OK(t_post_recv(&objects, 1));
	T_OK(t_post_send(&objects, 1));
	T_EQUAL(count("rung"), rung + 1);
	T_OK(ibv_req_notify_cq(objects.of[T_CQ], 0));
	T_EQUAL(ibv_poll_cq(objects.of[T_CQ], 1, &wc), 0);
}

static void free_all(void)
{
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
}

static void teardown(void)
{
	struct ibv_cq *polled;

	objects = t_create_all("efa", device.name);
	T_EQUAL(count("uar") + count("pd") + count("mr") + count("ah") + count("cq"), 5);
	T_EQUAL(count("qp"), 2);
	post();

	/* Without a channel it gets no doorbell. */
	polled = T_CHECK(ibv_create_cq(objects.context, 1, NULL, NULL, 0));
	T_EQUAL(ibv_req_notify_cq(polled, 0), EOPNOTSUPP);
	T_OK(ibv_destroy_cq(polled));
	free_all();
	T_OK(t_pinned_kib());
}

static long work_on_import(long unused)
{
	enum t_kind kind;

	T_OK(t_import(0));
	objects = (struct t_objects){ "efa", t_me.pd->context, { t_me.pd } };
	for (kind = T_PD + 1; kind <= T_QP; kind++)
		T_CHECK(t_create(&objects, kind));
	T_CHECK(t_create(&objects, T_AH));
	t_make_ready(&objects);
	post();
	return 0;
}

static long leave(long unused)
{
	free_all();
	return 0;
}

static void import(void)
{
	struct t_agent killed, last;

	strcpy(t_me.device, device.name);
	t_export(0);
	killed = t_agent_start();
	last = t_agent_start();
	t_call(&killed, work_on_import, 0);
	t_call(&last, work_on_import, 0);
	/* Each importer has given up its own kernel context, and so its UAR. */
	T_EQUAL(count("uar"), 1);
	T_EQUAL(count("pd"), 1);
	T_EQUAL(count("qp"), 2);

	t_agent_kill(&killed);
	T_OK(ibv_reclaim(t_me.context));
	T_EQUAL(count("qp"), 1);
	T_EQUAL(count("mr") + count("cq"), 2);

	T_OK(t_dealloc(0));
	T_EQUAL(count("pd"), 1);
	t_call(&last, leave, 0);
	T_EQUAL(count("pd"), 0);
	t_agent_stop(&last);
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
}

static void expect(struct ibv_device_monitor *monitor, int type)
{
	struct ibv_device_event event;

	T_OK(ibv_get_device_event(monitor, &event));
	T_EQUAL(event.event_type, type);
}

static struct ibv_device_monitor *watch(void)
{
	struct ibv_device_monitor *monitor = T_CHECK(ibv_create_device_monitor());

	expect(monitor, IBV_DEVICE_EVENT_ADDED);
	return monitor;
}

static void start_removal(struct ibv_device_monitor *monitor)
{
	t_unplug(&device);
	expect(monitor, IBV_DEVICE_EVENT_REMOVED);
}

/* The device must work again when it returns. */
static void come_back(struct ibv_device_monitor *monitor)
{
	t_replug(&device);
	expect(monitor, IBV_DEVICE_EVENT_ADDED);
	T_OK(ibv_destroy_device_monitor(monitor));
	objects = t_create_all("efa", device.name);
	post();
	free_all();
}

static void unbind(void)
{
	struct ibv_device_monitor *monitor = watch();
	struct pollfd events;

	objects = t_create_all("efa", device.name);
	start_removal(monitor);
	/* Only the monitor tells, and the device works meanwhile. */
	events = (struct pollfd){ objects.context->async_fd, POLLIN };
	T_EQUAL(poll(&events, 1, 500), 0);
	post();
	t_destroy_all(&objects);
	T_EQUAL(count("all"), count("eq") + count("uar"));
	T_EQUAL(waitpid(device.unplugger, NULL, WNOHANG), 0);

	T_OK(ibv_close_device(objects.context));
	t_await_unplug(&device);
	T_OK(count("abandoned"));
	come_back(monitor);
}

static long meet_dead_device(long unused)
{
	objects = t_create_all("efa", device.name);
	T_OK(system("nitro kill"));
	/* After one time-out the driver closes its admin queue for good. */
	T_EQUAL(t_destroy(&objects, T_QP), ETIME);
	T_EQUAL(t_destroy(&objects, T_MR), ENODEV);
	return 0;
}

static long free_on_dead_device(long tolerated)
{
	T_EQUAL(t_destroy(&objects, T_CQ), EBUSY);
	T_EQUAL(t_destroy(&objects, T_MR), tolerated ? 0 : ENODEV);
	T_EQUAL(t_destroy(&objects, T_CQ), EBUSY);
	if (tolerated)
		free_all();
	else
		T_EQUAL(t_destroy(&objects, T_QP), ENODEV);
	return t_usage().device_mappings;
}

static void allow_warning(const char *function)
{
	FILE *log = T_CHECK(fopen("/dev/kmsg", "we"));

	fprintf(log, "<4>allow warnings in %s\n", function);
	T_OK(fclose(log));
}

static void dead(bool tolerated)
{
	struct t_agent user = t_agent_start();
	struct ibv_device_monitor *monitor = watch();

	t_call(&user, meet_dead_device, 0);
	start_removal(monitor);
	/* The kernel cannot destroy the QPs and the MR at the close either. */
	allow_warning("uverbs_destroy_ufile_hw");
	allow_warning("ufile_destroy_ucontext");
	allow_warning("rdma_restrack_clean");
	/* Linux 7 also keeps the AH in a cache. */
	allow_warning("efa_ah_cache_entry_free");
	T_EQUAL(!t_call(&user, free_on_dead_device, tolerated), tolerated);
	if (tolerated) {
		t_await_unplug(&device);
	} else {
		/* Only the program's end will end the wait. */
		T_EQUAL(waitpid(device.unplugger, NULL, WNOHANG), 0);
	}
	t_agent_stop(&user);
	come_back(monitor);
}

int main(int argc, char *argv[])
{
	bool set = strcmp(argv[1], "dead-unset");
	struct t_usage before = t_usage();
	int idle;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", set ? "1" : "0", 1));
	device = t_plug("nitro", 0);
	idle = count("all");
	if (!strcmp(argv[1], "teardown"))
		teardown();
	else if (!strcmp(argv[1], "import"))
		import();
	else if (!strcmp(argv[1], "unbind"))
		unbind();
	else
		dead(set);
	T_EQUAL(count("all"), idle);
	T_OK(count("faults"));
	t_check_usage(before);
	return 0;
}
