// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * ibv_import_pd(context, fd, handle)
 */
#include <errno.h>
#include <unistd.h>
#include <sys/stat.h>

#include "share.h"

struct import {
	/* The caller's, or the one whose companion the caller's is */
	struct ibv_context *outer;
	int fd;
	uint32_t handle;
	/* Where the PD goes, and whether it is not on fd's open file yet */
	struct ibv_context *target;
	bool foreign;
	/* A companion that this import opened */
	struct ibv_context *opened;
	struct ibv_pd *pd;
};

int ibv_is_pd_import_supported(struct ibv_context *context)
{
	DECLARE_COMMAND_BUFFER(cmdb, UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, 0);

	/* This is the youngest of the methods that sharing needs */
	return get_sharing(context) &&
	       execute_ioctl(context, cmdb) != EPROTONOSUPPORT;
}

static int probe(struct ibv_context *context, int fd, uint32_t handle)
{
	struct verbs_context view;

	return verbs_probe_pd(verbs_view(&view, context, fd), handle);
}

static int check_arguments(struct ibv_context *context, int fd, uint32_t handle)
{
	struct stat ours, theirs;
	int ret;

	if (!context)
		return EINVAL;
	if (fstat(fd, &theirs))
		return errno;
	if (!get_sharing(context))
		return EOPNOTSUPP;
	if (fstat(context->cmd_fd, &ours))
		return errno;
	if (!S_ISCHR(theirs.st_mode) || theirs.st_rdev != ours.st_rdev)
		return EINVAL;

	/* Not the PD itself: a lookup would make its dealloc fail with EBUSY */
	ret = probe(context, fd, SHARE_NUM_PDS);
	if (ret && ret != ENOENT)
		return ret;
	/* A new device may have taken the numbers of a removed one */
	if (theirs.st_ino != ours.st_ino && verbs_context_gone(context))
		return EIO;
	return handle < SHARE_NUM_PDS ? 0 : ENOENT;
}

static int choose_target(struct import *import, struct ibv_context *context)
{
	struct verbs_sharing *companion;

	import->outer = get_objects(context)->outer ?: context;
	import->target = import->outer;
	if (verbs_share_same_context(import->outer->cmd_fd, import->fd))
		return 0;

	list_for_each(&get_sharing(import->outer)->companions, companion,
		      companion_entry) {
		import->target = companion->context;
		if (verbs_share_same_context(import->target->cmd_fd, import->fd))
			return 0;
	}

	import->foreign = true;
	import->target = context;
	if (verbs_context_idle(context) && !get_objects(context)->owned)
		return 0;

	import->opened = verbs_open_device(context->device, NULL);
	if (!import->opened)
		return errno ?: ENOMEM;
	import->target = import->opened;
	verbs_context_own(import->target, NULL);
	get_objects(import->target)->outer = import->outer;
	return get_sharing(import->target) ? 0 : ENOMEM;
}

/* Join share's kernel context, and keep the old share if that fails. */
static int join(struct import *import, struct verbs_share *share)
{
	struct verbs_sharing *sharing = get_sharing(import->target);
	struct verbs_share *old = sharing->share;
	int ret;

	/* The provider is about to destroy what it has in the old context */
	if (old && old != share)
		verbs_ledger_disown(old);
	sharing->share = share;
	ret = verbs_join_context(import->target, import->fd);
	if (ret) {
		sharing->share = old;
		return ret;
	}
	share->cmd_fd = import->target->cmd_fd;
	/* The async fd is a new one */
	share->present = false;
	if (old && old != share)
		verbs_share_close(old);
	return 0;
}

/* Before the join, so that a failure here changes nothing. */
static int make_pd(struct import *import)
{
	struct ibv_context *target = import->target;
	int cmd_fd = target->cmd_fd;

	if (import->foreign)
		target->cmd_fd = import->fd;
	import->pd = get_ops(target)->import_pd(target, import->handle);
	if (import->foreign)
		target->cmd_fd = cmd_fd;
	return import->pd ? 0 : errno;
}

/* The caller has SHARE_MUTEX and a hold on the PD. */
static int import_held(struct import *import, struct verbs_share *share)
{
	struct ibv_context *target = import->target;
	bool joining = import->foreign ||
		       get_sharing(target)->generation != verbs_share_generation;
	int async_fds = verbs_ledger_check(share);
	int ret = make_pd(import);

	/* A creator's objects are in no ledger: they are meant to outlive it */
	if (!ret && !share->slot && (joining || get_priv(target)->imported)) {
		ret = verbs_ledger_enrol(share);
		async_fds += !ret;
	}
	if (!ret && joining) {
		ret = join(import, share);
		async_fds += !ret;
	}
	verbs_ledger_expect(share, async_fds);
	if (ret)
		return ret;

	verbs_share_adopt_import(import->pd);
	if (import->opened)
		list_add(&get_sharing(import->outer)->companions,
			 &get_sharing(target)->companion_entry);
	return 0;
}

static int import_into_target(struct import *import)
{
	struct verbs_share *share;
	int ret;

	if (import->foreign)
		share = verbs_share_open(import->target, import->fd, false);
	else
		share = verbs_share_attach(import->target, false);
	if (!share && errno == EOPNOTSUPP)
		return probe(import->target, import->fd, import->handle) ?:
		       EOPNOTSUPP;
	if (!share)
		return errno;

	ret = verbs_share_enter(share);
	if (!ret) {
		ret = verbs_share_hold_import(share, import->handle);
		if (!ret) {
			ret = import_held(import, share);
			if (ret)
				verbs_share_release(share, SHARE_IMPORTER,
						    import->handle);
		}
		verbs_share_exit(share);
	}
	if (get_sharing(import->target)->share != share)
		verbs_share_close(share);
	return ret;
}

struct ibv_pd *ibv_import_pd_fd(struct ibv_context *context, int fd,
				uint32_t pd_handle)
{
	struct import import = { .fd = fd, .handle = pd_handle };
	int ret = check_arguments(context, fd, pd_handle);

	if (!ret) {
		pthread_mutex_lock(&verbs_share_lock);
		ret = choose_target(&import, context) ?:
		      import_into_target(&import);
		pthread_mutex_unlock(&verbs_share_lock);
	}
	if (ret) {
		if (import.pd)
			ibv_unimport_pd(import.pd);
		if (import.opened)
			ibv_close_device(import.opened);
		errno = ret;
		return NULL;
	}
	/* Each one keeps some exporter's kernel context alive */
	if (import.opened && import.outer == context)
		verbs_close_companions(context, true);
	return import.pd;
}
