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
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "objects.h"

/*
 * The threads in ibv_get_async_event(). This outlives the context, since a
 * program may cancel a reader after ibv_close_device().
 */
struct verbs_readers {
	/* One for the context, and one for each reader */
	atomic_uint refs;
	sem_t turn;
	/* DEVICE_FATAL was read, and the device has gone */
	bool ended;
	/* The context and its async fd are gone */
	atomic_bool closed;
	/* A forked child has none of the threads, and so makes its own struct */
	pid_t pid;
};

/* Count an event; false if its object was destroyed without waiting for it. */
static bool count_event(struct ibv_context *context, uint64_t element,
			bool completion)
{
	struct verbs_objects *objects = get_objects(context);
	struct verbs_object *object;
	bool alive;

	verbs_mutex_lock(&objects->lock);
	object = verbs_object_lookup(objects, (void *)(uintptr_t)element);
	alive = object ? !object->silenced : !objects->counts_lost;
	if (object && alive && completion)
		object->comp_events++;
	else if (object && alive)
		object->async_events++;
	verbs_mutex_unlock(&objects->lock);
	return alive;
}

/* For a destroy that got EIO, and so no counts. False if it is to fail. */
bool verbs_take_event_counts(struct verbs_object *object,
			     uint32_t *async_events, uint32_t *comp_events)
{
	struct verbs_objects *objects;

	if (!object || !verbs_allow_disassociate_destroy)
		return false;
	objects = get_objects(object->context);
	verbs_mutex_lock(&objects->lock);
	objects->counts_lost = true;
	object->silenced = true;
	*async_events = object->async_events;
	if (comp_events)
		*comp_events = object->comp_events;
	verbs_mutex_unlock(&objects->lock);
	return true;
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

static int read_async(struct ibv_context *context, int fd,
		      struct verbs_readers *readers,
		      struct ib_uverbs_async_event_desc *desc)
{
	if (readers->ended) {
		errno = EIO;
		return -1;
	}
	do {
		if (read(fd, desc, sizeof(*desc)) != sizeof(*desc))
			return -1;
	} while (names_object(desc->event_type) &&
		 !count_event(context, desc->element, false));

	/* Drivers raise this for faults that they recover from, too */
	if (desc->event_type == IBV_EVENT_DEVICE_FATAL &&
	    verbs_context_gone(context))
		readers->ended = true;
	return 0;
}

static struct verbs_readers *get_readers(struct verbs_objects *objects)
{
	struct verbs_readers *readers, *inherited = NULL;
	pid_t pid = getpid();

	verbs_mutex_lock(&objects->lock);
	readers = objects->readers;
	if (!readers || readers->pid != pid) {
		inherited = readers;
		readers = malloc(sizeof(*readers));
		if (readers) {
			*readers = (struct verbs_readers){
				.refs = 1,
				.ended = inherited && inherited->ended,
				.pid = pid,
			};
			sem_init(&readers->turn, 0, 1);
		}
		objects->readers = readers;
	}
	if (readers)
		readers->refs++;
	verbs_mutex_unlock(&objects->lock);
	free(inherited);
	return readers;
}

static void put_readers(void *arg)
{
	struct verbs_readers *readers = arg;

	if (!--readers->refs)
		free(readers);
}

/* After a close the others stay blocked, as in read(), until they are cancelled. */
static void cancel_turn(void *arg)
{
	struct verbs_readers *readers = arg;

	if (!readers->closed)
		sem_post(&readers->turn);
}

/* sem_wait() takes signals and cancellation as read() does. */
static int read_async_in_turn(struct ibv_context *context,
			      struct verbs_readers *readers,
			      struct ib_uverbs_async_event_desc *desc)
{
	int fd = context->async_fd;
	int ret;

	if (sem_wait(&readers->turn))
		return -1;
	pthread_cleanup_push(cancel_turn, readers);
	/* The turn may come after a close, and read() must then fail or be cancelled */
	ret = read_async(context, readers->closed ? -1 : fd, readers, desc);
	pthread_cleanup_pop(false);
	sem_post(&readers->turn);
	return ret;
}

int verbs_get_async_event(struct ibv_context *context,
			  struct ibv_async_event *event,
			  verbs_deliver_fn *deliver)
{
	struct verbs_readers *readers = get_readers(get_objects(context));
	struct ib_uverbs_async_event_desc desc;
	int ret;

	if (!readers)
		return -1;
	pthread_cleanup_push(put_readers, readers);
	ret = read_async_in_turn(context, readers, &desc);
	if (!ret)
		deliver(context, &desc, event);
	pthread_cleanup_pop(true);
	return ret;
}

bool verbs_context_has_reader(struct ibv_context *context)
{
	struct verbs_objects *objects = get_objects(context);
	bool found;

	verbs_mutex_lock(&objects->lock);
	found = objects->readers && objects->readers->refs > 1 &&
		objects->readers->pid == getpid();
	verbs_mutex_unlock(&objects->lock);
	return found;
}

void verbs_end_async_events(struct ibv_context *context)
{
	struct verbs_readers *readers = get_objects(context)->readers;

	if (!readers)
		return;
	/* With the device gone, every reader is about to return: wait for them */
	if (verbs_context_has_reader(context) && verbs_context_gone(context))
		while (readers->refs > 1)
			usleep(1000);
	readers->closed = true;
	get_objects(context)->readers = NULL;
	if (readers->pid == getpid())
		put_readers(readers);
	else
		free(readers);
}
