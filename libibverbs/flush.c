// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * QPs that another thread may flush when their device is being removed.
 *
 * librdmacm cannot keep this list, since programs destroy its QPs with
 * ibv_destroy_qp() too.
 */
#include <unistd.h>

#include "objects.h"

static struct verbs_mutex lock;
static LIST_HEAD(qps);
/* The process that the list belongs to, or 0 until it is first used */
static _Atomic pid_t list_pid;

/* A forked child starts afresh: it must not flush its parent's QPs. */
static void lock_list(void)
{
	pid_t pid = getpid();

	verbs_mutex_lock(&lock);
	if (list_pid != pid) {
		list_head_init(&qps);
		list_pid = pid;
	}
}

void verbs_qp_allow_flush(struct ibv_qp *qp)
{
	struct verbs_object *object = verbs_object_find(qp->context, qp);

	if (!object)
		return;
	lock_list();
	if (object->flush_pid != list_pid)
		list_add(&qps, &object->flush_entry);
	object->flush_pid = list_pid;
	verbs_mutex_unlock(&lock);
}

static void unlist(struct verbs_object *qp)
{
	list_del(&qp->flush_entry);
	qp->flush_pid = 0;
}

/* Returns whether a flush was allowed. None is under way afterwards. */
bool verbs_forbid_flush(struct verbs_object *qp)
{
	bool listed;

	if (!qp || !qp->flush_pid)
		return false;
	lock_list();
	listed = qp->flush_pid == list_pid;
	if (listed)
		unlist(qp);
	verbs_mutex_unlock(&lock);
	return listed;
}

void verbs_context_forbid_flush(struct ibv_context *context)
{
	struct verbs_object *object, *next;

	if (!list_pid)
		return;
	lock_list();
	list_for_each_safe(&qps, object, next, flush_entry)
		if (object->context == context)
			unlist(object);
	verbs_mutex_unlock(&lock);
}

void verbs_flush_qps(struct ibv_device *device)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct verbs_object *object;

	lock_list();
	list_for_each(&qps, object, flush_entry)
		if (object->context->device == device)
			ibv_modify_qp(object->item.key, &attr, IBV_QP_STATE);
	verbs_mutex_unlock(&lock);
}
