// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which objects a context has, and which of them use which.
 */
#include <errno.h>
#include <stdlib.h>

#include "file_locks.h"
#include "objects.h"

static pthread_mutex_t contexts_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(contexts);

static void before_fork(void)
{
	struct verbs_objects *objects;

	pthread_mutex_lock(&contexts_lock);
	list_for_each(&contexts, objects, entry)
		pthread_mutex_lock(&objects->lock);
}

static void after_fork(void)
{
	struct verbs_objects *objects;

	list_for_each(&contexts, objects, entry)
		pthread_mutex_unlock(&objects->lock);
	pthread_mutex_unlock(&contexts_lock);
}

/* The threads that were reading events did not come along. */
static void after_fork_in_child(void)
{
	struct verbs_objects *objects;

	list_for_each(&contexts, objects, entry) {
		sem_init(&objects->async_turn, 0, 1);
		objects->async_readers = 0;
	}
	after_fork();
}

static void register_fork_handlers(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

struct verbs_objects *verbs_objects_alloc(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct verbs_objects *objects = calloc(1, sizeof(*objects));

	if (!objects)
		return NULL;
	pthread_mutex_init(&objects->lock, NULL);
	cl_qmap_init(&objects->index);
	sem_init(&objects->async_turn, 0, 1);

	pthread_once(&once, register_fork_handlers);
	pthread_mutex_lock(&contexts_lock);
	list_add(&contexts, &objects->entry);
	pthread_mutex_unlock(&contexts_lock);
	return objects;
}

void verbs_objects_free(struct verbs_objects *objects)
{
	struct verbs_object *object;

	objects->closing = true;
	while (!cl_is_qmap_empty(&objects->index)) {
		object = container_of(cl_qmap_head(&objects->index),
				      struct verbs_object, item);
		verbs_object_forget(object);
	}
	pthread_mutex_lock(&contexts_lock);
	list_del(&objects->entry);
	pthread_mutex_unlock(&contexts_lock);
	sem_destroy(&objects->async_turn);
	pthread_mutex_destroy(&objects->lock);
	free(objects);
}

void verbs_context_get(struct ibv_context *context)
{
	struct verbs_objects *objects = get_objects(context);

	objects->count++;
	if (objects->outer)
		verbs_context_get(objects->outer);
}

static void put_context(struct ibv_context *context, bool announce)
{
	struct verbs_objects *objects = get_objects(context);
	void (*idle)(struct ibv_context *context) = objects->idle;
	struct ibv_context *outer = objects->outer;

	announce &= !objects->closing;
	/* At zero, another thread may close the context */
	if (!--objects->count && announce && idle)
		idle(context);
	if (outer)
		put_context(outer, announce);
}

void verbs_context_put(struct ibv_context *context)
{
	put_context(context, true);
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

bool verbs_context_has_reader(struct ibv_context *context)
{
	return get_objects(context)->async_readers;
}

bool verbs_context_gone(struct ibv_context *context)
{
	struct ib_uverbs_query_device_resp resp;
	struct ibv_query_device req;
	int saved_errno = errno;
	int ret;

	/* No driver takes part in this command, so EIO has one cause */
	ret = execute_cmd_write(context, IB_USER_VERBS_CMD_QUERY_DEVICE, &req,
				sizeof(req), &resp, sizeof(resp));
	errno = saved_errno;
	return ret == EIO;
}

bool verbs_same_kernel_context(struct ibv_context *a, struct ibv_context *b)
{
	return a == b || ((get_priv(a)->imported || get_priv(b)->imported) &&
			  verbs_same_open_file(a->cmd_fd, b->cmd_fd));
}

/* The caller holds objects->lock. */
struct verbs_object *verbs_object_lookup(struct verbs_objects *objects,
					 const void *ptr)
{
	cl_map_item_t *item = cl_qmap_get(&objects->index, (uintptr_t)ptr);

	if (item == cl_qmap_end(&objects->index))
		return NULL;
	return container_of(item, struct verbs_object, item);
}

struct verbs_object *verbs_object_get(struct ibv_context *context,
				      const void *ptr)
{
	struct verbs_objects *objects = get_objects(context);
	struct verbs_object *object;

	pthread_mutex_lock(&objects->lock);
	object = verbs_object_lookup(objects, ptr);
	if (object)
		object->refs++;
	pthread_mutex_unlock(&objects->lock);
	return object;
}

/* Carry out a release that waited for the object's users, if none is left. */
static void try_release(struct verbs_object *object)
{
	struct verbs_objects *objects = get_objects(object->context);
	int (*release)(void *ptr) = NULL;

	if (!object->release)
		return;
	pthread_mutex_lock(&objects->lock);
	if (object->exists && !object->users && !objects->closing) {
		release = object->release;
		object->release = NULL;
	}
	pthread_mutex_unlock(&objects->lock);
	if (release)
		release((void *)(uintptr_t)cl_qmap_key(&object->item));
}

static void free_object(struct verbs_object *object)
{
	struct ibv_context *context = object->context;
	bool announce = object->in_destroy_verb;
	int saved_errno = errno;
	unsigned int i;

	for (i = 0; i < object->num_parents; i++) {
		object->parents[i]->users--;
		try_release(object->parents[i]);
		verbs_object_put(object->parents[i]);
	}
	free(object);
	put_context(context, announce);
	errno = saved_errno;
}

/* No lookup can find an object whose last reference is going. */
void verbs_object_put(struct verbs_object *object)
{
	if (!--object->refs)
		free_object(object);
}

struct verbs_object *verbs_object_prepare(struct ibv_context *context,
					  const struct verbs_parent *parents,
					  unsigned int num_parents)
{
	struct verbs_objects *objects = get_objects(context);
	struct verbs_object *object, *parent;
	unsigned int i;

	/* The kernel sees bare handles, and each context counts from 0 */
	for (i = 0; i < num_parents; i++) {
		if (parents[i].context &&
		    !verbs_same_kernel_context(context, parents[i].context)) {
			errno = EINVAL;
			return NULL;
		}
	}

	object = malloc(sizeof(*object) + num_parents * sizeof(parent));
	if (!object) {
		errno = ENOMEM;
		return NULL;
	}
	*object = (struct verbs_object){ .context = context, .refs = 1 };
	verbs_context_get(context);
	if (!num_parents)
		return object;

	pthread_mutex_lock(&objects->lock);
	for (i = 0; i < num_parents; i++) {
		if (!parents[i].object)
			continue;
		parent = verbs_object_lookup(objects, parents[i].object);
		if (parent) {
			parent->refs++;
			parent->users++;
			object->parents[object->num_parents++] = parent;
		}
	}
	pthread_mutex_unlock(&objects->lock);
	return object;
}

static void unindex(struct verbs_objects *objects, struct verbs_object *object)
{
	if (object->indexed) {
		cl_qmap_remove_item(&objects->index, &object->item);
		object->indexed = false;
	}
}

void verbs_object_commit(struct verbs_object *object, void *ptr,
			 enum verbs_object_kind kind, uint32_t handle)
{
	struct verbs_objects *objects = get_objects(object->context);
	cl_map_item_t *item;

	if (!ptr) {
		verbs_object_put(object);
		return;
	}
	object->kind = kind;
	object->handle = handle;

	pthread_mutex_lock(&objects->lock);
	/* A destroy in another thread may have only just freed this address */
	while ((item = cl_qmap_insert(&objects->index, (uintptr_t)ptr,
				      &object->item)) != &object->item)
		unindex(objects, container_of(item, struct verbs_object, item));
	object->indexed = true;
	object->exists = true;
	pthread_mutex_unlock(&objects->lock);

	verbs_object_notify(object, VERBS_OBJECT_CREATED);
}

/* Exchange the first parents of two objects. */
void verbs_object_swap_parent(struct verbs_object *a, struct verbs_object *b)
{
	struct verbs_object *parent;

	if (!a->num_parents)
		return;
	parent = a->parents[0];
	if (b->num_parents)
		a->parents[0] = b->parents[0];
	else
		a->parents[0] = a->parents[--a->num_parents];
	b->parents[0] = parent;
	b->num_parents = 1;
}

/* Note that the object no longer exists. Saying so twice does no harm. */
void verbs_object_forget(struct verbs_object *object)
{
	struct verbs_objects *objects = get_objects(object->context);
	bool existed;

	pthread_mutex_lock(&objects->lock);
	existed = object->exists;
	object->exists = false;
	unindex(objects, object);
	pthread_mutex_unlock(&objects->lock);
	if (existed)
		verbs_object_put(object);
}

static void release_when_unused(struct ibv_context *context, void *ptr,
				int (*release)(void *ptr))
{
	struct verbs_object *object = verbs_object_get(context, ptr);

	if (!object) {
		release(ptr);
		return;
	}
	object->release = release;
	try_release(object);
	verbs_object_put(object);
}

static int release_pd(void *pd)
{
	return get_ops(((struct ibv_pd *)pd)->context)->dealloc_pd(pd);
}

void verbs_pd_release(struct ibv_pd *pd)
{
	release_when_unused(pd->context, pd, release_pd);
}

static int release_xrcd(void *xrcd)
{
	return ibv_close_xrcd(xrcd);
}

void verbs_xrcd_release(struct ibv_xrcd *xrcd)
{
	release_when_unused(xrcd->context, xrcd, release_xrcd);
}
