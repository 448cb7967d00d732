// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * ibv_import_pd(context, fd, handle)
 */
#include <errno.h>
#include <sys/stat.h>

#include "context.h"

struct import {
	int fd;
	uint32_t handle;
	/* Where the PD goes, and whether that is still on another open file */
	struct ibv_context *target;
	bool foreign;
	/* The target is a companion that this import opened */
	bool opened;
	struct ibv_pd *pd;
};

int ibv_is_pd_import_supported(struct ibv_context *context)
{
	DECLARE_COMMAND_BUFFER(cmdb, UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, 0);
	struct verbs_range byte = verbs_byte(VERBS_LOCK_SCRATCH + verbs_nonce());

	/* This is the youngest of the methods that sharing needs */
	if (!context || !get_sharing(context)->ops || !verbs_epoch_sees_forks() ||
	    execute_ioctl(context, cmdb) == EPROTONOSUPPORT)
		return 0;
	/* A security policy may deny locks */
	return !verbs_lock(context->cmd_fd, F_RDLCK, byte) &&
	       !verbs_lock(context->cmd_fd, F_UNLCK, byte);
}

static int check_arguments(struct ibv_context *context, int fd, uint32_t handle)
{
	struct stat ours, theirs;

	if (fstat(fd, &theirs))
		return errno;
	if (!get_sharing(context)->ops)
		return EOPNOTSUPP;
	/* The caller means the parent's file, and its handle would fit ours too */
	if (fd == context->cmd_fd && get_sharing(context)->reopener == verbs_epoch())
		return ESTALE;
	if (fstat(context->cmd_fd, &ours))
		return errno;
	if (!S_ISCHR(theirs.st_mode) || theirs.st_rdev != ours.st_rdev)
		return EINVAL;
	/* A new device may have taken the numbers of a removed one */
	if (theirs.st_ino != ours.st_ino && verbs_context_gone(context))
		return EIO;
	return handle < SHARE_NUM_PDS ? 0 : ENOENT;
}

static int choose_target(struct import *import, struct ibv_context *context,
			 struct ibv_context *outer)
{
	struct ibv_context *next = get_sharing(outer)->companions;

	import->target = outer;
	while (!verbs_same_open_file(import->target->cmd_fd, import->fd)) {
		if (!next) {
			import->foreign = true;
			break;
		}
		import->target = next;
		next = get_sharing(next)->next_companion;
	}
	if (!import->foreign)
		return 0;

	import->target = context;
	if (verbs_context_idle(context) && !get_counts(context)->owned)
		return 0;
	import->target = verbs_open_device(context->device, NULL);
	if (!import->target)
		return errno ?: ENOMEM;
	import->opened = true;
	verbs_context_own(import->target, NULL);
	get_counts(import->target)->outer = outer;
	return get_sharing(import->target)->ops ? 0 : EOPNOTSUPP;
}

/* The part that needs the turn. The hold comes first, to survive the reclaim. */
static int hold_pd(struct verbs_share *share, uint32_t handle, bool enrol,
		   struct verbs_hold **hold)
{
	int ret = verbs_share_lease(share) ?: verbs_lease_guard_forks() ?:
		  verbs_turn_take(share);

	if (ret)
		return ret;
	ret = verbs_hold_take(share, SHARE_IMPORTED, handle, hold) ?:
	      verbs_check_pd(share->context, handle);
	if (!ret)
		verbs_share_reclaim(share);
	if (!ret && enrol && !atomic_load(&share->slot))
		ret = verbs_ledger_enrol(share);
	verbs_turn_give(share);
	return ret;
}

/* The target's share and cmd_fd are those of the PD's kernel context. */
static int import_there(struct import *import, int old_fd)
{
	struct ibv_context *target = import->target;
	bool joining = import->foreign || verbs_context_inherited(target);
	struct verbs_hold *hold = NULL;
	struct verbs_record *record;
	struct verbs_share *share;
	int ret = verbs_records_start(target);

	/* So that a bad handle does not make the context shared */
	if (!ret && !verbs_is_shared(target))
		ret = verbs_check_pd(target, import->handle);
	share = ret ? NULL : verbs_share_attach(target);
	if (!share)
		return ret ?: errno;

	/* A creator's objects are in no ledger: they are meant to outlive it */
	ret = hold_pd(share, import->handle,
		      joining || get_priv(target)->imported, &hold);
	if (!ret) {
		import->pd = get_ops(target)->import_pd(target, import->handle);
		ret = import->pd ? 0 : errno;
	}
	if (!ret && joining)
		ret = verbs_join_context(target, old_fd);
	if (ret) {
		if (hold)
			verbs_hold_drop(share, hold);
		return ret;
	}

	record = verbs_record_find(target, import->pd);
	record->hold = hold;
	record->epoch = verbs_epoch();
	return 0;
}

/* Nobody else uses a foreign target, so it can try the other file out. */
static int import_foreign(struct import *import)
{
	struct ibv_context *target = import->target;
	struct verbs_sharing *sharing = get_sharing(target);
	struct verbs_share *old = get_share(target), *unused;
	int old_fd = target->cmd_fd, ret;

	/* The join destroys what the provider has listed in the old context */
	if (verbs_enrolled(target))
		share_mark(old, share_entries(old->id, atomic_load(&old->slot)), false);

	atomic_store(&sharing->share, NULL);
	target->cmd_fd = import->fd;
	ret = import_there(import, old_fd);
	target->cmd_fd = old_fd;

	unused = ret ? get_share(target) : old;
	if (ret)
		atomic_store(&sharing->share, old);
	if (unused)
		verbs_share_close(unused);
	return ret;
}

static int import_into_target(struct import *import, struct ibv_context *outer)
{
	struct ibv_context *target = import->target;
	int ret;

	if (target != outer)
		verbs_sharing_lock(target);
	ret = import->foreign ? import_foreign(import) :
				import_there(import, target->cmd_fd);
	if (target != outer)
		verbs_sharing_unlock(target, PTHREAD_CANCEL_DISABLE);

	if (!ret && import->opened) {
		get_sharing(target)->next_companion = get_sharing(outer)->companions;
		atomic_signal_fence(memory_order_release);
		get_sharing(outer)->companions = target;
	}
	return ret;
}

struct ibv_pd *ibv_import_pd_fd(struct ibv_context *context, int fd,
				uint32_t pd_handle)
{
	struct import import = { .fd = fd, .handle = pd_handle };
	struct ibv_context *outer;
	int cancel_state, ret;

	if (!context) {
		errno = EINVAL;
		return NULL;
	}
	outer = get_counts(context)->outer ?: context;
	cancel_state = verbs_sharing_lock(outer);
	ret = check_arguments(context, fd, pd_handle) ?:
	      choose_target(&import, context, outer) ?:
	      import_into_target(&import, outer);
	verbs_sharing_unlock(outer, PTHREAD_CANCEL_DISABLE);

	if (ret) {
		verbs_warn(verbs_get_ctx(context), "cannot import PD %u: %s\n",
			   pd_handle, strerror(ret));
		if (import.pd)
			ibv_unimport_pd(import.pd);
		if (import.opened)
			ibv_close_device(import.target);
	} else if (import.opened && outer == context) {
		/* Each one keeps some creator's kernel context alive */
		verbs_close_companions(context, true);
	}
	pthread_setcancelstate(cancel_state, NULL);
	if (ret)
		errno = ret;
	return ret ? NULL : import.pd;
}
