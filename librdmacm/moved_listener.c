// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A listener that has been in a parcel (see handover.c). The kernel's migration
 * leaves three things undone, which rdma_get_cm_event() has us make up for:
 *
 * - Events name the listener by its "uid", which is its address in the process
 *   that created it and cannot be changed. We translate that. Two listeners may
 *   now have one uid; the address that a request came to tells them apart.
 *
 * - A queued request's event moves, but its kernel id stays in the file where
 *   it arrived, and only the event tells its handle. We keep those files open,
 *   and fetch each id when its event is read. Once the channel has been empty,
 *   no such event is left, and we close them.
 *
 * - Nobody who waits on the new channel is woken for the events that moved. We
 *   make the kernel queue one more, for an id of our own: the waker.
 */
#include <config.h>

#include <ifaddrs.h>
#include <limits.h>
#include <string.h>

#include <ccan/list.h>
#include <ccan/minmax.h>

#include "cma.h"
#include "handover.h"
#include "id_state.h"
#include "process.h"

/* No id has this address. */
#define WAKER_UID 1

struct listener {
	struct list_node node;
	struct rdma_cm_id *id;
	uint32_t handle;
	uint64_t uid;
	struct sockaddr_storage address;
	/* Where the ids of its queued requests may be */
	struct ucma_files files;
	/* The one of those files that a failed send opened, or -1 */
	int parcel;
	/* rdma_send_id() is using the files. */
	bool leaving;
	/* It had no files before that send. */
	bool was_settled;
	/* At least this many of its events are past ucma_listener_event(). */
	int events;
	/* NULL if there is no waker */
	struct rdma_event_channel *waker_channel;
	uint32_t waker;
};

/* Guards the list and its members. Only an id's own mutex is taken inside it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(listeners);
/* Lets a process that has no such listener skip the lock */
static atomic_uint listener_count;

/* Keeps a parent's listeners reachable in its child, for leak checkers */
static struct list_head inherited __attribute__((used));

/*
 * A forked child starts with an empty list. It cannot use its parent's
 * listeners, and one of them would claim the requests of the same listener if
 * the child then received it.
 */
static void lock_listeners(void)
{
	static pid_t owner;
	pid_t pid = ucma_pid();

	pthread_mutex_lock(&lock);
	if (owner == pid)
		return;
	owner = pid;
	if (listener_count)
		inherited = listeners;
	list_head_init(&listeners);
	listener_count = 0;
}

static struct listener *find(struct rdma_cm_id *id)
{
	struct listener *listener;

	list_for_each(&listeners, listener, node)
		if (listener->id == id)
			return listener;
	return NULL;
}

static struct listener *add(struct rdma_cm_id *id, uint32_t handle,
			    uint64_t uid)
{
	struct listener *listener = calloc(1, sizeof(*listener));

	if (!listener)
		return NULL;
	listener->id = id;
	listener->handle = handle;
	listener->uid = uid;
	listener->address = id->route.addr.src_storage;
	listener->parcel = -1;
	list_add_tail(&listeners, &listener->node);
	listener_count++;
	return listener;
}

/* Destroying the waker also takes its event off the channel. */
static void stop_waker(struct listener *listener)
{
	struct ucma_abi_destroy_id_resp resp;
	struct ucma_abi_destroy_id cmd = {
		.response = (uintptr_t)&resp,
		.id = listener->waker,
	};

	/* After rdma_migrate_id() the old channel may be gone, with the waker. */
	if (listener->waker_channel == listener->id->channel)
		(void)UCMA_COMMAND(listener->id->channel->fd, DESTROY_ID, &cmd,
				   sizeof(resp));
	listener->waker_channel = NULL;
}

static bool wake_by_resolving(struct listener *listener,
			      struct sockaddr *address)
{
	struct rdma_event_channel *channel = listener->id->channel;
	struct ucma_abi_resolve_ip cmd = { .timeout_ms = 1 };

	if (!address ||
	    (address->sa_family != AF_INET && address->sa_family != AF_INET6) ||
	    ucma_create_handle(channel->fd, WAKER_UID, &listener->waker))
		return false;
	listener->waker_channel = channel;
	cmd.id = listener->waker;
	memcpy(&cmd.dst_addr, address, ucma_addrlen(address));
	if (!UCMA_COMMAND(channel->fd, RESOLVE_IP, &cmd, 0))
		return true;
	stop_waker(listener);
	return false;
}

/*
 * Resolving an address of this host sends nothing, and soon gives an event. The
 * wildcard address will do, unless the only devices are iWARP ones.
 */
static void start_waker(struct listener *listener)
{
	struct sockaddr_in wildcard = { .sin_family = AF_INET };
	struct ifaddrs *all, *one;

	if (wake_by_resolving(listener, (struct sockaddr *)&wildcard) ||
	    getifaddrs(&all))
		return;
	for (one = all; one; one = one->ifa_next)
		if (wake_by_resolving(listener, one->ifa_addr))
			break;
	freeifaddrs(all);
}

