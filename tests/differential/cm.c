// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Random calls to librdmacm: mostly an id's next step, and often another. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>

#include "calls.h"
#include "cm.h"

/* As far as the results of the calls and the events that were read tell. */
enum state {
	FRESH, BOUND, LISTENING, ADDR, ROUTE, CONNECTING, RESPONDED, REQUESTED,
	CONNECTED, ENDED
};

struct id {
	struct rdma_cm_id *id;
	enum state state;
	bool sync;
	bool is_request;
	/* A request that has been accepted or rejected. */
	bool answered;
	/* It has sent a request or a reply, and read no event since. */
	bool in_handshake;
	bool joined;
	/* Calls that failed in a row. After a few, the id is given up. */
	int failures;
};

static struct id ids[6];
static struct rdma_event_channel *channels[2];
static struct ibv_context **device_list;

static const char *describe(const struct id *id)
{
	static const char *const states[] = {
		"fresh",      "bound",	   "listening", "addr",	     "route",
		"connecting", "responded", "requested", "connected", "ended",
	};
	static char text[64];

	snprintf(text, sizeof(text), "id%td %s %s %s", id - ids,
		 id->sync ? "sync" : "async",
		 id->id->ps == RDMA_PS_TCP ? "tcp" : "udp", states[id->state]);
	return text;
}

/* The public fields that the calls fill in. */
static void note_fields(struct rdma_cm_id *id)
{
	note(" [%s%s%s%s%s%s]", id->verbs ? "V" : "", id->pd ? "P" : "",
	     id->qp ? "Q" : "", id->srq ? "S" : "", id->send_cq ? "s" : "",
	     id->recv_cq ? "r" : "");
	if (id->event)
		note(" %s", rdma_event_str(id->event->event));
	if (id->verbs && !strcmp(id->verbs->device->name, device.name))
		lend_context(id->verbs);
}

