// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Reading events under RDMAV_ALLOW_DISASSOC_DESTROY.
 *
 * A destroy waits until the events that the kernel has reported are
 * acknowledged. One that gets EIO learns no count, so the events are counted
 * here too, before anything follows the pointer in them.
 *
 * The async fd says DEVICE_FATAL once, and then blocks for ever. Nothing could
 * wake a second reader out of read(), so readers that may block take turns.
 */
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "cleanup.h"
#include "objects.h"

#define CLOSE_WAIT_MS 1000

/*
 * The threads in ibv_get_async_event(). This outlives the context, since a
 * program may cancel a reader after ibv_close_device().
 */
struct verbs_readers {
	/* One for the context, and one for each reader */
	atomic_uint refs;
	/* The thread that may sleep in read(), or 0; the others sleep on wake */
	_Atomic clockid_t turn;
	sem_t wake;
	/* DEVICE_FATAL was read, and the device has gone */
	atomic_bool ended;
	/* The context and its async fd are gone */
	atomic_bool closed;
	/* A forked child has none of the threads, and so starts afresh */
	_Atomic pid_t pid;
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

/* False if the event names an object that has gone. */
static bool take_event(struct ibv_context *context,
		       struct verbs_readers *readers,
		       struct ib_uverbs_async_event_desc *desc,
		       struct ibv_async_event *event, verbs_deliver_fn *deliver)
{
	bool closed = readers->closed;

	if (names_object(desc->event_type) &&
	    (closed || !count_event(context, desc->element, false)))
		return false;

	/* Drivers raise this for faults that they recover from, too */
	if (desc->event_type == IBV_EVENT_DEVICE_FATAL &&
	    (closed || verbs_context_gone(context)))
		readers->ended = true;

	if (closed) {
		event->event_type = desc->event_type;
		event->element.port_num = desc->element;
	} else {
		deliver(context, desc, event);
	}
	return true;
}

static struct verbs_readers *start_readers(struct verbs_objects *objects)
{
	struct verbs_readers *readers;

	verbs_mutex_lock(&objects->lock);
	if (!objects->readers)
		objects->readers = calloc(1, sizeof(*readers));
	readers = objects->readers;
	if (readers && readers->pid != getpid()) {
		readers->refs = 1;
		readers->turn = 0;
		sem_init(&readers->wake, 0, 0);
		readers->pid = getpid();
	}
	verbs_mutex_unlock(&objects->lock);
	return readers;
}

/* This takes no lock once started, since a signal handler may jump out. */
static struct verbs_readers *get_readers(struct verbs_objects *objects)
{
	struct verbs_readers *readers = objects->readers;

	if (!readers || readers->pid != getpid())
		readers = start_readers(objects);
	if (readers)
		readers->refs++;
	return readers;
}

static void put_readers(struct verbs_readers *readers)
{
	if (!--readers->refs)
		free(readers);
}

/* A thread that left a call without its cleanup still has the turn. */
static bool take_turn(struct verbs_readers *readers)
{
	clockid_t self = verbs_thread(), holder = 0;

	return atomic_compare_exchange_strong(&readers->turn, &holder, self) ||
	       holder == self;
}

/* sem_wait() takes signals and cancellation as read() does. */
static int wait_for_turn(struct verbs_readers *readers, int fd)
{
	pthread_testcancel();
	/* A call that will not sleep needs no turn */
	if (take_turn(readers) || (fcntl(fd, F_GETFL) & O_NONBLOCK))
		return 0;
	while (!readers->ended && !take_turn(readers))
		if (sem_wait(&readers->wake))
			return -1;
	return 0;
}

/* Also for a thread without the turn, which may have had another's wake-up. */
static void pass_turn(struct verbs_readers *readers)
{
	clockid_t self = verbs_thread();
	int saved_errno = errno;

	atomic_compare_exchange_strong(&readers->turn, &self, 0);
	/* One wake-up is enough, and more would pile up */
	sem_trywait(&readers->wake);
	sem_post(&readers->wake);
	errno = saved_errno;
}

/* The thread was cancelled, or a signal handler jumped out of the call. */
static void abandon_read(void *arg)
{
	struct verbs_readers *readers = arg;

	/* After a close the others stay blocked, as they would in read() */
	if (!readers->closed || readers->turn != verbs_thread())
		pass_turn(readers);
	put_readers(readers);
}

static int read_async(struct ibv_context *context, struct verbs_readers *readers,
		      struct ibv_async_event *event, verbs_deliver_fn *deliver)
{
	struct ib_uverbs_async_event_desc desc;
	int fd = context->async_fd;

	if (wait_for_turn(readers, fd))
		return -1;
	do {
		if (readers->ended) {
			errno = EIO;
			return -1;
		}
		/* The turn may come after a close, and read() must then fail */
		if (read(readers->closed ? -1 : fd, &desc, sizeof(desc)) !=
		    sizeof(desc))
			return -1;
	} while (!take_event(context, readers, &desc, event, deliver));
	return 0;
}

__attribute__((no_sanitize_address))
int verbs_get_async_event(struct ibv_context *context,
			  struct ibv_async_event *event,
			  verbs_deliver_fn *deliver)
{
	struct verbs_readers *readers = get_readers(get_objects(context));
	int ret;

	if (!readers)
		return -1;
	verbs_cleanup_push(abandon_read, readers);
	ret = read_async(context, readers, event, deliver);
	pass_turn(readers);
	verbs_cleanup_pop(false);
	put_readers(readers);
	return ret;
}

bool verbs_context_has_reader(struct ibv_context *context)
{
	struct verbs_readers *readers = get_objects(context)->readers;

	return readers && readers->pid == getpid() && readers->refs > 1;
}

void verbs_end_async_events(struct ibv_context *context)
{
	struct verbs_readers *readers = get_objects(context)->readers;
	int i;

	if (!readers)
		return;
	/*
	 * With the device gone every reader is about to return, unless another
	 * process took the event or the reader is in a signal handler.
	 */
	if (verbs_context_has_reader(context) && verbs_context_gone(context))
		for (i = 0; i < CLOSE_WAIT_MS && readers->refs > 1; i++)
			usleep(1000);
	readers->closed = true;
	get_objects(context)->readers = NULL;
	if (readers->pid == getpid())
		put_readers(readers);
	else
		free(readers);
}
