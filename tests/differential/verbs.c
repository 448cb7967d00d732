// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Random calls to libibverbs. */
#include <fcntl.h>

#include "calls.h"

#define QKEY 0x11111111

enum kind { PD, MR, MW, AH, CHANNEL, CQ, SRQ, QP, KINDS };

struct object {
	void *pointer;
	struct ibv_context *context;
};

char buffer[BUFFER_SIZE];
/* The first is librdmacm's. */
static struct ibv_context *contexts[3];
static struct object objects[KINDS][4];

void lend_context(struct ibv_context *context)
{
	contexts[0] = context;
}

/* An object of this context, or of any if that is NULL. */
static void *any(enum kind kind, struct ibv_context *context)
{
	unsigned int count = T_COUNT(objects[kind]), first = pick(count), i;

	for (i = 0; i < count; i++) {
		struct object *object = &objects[kind][(first + i) % count];

		if (object->pointer && (!context || object->context == context))
			return object->pointer;
	}
	return NULL;
}

struct ibv_pd *any_pd(struct ibv_context *context)
{
	return any(PD, context);
}

struct ibv_cq *any_cq(struct ibv_context *context)
{
	return any(CQ, context);
}

struct ibv_qp *any_qp(struct ibv_context *context)
{
	return any(QP, context);
}

/* Room for a new object on the context, or NULL. */
static struct object *vacancy(enum kind kind, struct ibv_context *context)
{
	struct object *object = ANY(objects[kind]);

	if (!context || object->pointer)
		return NULL;
	object->context = context;
	return object;
}

static void open_device(void)
{
	struct ibv_context **context = &contexts[chance(90) ? 1 : 2];
	struct ibv_device **list;
	int i;

	if (*context)
		return;
	list = CREATE(ibv_get_device_list(NULL), "ibv_get_device_list()");
	if (!list)
		return;
	for (i = 0; list[i]; i++)
		if (!strcmp(list[i]->name, device.name))
			*context = CREATE(ibv_open_device(list[i]),
					  ", ibv_open_device()");
	ibv_free_device_list(list);
}

/* Whatever objects the context still has are lost with it. */
static void close_device(void)
{
	struct ibv_context **context = &contexts[1 + pick(2)];
	int kind, i;

	if (!*context)
		return;
	CALL(ibv_close_device(*context), "ibv_close_device()");
	for (kind = 0; kind < KINDS; kind++)
		for (i = 0; i < T_COUNT(objects[kind]); i++)
			if (objects[kind][i].context == *context)
				objects[kind][i].pointer = NULL;
	*context = NULL;
}

static void query(void)
{
	struct ibv_context *context = *ANY(contexts);
	int port = ONE_OF(1, 1, 0, 2);
	struct ibv_device_attr attr;
	struct ibv_port_attr state;
	union ibv_gid gid;

	if (!context)
		return;
	if (chance(30)) {
		if (!CALL(ibv_query_device(context, &attr), "ibv_query_device()"))
			note(" max_qp=%d", attr.max_qp);
	} else if (chance(50)) {
		if (!CALL(ibv_query_port(context, port, &state),
			  "ibv_query_port(%d)", port))
			note(" state=%d", state.state);
	} else if (!CALL(ibv_query_gid(context, port, 0, &gid),
			 "ibv_query_gid(%d)", port)) {
		note(" gid=%x", gid.raw[15]);
	}
}

static void alloc_pd(void)
{
	struct object *new = vacancy(PD, *ANY(contexts));

	if (new)
		new->pointer = CREATE(ibv_alloc_pd(new->context), "ibv_alloc_pd()");
}

void reg_mr_on(struct ibv_pd *pd)
{
	struct object *new = vacancy(MR, pd ? pd->context : NULL);
	int access = chance(85) ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
				  IBV_ACCESS_REMOTE_READ : pick(128);
	void *start = chance(95) ? buffer : (void *)4096;

	if (new)
		new->pointer = CREATE(ibv_reg_mr(pd, start, BUFFER_SIZE, access),
				      "ibv_reg_mr(%s, access %#x)",
				      start == buffer ? "buffer" : "unmapped",
				      access);
}

