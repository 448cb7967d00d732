/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A record of each object of a context. The objects' own structs are ABI and
 * have no room for this.
 */
#ifndef IB_OBJECTS_H
#define IB_OBJECTS_H

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>

#include <ccan/list.h>
#include <infiniband/cmd_write.h>
#include <infiniband/lifetime.h>

#include "address_map.h"
#include "ibverbs.h"

enum verbs_object_kind {
	/* The kernel knows nothing of it */
	VERBS_OBJECT_LOCAL,
	VERBS_OBJECT_KERNEL,
	VERBS_OBJECT_PD,
	/* Some other ibv_context may have made it */
	VERBS_OBJECT_IMPORTED,
	VERBS_OBJECT_IMPORTED_PD,
};

enum verbs_object_change {
	VERBS_OBJECT_CREATED,
	/* Its handle is about to be freed, and may be reused at once */
	VERBS_OBJECT_DESTROYING,
	/* That destroy failed */
	VERBS_OBJECT_SURVIVED,
	/* It is being unimported */
	VERBS_OBJECT_DROPPED,
};

struct verbs_object {
	/* Keyed by the address that the program knows it by */
	struct address_item item;
	struct ibv_context *context;
	enum verbs_object_kind kind;
	uint32_t handle;
	/* Objects that were created on this one */
	atomic_uint users;
	/* One for existing, one for each user and each verb at work on it */
	atomic_uint refs;
	bool exists;
	/* Else it ends inside a create that failed, or inside the provider */
	bool in_destroy_verb;

	/* Destroys the object once it has no user */
	int (*_Atomic release)(void *object);

	/* Events given to the program, and whether it gets any more */
	uint32_t async_events;
	uint32_t comp_events;
	bool silenced;

	/* For whoever watches the context */
	struct {
		unsigned int generation;
		uint32_t claim;
	} watcher;

	/* See flush.c */
	struct {
		struct list_node entry;
		unsigned int generation;
	} flush;

	unsigned int num_parents;
	struct verbs_object *parents[];
};

struct verbs_objects {
	struct list_node entry;
	pthread_mutex_t lock;
	struct address_map index;
	atomic_long count;
	void (*idle)(struct ibv_context *context);
	bool owned;
	bool closing;
	/* A context that must stay open while this one has objects */
	struct ibv_context *outer;
	void (*watch)(struct verbs_object *object,
		      enum verbs_object_change change);
	/* Else watch() hears only of PDs and of what is imported */
	bool watch_all;
	struct verbs_context_ops *provider_ops;

	/* See events.c */
	sem_t async_turn;
	atomic_uint async_readers;
	atomic_bool async_ended;
	bool counts_lost;
};

/* An object to create another on, and the context that it belongs to */
struct verbs_parent {
	const void *object;
	struct ibv_context *context;
};

#define VERBS_PARENT(ptr)                                                      \
	({                                                                     \
		typeof(ptr) _p = (ptr);                                        \
		(struct verbs_parent){ _p, _p ? _p->context : NULL };          \
	})

static inline struct verbs_objects *get_objects(struct ibv_context *context)
{
	return get_priv(context)->objects;
}

/* objects.c */
struct verbs_objects *verbs_objects_alloc(void);
void verbs_objects_free(struct verbs_objects *objects);
bool verbs_same_kernel_context(struct ibv_context *a, struct ibv_context *b);

/*
 * Call _prepare() before creating an object: it returns NULL with errno EINVAL
 * if a parent is of another kernel context. Then call _commit() with the new
 * object, or with NULL if there is none.
 */
struct verbs_object *verbs_object_prepare(struct ibv_context *context,
					  const struct verbs_parent *parents,
					  unsigned int num_parents);
void verbs_object_commit(struct verbs_object *object, void *ptr,
			 enum verbs_object_kind kind, uint32_t handle);
void verbs_object_swap_parent(struct verbs_object *a, struct verbs_object *b);

struct verbs_object *verbs_object_get(struct ibv_context *context,
				      const void *ptr);
void verbs_object_free(struct verbs_object *object);
void verbs_object_forget(struct verbs_object *object);

/* The caller holds objects->lock. */
static inline struct verbs_object *
verbs_object_lookup(struct verbs_objects *objects, const void *ptr)
{
	struct address_item *item = *address_map_find(&objects->index, ptr);

	return item ? container_of(item, struct verbs_object, item) : NULL;
}

/* No lookup can find an object whose last reference is going. */
static inline void verbs_object_put(struct verbs_object *object)
{
	if (!--object->refs)
		verbs_object_free(object);
}

static inline void verbs_object_notify(struct verbs_object *object,
				       enum verbs_object_change change)
{
	struct verbs_objects *objects = get_objects(object->context);
	int error;

	if (!objects->watch || object->kind == VERBS_OBJECT_LOCAL ||
	    (object->kind == VERBS_OBJECT_KERNEL && !objects->watch_all))
		return;
	if (change != VERBS_OBJECT_SURVIVED) {
		objects->watch(object, change);
		return;
	}
	error = errno;
	objects->watch(object, change);
	errno = error;
}

/* object_ops.c */
void verbs_track_objects(struct verbs_context *vctx);

/*
 * object_cmds.c. Direct verbs create queues without struct verbs_context_ops,
 * and only some providers' AHs are kernel objects, so the command layer keeps
 * the records of these.
 */
struct verbs_object *verbs_prepare_qp(struct ibv_context *context,
				      const struct ibv_qp_init_attr_ex *attr);
struct verbs_object *verbs_prepare_srq(struct ibv_pd *pd,
				       const struct ibv_srq_init_attr_ex *attr);
struct verbs_object *verbs_prepare_wq(struct ibv_context *context,
				      const struct ibv_wq_init_attr *attr);
int verbs_cmd_destroyed(struct verbs_object *object, int ret,
			uint32_t *async_events, uint32_t *comp_events);

static inline struct verbs_object *
verbs_prepare_cq(struct ibv_context *context, struct ibv_comp_channel *channel)
{
	struct verbs_parent parent = VERBS_PARENT(channel);

	return verbs_object_prepare(context, &parent, !!channel);
}

static inline struct verbs_object *verbs_prepare_on_pd(struct ibv_pd *pd)
{
	struct verbs_parent parent = VERBS_PARENT(pd);

	return verbs_object_prepare(pd->context, &parent, 1);
}

/* Record the result of a create command, and return it. */
static inline int verbs_cmd_created(struct verbs_object *object, int ret,
				    void *ptr, const uint32_t *handle)
{
	verbs_object_commit(object, ret ? NULL : ptr, VERBS_OBJECT_KERNEL,
			    ret ? 0 : *handle);
	return ret;
}

static inline struct verbs_object *
verbs_cmd_destroying(struct ibv_context *context, void *ptr)
{
	struct verbs_object *object = verbs_object_get(context, ptr);

	if (object)
		verbs_object_notify(object, VERBS_OBJECT_DESTROYING);
	return object;
}

/* flush.c */
bool verbs_qp_forbid_flush(struct ibv_qp *qp);
void verbs_context_forbid_flush(struct ibv_context *context);

/* events.c */
typedef void verbs_deliver_fn(struct ibv_context *context,
			      struct ib_uverbs_async_event_desc *desc,
			      struct ibv_async_event *event);
int verbs_get_async_event(struct ibv_context *context,
			  struct ibv_async_event *event,
			  verbs_deliver_fn *deliver);
void verbs_await_async_readers(struct ibv_context *context);
int verbs_read_cq_event(struct ibv_comp_channel *channel,
			struct ib_uverbs_comp_event_desc *event);

#endif
