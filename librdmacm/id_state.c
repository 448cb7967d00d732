// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Which events an id can still expect, and which call each one answers. */
#include <config.h>

#include <poll.h>
#include <string.h>
#include <time.h>

#include "cma.h"
#include "id_state.h"

#define EVENT(name) (1U << RDMA_CM_EVENT_##name)
#define CONNECTION_ENDS                                                        \
	(EVENT(CONNECT_ERROR) | EVENT(REJECTED) | EVENT(DISCONNECTED))

/* Less than the CM waits for any answer, and more than a peer usually takes */
#define EARLY_MS 1000

static const unsigned int answers[] = {
	[UCMA_OP_ADDR] = EVENT(ADDR_RESOLVED) | EVENT(ADDR_ERROR),
	[UCMA_OP_ROUTE] = EVENT(ROUTE_RESOLVED) | EVENT(ROUTE_ERROR),
	[UCMA_OP_CONNECT] = EVENT(CONNECT_RESPONSE) | EVENT(ESTABLISHED) |
			    EVENT(ADDR_ERROR) | EVENT(UNREACHABLE) |
			    CONNECTION_ENDS,
	[UCMA_OP_ACCEPT] = EVENT(ESTABLISHED) | EVENT(UNREACHABLE) |
			   CONNECTION_ENDS,
	[UCMA_OP_DISCONNECT] = CONNECTION_ENDS,
	[UCMA_OP_JOIN] = EVENT(MULTICAST_JOIN) | EVENT(MULTICAST_ERROR),
};

static bool is_among(const struct rdma_cm_event *event, unsigned int events)
{
	return event->event < 32 && (events & (1U << event->event));
}

void ucma_advance(struct rdma_cm_id *id, enum ucma_phase from,
		  enum ucma_phase to)
{
	atomic_compare_exchange_strong(&ucma_id_state(id)->phase, &from, to);
}

void ucma_track_event(const struct rdma_cm_event *event)
{
	struct ucma_id_state *state = ucma_id_state(event->id);

	if (is_among(event, answers[state->interrupted]))
		state->interrupted = UCMA_OP_NONE;

	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		atomic_store(&state->removed, true);
	else if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		atomic_store(&state->phase, UCMA_REQUESTED);
	else if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE)
		atomic_store(&state->phase, UCMA_RESPONDED);
	else if (event->event == RDMA_CM_EVENT_ESTABLISHED &&
		 event->id->qp_type != IBV_QPT_UD)
		atomic_store(&state->phase, UCMA_CONNECTED);
	else if (is_among(event, CONNECTION_ENDS))
		atomic_store(&state->phase, UCMA_IDLE);
}

/* What a synchronous call returns when it ends with this event. */
int ucma_event_result(const struct rdma_cm_event *event)
{
	if (event->event == RDMA_CM_EVENT_DEVICE_REMOVAL)
		return ERR(ENODEV);
	if (!event->status)
		return 0;
	/* A positive status is the peer's reason for refusing, not an errno. */
	if (event->event == RDMA_CM_EVENT_REJECTED || event->status > 0)
		return ERR(ECONNREFUSED);
	return ERR(-event->status);
}

/*
 * The kernel's iWARP CM takes a second answer to a request until it has seen the
 * first one through, and then stops the machine with BUG_ON(). After a reject,
 * its IB CM repeats the accept for 70 seconds, and a removal waits for that.
 */
int ucma_check_unanswered(struct rdma_cm_id *id)
{
	struct ucma_id_state *state = ucma_id_state(id);

	if (atomic_load(&state->phase) != UCMA_ACCEPTED)
		return 0;
	if (atomic_load(&state->removed))
		return ERR(ENODEV);
	if (id->verbs->device->transport_type == IBV_TRANSPORT_IWARP)
		return ERR(EINVAL);
	return 0;
}

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/*
 * When a neighbour's MAC address changes, the kernel sends each RoCE id with a
 * route to it the event of a connect that timed out, and changes nothing else.
 */