static void reg_mr(void)
{
	reg_mr_on(any(PD, NULL));
}

static void rereg_mr(void)
{
	struct ibv_mr *mr = any(MR, NULL);
	int flags = pick(8);
	struct ibv_pd *pd;

	pd = mr ? any(PD, mr->context) : NULL;
	if (pd)
		CALL(ibv_rereg_mr(mr, flags, pd, buffer, BUFFER_SIZE,
				  IBV_ACCESS_LOCAL_WRITE),
		     "ibv_rereg_mr(flags %d)", flags);
}

static void alloc_mw(void)
{
	struct ibv_pd *pd = any(PD, NULL);
	struct object *new = vacancy(MW, pd ? pd->context : NULL);
	int type = 1 + pick(2);

	if (new)
		new->pointer = CREATE(ibv_alloc_mw(pd, type), "ibv_alloc_mw(%d)",
				      type);
}

/* The device's own address. */
static struct ibv_ah_attr own_path(struct ibv_context *context)
{
	struct ibv_ah_attr attr = {
		.grh = { .sgid_index = 1, .hop_limit = 1 },
		.is_global = 1,
		.port_num = 1,
	};

	ibv_query_gid(context, 1, 1, &attr.grh.dgid);
	return attr;
}

static void create_ah(void)
{
	struct ibv_pd *pd = any(PD, NULL);
	struct object *new = vacancy(AH, pd ? pd->context : NULL);
	struct ibv_ah_attr attr;

	if (!new)
		return;
	attr = own_path(pd->context);
	attr.port_num = ONE_OF(1, 1, 1, 2);
	new->pointer = CREATE(ibv_create_ah(pd, &attr), "ibv_create_ah(port %d)",
			      attr.port_num);
}

static void create_channel(void)
{
	struct object *new = vacancy(CHANNEL, *ANY(contexts));

	if (new)
		new->pointer = CREATE(ibv_create_comp_channel(new->context),
				      "ibv_create_comp_channel()");
}

static void create_cq(void)
{
	struct object *new = vacancy(CQ, *ANY(contexts));
	int size = chance(90) ? 256 : ONE_OF(0, -1, 1 << 30);
	struct ibv_comp_channel *channel;

	if (!new)
		return;
	channel = any(CHANNEL, new->context);
	new->pointer = CREATE(ibv_create_cq(new->context, size, NULL, channel, 0),
			      "ibv_create_cq(%d%s)", size,
			      channel ? ", channel" : "");
}

static void resize_cq(void)
{
	int size = ONE_OF(0, 256, 512, 1 << 30);
	struct ibv_cq *cq = any(CQ, NULL);

	if (cq)
		CALL(ibv_resize_cq(cq, size), "ibv_resize_cq(%d)", size);
}

static void create_srq(void)
{
	struct ibv_srq_init_attr attr = { .attr = { 8, 1 } };
	struct ibv_pd *pd = any(PD, NULL);
	struct object *new = vacancy(SRQ, pd ? pd->context : NULL);

	if (new)
		new->pointer = CREATE(ibv_create_srq(pd, &attr), "ibv_create_srq()");
}

static void create_qp(void)
{
	struct ibv_pd *pd = any(PD, NULL);
	struct object *new = vacancy(QP, pd ? pd->context : NULL);
	struct ibv_qp_init_attr attr = {
		.cap = { chance(95) ? 4 : 1 << 30, 4, 1, 1 },
		.qp_type = ONE_OF(IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UD, IBV_QPT_UC),
		.sq_sig_all = 1,
	};

	if (!new)
		return;
	attr.send_cq = any(CQ, pd->context);
	attr.recv_cq = any(CQ, pd->context);
	attr.srq = chance(15) ? any(SRQ, pd->context) : NULL;
	if (attr.send_cq)
		new->pointer = CREATE(ibv_create_qp(pd, &attr),
				      "ibv_create_qp(type %d, %u%s)", attr.qp_type,
				      attr.cap.max_send_wr, attr.srq ? ", srq" : "");
}

