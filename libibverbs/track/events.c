// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A destroy waits until the events that the kernel has reported are
 * acknowledged. One that gets EIO learns no count, so the events are counted
 * here too, before anything follows the pointer in them.
 *
 * A reader holds nothing while it is in read(), so it may be cancelled there,
 * and its context may be closed. It looks the context up again afterwards.
 */
#include <errno.h>
#include <unistd.h>

#include "events.h"

/* Guards the list, and keeps a context open while its event is delivered */
static struct verbs_mutex open_lock;
static struct verbs_records *open_contexts;
static uint64_t last_serial;

void verbs_events_open(struct ibv_context *context)
{
	struct verbs_records *records = get_records(context);
	sigset_t signals;

	verbs_events_lock(&open_lock, &signals);
	records->serial = ++last_serial;
	records->next_open = open_contexts;
	atomic_signal_fence(memory_order_release);
	open_contexts = records;
	verbs_events_unlock(&open_lock, &signals);
}

/* The link to the context's records, which holds NULL if it is not open. */
static struct verbs_records **find_open(struct ibv_context *context)
{
	struct verbs_records **link = &open_contexts;

	while (*link && (*link)->context != context)
		link = &(*link)->next_open;
	return link;
}

void verbs_events_close(struct ibv_context *context)
{
	struct verbs_records **link;
	sigset_t signals;

	verbs_events_lock(&open_lock, &signals);
	link = find_open(context);
	if (*link)
		*link = (*link)->next_open;
	verbs_events_unlock(&open_lock, &signals);
}

/* Count an event; false if its object was destroyed without waiting for it. */
static bool count_event(struct verbs_records *records, uint64_t element,
			bool completion)
{
	struct verbs_record *record;
	sigset_t signals;
	bool alive;

	verbs_events_lock(&records->lock, &signals);
	record = verbs_record_lookup(records, (void *)(uintptr_t)element);
	alive = record ? !record->silenced : !records->counts_lost;
	if (record && alive && completion)
		record->comp_events++;
	else if (record && alive)
		record->async_events++;
	verbs_events_unlock(&records->lock, &signals);
	return alive;
}

bool verbs_take_event_counts(struct verbs_record *record,
			     uint32_t *async_events, uint32_t *comp_events)
{
	struct verbs_records *records;
	sigset_t signals;

	if (!record || !verbs_survive_removal)
		return false;
	records = get_records(record->context);
	verbs_events_lock(&records->lock, &signals);
	records->counts_lost = true;
	record->silenced = true;
	*async_events = record->async_events;
	if (comp_events)
		*comp_events = record->comp_events;
	verbs_events_unlock(&records->lock, &signals);
	return true;
}

int verbs_read_cq_event(struct ibv_comp_channel *channel,
			struct ib_uverbs_comp_event_desc *event)
{
	/* Another thread may destroy the channel once its last CQ has gone */
	struct ibv_context *context = channel->context;
	int fd = channel->fd;

	while (read(fd, event, sizeof(*event)) == sizeof(*event)) {
		if (!verbs_survive_removal ||
		    count_event(get_records(context), event->cq_handle, true))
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

/* The caller holds open_lock. False if the event names an object that has gone. */
static bool take_event(struct verbs_records *records,
		       struct ib_uverbs_async_event_desc *desc,
		       struct ibv_async_event *event, verbs_deliver_fn *deliver)
{
	int cancel_state;

	if (names_object(desc->event_type) &&
	    !count_event(records, desc->element, false))
		return false;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	/* Drivers raise this for faults that they recover from, too */
	if (desc->event_type == IBV_EVENT_DEVICE_FATAL &&
	    verbs_context_gone(records->context))
		records->ended = true;
	deliver(records->context, desc, event);
	pthread_setcancelstate(cancel_state, NULL);
	return true;
}

int verbs_read_async_event(struct ibv_context *context,
			   struct ibv_async_event *event,
			   verbs_deliver_fn *deliver)
{
	struct ib_uverbs_async_event_desc desc;
	struct verbs_records *records;
	/* A new context may get this one's address; 0 before the first read */
	uint64_t serial = 0;
	bool taken = false;
	sigset_t signals;
	int fd;

	do {
		fd = -1;
		verbs_events_lock(&open_lock, &signals);
		records = *find_open(context);
		if (records && (!serial || records->serial == serial)) {
			taken = serial && take_event(records, &desc, event, deliver);
			serial = records->serial;
			/* After DEVICE_FATAL a read() would block for ever */
			if (!records->ended)
				fd = context->async_fd;
		} else if (serial && !names_object(desc.event_type)) {
			/* The context was closed after this event had been read */
			event->event_type = desc.event_type;
			event->element.port_num = desc.element;
			taken = true;
		}
		verbs_events_unlock(&open_lock, &signals);

		if (taken)
			return 0;
		if (fd < 0) {
			/* A loop that ignores errors must still be able to end */
			pthread_testcancel();
			errno = EIO;
			return -1;
		}
	} while (read(fd, &desc, sizeof(desc)) == sizeof(desc));
	return -1;
}
