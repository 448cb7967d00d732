// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Makes uverbs commands fail, by standing in for ioctl() and write().
 *
 * Current kernels let a destroy succeed on a disassociated device; older ones
 * answer every command with EIO. Whether a device is disassociated is asked of
 * the real kernel, with a query that changes nothing.
 */
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/mlx5_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include "helpers.h"

#define UVERBS_MAJOR 231

#ifdef T_PRELOAD
static atomic_bool old_kernel = true;
#else
static atomic_bool old_kernel;
#endif
static __thread int fail_skip, fail_error;

void t_inject_eio(bool on)
{
	old_kernel = on;
}

void t_fail_command(int skip, int error)
{
	fail_skip = skip;
	fail_error = error;
}

static bool staged_failure(void)
{
	if (!fail_error || fail_skip--)
		return false;
	errno = fail_error;
	fail_error = 0;
	return true;
}

static bool gone_by_ioctl(int fd, uint32_t driver_id)
{
	struct ib_uverbs_query_device_resp resp;
	struct ib_uverbs_attr attrs[] = {
		{ .attr_id = UVERBS_ATTR_WRITE_CMD, .len = 8,
		  .data = IB_USER_VERBS_CMD_QUERY_DEVICE },
		{ .attr_id = UVERBS_ATTR_CORE_IN, .len = 8,
		  .data = (uintptr_t)&resp },
		{ .attr_id = UVERBS_ATTR_CORE_OUT, .len = sizeof(resp),
		  .data = (uintptr_t)&resp },
	};
	uint64_t buffer[(sizeof(struct ib_uverbs_ioctl_hdr) + sizeof(attrs)) / 8];
	struct ib_uverbs_ioctl_hdr hdr = {
		.length = sizeof(buffer),
		.object_id = UVERBS_OBJECT_DEVICE,
		.method_id = UVERBS_METHOD_INVOKE_WRITE,
		.num_attrs = T_COUNT(attrs),
		.driver_id = driver_id,
	};

	memcpy(buffer, &hdr, sizeof(hdr));
	memcpy((char *)buffer + sizeof(hdr), attrs, sizeof(attrs));
	return syscall(SYS_ioctl, fd, RDMA_VERBS_IOCTL, buffer) && errno == EIO;
}

static bool gone_by_write(int fd)
{
	struct ib_uverbs_query_device_resp resp;
	struct {
		struct ib_uverbs_cmd_hdr hdr;
		uint64_t response;
	} cmd = {
		{ IB_USER_VERBS_CMD_QUERY_DEVICE, sizeof(cmd) / 4,
		  sizeof(resp) / 4 },
		(uintptr_t)&resp,
	};

	return syscall(SYS_write, fd, &cmd, sizeof(cmd)) < 0 && errno == EIO;
}

/* No kernel refuses this, and upstream's mlx5 asserts so. */
static bool frees_uar(const struct ib_uverbs_ioctl_hdr *hdr)
{
	return hdr->driver_id == RDMA_DRIVER_MLX5 && hdr->object_id == MLX5_IB_OBJECT_UAR &&
	       hdr->method_id == MLX5_IB_METHOD_UAR_OBJ_DESTROY;
}

int (*t_before_command)(int object, int method);

int ioctl(int fd, unsigned long request, ...)
{
	struct ib_uverbs_ioctl_hdr *hdr;
	va_list args;

	va_start(args, request);
	hdr = va_arg(args, void *);
	va_end(args);

	if (request == RDMA_VERBS_IOCTL && t_before_command &&
	    t_before_command(hdr->object_id, hdr->method_id))
		return -1;
	if (request == RDMA_VERBS_IOCTL &&
	    ((!frees_uar(hdr) && staged_failure()) ||
	     (old_kernel && gone_by_ioctl(fd, hdr->driver_id))))
		return -1;
	return syscall(SYS_ioctl, fd, request, hdr);
}

/* glibc's write(), which is a cancellation point, as the bare call is not */
ssize_t __write(int fd, const void *data, size_t size);

__thread t_hook t_after_write;

ssize_t write(int fd, const void *data, size_t size)
{
	t_hook after = t_after_write;
	struct stat file;
	ssize_t ret;

	if ((old_kernel || fail_error) && !fstat(fd, &file) &&
	    S_ISCHR(file.st_mode) && major(file.st_rdev) == UVERBS_MAJOR &&
	    (staged_failure() || (old_kernel && gone_by_write(fd))))
		return -1;
	t_after_write = NULL;
	ret = __write(fd, data, size);
	if (after)
		after();
	return ret;
}
