// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which objects a context has, and which of them use which.
 */
#include <errno.h>
#include <stdlib.h>

#include "objects.h"
#include "share.h"

struct verbs_objects *verbs_objects_alloc(void)
{
	struct verbs_objects *objects = calloc(1, sizeof(*objects));

	if (objects)
		address_map_init(&objects->index);
	return objects;
}

/* Unlike verbs_context_put(), this never closes the context. */
static void add_count(struct ibv_context *context, long change)
{
	get_objects(context)->count += change;
	if (get_objects(context)->outer)
		get_objects(get_objects(context)->outer)->count += change;
}

void verbs_context_get(struct ibv_context *context)
{
	add_count(context, 1);
}

void verbs_context_put(struct ibv_context *context)
{
	/* Once the count is zero, another thread may close the context */
	struct verbs_objects *objects = get_objects(context);
	void (*idle)(struct ibv_context *context) = objects->idle;
	struct ibv_context *outer = objects->outer;

	if (!--objects->count && idle)
		idle(context);
	if (outer)
		verbs_context_put(outer);
}

bool verbs_allows_disassoc_destroy(void)
{
	return verbs_allow_disassociate_destroy;
}

void verbs_context_own(struct ibv_context *context,
		       void (*idle)(struct ibv_context *context))
{
	get_objects(context)->owned = true;
	get_objects(context)->idle = idle;
}

bool verbs_context_idle(struct ibv_context *context)
{
	return !get_objects(context)->count;
}

bool verbs_context_gone(struct ibv_context *context)
{
	struct ib_uverbs_query_device_resp resp = {};
	struct ibv_query_device req;
	int saved_errno = errno;
	int ret;

	/* No driver takes part in this command, so EIO has one cause */
	ret = execute_cmd_write(context, IB_USER_VERBS_CMD_QUERY_DEVICE, &req,
				sizeof(req), &resp, sizeof(resp));
	errno = saved_errno;
	return ret == EIO || get_priv(context)->dead;
}

bool verbs_same_kernel_context(struct ibv_context *a, struct ibv_context *b)
{
	/* The comparison takes a file lock, so spare programs that never shared */
	if (a != b && (get_sharing(a)->epoch || get_sharing(b)->epoch))
		return verbs_same_open_file(a->cmd_fd, b->cmd_fd);
	return a == b || get_priv(a)->imported || get_priv(b)->imported;
}

struct verbs_object *verbs_object_find(struct ibv_context *context,
				       const void *ptr)
{
	struct verbs_objects *objects = get_objects(context);
	struct verbs_object *object;

	verbs_mutex_lock(&objects->lock);
	object = verbs_object_lookup(objects, ptr);
	verbs_mutex_unlock(&objects->lock);
	return object;
}

/* The caller holds objects->lock. */
static struct verbs_object *get_record(struct verbs_objects *objects, void *ptr)
{
	struct verbs_object *object = verbs_object_lookup(objects, ptr);

	if (object)
		object->refs++;
	return object;
}

static void put_record(struct verbs_object *object)
{
	if (object && !--object->refs)
		free(object);
}

/* Free the record of an object that has gone, unless its users outlive it. */
static void drop_record(struct verbs_object *object)
{
	unsigned int i;

	for (i = 0; i < object->num_parents; i++)
		put_record(object->parents[i]);
	put_record(object);
}

void verbs_object_uncount(struct verbs_object *object)
{
	if (object->counted)
		add_count(object->context, -1);
	object->counted = false;
}

struct verbs_object *verbs_object_prepare(struct ibv_context *context,
					  const struct verbs_parent *parents,
					  unsigned int num_parents)
{
	struct verbs_object *object;
	unsigned int i;

	object = malloc(sizeof(*object) + num_parents * sizeof(void *));
	if (!object)
		return NULL;
	*object = (struct verbs_object){ .context = context,
					 .refs = 1,
					 .counted = true,
					 .num_parents = num_parents };

	for (i = 0; i < num_parents; i++) {
		object->parents[i] = (void *)parents[i].object;
		/* The kernel sees bare handles, and each context counts from 0 */
		if (parents[i].context && parents[i].context != context &&
		    !verbs_same_kernel_context(context, parents[i].context)) {
			free(object);
			errno = EINVAL;
			return NULL;
		}
	}
	add_count(context, 1);
	return object;
}

void verbs_object_created(struct verbs_object *object, void *ptr,
			  enum verbs_object_kind kind, uint32_t *handle)
{
	struct verbs_objects *objects = get_objects(object->context);
	int saved_errno;
	unsigned int i;

