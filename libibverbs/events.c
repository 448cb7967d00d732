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
#include <poll.h>
#include <semaphore.h>
#include <stdlib.h>
#include <unistd.h>

#include "cleanup.h"
#include "objects.h"

/*
 * The threads in ibv_get_async_event(). This outlives the context, since a
 * program may cancel a reader after ibv_close_device().
 */
struct verbs_readers {
	/* One for the context, and one for each reader */
	atomic_uint refs;
	/* Readers that have an event, and so may be using the context */
	atomic_uint busy;
	sem_t turn;
	/* DEVICE_FATAL was read, and the device has gone */
	atomic_bool ended;
	/* The context and its async fd are gone */
	atomic_bool closed;
	/* A forked child has none of the threads, and so makes its own struct */
	pid_t pid;
};

/* What one call holds */
struct reader {
	struct verbs_readers *readers;
	bool has_turn;
	bool busy;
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

static void put_readers(struct verbs_readers *readers)
{
	if (!--readers->refs)
		free(readers);
}

/* The thread was cancelled, or a signal handler jumped out of the call. */
static void abandon_read(void *arg)
{
	struct reader *reader = arg;
	struct verbs_readers *readers = reader->readers;

	if (reader->busy)
		readers->busy--;
	if (reader->has_turn) {
		/* After a close the others stay blocked, as in read() */
		if (!readers->closed)
			sem_post(&readers->turn);
	} else if (!sem_trywait(&readers->turn)) {
		/* sem_post() may have woken this thread, so wake another */
		sem_post(&readers->turn);
	}
	put_readers(readers);
}

/* sem_wait() takes signals and cancellation as read() does. */
static int wait_for_turn(struct reader *reader, int fd)
{
	struct verbs_readers *readers = reader->readers;

	pthread_testcancel();
	if (sem_trywait(&readers->turn)) {
		/* This call will not sleep, so it needs no turn */
		if (readers->ended || (fcntl(fd, F_GETFL) & O_NONBLOCK))
			return 0;
		if (sem_wait(&readers->turn))
			return -1;
	}
	reader->has_turn = true;
	return 0;
}

static int read_async(struct ibv_context *context, struct reader *reader,
		      struct ibv_async_event *event, verbs_deliver_fn *deliver)
{
	struct verbs_readers *readers = reader->readers;
	struct ib_uverbs_async_event_desc desc;
	int fd = context->async_fd;
	bool taken;

	if (wait_for_turn(reader, fd))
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
		readers->busy++;
		reader->busy = true;
		taken = take_event(context, readers, &desc, event, deliver);
		reader->busy = false;
		readers->busy--;
	} while (!taken);
	return 0;
}

__attribute__((no_sanitize_address))
int verbs_get_async_event(struct ibv_context *context,
			  struct ibv_async_event *event,
			  verbs_deliver_fn *deliver)
{
	struct reader reader = { .readers = get_readers(get_objects(context)) };
	int ret;

	if (!reader.readers)
		return -1;
	verbs_cleanup_push(abandon_read, &reader);
	ret = read_async(context, &reader, event, deliver);
	verbs_cleanup_pop(false);
	if (reader.has_turn)
		sem_post(&reader.readers->turn);
	put_readers(reader.readers);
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
	struct pollfd queued = { .fd = context->async_fd, .events = POLLIN };

	if (!readers)
		return;
	if (readers->pid != getpid()) {
		get_objects(context)->readers = NULL;
		free(readers);
		return;
	}

	/*
	 * Let the readers take a removal's last events. Another process may
	 * have taken them, so a reader that sleeps is not waited for.
	 */
	if (readers->refs > 1 && verbs_context_gone(context))
		while (readers->refs > 1 && poll(&queued, 1, 0) > 0 &&
		       (queued.revents & POLLIN))
			usleep(1000);
	readers->closed = true;
	while (readers->busy)
		usleep(1000);
	get_objects(context)->readers = NULL;
	put_readers(readers);
}