static void drop(struct listener *listener)
{
	stop_waker(listener);
	ucma_close_files(&listener->files);
	list_del(&listener->node);
	listener_count--;
	free(listener);
}

/*
 * Closes the files if no request can be left in them, given that the first
 * "done" events need none. May free the listener.
 */
static void settle(struct listener *listener, int done)
{
	int fd = listener->id->channel->fd;

	if (listener->leaving || !listener->files.count || ucma_has_events(fd))
		return;
	/*
	 * Another thread may have read an event and be waiting for our lock. A
	 * migration to the same file returns the kernel's count, which shows that.
	 */
	if (ucma_move_handle(fd, fd, listener->handle) > done)
		return;
	ucma_close_files(&listener->files);
	listener->parcel = -1;
	if (listener->uid == (uintptr_t)listener->id)
		drop(listener);
}

/* Migrates it to its id's channel. Returns as ucma_move_handle() does. */
static int unpack(struct listener *listener, int parcel)
{
	int fd = listener->id->channel->fd;
	int events = ucma_move_handle(fd, parcel, listener->handle);

	if (events >= 0 && !ucma_is_sync(listener->id) && ucma_has_events(fd))
		start_waker(listener);
	return events;
}

static int list_files(struct listener *listener, struct ucma_files *files)
{
	struct ucma_files *kept = &listener->files;
	unsigned int i;

	if (listener->parcel < 0) {
		/* The parcel and the channel come on top. */
		if (kept->count + 2 > UCMA_MAX_FILES)
			return ERR(EBUSY);
		listener->parcel = ucma_open_parcel();
		if (listener->parcel < 0)
			return -1;
		kept->fd[kept->count++] = listener->parcel;
	}

	*files = (struct ucma_files){
		2, { listener->parcel, listener->id->channel->fd }
	};
	for (i = 0; i < kept->count; i++)
		if (kept->fd[i] != listener->parcel)
			files->fd[files->count++] = kept->fd[i];
	return 0;
}

/*
 * Starts a send. Lends the caller the files that may hold queued requests, of
 * which the first is the parcel. The caller goes on to free the id, or to call
 * ucma_listener_return().
 */
int ucma_listener_leave(struct rdma_cm_id *id, uint32_t handle, uint64_t *uid,
			struct ucma_files *files)
{
	struct listener *listener;
	int ret = -1;

	lock_listeners();
	listener = find(id) ?: add(id, handle, (uintptr_t)id);
	if (listener) {
		stop_waker(listener);
		*uid = listener->uid;
		listener->was_settled = !listener->files.count;
		ret = list_files(listener, files);
		listener->leaving = !ret;
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

/* Ends a send that failed. Returns -1 if the id is stuck in the parcel. */
int ucma_listener_return(struct rdma_cm_id *id, bool moved)
{
	struct listener *listener;
	int events;

	lock_listeners();
	listener = find(id);
	listener->leaving = false;
	events = moved ? unpack(listener, listener->parcel) : INT_MAX;
	/* A reader may hold an event whose request is still in an older file. */
	if (events < 0)
		drop(listener);
	else
		settle(listener, listener->was_settled ? events : listener->events);
	pthread_mutex_unlock(&lock);
	return events < 0 ? -1 : 0;
}

/* Takes over the files of a message. Returns as ucma_move_handle() does. */
int ucma_listener_arrive(struct rdma_cm_id *id, uint32_t handle, uint64_t uid,
			 struct ucma_files *files)
{
	struct listener *listener;
	int ret = -1;

	if (uid <= WAKER_UID)
		return ERR(EINVAL);

	lock_listeners();
	listener = add(id, handle, uid);
	if (listener) {
		listener->files = *files;
		files->count = 0;
		ret = unpack(listener, listener->files.fd[0]);
	}
	if (ret >= 0) {
		listener->events = ret;
		settle(listener, ret);
	}
	pthread_mutex_unlock(&lock);
	return ret;
}

/* Called for every id that is freed. */
void ucma_listener_forget(struct rdma_cm_id *id)
{
	struct listener *listener;
	int cancel;

	if (!listener_count || ucma_id_state(id)->phase != UCMA_LISTENING)
		return;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	lock_listeners();
	listener = find(id);
	if (listener)
		KEEP_ERRNO(drop(listener));
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel, NULL);
}

static int query(int fd, uint32_t handle, uint32_t option,
		 struct sockaddr_storage *address)
{
	struct ucma_abi_query_addr_resp resp = {};
	struct ucma_abi_query cmd = {
		.response = (uintptr_t)&resp,
		.id = handle,
		.option = option,
	};

