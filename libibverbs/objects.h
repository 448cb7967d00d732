/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A record of each object of a context. The objects' own structs are ABI and
 * have no room for this.
 *
 * Whichever layer makes an object's record also ends it:
 *
 *	verbs_object_prepare()		verbs_object_destroying()
 *	create the object		destroy the object
 *	verbs_object_created()		verbs_object_destroyed()
 */
#ifndef IB_OBJECTS_H
#define IB_OBJECTS_H

#include <errno.h>

#include <ccan/list.h>
#include <infiniband/cmd_write.h>
#include <infiniband/lifetime.h>

#include "address_map.h"
#include "fork_mutex.h"
#include "ibverbs.h"

enum verbs_object_kind {
	/* The kernel knows nothing of it */
	VERBS_OBJECT_LOCAL,
	/* This ibv_context created it in the kernel */
	VERBS_OBJECT_KERNEL,
	/* Some other ibv_context may have created it */
	VERBS_OBJECT_IMPORTED,
};

/* The thread that made something, and the one that loaded this library */
struct verbs_origin {
	clockid_t thread, loader;
};

struct verbs_object {
	/* Keyed by the address that the program knows the object by */
	struct address_item item;
	struct ibv_context *context;
	/* The field of the object's struct from which commands take it */
	uint32_t *handle;
	enum verbs_object_kind kind;
	/* One while the object exists, and one for each that it is a parent of */
	atomic_uint refs;
	/* It keeps the context from being idle */
	bool counted;
	/* Its owner gave it up while it was busy; the close calls this */
	int (*release)(void *ptr);

	/* Events given to the program */
	uint32_t async_events;
	uint32_t comp_events;
	/* Its destroy has taken those counts, so further events are dropped */
	bool silenced;

	/* The process in whose list of flushable QPs it is, or 0 */
	pid_t flush_pid;
	struct list_node flush_entry;

	/* verbs_epoch() of the process that listed or holds it, or 0 */
	unsigned int epoch;
	/* It is in that process's ledger */
	bool listed;
	/* The hold that it has taken, or NULL */
	struct verbs_hold *hold;
	/* For a PD, who allocated it */
	struct verbs_origin origin;

	/* Addresses until the object is created, and then their records */
	unsigned int num_parents;
	void *parents[];
};

struct verbs_objects {
	/* Guards the index, and the records' counts of events */
	struct verbs_mutex lock;
	struct address_map index;
	/* Counted records, and verbs_context_get() less verbs_context_put() */
	atomic_long count;
	/* See verbs_context_own() */
	bool owned;
	void (*idle)(struct ibv_context *context);
	/* A context that must stay open while this one has objects */
	struct ibv_context *outer;
	/* The ops that object_ops.c stands in front of */
	struct verbs_context_ops provider_ops;
	_Atomic(struct verbs_readers *) readers;
	/* Some destroy got EIO, so an event may name an object that is freed */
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
void verbs_objects_uncount(struct ibv_context *context);
void verbs_objects_close(struct ibv_context *context);
void verbs_objects_free(struct verbs_objects *objects);
bool verbs_same_kernel_context(struct ibv_context *a, struct ibv_context *b);

/* Returns NULL with errno EINVAL if a parent is of another kernel context. */
struct verbs_object *verbs_object_prepare(struct ibv_context *context,
					  const struct verbs_parent *parents,
					  unsigned int num_parents);
/* ptr is NULL if the create failed. */
void verbs_object_created(struct verbs_object *object, void *ptr,
			  enum verbs_object_kind kind, uint32_t *handle);

/* These take NULL too. If the first gives an errno, do not destroy. */
int verbs_object_destroying(struct verbs_object *object);
int verbs_object_destroyed(struct verbs_object *object, int ret);

struct verbs_object *verbs_object_find(struct ibv_context *context,
				       const void *ptr);
void verbs_object_uncount(struct verbs_object *object);
/* Make parent, which may be NULL, the object's first parent. */
void verbs_object_reparent(struct verbs_object *object, void *parent);

/* The caller holds objects->lock. */
static inline struct verbs_object *
verbs_object_lookup(struct verbs_objects *objects, const void *ptr)
{
	struct address_item *item = address_map_find(&objects->index, ptr);

	return item ? container_of(item, struct verbs_object, item) : NULL;
}

static inline bool verbs_object_has_users(struct verbs_object *object)
{
	return object->refs > 1;
}

static inline struct verbs_object *verbs_prepare_on_pd(struct ibv_pd *pd)
{
	struct verbs_parent parent = { pd, pd->context };

	return verbs_object_prepare(pd->context, &parent, 1);
}

/* object_ops.c */
void verbs_track_objects(struct verbs_context *vctx);

/* object_cmds.c */
struct verbs_object *verbs_prepare_cq(struct ibv_context *context,
				      struct ibv_comp_channel *channel);
struct verbs_object *verbs_prepare_qp(struct ibv_context *context,
				      const struct ibv_qp_init_attr_ex *attr);
struct verbs_object *verbs_prepare_srq(struct ibv_pd *pd,
				       const struct ibv_srq_init_attr_ex *attr);
struct verbs_object *verbs_prepare_wq(struct ibv_context *context,
				      const struct ibv_wq_init_attr *attr);

/* Record the result of a create command, and return it. */
static inline int verbs_cmd_created(struct verbs_object *object, int ret,
				    void *ptr, uint32_t *handle)
{
	verbs_object_created(object, ret ? NULL : ptr, VERBS_OBJECT_KERNEL,
			     handle);
	return ret;
}

/* events.c */
typedef void verbs_deliver_fn(struct ibv_context *context,
			      struct ib_uverbs_async_event_desc *desc,
			      struct ibv_async_event *event);
int verbs_get_async_event(struct ibv_context *context,
			  struct ibv_async_event *event,
			  verbs_deliver_fn *deliver);
void verbs_end_async_events(struct ibv_context *context);
int verbs_read_cq_event(struct ibv_comp_channel *channel,
			struct ib_uverbs_comp_event_desc *event);
bool verbs_take_event_counts(struct verbs_object *object,
			     uint32_t *async_events, uint32_t *comp_events);

/* flush.c */
bool verbs_forbid_flush(struct verbs_object *qp);
void verbs_context_forbid_flush(struct ibv_context *context);

#endif
