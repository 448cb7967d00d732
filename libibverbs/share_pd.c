// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The shared lifetime of a PD: it is destroyed by the last of its holders.
 */
#include <errno.h>

#include "share.h"

/* What a struct ibv_pd is to its PD, kept in watcher.claim */
enum role {
	/* From the two-argument import: it holds nothing, and may destroy */
	BORROWER,
	/* A creator whose hold is the PD's mark */
	FOUNDER,
	CREATOR,
	IMPORTER,
	/* A copy of a holder, in the child of a fork(): it holds nothing */
	HEIR,
	UNIMPORTED,
};

static enum role role_of(const struct verbs_object *object)
{
	enum role role = object->watcher.claim;

	if ((role == FOUNDER || role == CREATOR || role == IMPORTER) &&
	    object->watcher.generation != verbs_share_generation)
		return HEIR;
	return role;
}

static void set_role(struct verbs_object *object, enum role role)
{
	object->watcher.claim = role;
	object->watcher.generation = verbs_share_generation;
}

static int mark_pd(struct verbs_share *share, uint32_t handle, short type)
{
	return verbs_lock(share->cmd_fd, type, share_pd_mark(share, handle));
}

/* If any of this fails, the PD is as good as ever, but cannot be imported. */
static void announce(struct verbs_object *object)
{
	struct verbs_sharing *sharing = get_sharing(object->context);
	bool imported = get_priv(object->context)->imported;
	struct verbs_share *share = sharing->share;

	if (!share && !imported && sharing->forks == verbs_share_forks) {
		sharing->share = verbs_share_found(object->context,
						   object->handle);
		if (sharing->share)
			set_role(object, FOUNDER);
	} else if (share && share->founder) {
		mark_pd(share, object->handle, F_WRLCK);
		set_role(object, FOUNDER);
	} else {
		share = verbs_share_attach(object->context, !imported);
		if (!share ||
		    verbs_share_hold(share, SHARE_CREATOR, object->handle))
			return;
		set_role(object, CREATOR);
		mark_pd(share, object->handle, F_RDLCK);
	}
}

static void release(struct verbs_object *object)
{
	struct verbs_share *share = get_sharing(object->context)->share;

	if (role_of(object) == FOUNDER)
		mark_pd(share, object->handle, F_RDLCK);
	else if (role_of(object) == CREATOR)
		verbs_share_release(share, SHARE_CREATOR, object->handle);
	else if (role_of(object) == IMPORTER)
		verbs_share_release(share, SHARE_IMPORTER, object->handle);
	set_role(object, UNIMPORTED);
}

void verbs_share_watch_pd(struct verbs_object *object,
			  enum verbs_object_change change)
{
	if (change == VERBS_OBJECT_CREATED && object->kind != VERBS_OBJECT_PD)
		return;

	pthread_mutex_lock(&verbs_share_lock);
	if (change == VERBS_OBJECT_CREATED)
		announce(object);
	else if (change == VERBS_OBJECT_DROPPED)
		release(object);
	pthread_mutex_unlock(&verbs_share_lock);
}

/* The caller has SHARE_MUTEX. */
int verbs_share_hold_import(struct verbs_share *share, uint32_t handle)
{
	int ret = verbs_share_hold(share, SHARE_IMPORTER, handle);

	if (ret)
		return ret;
	/*
	 * Only now can the answer not change. A founder clears the mark before
	 * it looks for importers, so theirs is a sign of life as well.
	 */
	if (verbs_is_locked(share->lease, share_pd_mark(share, handle)) ||
	    verbs_share_holds(share, SHARE_IMPORTER, handle) > 1 ||
	    verbs_is_locked(share->lease, share_byte(share, SHARE_IMPORTER, handle)))
		return 0;
	verbs_share_release(share, SHARE_IMPORTER, handle);
	return ENOENT;
}

/* Hand the hold from verbs_share_hold_import() to a struct. */
void verbs_share_adopt_import(struct ibv_pd *pd)
{
	struct verbs_object *object = verbs_object_get(pd->context, pd);

	set_role(object, IMPORTER);
	verbs_object_put(object);
}

static void unseize(struct verbs_share *share, struct verbs_object *object)
{
	verbs_lock(share->lease, role_of(object) == IMPORTER ? F_RDLCK : F_UNLCK,
		   share_byte(share, SHARE_IMPORTER, object->handle));
}

/* With no lease to read the mark through, the founder may hold any PD. */
static bool creator_holds(struct verbs_share *share, uint32_t handle)
{
	if (verbs_is_locked(share->cmd_fd,
			    share_byte(share, SHARE_CREATOR, handle)))
		return true;
	if (share->lease >= 0 &&
	    verbs_lock_type(share->lease, share_pd_mark(share, handle)) == F_RDLCK)
		return false;
	return share->present || verbs_is_locked(share->context->async_fd,
						 share_presence(share, 0));
}

/*
 * If nobody else holds the PD, keep new importers out and return true.
 *
 * A creator ignores other creators' holds: there is one only if a borrower
 * destroyed an earlier PD with this handle.
 */