	if (UCMA_COMMAND(fd, QUERY, &cmd, sizeof(resp)))
		return -1;
	memcpy(address, &resp.src_addr, sizeof(*address));
	return 0;
}

/* Returns 0 if the listener cannot have taken it, and more for a closer fit. */
static int address_fit(const struct sockaddr_storage *listening,
		       const struct sockaddr_storage *local)
{
	const struct sockaddr_in6 *a6 = (void *)listening, *b6 = (void *)local;
	const struct sockaddr_in *a = (void *)listening, *b = (void *)local;
	bool wildcard = true, same = false;

	if (listening->ss_family != local->ss_family)
		return 1;
	/* The kernel's CM takes a loopback address for a wildcard too. */
	if (local->ss_family == AF_INET) {
		same = a->sin_addr.s_addr == b->sin_addr.s_addr;
		wildcard = !a->sin_addr.s_addr ||
			   be32toh(a->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
	} else if (local->ss_family == AF_INET6) {
		same = IN6_ARE_ADDR_EQUAL(&a6->sin6_addr, &b6->sin6_addr);
		wildcard = IN6_IS_ADDR_UNSPECIFIED(&a6->sin6_addr) ||
			   IN6_IS_ADDR_LOOPBACK(&a6->sin6_addr);
	}
	return same ? 3 : wildcard ? 2 : 0;
}

/* An InfiniBand service id holds both the port space and the port. */
static bool has_service(struct listener *listener, __be64 service)
{
	__be16 port = ucma_get_port((struct sockaddr *)&listener->address);
	struct sockaddr_ib *ib = (void *)&listener->address;

	if (ib->sib_family == AF_IB)
		return be16toh(port) == (uint16_t)be64toh(service) &&
		       (listener->id->ps == RDMA_PS_IB ||
			listener->id->ps == (uint16_t)(be64toh(service) >> 16));
	return (uint32_t)be64toh(service) ==
	       ((uint32_t)listener->id->ps << 16 | be16toh(port));
}

static bool may_own(struct listener *listener,
		    struct rdma_event_channel *channel,
		    const struct ucma_abi_event_resp *event)
{
	return listener->uid == event->uid && listener->id->channel == channel;
}

/* Returns false if the request is in one of the files, and has lost its device. */
static bool fetch_request(struct listener *listener, uint32_t handle)
{
	unsigned int i;

	for (i = 0; i < listener->files.count; i++) {
		if (ucma_move_handle(listener->id->channel->fd,
				     listener->files.fd[i], handle) >= 0)
			break;
		if (errno == ENODEV)
			return false;
	}
	return true;
}

/* Returns NULL if the request is for a listener that has never moved. */
static struct listener *request_owner(struct rdma_event_channel *channel,
				      const struct ucma_abi_event_resp *event,
				      bool *deliver)
{
	struct listener *listener, *owner = NULL;
	struct sockaddr_storage local;
	union {
		struct sockaddr_storage storage;
		struct sockaddr_ib ib;
	} gid;
	int fit, best = 0;

	list_for_each(&listeners, listener, node) {
		if (!may_own(listener, channel, event))
			continue;
		owner = listener;
		*deliver = fetch_request(listener, event->id);
		if (!*deliver)
			return owner;
	}
	if (!owner || query(channel->fd, event->id, UCMA_QUERY_ADDR, &local) ||
	    query(channel->fd, event->id, UCMA_QUERY_GID, &gid.storage))
		return owner;

	owner = NULL;
	list_for_each(&listeners, listener, node) {
		if (!may_own(listener, channel, event) ||
		    !has_service(listener, gid.ib.sib_sid))
			continue;
		fit = address_fit(&listener->address, &local);
		if (fit > best) {
			best = fit;
			owner = listener;
		}
	}
	return owner;
}

static struct listener *event_owner(struct rdma_event_channel *channel,
				    const struct ucma_abi_event_resp *event)
{
	struct listener *listener;

	/* Their id and uid are those of a group. */
	if (event->event == RDMA_CM_EVENT_MULTICAST_JOIN ||
	    event->event == RDMA_CM_EVENT_MULTICAST_ERROR)
		return NULL;
	list_for_each(&listeners, listener, node)
		if (may_own(listener, channel, event) &&
		    listener->handle == event->id)
			return listener;
	return NULL;
}

/*
 * Called for every event that is read. Makes its uid the address of our id.
 * Returns false if the program is not to see the event.
 */
bool ucma_listener_event(struct rdma_event_channel *channel,
			 struct ucma_abi_event_resp *event)
{
	struct listener *listener, *next;
	bool deliver = event->uid != WAKER_UID;
	int cancel;

	if (!listener_count)
		return deliver;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	lock_listeners();
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		listener = request_owner(channel, event, &deliver);
	else
		listener = event_owner(channel, event);
	if (listener) {
		event->uid = (uintptr_t)listener->id;
		listener->events = max(listener->events,
				       ucma_count_acks(listener->id, 0)) + 1;
		if (!deliver)
			ucma_count_acks(listener->id, 1);
	}

	list_for_each_safe(&listeners, listener, next, node) {
		if (listener->id->channel != channel)
			continue;
		stop_waker(listener);
		settle(listener, listener->events);
	}
	pthread_mutex_unlock(&lock);
	pthread_setcancelstate(cancel, NULL);
	return deliver;
}
