// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Reading events under RDMAV_ALLOW_DISASSOC_DESTROY.
 *
 * A destroy waits until the events that the kernel has reported are
 * acknowledged. One that gets EIO learns no count, so the events are counted
 * here too, before anything follows the pointer in them.
 *
 * The async fd says DEVICE_FATAL once, and then blocks for ever. Nothing could
 * wake a second reader out of read(), so readers take turns.
 */
#include <errno.h>
#include <unistd.h>

#include "objects.h"

/* Count an event; false if its object was destroyed without waiting for it. */
static bool count_event(struct ibv_context *context, uint64_t element,
			bool completion)
{
	struct verbs_objects *objects = get_objects(context);
	struct verbs_object *object;
	bool alive;

	pthread_mutex_lock(&objects->lock);
	object = verbs_object_lookup(objects, (void *)(uintptr_t)element);
	alive = object ? !object->silenced : !objects->counts_lost;
	if (object && alive && completion)
		object->comp_events++;
	else if (object && alive)
		object->async_events++;
	pthread_mutex_unlock(&objects->lock);
	return alive;
}

int verbs_read_cq_event(struct ibv_comp_channel *channel,
			struct ib_uverbs_comp_event_desc *event)
{
	/* Another thread may destroy the channel once its last CQ has gone */
	struct ibv_context *context = channel->context;
	int fd = channel->fd;

	while (read(fd, event, sizeof(*event)) == sizeof(*event)) {
		if (!verbs_allow_disassociate_destroy ||
		    count_event(context, event->cq_handle, true))
			return 0;
		if (verbs_context_gone(context)) {
			errno = EIO;
			break;
		}
	}
	return -1;
}

static bool names_object(enum ibv_event_type type)
{
	switch (type) {
	case IBV_EVENT_COMM_EST:
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_PATH_MIG:
	case IBV_EVENT_PATH_MIG_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_LAST_WQE_REACHED:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_SQ_DRAINED:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_SRQ_LIMIT_REACHED:
	case IBV_EVENT_WQ_FATAL:
		return true;
	default:
		return false;
	}
}

static int read_async(struct ibv_context *context,
		      struct ib_uverbs_async_event_desc *desc)
{
	struct verbs_objects *objects = get_objects(context);

	if (objects->async_ended) {
		errno = EIO;
		return -1;
	}
	do {
		if (read(context->async_fd, desc, sizeof(*desc)) != sizeof(*desc))
			return -1;
	} while (names_object(desc->event_type) &&
		 !count_event(context, desc->element, false));

	/* Drivers raise this for faults that they recover from, too */
	if (desc->event_type == IBV_EVENT_DEVICE_FATAL &&
	    verbs_context_gone(context))
		objects->async_ended = true;
	return 0;
}

static void end_turn(void *objects)
{
	sem_post(&((struct verbs_objects *)objects)->async_turn);
}

static void leave(void *objects)
{
	((struct verbs_objects *)objects)->async_readers--;
}

/* sem_wait() takes signals and cancellation as read() does. */
static int read_async_in_turn(struct ibv_context *context,
			      struct ib_uverbs_async_event_desc *desc)
{
	int ret;

	if (sem_wait(&get_objects(context)->async_turn))
		return -1;
	pthread_cleanup_push(end_turn, get_objects(context));
	ret = read_async(context, desc);
	pthread_cleanup_pop(true);
	return ret;
}

int verbs_get_async_event(struct ibv_context *context,
			  struct ibv_async_event *event,
			  verbs_deliver_fn *deliver)
{
	struct ib_uverbs_async_event_desc desc;
	int ret;

	get_objects(context)->async_readers++;
	pthread_cleanup_push(leave, get_objects(context));
	ret = read_async_in_turn(context, &desc);
	if (!ret)
		deliver(context, &desc, event);
	pthread_cleanup_pop(true);
	return ret;
}

/* With the device gone, all readers are about to return: let them. */
void verbs_await_async_readers(struct ibv_context *context)
{
	struct verbs_objects *objects = get_objects(context);

	if (objects->async_readers && verbs_context_gone(context))
		while (objects->async_readers)
			usleep(1000);
}
