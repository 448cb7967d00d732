// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: everything can be freed on an EFA that has stopped answering,
 *   once its removal has started, and only with the variable
 * Cases: set unset
 * Needs: series
 * Topic: removal
 */
#include <sys/mount.h>

#include "objects.h"

static void stop_answering(int error)
{
	char line[16];

	snprintf(line, sizeof(line), "dead %d", error);
	t_standin_control(line);
}

static void start_removal(struct t_device *device)
{
	struct ibv_device_monitor *monitor = T_CHECK(ibv_create_device_monitor());
	struct ibv_device_event event;

	t_unplug(device);
	do {
		T_OK(ibv_get_device_event(monitor, &event));
	} while (event.event_type != IBV_DEVICE_EVENT_REMOVED);
	T_OK(ibv_destroy_device_monitor(monitor));
}

static void run(const char *provider, int error, bool tolerated)
{
	struct t_objects objects;
	struct t_device device;
	char kind[16];

	snprintf(kind, sizeof(kind), "%s-wait", provider);
	device = t_plug(kind, 0);
	objects = t_create_all(provider, device.name);
	stop_answering(error);
	T_EQUAL(t_destroy(&objects, T_QP), error);
	T_EQUAL(t_destroy(&objects, T_MR), error);
	start_removal(&device);
	T_EQUAL(t_destroy(&objects, T_CQ), EBUSY);
	if (tolerated) {
		T_OK(t_destroy(&objects, T_MR));
		T_EQUAL(t_destroy(&objects, T_CQ), EBUSY);
	} else {
		T_EQUAL(t_destroy(&objects, T_QP), error);
		stop_answering(0);
	}
	t_destroy_all(&objects);
	/* The kernel warns if a close cannot destroy what is left. */
	stop_answering(0);
	T_OK(ibv_close_device(objects.context));
	t_await_unplug(&device);
	T_EQUAL(t_standin_count("all"), 0);
}

/* Its name has left sysfs, but no removal has started. */
static void renamed(void)
{
	struct t_device device = t_plug("efa-wait", 0);
	struct t_objects objects = t_create_all("efa", device.name);
	char command[96];

	snprintf(command, sizeof(command), "rdma dev set %s name other", device.name);
	T_OK(system(command));
	stop_answering(ETIME);
	T_EQUAL(t_destroy(&objects, T_QP), ETIME);
	stop_answering(0);
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	snprintf(command, sizeof(command), "rdma dev set other name %s", device.name);
	T_OK(system(command));
	t_unplug(&device);
	t_await_unplug(&device);
}

/* A monitor can report a removal while the uverbs directory is half gone. */
static void half_gone(void)
{
	struct t_device device = t_plug("efa-wait", 0);
	struct t_objects objects = t_create_all("efa", device.name);
	char path[2 * IBV_SYSFS_PATH_MAX];

	snprintf(path, sizeof(path), "%s/device/infiniband_verbs/%s",
		 objects.context->device->ibdev_path,
		 objects.context->device->dev_name);
	T_OK(mount("none", path, "tmpfs", 0, NULL));
	stop_answering(ETIME);
	T_OK(t_destroy(&objects, T_MR));
	T_OK(umount(path));
	stop_answering(0);
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	t_unplug(&device);
	t_await_unplug(&device);
}

int main(int argc, char *argv[])
{
	bool set = !strcmp(argv[1], "set");
	struct t_usage before = t_usage();

	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", set ? "1" : "0", 1);
	run("efa", ETIME, set);
	run("efa", ENODEV, set);
	run("efa", ENOMEM, false);
	run("qedr", ETIME, false);
	renamed();
	if (set)
		half_gone();
	t_check_usage(before);
	return 0;
}