	if (!ptr) {
		saved_errno = errno;
		verbs_share_drop_hold(object);
		verbs_object_uncount(object);
		free(object);
		errno = saved_errno;
		return;
	}
	object->kind = kind;
	object->handle = handle;

	verbs_mutex_lock(&objects->lock);
	for (i = 0; i < object->num_parents; i++)
		if (object->parents[i])
			object->parents[i] = get_record(objects,
							object->parents[i]);
	/* This replaces the record of an object that was only just freed here */
	address_map_insert(&objects->index, ptr, &object->item);
	verbs_mutex_unlock(&objects->lock);

	if (get_sharing(object->context)->share && kind == VERBS_OBJECT_KERNEL)
		verbs_ledger_add(object);
}

int verbs_object_destroying(struct verbs_object *object)
{
	if (object && object->epoch)
		return verbs_ledger_destroying(object);
	return 0;
}

int verbs_object_destroyed(struct verbs_object *object, int ret)
{
	struct verbs_objects *objects;

	/* Errors other than EBUSY may mean that another process has destroyed it */
	if (object && object->listed && ret == EBUSY)
		verbs_ledger_restore(object);
	if (!object || ret)
		return ret;
	objects = get_objects(object->context);

	if (object->hold)
		verbs_share_drop_hold(object);
	verbs_mutex_lock(&objects->lock);
	address_map_remove(&objects->index, &object->item);
	verbs_object_uncount(object);
	verbs_mutex_unlock(&objects->lock);
	drop_record(object);
	return 0;
}

void verbs_object_reparent(struct verbs_object *object, void *parent)
{
	struct verbs_objects *objects = get_objects(object->context);
	struct verbs_object *old;

	if (!object->num_parents)
		return;
	verbs_mutex_lock(&objects->lock);
	old = object->parents[0];
	object->parents[0] = get_record(objects, parent);
	verbs_mutex_unlock(&objects->lock);
	put_record(old);
}

static void release_or_keep(struct ibv_context *context, void *ptr,
			    int (*release)(void *ptr), bool busy)
{
	struct verbs_objects *objects = get_objects(context);
	struct verbs_object *object;

	verbs_context_get(context);
	if (busy || release(ptr)) {
		verbs_mutex_lock(&objects->lock);
		object = verbs_object_lookup(objects, ptr);
		if (object) {
			object->release = release;
			verbs_object_uncount(object);
		}
		verbs_mutex_unlock(&objects->lock);
	}
	verbs_context_put(context);
}

static int release_pd(void *pd)
{
	return get_ops(((struct ibv_pd *)pd)->context)->dealloc_pd(pd);
}

void verbs_pd_release(struct ibv_pd *pd)
{
	/* The program has not let go of the PD, so its persistent MRs stay */
	release_or_keep(pd->context, pd, release_pd, verbs_has_persistent(pd));
}

static int release_xrcd(void *xrcd)
{
	return ibv_close_xrcd(xrcd);
}

void verbs_xrcd_release(struct ibv_xrcd *xrcd)
{
	release_or_keep(xrcd->context, xrcd, release_xrcd, false);
}

static void uncount_item(struct address_item *item, void *unused)
{
	verbs_object_uncount(container_of(item, struct verbs_object, item));
}

/* What the provider has made for itself does not keep the context busy. */
void verbs_objects_uncount(struct ibv_context *context)
{
	address_map_each(&get_objects(context)->index, uncount_item, NULL);
	get_objects(context)->count = 0;
}

static void find_released(struct address_item *item, void *found)
{
	struct verbs_object *object =
		container_of(item, struct verbs_object, item);

	if (object->release)
		*(struct verbs_object **)found = object;
}

/* Call this before the provider frees the context. */
void verbs_objects_close(struct ibv_context *context)
{
	struct verbs_objects *objects = get_objects(context);
	struct verbs_object *object;
	int (*release)(void *ptr);

	objects->idle = NULL;
	while (objects->owned) {
		object = NULL;
		address_map_each(&objects->index, find_released, &object);
		if (!object)
			break;
		release = object->release;
		object->release = NULL;
		release(object->item.key);
	}
}

static void drop_item(struct address_item *item, void *unused)
{
	struct verbs_object *object =
		container_of(item, struct verbs_object, item);

	drop_record(object);
}

void verbs_objects_free(struct verbs_objects *objects)
{
	if (objects->outer)
		add_count(objects->outer, -objects->count);
	address_map_each(&objects->index, drop_item, NULL);
	address_map_destroy(&objects->index);
	free(objects);
}
