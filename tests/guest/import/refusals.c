// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a bad import gives an errno and changes nothing
 * Cases: rxe siw
 * Needs: series
 * Topic: sharing
 */
#undef _FORTIFY_SOURCE
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>

#include "holder.h"

static struct ibv_context *context;

static void refused(int fd, uint32_t handle, int error)
{
	struct t_usage before = t_usage();

	errno = 0;
	T_CHECK(!ibv_import_pd(context, fd, handle));
	T_EQUAL(errno, error);
	T_EQUAL(t_usage().fds, before.fds);
	/* It is still on its own kernel context, which has no PD */
	T_EQUAL(t_count_handles(context->cmd_fd, UVERBS_OBJECT_PD), 0);
}

static void set_tag(int fd, int length)
{
	struct flock lock = { F_WRLCK, SEEK_SET, (1 << 27) - length, length };

	T_OK(fcntl(fd, F_OFD_SETLK, &lock));
}

/* Gives the context of a creator that has shared a tag of another version. */
static void retag(struct ibv_pd *pd, int version)
{
	int fd = pd->context->cmd_fd;
	struct flock lock = { .l_type = F_UNLCK };

	T_OK(ibv_dealloc_pd(T_CHECK(ibv_import_pd(pd->context, fd, pd->handle))));
	T_OK(fcntl(fd, F_OFD_SETLK, &lock));
	T_OK(fcntl(fd, F_SETSIG, 1));
	set_tag(fd, version);
}

/* Stock libibverbs opens the node without O_SYNC, and version 2 with O_DSYNC. */
static int hidden_flags;

int open(const char *path, int flags, ...)
{
	return openat(AT_FDCWD, path, flags & ~hidden_flags, 0600);
}

static struct ibv_context *open_without(const char *name, int flags)
{
	struct ibv_context *opened;

	hidden_flags = flags;
	opened = t_open(name);
	hidden_flags = 0;
	T_CHECK(!(fcntl(opened->cmd_fd, F_GETFL) & flags));
	return opened;
}

/* Each command of an import fails in turn, and so does each new fd. */
static void short_of_resources(void)
{
	struct rlimit limit, low;
	struct ibv_pd *pd = NULL;
	int step;

	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	low = limit;
	for (low.rlim_cur = 3; !pd; low.rlim_cur++) {
		T_OK(setrlimit(RLIMIT_NOFILE, &low));
		pd = ibv_import_pd(context, t_me.fd, t_me.handle);
		T_CHECK(pd || errno == EMFILE);
		T_OK(setrlimit(RLIMIT_NOFILE, &limit));
		T_EQUAL(t_count_handles(context->cmd_fd, UVERBS_OBJECT_PD), !!pd);
	}
	T_OK(ibv_dealloc_pd(pd));

	for (step = 0; step < 8; step++) {
		T_OK(ibv_close_device(context));
		context = t_open(t_me.device);
		t_fail_command(step, ENOMEM);
		pd = ibv_import_pd(context, t_me.fd, t_me.handle);
		t_fail_command(0, 0);
		T_CHECK(pd || errno == ENOMEM);
		T_EQUAL(t_count_handles(context->cmd_fd, UVERBS_OBJECT_PD), !!pd);
		if (pd)
			T_OK(ibv_dealloc_pd(pd));
	}
}

int main(int argc, char *argv[])
{
	struct t_usage before = t_usage();
	struct t_device device = t_plug(argv[1], 0), second = t_plug(argv[1], 1);
	struct ibv_context *other = t_open(second.name);
	struct ibv_pd *other_pd = T_CHECK(ibv_alloc_pd(other)), *gone;
	char path[64];
	uint32_t handle;
	int fd;

	strcpy(t_me.device, device.name);
	t_export(0);
	t_make_objects(0);
	context = t_open(device.name);

	T_ERRNO(ibv_import_pd(NULL, t_me.fd, t_me.handle), NULL, EINVAL);
	T_EQUAL(ibv_is_pd_import_supported(NULL), 0);
	refused(-1, t_me.handle, EBADF);
	refused(INT_MAX, t_me.handle, EBADF);
	refused(STDOUT_FILENO, t_me.handle, EINVAL);
	refused(t_me.context->async_fd, t_me.handle, EINVAL);
	refused(other->cmd_fd, other_pd->handle, EINVAL);
	refused(t_me.fd, t_me.cq->handle, ENOENT);
	refused(t_me.fd, 1000, ENOENT);
	refused(t_me.fd, UINT32_MAX, ENOENT);
	gone = T_CHECK(ibv_alloc_pd(t_me.context));
	handle = gone->handle;
	T_OK(ibv_dealloc_pd(gone));
	refused(t_me.fd, handle, ENOENT);

	/* The device node, with no context on it */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", t_me.fd);
	fd = open(path, O_RDWR);
	refused(fd, t_me.handle, ENOENT);
	T_ERRNO(ibv_import_device(fd), NULL, EINVAL);
	/* Upstream's mlx5 has closed it. */
	T_EQUAL(close(fd), device.connectx ? -1 : 0);

	T_OK(ibv_dealloc_pd(other_pd));
	T_OK(ibv_close_device(other));
	other = t_open(device.name);
	other_pd = T_CHECK(ibv_alloc_pd(other));
	retag(other_pd, 4);
	refused(other->cmd_fd, other_pd->handle, EPROTO);
	T_OK(ibv_dealloc_pd(other_pd));
	T_OK(ibv_close_device(other));

	other = open_without(device.name, (O_SYNC & ~O_DSYNC) | O_APPEND);
	other_pd = T_CHECK(ibv_alloc_pd(other));
	refused(other->cmd_fd, other_pd->handle, EPROTO);
	T_OK(ibv_dealloc_pd(other_pd));
	T_OK(ibv_close_device(other));

	other = open_without(device.name, O_SYNC | O_APPEND);
	other_pd = T_CHECK(ibv_alloc_pd(other));
	refused(other->cmd_fd, other_pd->handle, EOPNOTSUPP);
	/* A creator of version 1 has no flag either, but a tag */
	set_tag(other->cmd_fd, 1 | 77 << 8);
	refused(other->cmd_fd, other_pd->handle, EPROTO);
	T_OK(ibv_dealloc_pd(other_pd));
	T_OK(ibv_close_device(other));

	short_of_resources();
	T_OK(ibv_close_device(context));
	t_destroy_objects(0);

	/* The device comes back under the same numbers */
	t_unplug(&device);
	T_ERRNO(ibv_import_pd(t_me.context, t_me.fd, t_me.handle), NULL, EIO);
	t_replug(&device);
	context = t_open(device.name);
	errno = 0;
	T_CHECK(!ibv_import_pd(context, t_me.fd, t_me.handle));
	T_CHECK(errno == EIO || errno == EINVAL);
	other_pd = T_CHECK(ibv_alloc_pd(context));
	T_OK(t_dealloc(0));
	T_CHECK(!ibv_import_pd(t_me.context, context->cmd_fd, other_pd->handle));
	T_CHECK(errno == EIO || errno == EINVAL);

	T_OK(ibv_dealloc_pd(other_pd));
	T_OK(ibv_close_device(context));
	T_OK(t_close(0));
	T_OK(close(t_me.fd));
	t_check_usage(before);
	return 0;
}