static int required_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	bool ud = type == IBV_QPT_UD, rc = type == IBV_QPT_RC;

	switch (state) {
	case IBV_QPS_INIT:
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
		       (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
	case IBV_QPS_RTR:
		return (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				 IBV_QP_RQ_PSN) |
		       (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
	case IBV_QPS_RTS:
		return IBV_QP_SQ_PSN |
		       (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			     IBV_QP_MAX_QP_RD_ATOMIC : 0);
	default:
		return 0;
	}
}

/* Connects a QP to itself, with no retries, so that no timer decides a result. */
static void modify_qp(void)
{
	struct ibv_qp *qp = any(QP, NULL);
	struct ibv_qp_attr attr = {
		.path_mtu = IBV_MTU_1024,
		.qkey = QKEY,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.port_num = 1,
	};

	if (!qp || (qp->state == IBV_QPS_RTS && chance(80)))
		return;
	attr.qp_state = qp->state < IBV_QPS_RTS && chance(90) ?
		qp->state + 1 :
		ONE_OF(IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_ERR);
	attr.ah_attr = own_path(qp->context);
	attr.dest_qp_num = qp->qp_num;
	CALL(ibv_modify_qp(qp, &attr, IBV_QP_STATE |
			   required_mask(qp->qp_type, attr.qp_state)),
	     "ibv_modify_qp(type %d, %d to %d)", qp->qp_type, qp->state,
	     attr.qp_state);
}

void query_qp_on(struct ibv_qp *qp)
{
	struct ibv_qp_init_attr init;
	struct ibv_qp_attr attr;

	if (qp && !CALL(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init),
			"ibv_query_qp()"))
		note(" state=%d", attr.qp_state);
}

static void query_qp(void)
{
	query_qp_on(any(QP, NULL));
}

/* Returns the MR that the element is in, if the QP's PD has one. */
static struct ibv_mr *fill_sge(struct ibv_qp *qp, struct ibv_sge *sge, int size)
{
	struct ibv_mr *mr = qp ? any(MR, qp->context) : NULL;

	if (!mr || mr->pd != qp->pd)
		return NULL;
	*sge = (struct ibv_sge){ (uintptr_t)buffer, size, mr->lkey };
	return mr;
}

void post_send_on(struct ibv_qp *qp)
{
	struct ibv_sge sge;
	struct ibv_mr *mr = fill_sge(qp, &sge, 1 + pick(512));
	struct ibv_send_wr *bad, wr = {
		.wr_id = pick(100),
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_SEND,
	};

	if (!mr)
		return;
	if (qp->qp_type == IBV_QPT_UD) {
		wr.wr.ud.ah = any(AH, qp->context);
		wr.wr.ud.remote_qpn = qp->qp_num;
		wr.wr.ud.remote_qkey = QKEY;
		if (!wr.wr.ud.ah)
			return;
	} else if (chance(40)) {
		wr.opcode = ONE_OF(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ);
		wr.wr.rdma.remote_addr = (uintptr_t)buffer;
		wr.wr.rdma.rkey = mr->rkey;
	}
	CALL(ibv_post_send(qp, &wr, &bad), "ibv_post_send(opcode %d)", wr.opcode);
}

static void post_send(void)
{
	post_send_on(any(QP, NULL));
}

void post_recv_on(struct ibv_qp *qp)
{
	struct ibv_sge sge;
	struct ibv_recv_wr *bad, wr = { pick(100), NULL, &sge, 1 };

	if (!fill_sge(qp, &sge, BUFFER_SIZE))
		return;
	if (qp->srq)
		CALL(ibv_post_srq_recv(qp->srq, &wr, &bad), "ibv_post_srq_recv()");
	else
		CALL(ibv_post_recv(qp, &wr, &bad), "ibv_post_recv()");
}

static void post_recv(void)
{
	post_recv_on(any(QP, NULL));
}

