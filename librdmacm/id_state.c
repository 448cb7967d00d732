// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Which events an id can still expect, and which call each one answers. */
#include <config.h>

#include <string.h>

#include "cma.h"
#include "id_state.h"

#define EVENT(name) (1U << RDMA_CM_EVENT_##name)
#define CONNECTION_ENDS                                                        \
	(EVENT(CONNECT_ERROR) | EVENT(UNREACHABLE) | EVENT(REJECTED) |         \
	 EVENT(DISCONNECTED))

static const unsigned int answers[] = {
	[UCMA_OP_ADDR] = EVENT(ADDR_RESOLVED) | EVENT(ADDR_ERROR),
	[UCMA_OP_ROUTE] = EVENT(ROUTE_RESOLVED) | EVENT(ROUTE_ERROR),
	[UCMA_OP_CONNECT] = EVENT(CONNECT_RESPONSE) | EVENT(ESTABLISHED) |
			    EVENT(ADDR_ERROR) | CONNECTION_ENDS,
	[UCMA_OP_ACCEPT] = EVENT(ESTABLISHED) | CONNECTION_ENDS,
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
		state->removed = true;
	else if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		state->phase = UCMA_REQUESTED;
	else if (event->event == RDMA_CM_EVENT_CONNECT_RESPONSE)
		state->phase = UCMA_RESPONDED;
	else if (event->event == RDMA_CM_EVENT_ESTABLISHED &&
		 event->id->qp_type != IBV_QPT_UD)
		state->phase = UCMA_CONNECTED;
	else if (is_among(event, CONNECTION_ENDS))
		state->phase = UCMA_IDLE;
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
 * first one through, and then stops the machine with BUG_ON().
 */
int ucma_check_unanswered(struct rdma_cm_id *id)
{
	struct ucma_id_state *state = ucma_id_state(id);

	if (state->phase != UCMA_ACCEPTED ||
	    id->verbs->device->transport_type != IBV_TRANSPORT_IWARP)
		return 0;
	return ERR(state->removed ? ENODEV : EINVAL);
}

/* The later types include RDMA_CM_EVENT_USER, by which programs end a wait. */
static bool ends_wait(const struct rdma_cm_event *event, enum ucma_op op)
{
	return is_among(event, answers[op]) ||
	       event->event > RDMA_CM_EVENT_TIMEWAIT_EXIT;
}

/*
 * On a synchronous id, waits for the outcome of op and drops other events. addr
 * is the address that op was given, if it takes one.
 */
int ucma_await(struct rdma_cm_id *id, enum ucma_op op, struct sockaddr *addr)
{
	struct ucma_id_state *state = ucma_id_state(id);
	int ret;

	if (!ucma_is_sync(id) ||
	    (op == UCMA_OP_DISCONNECT && state->phase != UCMA_CONNECTED))
		return state->removed ? ERR(ENODEV) : 0;

	do {
		ret = ucma_complete(id);
	} while (id->event && !state->removed && !ends_wait(id->event, op));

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
	return repeats || (*ret && (!id->event || state->removed));
}

/* The event of this operation will not come, so nothing may wait for it. */
void ucma_abandon(struct rdma_cm_id *id, enum ucma_op op, struct sockaddr *addr)
{
	struct ucma_id_state *state = ucma_id_state(id);

	if (is_interrupted(state, op, addr))
		state->interrupted = UCMA_OP_NONE;
}
