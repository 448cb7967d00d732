// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * QPs that another thread may flush when their device is being removed.
 *
 * librdmacm cannot keep this list, since programs destroy its QPs with
 * ibv_destroy_qp() too.
 */
#include "objects.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(qps);
/* Goes up in the child of a fork(), and is 0 until the list is first used */
static atomic_uint generation;

/* The QPs are the parent's, and a child may not even have their memory. */
static void after_fork_in_child(void)
{
	generation++;
	list_head_init(&qps);
	pthread_mutex_init(&lock, NULL);
}

static void init(void)
{
	generation = 1;
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

void verbs_qp_allow_flush(struct ibv_qp *qp)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct verbs_object *object = verbs_object_get(qp->context, qp);

	if (!object)
		return;
	pthread_once(&once, init);
	pthread_mutex_lock(&lock);
	object->flush.generation = generation;
	list_add(&qps, &object->flush.entry);
	pthread_mutex_unlock(&lock);
	verbs_object_put(object);
}

static void unlist(struct verbs_object *object)
{
	list_del(&object->flush.entry);
	object->flush.generation = 0;
}

/* Returns whether a flush was allowed. None is under way afterwards. */
bool verbs_qp_forbid_flush(struct ibv_qp *qp)
{
	struct verbs_object *object =
		generation ? verbs_object_get(qp->context, qp) : NULL;
	bool listed;

	if (!object)
		return false;
	pthread_mutex_lock(&lock);
	listed = object->flush.generation == generation;
	if (listed)
		unlist(object);
	pthread_mutex_unlock(&lock);
	verbs_object_put(object);
	return listed;
}

void verbs_context_forbid_flush(struct ibv_context *context)
{
	struct verbs_object *object, *next;

	if (!generation)
		return;
	pthread_mutex_lock(&lock);
	list_for_each_safe(&qps, object, next, flush.entry)
		if (object->context == context)
			unlist(object);
	pthread_mutex_unlock(&lock);
}

void verbs_flush_qps(struct ibv_device *device)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct verbs_object *object;

	pthread_mutex_lock(&lock);
	list_for_each(&qps, object, flush.entry)
		if (object->context->device == device)
			ibv_modify_qp(object->item.key, &attr, IBV_QP_STATE);
	pthread_mutex_unlock(&lock);
}