/* Sums what the CQ holds, since two QPs complete in either order. */
void poll_cq_on(struct ibv_cq *cq)
{
	unsigned long ids = 0, statuses = 0, bytes = 0;
	struct ibv_wc wc[32];
	int count;

	if (!cq)
		return;
	count = CALL(ibv_poll_cq(cq, T_COUNT(wc), wc), "ibv_poll_cq()");
	while (count-- > 0) {
		ids += wc[count].wr_id;
		statuses += wc[count].status;
		if (!wc[count].status && wc[count].opcode == IBV_WC_RECV)
			bytes += wc[count].byte_len;
	}
	note(" ids=%lu statuses=%lu bytes=%lu", ids, statuses, bytes);
}

static void poll_cq(void)
{
	poll_cq_on(any(CQ, NULL));
}

static void req_notify_cq(void)
{
	struct ibv_cq *cq = any(CQ, NULL);

	if (cq)
		CALL(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq()");
}

static void get_cq_event(void)
{
	struct ibv_comp_channel *channel = any(CHANNEL, NULL);
	bool blocks = chance(20);
	struct ibv_cq *cq;
	void *context;

	if (!channel)
		return;
	T_OK(fcntl(channel->fd, F_SETFL, blocks ? 0 : O_NONBLOCK));
	if (!CALL(ibv_get_cq_event(channel, &cq, &context),
		  "ibv_get_cq_event(%s)", blocks ? "blocking" : ""))
		ibv_ack_cq_events(cq, 1);
}

static void get_async_event(void)
{
	struct ibv_context *context = *ANY(contexts);
	struct ibv_async_event event;
	bool blocks = chance(20);

	if (!context)
		return;
	T_OK(fcntl(context->async_fd, F_SETFL, blocks ? 0 : O_NONBLOCK));
	if (CALL(ibv_get_async_event(context, &event), "ibv_get_async_event(%s)",
		 blocks ? "blocking" : ""))
		return;
	note(" type=%d", event.event_type);
	ibv_ack_async_event(&event);
}

static int destroy_object(enum kind kind, void *object)
{
	switch (kind) {
	case PD:
		return CALL(ibv_dealloc_pd(object), "ibv_dealloc_pd()");
	case MR:
		return CALL(ibv_dereg_mr(object), "ibv_dereg_mr()");
	case MW:
		return CALL(ibv_dealloc_mw(object), "ibv_dealloc_mw()");
	case AH:
		return CALL(ibv_destroy_ah(object), "ibv_destroy_ah()");
	case CHANNEL:
		return CALL(ibv_destroy_comp_channel(object),
			    "ibv_destroy_comp_channel()");
	case CQ:
		return CALL(ibv_destroy_cq(object), "ibv_destroy_cq()");
	case SRQ:
		return CALL(ibv_destroy_srq(object), "ibv_destroy_srq()");
	default:
		return CALL(ibv_destroy_qp(object), "ibv_destroy_qp()");
	}
}

/* The object may well be in use, and must then stay valid. */
static void destroy(void)
{
	enum kind kind = pick(KINDS);
	struct object *object = ANY(objects[kind]);

	if (object->pointer && !destroy_object(kind, object->pointer))
		object->pointer = NULL;
}

const struct action verbs_actions[] = {
	{ open_device, 4 },	{ close_device, 1 },	{ query, 2 },
	{ alloc_pd, 4 },	{ reg_mr, 12 },		{ rereg_mr, 1 },
	{ alloc_mw, 1 },	{ create_ah, 4 },	{ create_channel, 3 },
	{ create_cq, 10 },	{ resize_cq, 1 },	{ create_srq, 2 },
	{ create_qp, 10 },	{ modify_qp, 30 },	{ query_qp, 2 },
	{ post_send, 25 },	{ post_recv, 25 },	{ poll_cq, 10 },
	{ req_notify_cq, 3 },	{ get_cq_event, 3 },	{ get_async_event, 2 },
	{ destroy, 25 },	{}
};