static bool is_stray_timeout(struct rdma_cm_id *id, int64_t start_ms)
{
	struct pollfd next = { .fd = id->channel->fd, .events = POLLIN };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	bool datagram = id->qp_type == IBV_QPT_UD;
	int mask;

	if (id->event->event != RDMA_CM_EVENT_UNREACHABLE ||
	    id->event->status != -ETIMEDOUT ||
	    id->verbs->device->transport_type != IBV_TRANSPORT_IB)
		return false;

	/* The kernel has attributes for as long as it is still connecting. */
	if (!datagram && !rdma_init_qp_attr(id, &attr, &mask))
		return true;

	/* It may have been refused since, and a datagram id tells nothing. */
	return now_ms() - start_ms < EARLY_MS &&
	       poll(&next, 1, datagram ? EARLY_MS : EARLY_MS / 10) == 1;
}

static bool ends_wait(struct rdma_cm_id *id, enum ucma_op op, int64_t start_ms)
{
	bool stray = false;

	/* These include RDMA_CM_EVENT_USER, by which programs end a wait. */
	if (id->event->event > RDMA_CM_EVENT_TIMEWAIT_EXIT)
		return true;
	if (op == UCMA_OP_CONNECT)
		KEEP_ERRNO(stray = is_stray_timeout(id, start_ms));
	return !stray && is_among(id->event, answers[op]);
}

/* A signal handler may destroy the id that its thread is waiting on. */
static __thread struct rdma_cm_id *awaited;

void ucma_end_await(struct rdma_cm_id *id)
{
	if (awaited == id)
		awaited = NULL;
}

/*
 * On a synchronous id, waits for the outcome of op and drops other events. addr
 * is the address that op was given, if it takes one.
 */
int ucma_await(struct rdma_cm_id *id, enum ucma_op op, struct sockaddr *addr)
{
	struct ucma_id_state *state = ucma_id_state(id);
	struct rdma_cm_id *outer = awaited;
	bool destroyed;
	int64_t start_ms;
	int ret;

	if (!ucma_is_sync(id) ||
	    (op == UCMA_OP_DISCONNECT && atomic_load(&state->phase) != UCMA_CONNECTED))
		return atomic_load(&state->removed) ? ERR(ENODEV) : 0;

	start_ms = now_ms();
	do {
		awaited = id;
		ret = ucma_complete(id);
		destroyed = ret && awaited != id;
		awaited = outer;
		if (destroyed)
			return ret;
	} while (id->event && !atomic_load(&state->removed) && !ends_wait(id, op, start_ms));

	if (ret && !id->event && errno == EINTR) {
		state->interrupted = op;
		if (addr)
			memcpy(&state->interrupted_addr, addr,
			       ucma_addrlen(addr));
	} else if (!ret && op == UCMA_OP_CONNECT &&
		   id->event->event == RDMA_CM_EVENT_DISCONNECTED) {
		ret = ERR(ECONNRESET);
	}
	return ret;
}

/* Reads on for an op that did not block. It never waits for a second event. */
int ucma_await_again(struct rdma_cm_id *id, enum ucma_op op)
{
	int ret;

	do {
		ret = ucma_complete(id);
	} while (id->event && !atomic_load(&ucma_id_state(id)->removed) &&
		 !ends_wait(id, op, -EARLY_MS));
	return ret;
}

static bool is_interrupted(struct ucma_id_state *state, enum ucma_op op,
			   struct sockaddr *addr)
{
	return state->interrupted == op &&
	       (!addr ||
		!memcmp(&state->interrupted_addr, addr, ucma_addrlen(addr)));
}

/*
 * Finishes an interrupted operation before op starts. Returns true if op must
 * not start but return *ret: it repeats that operation, or the wait failed.
 */
bool ucma_resume(struct rdma_cm_id *id, enum ucma_op op, struct sockaddr *addr,
		 int *ret)
{
	struct ucma_id_state *state = ucma_id_state(id);
	enum ucma_op running = state->interrupted;
	bool repeats;

	if (running == UCMA_OP_NONE)
		return false;

	/* A disconnect has no use for an address, a route or a group. */
	if (op == UCMA_OP_DISCONNECT &&
	    !(answers[running] & EVENT(DISCONNECTED)))
		return false;

	repeats = is_interrupted(state, op, addr);
	state->interrupted = UCMA_OP_NONE;
	*ret = ucma_await(id, running, NULL);
	return repeats || (*ret && (!id->event || atomic_load(&state->removed)));
}

/* The event of this operation will not come, so nothing may wait for it. */
void ucma_abandon(struct rdma_cm_id *id, enum ucma_op op, struct sockaddr *addr)
{
	struct ucma_id_state *state = ucma_id_state(id);

	if (is_interrupted(state, op, addr))
		state->interrupted = UCMA_OP_NONE;
}