static bool seize(struct verbs_share *share, struct verbs_object *object)
{
	enum role role = role_of(object);
	uint32_t handle = object->handle;

	if (verbs_share_holds(share, SHARE_IMPORTER, handle) > (role == IMPORTER) ||
	    verbs_lock(share->lease, F_WRLCK,
		       share_byte(share, SHARE_IMPORTER, handle)) == EAGAIN)
		return false;
	if ((role != IMPORTER && role != HEIR) || !creator_holds(share, handle))
		return true;
	unseize(share, object);
	return false;
}

/* For a PD whose mark is cleared: it gets one of this type if it survives. */
static int destroy_unmarked(struct verbs_share *share, short mark,
			    struct verbs_object *object, struct ibv_pd *pd,
			    int (*destroy)(struct ibv_pd *))
{
	int ret = destroy(pd);

	if (ret && ret != ENOENT)
		mark_pd(share, pd->handle, mark);
	else if (!ret && role_of(object) == FOUNDER)
		set_role(object, UNIMPORTED);
	return ret;
}

static int destroy_seized(struct verbs_share *share, struct verbs_object *object,
			  struct ibv_pd *pd, int (*destroy)(struct ibv_pd *))
{
	short mark = F_WRLCK;
	int ret;

	if (role_of(object) != FOUNDER)
		mark = verbs_lock_type(share->lease,
				       share_pd_mark(share, pd->handle));
	mark_pd(share, pd->handle, F_UNLCK);
	ret = destroy_unmarked(share, mark, object, pd, destroy);
	unseize(share, object);
	return ret;
}

static int dealloc(struct verbs_share *share, struct verbs_object *object,
		   struct ibv_pd *pd, int (*destroy)(struct ibv_pd *))
{
	bool borrower = role_of(object) == BORROWER;
	bool entered;
	int ret;

	/* A context that was never imported from needs no waiting */
	if (seize(share, object)) {
		if (!verbs_is_locked(share->lease, share_area(share, SHARE_CENSUS)))
			return destroy_seized(share, object, pd, destroy);
		unseize(share, object);
	}
	if (object->users && !borrower)
		return EBUSY;

	/*
	 * Of two last holders, each would leave the PD to the other. If the
	 * mutex cannot be had, that leak is the lesser evil.
	 */
	entered = !verbs_share_enter(share);
	if (seize(share, object)) {
		if (entered)
			verbs_ledger_reclaim(share);
		ret = destroy_seized(share, object, pd, destroy);
		/* Objects that are in no ledger go with the kernel context */
		if (ret == EBUSY && !borrower)
			ret = 0;
	} else {
		ret = borrower ? EBUSY : 0;
	}
	if (!ret)
		release(object);
	if (entered)
		verbs_share_exit(share);
	return ret;
}

/* With no lease we can still see the holds of others, and spare their PD. */
static int dealloc_unleased(struct verbs_object *object, struct ibv_pd *pd,
			    int (*destroy)(struct ibv_pd *))
{
	struct verbs_share *share = get_sharing(pd->context)->share;
	enum role role = role_of(object);

	if (role == FOUNDER)
		mark_pd(share, pd->handle, F_UNLCK);
	if (share &&
	    (verbs_is_locked(share->cmd_fd,
			     share_byte(share, SHARE_IMPORTER, pd->handle)) ||
	     (role == HEIR && creator_holds(share, pd->handle))))
		return role != BORROWER && !object->users ? 0 : EBUSY;
	if (role == FOUNDER)
		return destroy_unmarked(share, F_WRLCK, object, pd, destroy);
	return destroy(pd);
}

static int dealloc_shared(struct verbs_object *object, struct ibv_pd *pd,
			  int (*destroy)(struct ibv_pd *))
{
	struct verbs_share *share = verbs_share_attach(pd->context, false);

	return share ? dealloc(share, object, pd, destroy) :
		       dealloc_unleased(object, pd, destroy);
}

/*
 * An importer publishes the tag and then looks for the mark, and we do the
 * reverse, so one of us sees the other.
 */
static int dealloc_as_founder(struct verbs_object *object, struct ibv_pd *pd,
			      int (*destroy)(struct ibv_pd *))
{
	struct verbs_share *share = get_sharing(pd->context)->share;
	int ret;

	if (share->lease < 0 && !object->users) {
		mark_pd(share, pd->handle, F_UNLCK);
		if (!verbs_tag_is_published(share->cmd_fd))
			return destroy_unmarked(share, F_WRLCK, object, pd,
						destroy);
	}
	ret = dealloc_shared(object, pd, destroy);
	if (ret == EBUSY)
		mark_pd(share, pd->handle, F_WRLCK);
	return ret;
}

/* Run destroy(), the kernel's command, unless others still hold the PD. */
int verbs_share_dealloc_pd(struct ibv_pd *pd, int (*destroy)(struct ibv_pd *))
{
	struct verbs_object *object;
	int ret = 0;

	object = get_sharing(pd->context) ? verbs_object_get(pd->context, pd) :
					    NULL;
	if (!object)
		return destroy(pd);

	pthread_mutex_lock(&verbs_share_lock);
	if (role_of(object) == FOUNDER)
		ret = dealloc_as_founder(object, pd, destroy);
	else if (role_of(object) != UNIMPORTED)
		ret = dealloc_shared(object, pd, destroy);
	if (!ret)
		release(object);
	pthread_mutex_unlock(&verbs_share_lock);

	verbs_object_put(object);
	if (ret)
		errno = ret;
	return ret;
}
