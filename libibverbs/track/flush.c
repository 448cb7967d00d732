// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * QPs that another thread may flush when their device is being removed.
 *
 * librdmacm cannot keep this list, since programs destroy its QPs with
 * ibv_destroy_qp() too.
 */
#include "../ibverbs.h"
#include "flush.h"

static pthread_mutex_t lock;
static struct list_head qps;
static atomic_uint list_epoch;

/* A forked child starts afresh: it must not flush its parent's QPs. */
static void start_list(void *unused)
{
	verbs_reset_mutex(&lock);
	list_head_init(&qps);
}

static void lock_list(void)
{
	verbs_once_per_epoch(&list_epoch, start_list, NULL);
	pthread_mutex_lock(&lock);
}

void verbs_qp_allow_flush(struct ibv_qp *qp)
{
	struct verbs_record *record = verbs_record_find(qp->context, qp);

	if (!record)
		return;
	lock_list();
	if (record->flush_epoch != verbs_epoch())
		list_add(&qps, &record->flush_entry);
	record->flush_epoch = verbs_epoch();
	pthread_mutex_unlock(&lock);
}

static void unlist(struct verbs_record *qp)
{
	list_del(&qp->flush_entry);
	qp->flush_epoch = 0;
}

bool verbs_forbid_flush(struct verbs_record *qp)
{
	if (!qp || qp->flush_epoch != verbs_epoch())
		return false;
	lock_list();
	unlist(qp);
	pthread_mutex_unlock(&lock);
	return true;
}

void verbs_context_forbid_flush(struct ibv_context *context)
{
	struct verbs_record *record, *next;

	lock_list();
	list_for_each_safe(&qps, record, next, flush_entry)
		if (record->context == context)
			unlist(record);
	pthread_mutex_unlock(&lock);
}

void verbs_flush_qps(struct ibv_device *device)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct verbs_record *record;

	/* Not ibv_modify_qp(), whose store to qp->state would race with the owner */
	lock_list();
	list_for_each(&qps, record, flush_entry)
		if (record->context->device == device)
			get_ops(record->context)->modify_qp(record->item.key, &attr,
							    IBV_QP_STATE);
	pthread_mutex_unlock(&lock);
}
