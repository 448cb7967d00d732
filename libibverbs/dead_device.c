// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The errors of a device that has stopped answering. A program that follows
 * rdma_device_removal(7) takes ENODEV, ENXIO and EIO to mean that its device is
 * going or coming, so the drivers' other ways of saying that become those.
 *
 * EFA's driver cannot disassociate. It fails the destroy of a QP or an MR with
 * ETIME, and later with ENODEV. The kernel keeps that object, so its CQ and PD
 * then give EBUSY. The device's removal waits for the program, which could never
 * free anything.
 */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>
#include <sys/stat.h>

#include <infiniband/cmd_write.h>

#include "ibverbs.h"

/*
 * The uverbs device leaves sysfs when a removal starts. Another device may take
 * its number at once, so look for it under this one's parent. A rename or a
 * chroot hides the parent too, and is no evidence. The subsystem link goes
 * before the class entry that a monitor watches; the directory goes after it.
 */
static bool is_being_removed(struct ibv_device *device)
{
	char path[sizeof(device->ibdev_path) + sizeof(device->dev_name) + 48];
	struct stat link;

	snprintf(path, sizeof(path), "%s/device/infiniband_verbs/%s/subsystem",
		 device->ibdev_path, device->dev_name);
	return lstat(path, &link) && errno == ENOENT &&
	       !access(device->ibdev_path, F_OK);
}

static bool is_mlx5(struct ibv_device *device)
{
	struct verbs_sysfs_dev *sysfs_dev = verbs_get_device(device)->sysfs;

	return sysfs_dev && sysfs_dev->driver_id == RDMA_DRIVER_MLX5;
}

static bool sysfs_is_visible(void)
{
	return !access(ibv_get_sysfs_path(), F_OK);
}

/* Takes a failed command's error from errno; sets and returns the one to use. */
int verbs_command_failed(struct ibv_context *context)
{
	struct verbs_ex_private *priv = get_priv(context);
	int error = errno;

	if (error == ETIME || error == ENODEV) {
		if (verbs_survive_removal && priv->driver_id == RDMA_DRIVER_EFA &&
		    is_being_removed(context->device)) {
			atomic_store(&priv->dead, true);
			error = EIO;
		}
	} else if (error == EBUSY && atomic_load(&priv->dead)) {
		/*
		 * The user is an object that the program has freed. Had it been
		 * another, the record of objects would have refused first.
		 */
		error = EIO;
	} else if (error == ENOLINK && verbs_survive_removal &&
		   is_mlx5(context->device)) {
		/* mlx5_core aborts each command while it resets the firmware. */
		error = EIO;
	} else if (error == EPERM && verbs_survive_removal &&
		   access(context->device->dev_path, F_OK) && sysfs_is_visible()) {
		/* Linux 7 denies raw access to a context that is disassociated. */
		error = EIO;
	}
	errno = error;
	return error;
}

/* Corrects errno after a read of the device's sysfs files. */
void verbs_sysfs_failed(struct ibv_context *context)
{
	int error = verbs_command_failed(context);

	errno = verbs_survive_removal && verbs_context_gone(context) ? EIO : error;
}

/*
 * Corrects errno. A removal takes the device's node, which gives ENOENT; so does
 * a chroot, which hides sysfs too. mlx5_ib gives EAGAIN until its probe has
 * ended, and from a firmware fault on.
 */
void verbs_open_failed(struct ibv_device *device)
{
	if (!verbs_survive_removal)
		return;
	if ((errno == ENOENT && sysfs_is_visible()) ||
	    (errno == EAGAIN && is_mlx5(device)))
		errno = ENODEV;
}
