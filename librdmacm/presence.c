// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Whether a device is still there, without a rescan.
 *
 * The uverbs entry leaves sysfs before a driver that cannot disassociate starts
 * to wait for us, and a device that returns gets another inode.
 */
#include <config.h>

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include <infiniband/driver.h>
#include <infiniband/lifetime.h>

#include "presence.h"

/* Returns 0 if the device cannot be followed, or is not to be. */
ino_t ucma_sysfs_ino(struct ibv_device *device)
{
	struct stat st;

	if (!verbs_removal_requested() || stat(device->dev_path, &st))
		return 0;
	return st.st_ino;
}

/* A process that can no longer see sysfs, as after chroot(), has lost nothing. */
bool ucma_surely_removed(struct ibv_device *device, ino_t sysfs_ino)
{
	char path[sizeof(device->dev_path)];
	struct stat st;

	if (!sysfs_ino)
		return false;
	if (!stat(device->dev_path, &st))
		return st.st_ino != sysfs_ino;
	memcpy(path, device->dev_path, sizeof(path));
	return errno == ENOENT && !stat(dirname(path), &st);
}
