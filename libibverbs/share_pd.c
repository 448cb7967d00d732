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
	CREATOR,
	IMPORTER,
	/* A copy of a holder, in the child of a fork(): it holds nothing */
	HEIR,
	UNIMPORTED,
};

static enum role role_of(const struct verbs_object *object)
{
	enum role role = object->watcher.claim;

	if ((role == CREATOR || role == IMPORTER) &&
	    object->watcher.generation != verbs_share_generation)
		return HEIR;
	return role;
}

static void set_role(struct verbs_object *object, enum role role)
{
	object->watcher.claim = role;
	object->watcher.generation = verbs_share_generation;
}

static int mark_live(struct verbs_share *share, uint32_t handle, bool live)
{
	return share_mark(share, share_byte(share, SHARE_LIVE, handle), live);
}

/* If any of this fails, the PD is as good as ever, but cannot be imported. */
static void announce(struct verbs_object *object)
{
	struct verbs_share *share = verbs_share_attach(
		object->context, !get_priv(object->context)->imported);

	if (!share || verbs_share_hold(share, SHARE_CREATOR, object->handle))
		return;
	set_role(object, CREATOR);
	mark_live(share, object->handle, true);
}

static void release(struct verbs_object *object)
{
	struct verbs_share *share = get_sharing(object->context)->share;

	if (role_of(object) == CREATOR)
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
	/* Only now can the answer not change */
	if (verbs_is_locked(share->lease, share_byte(share, SHARE_LIVE, handle)))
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
	if (role == CREATOR || role == BORROWER ||
	    !verbs_is_locked(share->cmd_fd,
			     share_byte(share, SHARE_CREATOR, handle)))
		return true;
	unseize(share, object);
	return false;
}

static int destroy_seized(struct verbs_share *share, struct verbs_object *object,
			  struct ibv_pd *pd, int (*destroy)(struct ibv_pd *))
{
	int ret;

	mark_live(share, pd->handle, false);
	ret = destroy(pd);
	if (ret && ret != ENOENT)
		mark_live(share, pd->handle, true);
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
	bool heir = role_of(object) == HEIR;

	if (share &&
	    (verbs_is_locked(share->cmd_fd,
			     share_byte(share, SHARE_IMPORTER, pd->handle)) ||
	     (heir && verbs_is_locked(share->cmd_fd,
			     share_byte(share, SHARE_CREATOR, pd->handle)))))
		return heir && !object->users ? 0 : EBUSY;
	return destroy(pd);
}

/* Run destroy(), the kernel's command, unless others still hold the PD. */
int verbs_share_dealloc_pd(struct ibv_pd *pd, int (*destroy)(struct ibv_pd *))
{
	struct verbs_object *object;
	struct verbs_share *share;
	int ret = 0;

	object = get_sharing(pd->context) ? verbs_object_get(pd->context, pd) :
					    NULL;
	if (!object)
		return destroy(pd);

	pthread_mutex_lock(&verbs_share_lock);
	if (role_of(object) != UNIMPORTED) {
		share = verbs_share_attach(pd->context, false);
		ret = share ? dealloc(share, object, pd, destroy) :
			      dealloc_unleased(object, pd, destroy);
	}
	if (!ret)
		release(object);
	pthread_mutex_unlock(&verbs_share_lock);

	verbs_object_put(object);
	if (ret)
		errno = ret;
	return ret;
}
