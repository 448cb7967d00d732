/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A record of each object of a context, found by the object's address. Only a
 * program that has asked pays for these: they start when the context is opened
 * under RDMAV_ALLOW_DISASSOC_DESTROY or IBV_SHOW_WARNINGS, or at its first import
 * or persistent MR. Objects that are older than that have none.
 */
#ifndef IB_RECORDS_H
#define IB_RECORDS_H

#include <signal.h>

#include <ccan/list.h>

#include "../count.h"
#include "../epoch.h"
#include "address_map.h"

/* The types that another process can import, and the rest */
enum verbs_record_type {
	VERBS_RECORD_OTHER,
	VERBS_RECORD_PD,
	VERBS_RECORD_MR,
	VERBS_RECORD_DM,
};

struct verbs_record {
	struct address_item item;
	struct ibv_context *context;
	/* The field from which commands take it; NULL if the kernel has none */
	uint32_t *handle;
	enum verbs_record_type type;
	/* Some other ibv_context may have created the object */
	bool imported;
	/* One while the object exists, and one for each that it is a parent of */
	atomic_uint refs;
	/* The entry that counts it as a user of a PD, or NULL */
	struct verbs_domain *domain;

	/* For events.c: the events that the program was given */
	uint32_t async_events;
	uint32_t comp_events;
	/* Its destroy has taken those counts, so further events are dropped */
	bool silenced;

	/* For flush.c: verbs_epoch() of the process whose list it is in, or 0 */
	unsigned int flush_epoch;
	struct list_node flush_entry;

	/* For share/: verbs_epoch() of the process that lists or holds it, or 0 */
	unsigned int epoch;
	bool listed;
	struct verbs_hold *hold;

	/* For explain/: its noun or NULL, and whether it has joined a group */
	const char *kind;
	bool attached;

	/* Addresses until the record is added, and then their records */
	unsigned int num_parents;
	void *parents[];
};

struct verbs_records {
	/* Guards the index, and the records' counts of events */
	struct verbs_mutex lock;
	struct address_map index;
	/* Some destroy got EIO, so an event may name an object that is freed */
	bool counts_lost;

	/* For events.c, which has the lock of these */
	struct verbs_records *next_open;
	struct ibv_context *context;
	uint64_t serial;
	bool ended;
};

static inline struct verbs_records *get_records(struct ibv_context *context)
{
	return atomic_load(&get_priv(context)->records);
}

/* Returns 0 or ENOMEM. A context that has records already keeps them. */
int verbs_records_start(struct ibv_context *context);
void verbs_records_free(struct ibv_context *context);

/*
 * For the mutexes that a reader of events takes. A signal handler may read
 * events, so under the variable the holder blocks signals. It must not
 * allocate: the handler's thread may have been interrupted inside malloc().
 */
void verbs_events_lock(struct verbs_mutex *mutex, sigset_t *saved);
void verbs_events_unlock(struct verbs_mutex *mutex, const sigset_t *saved);

/* The caller fills in parents[], and then adds the record or frees it. */
struct verbs_record *verbs_record_alloc(struct ibv_context *context,
					unsigned int num_parents);
void verbs_record_add(struct verbs_record *record, void *object);
void verbs_record_remove(struct verbs_record *record);
/* Make parent, which may be NULL, the object's first parent. */
void verbs_record_reparent(struct verbs_record *record, void *parent);

/* These return NULL if it has none. The first needs records->lock. */
struct verbs_record *verbs_record_lookup(struct verbs_records *records,
					 const void *object);
struct verbs_record *verbs_record_find(struct ibv_context *context,
				       const void *object);
bool verbs_record_has_users(struct verbs_record *record);

#endif
