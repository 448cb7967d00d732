// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Explaining a destroy that gave EBUSY, from the records of objects.
 */
#include <errno.h>

#include "../track/records.h"
#include "internal.h"

void verbs_note_kind(struct ibv_context *context, void *object, const char *kind)
{
	struct verbs_record *record = verbs_record_find(context, object);

	if (record)
		record->kind = kind;
}

void verbs_note_attach(struct ibv_qp *qp)
{
	struct verbs_record *record = verbs_record_find(qp->context, qp);

	if (record)
		record->attached = true;
}

struct users {
	struct verbs_record *used;
	unsigned int count;
	const char *kind;
};

static void count_user(struct address_item *item, void *arg)
{
	struct verbs_record *record = container_of(item, struct verbs_record, item);
	struct users *users = arg;
	unsigned int i;

	for (i = 0; i < record->num_parents; i++) {
		if (record->parents[i] == users->used) {
			users->count++;
			users->kind = record->kind ?: users->kind;
			return;
		}
	}
}

bool verbs_explain_busy(struct ibv_context *context, void *object, int error)
{
	struct users users = { .used = verbs_record_find(context, object) };
	struct verbs_records *records = get_records(context);
	sigset_t signals;

	if (error != EBUSY || !users.used)
		return false;
	verbs_events_lock(&records->lock, &signals);
	address_map_visit(&records->index, count_user, &users);
	verbs_events_unlock(&records->lock, &signals);

	if (users.count)
		return verbs_failed(
			"it is used by %u of the program's objects%s%s; destroy those first",
			users.count, users.kind ? ", such as " : "",
			users.kind ?: "");
	/* The kernel has no other reason to keep a QP that nothing uses */
	return users.used->attached &&
	       verbs_failed("the QP is attached to a multicast group; call ibv_detach_mcast first");
}