#define ID_CALL(id, function, ...)                                             \
	({                                                                     \
		int result = CALL(function(id->id, ##__VA_ARGS__),             \
				  #function "(%s)", describe(id));             \
		note_fields(id->id);                                           \
		id->failures = result ? id->failures + 1 : 0;                  \
		result;                                                        \
	})

static struct id *find(struct rdma_cm_id *wanted)
{
	struct id *id;

	for (id = ids; id < ids + T_COUNT(ids); id++)
		if (id->id == wanted)
			return id;
	return NULL;
}

static void create_channel(void)
{
	struct rdma_event_channel **channel = ANY(channels);

	if (!*channel)
		*channel = CREATE(rdma_create_event_channel(),
				  "rdma_create_event_channel()");
}

static void get_devices(void)
{
	int count, i;

	if (device_list) {
		note("rdma_free_devices()");
		rdma_free_devices(device_list);
		device_list = NULL;
		return;
	}
	device_list = CREATE(rdma_get_devices(&count), "rdma_get_devices()");
	note(" count=%d", count);
	for (i = 0; i < count; i++)
		if (!strcmp(device_list[i]->device->name, device.name))
			lend_context(device_list[i]);
}

/* Mostly one of our listeners or the peer. */
static struct sockaddr_in destination(struct id *from)
{
	struct sockaddr_in address = t_address(&device, PORT_ACCEPTS);
	struct id *id;

	for (id = ids; id < ids + T_COUNT(ids); id++)
		if (id->id && id->state == LISTENING && !from->sync &&
		    chance(80)) {
			address.sin_port = rdma_get_src_port(id->id);
			return address;
		}
	if (chance(20))
		address.sin_port = htons(ONE_OF(PORT_REJECTS, PORT_CLOSED));
	if (chance(3))
		address.sin_family = AF_UNIX;
	return address;
}

/* Two are kept for connection requests. */
static struct id *vacancy(void)
{
	struct id *id = &ids[2 + pick(T_COUNT(ids) - 2)];

	return id->id ? NULL : id;
}

static void create_id(void)
{
	struct rdma_event_channel *channel = chance(70) ? *ANY(channels) : NULL;
	enum rdma_port_space space = RDMA_PS_TCP;
	struct id *id = vacancy();

	/* siw has no UD QPs. */
	if (chance(strcmp(device.driver, "siw") ? 25 : 5))
		space = RDMA_PS_UDP;
	if (!id)
		return;
	*id = (struct id){ .sync = !channel };
	if (CALL(rdma_create_id(channel, &id->id, NULL, space),
		 "rdma_create_id(%s)", channel ? "async" : "sync"))
		id->id = NULL;
}

static void create_ep(void)
{
	struct rdma_addrinfo *info, hints = {
		.ai_flags = RAI_NUMERICHOST | (chance(40) ? RAI_PASSIVE : 0),
		.ai_port_space = RDMA_PS_TCP,
	};
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	bool passive = hints.ai_flags & RAI_PASSIVE;
	struct id *id = vacancy();
	char port[8];

	snprintf(port, sizeof(port), "%d", passive ? 0 : PORT_ACCEPTS);
	if (!id || CALL(rdma_getaddrinfo(device.ip, port, &hints, &info),
			"rdma_getaddrinfo()"))
		return;
	*id = (struct id){ .state = passive ? BOUND : ROUTE, .sync = true };
	if (CALL(rdma_create_ep(&id->id, info, NULL, chance(80) ? &attr : NULL),
		 ", rdma_create_ep(%s)", passive ? "passive" : "active"))
		id->id = NULL;
	else
		note_fields(id->id);
	rdma_freeaddrinfo(info);
}

static void bind_addr(struct id *id)
{
	struct sockaddr_in address = t_address(&device, 0);

	if (chance(15))
		address.sin_addr.s_addr = ONE_OF(0, 0, inet_addr("192.0.2.99"));
	if (chance(5))
		address.sin_port = htons(PORT_ACCEPTS);
	if (!ID_CALL(id, rdma_bind_addr, (void *)&address))
		id->state = BOUND;
}

static void start_listening(struct id *id)
{
	if (!ID_CALL(id, rdma_listen, 4))
		id->state = LISTENING;
}

static void resolve_addr(struct id *id)
{
	struct sockaddr_in from = t_address(&device, 0), to = destination(id);

	if (!ID_CALL(id, rdma_resolve_addr, chance(50) ? (void *)&from : NULL,
		     (void *)&to, T_PATIENCE_MS))
		id->state = ADDR;
}

static void resolve_route(struct id *id)
{
	if (id->id->verbs && !ID_CALL(id, rdma_resolve_route, T_PATIENCE_MS))
		id->state = ROUTE;
}

static void create_qp(struct id *id)
{
	struct ibv_qp_init_attr attr = t_qp_attr(id->id->qp_type);
	struct ibv_context *context = id->id->verbs;

	if (!context)
		return;
	attr.send_cq = chance(30) ? any_cq(context) : NULL;
	attr.recv_cq = chance(30) ? any_cq(context) : NULL;
	if (chance(3))
		attr.cap.max_send_sge = 1000;
	ID_CALL(id, rdma_create_qp, chance(40) ? any_pd(context) : NULL, &attr);
}

static void destroy_qp(struct id *id)
{
	if (!id->id->qp)
		return;
	note("rdma_destroy_qp(%s)", describe(id));
	rdma_destroy_qp(id->id);
	note_fields(id->id);
}

static void toggle_srq(struct id *id)
{
	struct ibv_srq_init_attr attr = { .attr = { 8, 1 } };

	if (!id->id->pd || id->id->qp)
		return;
	if (!id->id->srq) {
		ID_CALL(id, rdma_create_srq, NULL, &attr);
		return;
	}
	note("rdma_destroy_srq(%s)", describe(id));
	rdma_destroy_srq(id->id);
	note_fields(id->id);
}

/* Without a QP of the id's, it names one of the program's own if there is one. */
static struct rdma_conn_param *parameters(struct id *id)
{
	static struct rdma_conn_param param;
	struct ibv_qp *qp = any_qp(id->id->verbs);

	param = (struct rdma_conn_param){
		.private_data = "private",
		.private_data_len = pick(9),
		.responder_resources = chance(95) ? 1 : 200,
		.initiator_depth = 1,
		.qp_num = qp ? qp->qp_num : 0xfffff0,
	};
	return id->id->qp && chance(20) ? NULL : &param;
}

static void connect_id(struct id *id)
{
	if (!id->id->verbs || ID_CALL(id, rdma_connect, parameters(id)))
		return;
	id->in_handshake = !id->sync;
	id->state = !id->sync ? CONNECTING : id->id->qp ? CONNECTED : RESPONDED;
}

/*
 * Upstream passes on an answer to an iWARP id that has no open request, and
 * Linux 6.1 then follows a stale pointer. On InfiniBand, an answer during the
 * handshake makes rdma_destroy_id() wait in the kernel for minutes.
 */
static bool may_answer(struct id *id)
{
	return id->id->verbs && !id->in_handshake &&
	       (id->id->verbs->device->transport_type != IBV_TRANSPORT_IWARP ||
		(id->state == REQUESTED && !id->answered));
}

static void accept_id(struct id *id)
{
	if (!may_answer(id))
		return;
	id->answered = true;
	id->in_handshake = id->state == REQUESTED;
	id->state = ID_CALL(id, rdma_accept, parameters(id)) ? ENDED : CONNECTED;
}

static void reject_id(struct id *id)
{
	if (!may_answer(id))
		return;
	id->answered = true;
	if (!ID_CALL(id, rdma_reject, "no", 3))
		id->state = ENDED;
}

static void establish(struct id *id)
{
	if (may_answer(id) && id->state != REQUESTED &&
	    !ID_CALL(id, rdma_establish))
		id->state = CONNECTED;
}

/* An iWARP id cannot end until its request is answered, or for ten seconds. */
static bool is_slow_to_end(struct id *id)
{
	return id->state == CONNECTING &&
	       id->id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

static void disconnect(struct id *id)
{
	if (!is_slow_to_end(id) && !ID_CALL(id, rdma_disconnect))
		id->state = ENDED;
}

static void adopt(struct rdma_cm_id *request, bool sync)
{
	struct id *id = find(NULL);

	note_fields(request);
	if (id) {
		*id = (struct id){ request, REQUESTED, sync, true };
		return;
	}
	CALL(rdma_reject(request, NULL, 0), ", rdma_reject()");
	rdma_destroy_ep(request);
}

static void get_request(struct id *id)
{
	struct rdma_cm_id *request;

	/* Upstream then waits for ever, which ends the episode. */
	if (id->sync && id->state != LISTENING && chance(85))
		return;
	if (!ID_CALL(id, rdma_get_request, &request))
		adopt(request, true);
}

static void get_event(struct id *reader)
{
	int fd = reader->id->channel->fd;
	struct rdma_cm_event *event, copy;
	bool blocks = chance(10);
	struct id *id;
	int result;

	T_OK(fcntl(fd, F_SETFL, blocks ? 0 : O_NONBLOCK));
	result = CALL(rdma_get_cm_event(reader->id->channel, &event),
		      "rdma_get_cm_event(%s%s)", describe(reader),
		      blocks ? " blocking" : "");
	T_OK(fcntl(fd, F_SETFL, 0));
	if (result)
		return;
	copy = *event;
	id = find(copy.listen_id ?: copy.id);
	note(" %s status=%d data=%d for %s", rdma_event_str(copy.event),
	     copy.status, copy.param.conn.private_data_len, describe(id));
	T_OK(rdma_ack_cm_event(event));

	if (copy.event > RDMA_CM_EVENT_CONNECT_REQUEST)
		id->in_handshake = false;
	if (copy.event == RDMA_CM_EVENT_CONNECT_REQUEST)
		adopt(copy.id, id->sync);
	else if (copy.event == RDMA_CM_EVENT_CONNECT_RESPONSE)
		id->state = RESPONDED;
	else if (copy.event == RDMA_CM_EVENT_ESTABLISHED)
		id->state = CONNECTED;
	else if (copy.status || copy.event == RDMA_CM_EVENT_DISCONNECTED)
		id->state = ENDED;
}

static void migrate(struct id *id)
{
	struct rdma_event_channel *channel = chance(70) ? *ANY(channels) : NULL;

	if (!ID_CALL(id, rdma_migrate_id, channel))
		id->sync = !channel;
}

static void set_option(struct id *id)
{
	int name = pick(5), value = 1;

	ID_CALL(id, rdma_set_option, RDMA_OPTION_ID, name, &value,
		ONE_OF(1, sizeof(value)));
}

static void init_qp_attr(struct id *id)
{
	struct ibv_qp_attr attr = { .qp_state = pick(IBV_QPS_ERR + 1) };
	int mask;

	note("for state %d, ", attr.qp_state);
	if (!ID_CALL(id, rdma_init_qp_attr, &attr, &mask))
		note(" mask=%#x", mask);
}

static void notify(struct id *id)
{
	ID_CALL(id, rdma_notify, IBV_EVENT_COMM_EST);
}

static void toggle_group(struct id *id)
{
	struct sockaddr_in group = { AF_INET, 0, { inet_addr("233.252.0.1") } };

	if (id->joined || chance(10)) {
		ID_CALL(id, rdma_leave_multicast, (void *)&group);
		id->joined = false;
	} else if (id->id->ps == RDMA_PS_UDP) {
		id->joined = !ID_CALL(id, rdma_join_multicast, (void *)&group, NULL);
	}
}

static void destroy_id(struct id *id)
{
	if (is_slow_to_end(id))
		return;
	if (chance(50)) {
		note("rdma_destroy_ep(%s)", describe(id));
		rdma_destroy_ep(id->id);
	} else if (id->id->qp && chance(90)) {
		destroy_qp(id);
		return;
	} else if (CALL(rdma_destroy_id(id->id), "rdma_destroy_id(%s)",
			describe(id))) {
		return;
	}
	id->id = NULL;
}

bool destroy_passive_id(void)
{
	struct id *id, *last = NULL;

	for (id = ids; id < ids + T_COUNT(ids); id++)
		if (id->id && (id->is_request || (id->state == LISTENING && !last)))
			last = id;
	if (!last)
		return false;
	note("rdma_destroy_ep(%s)", describe(last));
	rdma_destroy_ep(last->id);
	last->id = NULL;
	return true;
}

static void transfer(struct id *id)
{
	struct ibv_qp *qp = id->id->qp;

	if (!qp)
		return;
	if (chance(15))
		reg_mr_on(qp->pd);
	else if (chance(35))
		post_recv_on(qp);
	else if (chance(55))
		post_send_on(qp);
	else if (chance(80))
		poll_cq_on(chance(50) ? qp->send_cq : qp->recv_cq);
	else
		query_qp_on(qp);
}

static void (*next_step(struct id *id))(struct id *)
{
	struct pollfd input = { id->id->channel->fd, POLLIN };
	bool has_event = poll(&input, 1, 0) == 1;
	bool wants_qp = !id->id->qp && chance(85);

	if (has_event && !id->sync)
		return get_event;
	if (id->failures > 2)
		return destroy_id;
	switch (id->state) {
	case FRESH:
		return chance(35) ? bind_addr : resolve_addr;
	case BOUND:
		return chance(75) ? start_listening : resolve_addr;
	case LISTENING:
		return has_event ? get_request : NULL;
	case ADDR:
		return resolve_route;
	case ROUTE:
		return wants_qp ? create_qp : connect_id;
	case CONNECTING:
		return NULL;
	case RESPONDED:
		return id->id->ps == RDMA_PS_TCP && chance(80) ? establish : destroy_id;
	case REQUESTED:
		return wants_qp ? create_qp : chance(85) ? accept_id : reject_id;
	case CONNECTED:
		return chance(88)		 ? transfer :
		       id->id->ps == RDMA_PS_TCP ? disconnect : destroy_id;
	default:
		return chance(id->sync ? 3 : 30) ? disconnect : destroy_id;
	}
}

static void advance(void)
{
	struct id *id = ANY(ids);
	void (*step)(struct id *) = id->id ? next_step(id) : NULL;

	if (step)
		step(id);
}

static void stray(void)
{
	static void (*const steps[])(struct id *) = {
		bind_addr,  start_listening, resolve_addr, resolve_route,
		create_qp,  destroy_qp,	     toggle_srq,   connect_id,
		accept_id,  reject_id,	     establish,	   disconnect,
		get_request, get_event,	     migrate,	   set_option,
		init_qp_attr, notify,	     toggle_group, destroy_id,
	};
	struct id *id = ANY(ids);

	if (id->id)
		(*ANY(steps))(id);
}

const struct action cm_actions[] = {
	{ create_channel, 30 }, { get_devices, 1 }, { create_id, 12 },
	{ create_ep, 2 },	{ advance, 100 },   { stray, 25 },
	{}
};
