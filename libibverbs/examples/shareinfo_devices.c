// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which device a held node belongs to, and which removals are under way.
 *
 * The kernel removes a device from RDMA netlink first, so ibv_get_device_list()
 * is of no use here. Then the uverbs entry and the node go, and their number is
 * free for another device. Then the kernel waits for the holders, if the driver
 * cannot disassociate them. The entry in class/infiniband goes last.
 */
#define _GNU_SOURCE
#include <config.h>

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include <infiniband/driver.h>
#include <util/rdma_nl.h>

#include "shareinfo.h"

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* Returns false if sysfs has no such class. */
static bool read_class(const char *class, struct devices *devices,
		       void (*add)(const char *dir, const char *name, struct devices *devices))
{
	struct dirent **entries;
	char dir[PATH_MAX];
	int i, count;

	snprintf(dir, sizeof(dir), "%s/class/%s", ibv_get_sysfs_path(), class);
	count = scandir(dir, &entries, is_visible, versionsort);
	if (count < 0)
		return false;
	for (i = 0; i < count; i++) {
		add(dir, entries[i]->d_name, devices);
		free(entries[i]);
	}
	free(entries);
	return true;
}

static void add_device(const char *dir, const char *name, struct devices *devices)
{
	struct device device = {};
	char path[PATH_MAX];

	if (sscanf(name, "uverbs%u", &device.number) != 1)
		return;
	snprintf(path, sizeof(path), "uverbs%u/ibdev", device.number);
	if (ibv_read_sysfs_file(dir, path, device.name, sizeof(device.name)) < 0)
		device.name[0] = '\0';
	snprintf(path, sizeof(path), RDMA_CDEV_DIR "/uverbs%u", device.number);
	if (stat(path, &device.node))
		device.node = (struct stat){};
	append(devices, device);
}

static void add_removal(const char *dir, const char *name, struct devices *devices)
{
	struct removal removal = { .reached_holders = true };
	const struct device *device;

	snprintf(removal.name, sizeof(removal.name), "%.*s", IBV_SYSFS_NAME_MAX - 1, name);
	for_each(device, devices)
		if (!strcmp(device->name, name))
			removal.reached_holders = false;
	append(&devices->removals, removal);
}

static int drop_registered(struct nl_msg *msg, void *data)
{
	struct nlattr *attrs[RDMA_NLDEV_ATTR_MAX];
	struct devices *devices = data;
	struct removal *removal;

	if (nlmsg_parse(nlmsg_hdr(msg), 0, attrs, RDMA_NLDEV_ATTR_MAX - 1, rdmanl_policy) < 0 ||
	    !attrs[RDMA_NLDEV_ATTR_DEV_NAME])
		return NLE_PARSE_ERR;
	for_each(removal, &devices->removals)
		if (!strcmp(removal->name, nla_get_string(attrs[RDMA_NLDEV_ATTR_DEV_NAME]))) {
			*removal = devices->removals.list[--devices->removals.count];
			break;
		}
	return NL_OK;
}

/* They are the devices that sysfs has and netlink lacks. */
static void find_removals(struct devices *devices)
{
	struct nl_sock *nl;

	read_class("infiniband", devices, add_removal);
	if (!devices->removals.count)
		return;
	nl = rdmanl_socket_alloc();
	if (!nl || rdmanl_get_devices(nl, drop_registered, devices))
		devices->removals.count = 0;
	if (nl)
		nl_socket_free(nl);
}

/* A deleted node beside the device's own is that of an earlier or later device. */
static bool is_node_of(const struct device *device, const struct hold *hold)
{
	if (hold->number != device->number)
		return false;
	if (hold->node.st_nlink || hold->node.st_dev != device->node.st_dev)
		return true;
	return device->removed && (device->node.st_nlink || same_node(&hold->node, &device->node));
}

static int device_of(const struct hold *hold, struct devices *devices)
{
	struct device unlisted = {
		.number = hold->number,
		.node = hold->node,
		.removed = !devices->no_sysfs || !hold->node.st_nlink,
	};
	struct device *device;

	for_each(device, devices) {
		if (!is_node_of(device, hold))
			continue;
		/* Only a deleted node tells this device from others of its number. */
		if (device->removed && device->node.st_nlink)
			device->node = hold->node;
		return device - devices->list;
	}
	append(devices, unlisted);
	return devices->count - 1;
}

void find_devices(struct holds *holds, struct devices *devices)
{
	struct hold *hold;

	*devices = (struct devices){};
	devices->no_sysfs = !read_class("infiniband_verbs", devices, add_device) && holds->count;
	find_removals(devices);
	for_each(hold, holds)
		hold->device = hold->kind == HOLD_EVENTS ? -1 : device_of(hold, devices);
}
