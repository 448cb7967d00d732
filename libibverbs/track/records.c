// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which objects a context has, and which of them use which.
 */
#include <errno.h>
#include <stdlib.h>

#include "records.h"

int verbs_records_start(struct ibv_context *context)
{
	struct verbs_records *records, *none = NULL;

	if (get_records(context))
		return 0;
	records = calloc(1, sizeof(*records));
	if (!records)
		return ENOMEM;
	records->context = context;
	address_map_init(&records->index);
	if (!atomic_compare_exchange_strong(&get_priv(context)->records, &none,
					    records))
		free(records);
	return 0;
}

void verbs_events_lock(struct verbs_mutex *mutex, sigset_t *saved)
{
	sigset_t all;

	if (verbs_survive_removal) {
		sigfillset(&all);
		pthread_sigmask(SIG_BLOCK, &all, saved);
	}
	verbs_mutex_lock(mutex);
}

void verbs_events_unlock(struct verbs_mutex *mutex, const sigset_t *saved)
{
	verbs_mutex_unlock(mutex);
	if (verbs_survive_removal)
		pthread_sigmask(SIG_SETMASK, saved, NULL);
}

struct verbs_record *verbs_record_lookup(struct verbs_records *records,
					 const void *object)
{
	struct address_item *item = address_map_find(&records->index, object);

	return item ? container_of(item, struct verbs_record, item) : NULL;
}

struct verbs_record *verbs_record_find(struct ibv_context *context,
				       const void *object)
{
	struct verbs_records *records = get_records(context);
	struct verbs_record *record;
	sigset_t signals;

	if (!records)
		return NULL;
	verbs_events_lock(&records->lock, &signals);
	record = verbs_record_lookup(records, object);
	verbs_events_unlock(&records->lock, &signals);
	return record;
}

bool verbs_record_has_users(struct verbs_record *record)
{
	return record && atomic_load(&record->refs) > 1;
}

/* The caller holds records->lock. */
static struct verbs_record *get_record(struct verbs_records *records,
				       void *object)
{
	struct verbs_record *record = verbs_record_lookup(records, object);

	if (record)
		atomic_fetch_add(&record->refs, 1);
	return record;
}

static void put_record(struct verbs_record *record)
{
	if (record && atomic_fetch_sub(&record->refs, 1) == 1)
		free(record);
}

/* Free the record of an object that has gone, unless its users outlive it. */
static void drop_record(struct address_item *item)
{
	struct verbs_record *record =
		container_of(item, struct verbs_record, item);
	unsigned int i;

	for (i = 0; i < record->num_parents; i++)
		put_record(record->parents[i]);
	put_record(record);
}

struct verbs_record *verbs_record_alloc(struct ibv_context *context,
					unsigned int num_parents)
{
	struct verbs_record *record =
		calloc(1, sizeof(*record) + num_parents * sizeof(void *));

	if (!record)
		return NULL;
	record->context = context;
	record->num_parents = num_parents;
	atomic_init(&record->refs, 1);
	return record;
}

void verbs_record_add(struct verbs_record *record, void *object)
{
	struct verbs_records *records = get_records(record->context);
	struct address_table *table = address_map_reserve(&records->index);
	sigset_t signals;
	unsigned int i;

	verbs_events_lock(&records->lock, &signals);
	for (i = 0; i < record->num_parents; i++)
		record->parents[i] = get_record(records, record->parents[i]);
	/* This replaces the record of an object that was only just freed here */
	table = address_map_insert(&records->index, object, &record->item, table);
	verbs_events_unlock(&records->lock, &signals);
	free(table);
}

void verbs_record_remove(struct verbs_record *record)
{
	struct verbs_records *records = get_records(record->context);
	sigset_t signals;

	verbs_events_lock(&records->lock, &signals);
	address_map_remove(&records->index, &record->item);
	verbs_events_unlock(&records->lock, &signals);
	drop_record(&record->item);
}

void verbs_record_reparent(struct verbs_record *record, void *parent)
{
	struct verbs_records *records = get_records(record->context);
	struct verbs_record *old;
	sigset_t signals;

	if (!record->num_parents)
		return;
	verbs_events_lock(&records->lock, &signals);
	old = record->parents[0];
	record->parents[0] = get_record(records, parent);
	verbs_events_unlock(&records->lock, &signals);
	put_record(old);
}

void verbs_records_free(struct ibv_context *context)
{
	struct verbs_records *records = get_records(context);

	if (!records)
		return;
	atomic_store(&get_priv(context)->records, NULL);
	address_map_destroy(&records->index, drop_record);
	free(records);
}
