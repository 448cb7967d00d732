// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Explaining a device that the kernel has, and that the program cannot have.
 */
#define _GNU_SOURCE
#include <config.h>

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
#include <sys/stat.h>

#include "internal.h"

/* error is that of a stat() of the node. */
void verbs_explain_no_node(const struct verbs_sysfs_dev *dev, int error)
{
	if (error == ENOENT)
		verbs_explain(PFX
			"ibv_get_device_list leaves out %s: %s/%s is missing; pass it into the container, or run udev",
			dev->ibdev_name, RDMA_CDEV_DIR, dev->sysfs_name);
	else if (error == EACCES)
		verbs_explain(PFX
			"ibv_get_device_list leaves out %s: user %u may not search %s; change that directory's mode",
			dev->ibdev_name, geteuid(), RDMA_CDEV_DIR);
}

void verbs_explain_no_uverbs(const struct verbs_sysfs_dev *dev)
{
	char path[IBV_SYSFS_PATH_MAX];
	int saved_errno = errno;

	snprintf(path, sizeof(path), "%s/class/infiniband_verbs", ibv_get_sysfs_path());
	if (access(path, F_OK) && errno == ENOENT)
		verbs_explain(PFX
			"ibv_get_device_list leaves out %s: %s is missing; mount sysfs, and run modprobe ib_uverbs",
			dev->ibdev_name, path);
	errno = saved_errno;
}

/* errno is that of the node's open(). */
void verbs_explain_open(struct ibv_device *device)
{
	char path[sizeof(RDMA_CDEV_DIR "/") + sizeof(device->dev_name)];
	int error = errno;
	struct stat node;
	bool permitted;

	snprintf(path, sizeof(path), RDMA_CDEV_DIR "/%s", device->dev_name);
	if ((error == EACCES || error == EPERM) && !stat(path, &node)) {
		permitted = !faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS) ||
			    errno != EACCES;
		if (!permitted)
			verbs_explain(PFX
				"ibv_open_device of %s failed: %s has mode %03o and owner %u:%u; let user %u read and write it",
				device->name, path, node.st_mode & 0777,
				node.st_uid, node.st_gid, geteuid());
		else
			verbs_explain(PFX
				"ibv_open_device of %s failed: %s is denied, though not by its mode; allow it in the device cgroup, mount options or sandbox",
				device->name, path);
	}
	errno = error;
}
