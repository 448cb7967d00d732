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
	struct verbs_objects *objects = malloc(sizeof(*objects));
	struct verbs_context_ops *ops = malloc(sizeof(*ops));

	if (!objects || !ops) {
		free(objects);
		free(ops);
		return NULL;
	}
	*objects = (struct verbs_objects){ .lock = PTHREAD_MUTEX_INITIALIZER,
					   .provider_ops = ops };
	address_map_init(&objects->index);
	sem_init(&objects->async_turn, 0, 1);

	pthread_once(&once, register_fork_handlers);
	pthread_mutex_lock(&contexts_lock);
	list_add(&contexts, &objects->entry);
	pthread_mutex_unlock(&contexts_lock);
	return objects;
}

void verbs_objects_free(struct verbs_objects *objects)
{
	struct address_map *index = &objects->index;
	size_t i;

	objects->closing = true;
	for (i = 0; index->count; i++)
		while (index->buckets[i])
			verbs_object_forget(container_of(index->buckets[i],
							 struct verbs_object, item));
	address_map_destroy(index);
	pthread_mutex_lock(&contexts_lock);
	list_del(&objects->entry);
	pthread_mutex_unlock(&contexts_lock);
	free(objects->provider_ops);
	free(objects);
}

static void get_context(struct ibv_context *context)
{
	for (; context; context = get_objects(context)->outer)
		get_objects(context)->count++;
}

void verbs_context_get(struct ibv_context *context)
{
	get_context(context);
}

static inline void put_context(struct ibv_context *context, bool announce)
{
	do {
		struct verbs_objects *objects = get_objects(context);
		void (*idle)(struct ibv_context *context) = objects->idle;
		struct ibv_context *outer = objects->outer;

		announce &= !objects->closing;
		/* At zero, another thread may close the context */
		if (!--objects->count && announce && idle)
			idle(context);
		context = outer;
	} while (context);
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
	return a == b || ((get_priv(a)->imported || get_priv(b)->imported) &&
			  verbs_same_open_file(a->cmd_fd, b->cmd_fd));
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

	pthread_mutex_lock(&objects->lock);
	if (object->exists && !object->users && !objects->closing) {
		release = object->release;
		object->release = NULL;
	}
	pthread_mutex_unlock(&objects->lock);
	if (release)
		release(object->item.key);
}

void verbs_object_free(struct verbs_object *object)
{
	struct ibv_context *context = object->context;
	bool announce = object->in_destroy_verb;
	unsigned int i;

	for (i = 0; i < object->num_parents; i++) {
		object->parents[i]->users--;
		if (object->parents[i]->release)
			try_release(object->parents[i]);
		verbs_object_put(object->parents[i]);
	}
	free(object);
	put_context(context, announce);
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
		if (parents[i].context && parents[i].context != context &&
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
	get_context(context);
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

void verbs_object_commit(struct verbs_object *object, void *ptr,
			 enum verbs_object_kind kind, uint32_t handle)
{
	struct verbs_objects *objects = get_objects(object->context);
	int error;

	if (!ptr) {
		error = errno;
		verbs_object_put(object);
		errno = error;
		return;
	}
	object->kind = kind;
	object->handle = handle;

	pthread_mutex_lock(&objects->lock);
	/* A destroy in another thread may have only just freed this address */
	address_map_insert(&objects->index, ptr, &object->item);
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
	address_map_remove(&objects->index, &object->item);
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
