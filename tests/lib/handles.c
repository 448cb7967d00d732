// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Asks the kernel what a context holds, without the library under test. */
#include <sys/syscall.h>
#include <sys/ioctl.h>

#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "sharing.h"

#define MOST_HANDLES 2048

static int list_handles(int cmd_fd, int type, uint32_t *handles)
{
	static uint32_t driver;
	uint32_t total = 0;
	struct ib_uverbs_attr attrs[] = {
		{ .attr_id = UVERBS_ATTR_INFO_OBJECT_ID, .len = 8, .data = type },
		{ .attr_id = UVERBS_ATTR_INFO_TOTAL_HANDLES, .len = sizeof(total),
		  .data = (uintptr_t)&total },
		{ .attr_id = UVERBS_ATTR_INFO_HANDLES_LIST,
		  .len = MOST_HANDLES * sizeof(*handles),
		  .data = (uintptr_t)handles },
	};
	uint64_t buffer[(sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attrs)) / 8];
	struct ib_uverbs_ioctl_hdr hdr = {
		.length = sizeof(buffer),
		.object_id = UVERBS_OBJECT_DEVICE,
		.method_id = UVERBS_METHOD_INFO_HANDLES,
		.num_attrs = T_COUNT(attrs),
	};
	int tries;

	/* The kernel refuses any driver id but the device's */
	for (tries = 0; tries < 32; tries++, driver = (driver + 1) % 32) {
		hdr.driver_id = driver;
		memcpy(buffer, &hdr, sizeof(hdr));
		memcpy((char *)buffer + sizeof(hdr), attrs, sizeof(attrs));
		if (!syscall(SYS_ioctl, cmd_fd, RDMA_VERBS_IOCTL, buffer)) {
			T_CHECK(total < MOST_HANDLES);
			return total;
		}
	}
	T_FAIL("cannot list handles of type %d: %s", type, strerror(errno));
}

int t_count_handles(int cmd_fd, int type)
{
	uint32_t handles[MOST_HANDLES];

	return list_handles(cmd_fd, type, handles);
}

int t_count_uars(int cmd_fd)
{
	return getenv("T_FOR_RXE") ? t_count_handles(cmd_fd, MLX5_IB_OBJECT_UAR) : 0;
}

bool t_has_handle(int cmd_fd, int type, uint32_t handle)
{
	uint32_t handles[MOST_HANDLES];
	int count = list_handles(cmd_fd, type, handles);

	while (count--)
		if (handles[count] == handle)
			return true;
	return false;
}
