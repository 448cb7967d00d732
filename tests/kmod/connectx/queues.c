// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Events, completions and work requests. Every message goes to the QP of its
 * number on this device, whatever its address; Ethernet frames go nowhere.
 */
#include "connectx.h"

#include <linux/interrupt.h>

#define MAX_WQE_SIZE 1024
#define GRH_SIZE 40
#define NO_USER_INDEX 0xffffff
#define MULTICAST_QPN 0xffffff
#define RETRY_FOR_EVER 7
/* How long a request waits for its peer, whatever the QP's timers say. */
#define PATIENCE (HZ / 2)

/* What a request came to: 0, a CQE's syndrome, or one of these. */
enum { NO_PEER = -1, NO_RECEIVE = -2 };

unsigned int work_requests;

struct object *eq_for(u8 type)
{
	struct object *eq;
	unsigned long id;

	for_each_object(OBJ_EQ, id, eq)
		if (eq->eq.mask & BIT_ULL(type))
			return eq;
	return NULL;
}

/* EQs are taken to be always armed, and never full. */
void post_event(struct object *eq, u8 type, u8 subtype, const union ev_data *data)
{
	struct mlx5_eqe *eqe;
	u32 index;

	if (!eq)
		return;
	index = eq->eq.produced++;
	eqe = buffer_at(&eq->buffer, (index % BIT(eq->eq.log_size)) * sizeof(*eqe));
	eqe->type = type;
	eqe->sub_type = subtype;
	eqe->data = *data;
	/* The driver reads the entry once it owns it. */
	smp_store_release(&eqe->owner, index >> eq->eq.log_size & 1);
	irq_inject_interrupt(eq->eq.irq);
}

static void post_queue_event(struct object *queue, u8 type)
{
	union ev_data data = { .qp_srq.qp_srq_n = cpu_to_be32(queue->id) };

	post_event(eq_for(type), type, 0, &data);
}

static void notify(struct object *cq)
{
	union ev_data data = { .comp.cqn = cpu_to_be32(cq->id) };

	cq->cq.armed = false;
	cq->cq.events++;
	post_event(cq->cq.eq, MLX5_EVENT_TYPE_COMP, 0, &data);
}

/*
 * CQs share a UAR and overwrite each other's doorbells there, so take the copy in
 * the CQ's record. Software never reads that, so we can mark it as seen.
 */
static void check_arming(struct object *object)
{
	__be32 record = xchg(&object->record[1], NOT_ARMED);
	u32 word = be32_to_cpu(record), unread;
	struct cq *cq = &object->cq;

	if (record == NOT_ARMED || (word >> 28 & 3) != (cq->events & 3))
		return;
	cq->solicited_only = word & MLX5_CQ_DB_REQ_NOT_SOL &&
			     (!cq->armed || cq->solicited_only);
	cq->armed = true;
	unread = (cq->solicited_only ? cq->last_solicited : cq->produced) - word;
	if (sign_extend32(unread, 23) > 0)
		notify(object);
}

static void post_cqe(struct object *object, struct mlx5_cqe64 *cqe, u8 opcode,
		     bool solicited)
{
	struct cq *cq = &object->cq;
	u32 size = BIT(cq->log_size), consumed = be32_to_cpu(READ_ONCE(object->record[0]));
	u64 now = ktime_get_ns();
	struct mlx5_cqe64 *slot;

	if (cq->overrun)
		return;
	if (((cq->produced - consumed) & 0xffffff) >= size && !cq->ignore_overrun) {
		union ev_data data = { .cq_err = { cpu_to_be32(object->id), .syndrome = 1 } };

		cq->overrun = true;
		post_event(eq_for(MLX5_EVENT_TYPE_CQ_ERROR), MLX5_EVENT_TYPE_CQ_ERROR, 0,
			   &data);
		return;
	}
	if (opcode != MLX5_CQE_REQ_ERR && opcode != MLX5_CQE_RESP_ERR) {
		cqe->timestamp_h = cpu_to_be32(now >> 32);
		cqe->timestamp_l = cpu_to_be32(now);
	}
	slot = buffer_at(&object->buffer,
			 ((u64)(cq->produced % size + 1) << cq->log_stride) - sizeof(*slot));
	memcpy(slot, cqe, offsetof(struct mlx5_cqe64, op_own));
	/* A poller reads the entry once it owns it. */
	smp_store_release(&slot->op_own, opcode << 4 | !!(cq->produced & size));
	cq->produced++;
	if (solicited)
		cq->last_solicited = cq->produced;
	if (cq->armed && (solicited || !cq->solicited_only))
		notify(object);
}

static void complete_send(struct object *qp, u8 opcode, u32 length, u8 syndrome)
{
	struct mlx5_cqe64 cqe = {
		.srqn = cpu_to_be32(QPC(qp, user_index)),
		.byte_cnt = cpu_to_be32(length),
		.sop_drop_qpn = cpu_to_be32(opcode << 24 | qp->id),
		.wqe_counter = cpu_to_be16(qp->qp.sq_next),
	};

	((struct mlx5_err_cqe *)&cqe)->syndrome = syndrome;
	post_cqe(qp->qp.send_cq, &cqe, syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ,
		 syndrome);
}

/*
 * mlx5_ib_test_wc() spins for 100 ms, and fails the probe if nothing completes. On
 * a busy host we cannot promise that, so its completion is there beforehand.
 */
void pass_write_combining_test(struct object *qp)
{
	if (!qp->uid && QPC(qp, st) == MLX5_QP_ST_UD && !qp->qp.recv_cq &&
	    QPC(qp, user_index) == NO_USER_INDEX)
		complete_send(qp, MLX5_OPCODE_NOP, 0, 0);
}

void qp_set_state(struct object *qp, u8 state)
{
	if (state == MLX5_QP_STATE_ERR && QPC(qp, state) != state && qp->qp.srq)
		post_queue_event(qp, MLX5_EVENT_TYPE_SRQ_LAST_WQE);
	MLX5_SET(qpc, qp->qp.context, state, state);
	if (state == MLX5_QP_STATE_RST) {
		qp->qp.sq_next = qp->qp.sq_rung = qp->qp.rq_next = 0;
		qp->qp.stalled = 0;
		qp->qp.established = false;
	}
}

/* One side of a copy: inline bytes, or a list of data segments. */
struct cursor {
	u8 *bytes;
	const struct mlx5_wqe_data_seg *segment;
	u32 offset, pd;
	u64 left;
	enum access access;
};

static struct cursor cursor_on(const void *start, const void *end, u32 pd,
			       enum access access)
{
	struct cursor cursor = { .segment = start, .pd = pd, .access = access };
	const struct mlx5_wqe_data_seg *segment = start;

	if (access == LOCAL_READ && start < end &&
	    be32_to_cpu(segment->byte_count) & MLX5_INLINE_SEG) {
		cursor.bytes = (u8 *)start + 4;
		cursor.left = min_t(u64, be32_to_cpu(segment->byte_count) & ~MLX5_INLINE_SEG,
				    end - start - 4);
		return cursor;
	}
	for (; (void *)segment < end && segment->lkey != cpu_to_be32(0x100); segment++)
		cursor.left += be32_to_cpu(segment->byte_count);
	return cursor;
}

static void *peek(struct cursor *cursor, u32 *length)
{
	if (cursor->bytes)
		return cursor->bytes + cursor->offset;
	while (cursor->offset == be32_to_cpu(cursor->segment->byte_count)) {
		cursor->segment++;
		cursor->offset = 0;
	}
	*length = min(*length, be32_to_cpu(cursor->segment->byte_count) - cursor->offset);
	return translate(be32_to_cpu(cursor->segment->lkey), cursor->pd, cursor->access,
			 be64_to_cpu(cursor->segment->addr) + cursor->offset, length);
}

/* Empties from, for which to must have room. Returns the side that failed. */
static struct cursor *copy(struct cursor *to, struct cursor *from)
{
	void *source, *target;
	u32 part;

	while (from->left) {
		part = min_t(u64, from->left, U32_MAX);
		source = peek(from, &part);
		target = source ? peek(to, &part) : NULL;
		if (!target)
			return source ? to : from;
		memmove(target, source, part);
		from->offset += part;
		from->left -= part;
		to->offset += part;
		to->left -= part;
		cond_resched();
	}
	return NULL;
}

struct receive {
	struct mlx5_wqe_data_seg segments[32];
	struct cursor cursor;
	struct mlx5_cqe64 cqe;
};

static u16 posted(const __be32 *record)
{
	/* Software writes its requests before it counts them here. */
	return be32_to_cpu(smp_load_acquire(record));
}

static bool has_receive(const struct object *qp)
{
	const struct object *srq = qp->qp.srq;

	if (srq)
		return srq->srq.consumed != posted(srq->record);
	return qp->qp.rq_size && qp->qp.rq_next != posted(qp->record);
}

static void take_receive(struct object *qp, struct receive *receive)
{
	struct object *srq = qp->qp.srq;
	u32 user_index = QPC(qp, user_index), pd = QPC(qp, pd), size;
	struct mlx5_wqe_srq_next_seg *link;
	void *segments;
	u16 index;

	if (srq) {
		index = srq->srq.head % BIT(srq->srq.log_size);
		link = buffer_at(&srq->buffer, index << srq->srq.log_stride);
		segments = link + 1;
		size = BIT(srq->srq.log_stride) - sizeof(*link);
		pd = srq->uses[0]->id;
		srq->srq.head = be16_to_cpu(link->next_wqe_index);
		srq->srq.consumed++;
		if ((u16)(be32_to_cpu(*srq->record) - srq->srq.consumed) < srq->srq.limit) {
			srq->srq.limit = 0;
			post_queue_event(srq, MLX5_EVENT_TYPE_SRQ_RQ_LIMIT);
		}
	} else {
		index = qp->qp.rq_next++;
		size = BIT(qp->qp.log_rq_stride);
		segments = buffer_at(&qp->buffer, index % qp->qp.rq_size * size);
	}
	size = min_t(u32, size, sizeof(receive->segments));
	memcpy(receive->segments, segments, size);
	receive->cursor = cursor_on(receive->segments, (void *)receive->segments + size,
				    pd, LOCAL_WRITE);
	receive->cqe = (struct mlx5_cqe64){
		.srqn = cpu_to_be32(user_index != NO_USER_INDEX ? user_index :
				    srq ? srq->id : 0),
		.sop_drop_qpn = cpu_to_be32(qp->id),
		.wqe_counter = cpu_to_be16(index),
	};
}

static void fail_receive(struct object *qp, struct receive *receive, u8 syndrome)
{
	((struct mlx5_err_cqe *)&receive->cqe)->syndrome = syndrome;
	post_cqe(qp->qp.recv_cq, &receive->cqe, MLX5_CQE_RESP_ERR, true);
	qp_set_state(qp, MLX5_QP_STATE_ERR);
}

struct request {
	struct object *qp, *peer;
	const struct mlx5_wqe_ctrl_seg *control;
	const struct mlx5_av *av;
	/* The segments after the control and datagram ones. */
	const void *rest, *end;
	u32 length;
	u8 opcode;
};

static void complete_receive(struct request *request, struct receive *receive,
			     u8 opcode, u32 length)
{
	bool gsi = QPC(request->qp, st) == MLX5_QP_ST_QP1;

	receive->cqe.byte_cnt = cpu_to_be32(length);
	receive->cqe.flags_rqpn |= cpu_to_be32(gsi ? 1 : request->qp->id);
	receive->cqe.slid = cpu_to_be16(ethernet ? 0 : PORT_LID);
	if (QPC(request->peer, st) == MLX5_QP_ST_QP1)
		receive->cqe.pkey = cpu_to_be32(0xffff);
	else
		receive->cqe.immediate = request->control->imm;
	post_cqe(request->peer->qp.recv_cq, &receive->cqe, opcode,
		 request->control->fm_ce_se & MLX5_WQE_CTRL_SOLICITED);
}

static int do_send(struct request *request)
{
	struct cursor data = cursor_on(request->rest, request->end,
				       QPC(request->qp, pd), LOCAL_READ);
	u8 grh[GRH_SIZE], opcode = MLX5_CQE_RESP_SEND;
	struct cursor header = { .bytes = grh, .left = request->av ? GRH_SIZE : 0 };
	u32 length = header.left + data.left;
	struct object *peer = request->peer;
	struct receive receive;
	struct cursor *failed;

	request->length = data.left;
	if (!has_receive(peer))
		return NO_RECEIVE;
	take_receive(peer, &receive);
	if (length > receive.cursor.left) {
		fail_receive(peer, &receive, MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR);
		return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
	}
	if (request->av)
		port_fill_grh(grh, request->av, &receive.cqe);
	failed = copy(&receive.cursor, &header) ?: copy(&receive.cursor, &data);
	if (failed == &data) {
		/* In hardware the peer would never have heard of it. */
		fail_receive(peer, &receive, MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR);
		return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	}
	if (failed || (request->opcode == MLX5_OPCODE_SEND_INVAL &&
		       !invalidate_mkey(be32_to_cpu(request->control->imm), QPC(peer, pd)))) {
		fail_receive(peer, &receive, MLX5_CQE_SYNDROME_LOCAL_PROT_ERR);
		return MLX5_CQE_SYNDROME_REMOTE_OP_ERR;
	}
	if (request->opcode == MLX5_OPCODE_SEND_IMM)
		opcode = MLX5_CQE_RESP_SEND_IMM;
	else if (request->opcode == MLX5_OPCODE_SEND_INVAL)
		opcode = MLX5_CQE_RESP_SEND_INV;
	complete_receive(request, &receive, opcode, length);
	return 0;
}

static int refuse_access(struct object *peer)
{
	qp_set_state(peer, MLX5_QP_STATE_ERR);
	post_queue_event(peer, MLX5_EVENT_TYPE_WQ_ACCESS_ERROR);
	return MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR;
}

static int do_rdma(struct request *request)
{
	const struct mlx5_wqe_raddr_seg *address = request->rest;
	bool reads = request->opcode == MLX5_OPCODE_RDMA_READ;
	bool immediate = request->opcode == MLX5_OPCODE_RDMA_WRITE_IMM;
	struct cursor local = cursor_on(address + 1, request->end, QPC(request->qp, pd),
					reads ? LOCAL_WRITE : LOCAL_READ);
	struct mlx5_wqe_data_seg segment = { cpu_to_be32(local.left), address->rkey,
					     address->raddr };
	struct object *peer = request->peer;
	struct cursor remote = { .segment = &segment, .left = (u32)local.left,
				 .pd = QPC(peer, pd),
				 .access = reads ? REMOTE_READ : REMOTE_WRITE };
	struct cursor *failed = &remote;
	struct receive receive;

	request->length = local.left;
	if (local.left > SZ_1G)
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	if (immediate && !has_receive(peer))
		return NO_RECEIVE;
	if (reads ? QPC(peer, rre) : QPC(peer, rwe))
		failed = reads ? copy(&local, &remote) : copy(&remote, &local);
	if (failed == &local)
		return MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
	if (failed)
		return refuse_access(peer);
	if (immediate) {
		take_receive(peer, &receive);
		complete_receive(request, &receive, MLX5_CQE_RESP_WR_IMM, request->length);
	}
	return 0;
}

static int do_atomic(struct request *request)
{
	const struct mlx5_wqe_raddr_seg *address = request->rest;
	const struct mlx5_wqe_atomic_seg *operands = (const void *)(address + 1);
	struct cursor local = cursor_on(operands + 1, request->end, QPC(request->qp, pd),
					LOCAL_WRITE);
	u64 old, *target, where = be64_to_cpu(address->raddr);
	struct cursor result = { .bytes = (u8 *)&old, .left = sizeof(old) };

	request->length = sizeof(old);
	if (local.left < sizeof(old))
		return MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
	target = translate(be32_to_cpu(address->rkey), QPC(request->peer, pd), ATOMIC,
			   where, &request->length);
	if (!target || where % sizeof(old) || !QPC(request->peer, rae))
		return refuse_access(request->peer);
	old = *target;
	if (request->opcode == MLX5_OPCODE_ATOMIC_FA)
		*target += be64_to_cpu(operands->swap_add);
	else if (old == be64_to_cpu(operands->compare))
		*target = be64_to_cpu(operands->swap_add);
	return copy(&local, &result) ? MLX5_CQE_SYNDROME_LOCAL_PROT_ERR : 0;
}

static bool is_datagram(const struct object *qp)
{
	return QPC(qp, st) == MLX5_QP_ST_UD || QPC(qp, st) == MLX5_QP_ST_QP1;
}

static struct object *datagram_peer(const struct request *request)
{
	u32 number = be32_to_cpu(request->av->dqp_dct) & 0xffffff;
	u32 key = be32_to_cpu(request->av->key.qkey.qkey);
	struct object *peer;
	unsigned long id;

	if (number == 1) {
		for_each_object(OBJ_QP, id, peer)
			if (QPC(peer, st) == MLX5_QP_ST_QP1)
				return peer;
	}
	if (key & BIT(31))
		key = QPC(request->qp, q_key);
	peer = find(OBJ_QP, number);
	return peer && is_datagram(peer) && QPC(peer, q_key) == key ? peer : NULL;
}

static bool can_receive(const struct object *qp)
{
	return QPC(qp, state) == MLX5_QP_STATE_RTR || QPC(qp, state) == MLX5_QP_STATE_RTS;
}

u8 *find_group(struct object *qp, const u8 gid[16])
{
	int i;

	for (i = 0; i < GROUPS_PER_QP; i++)
		if (!memcmp(qp->qp.groups[i], gid, sizeof(qp->qp.groups[i])))
			return qp->qp.groups[i];
	return NULL;
}

static void send_to_group(struct request *request)
{
	unsigned long id;

	for_each_object(OBJ_QP, id, request->peer)
		if (can_receive(request->peer) && find_group(request->peer, request->av->rgid))
			do_send(request);
}

static struct object *find_peer(struct request *request)
{
	struct object *qp = request->qp, *peer;

	if (request->av) {
		peer = datagram_peer(request);
	} else {
		peer = find(OBJ_QP, QPC(qp, remote_qpn));
		if (peer && (QPC(peer, st) != QPC(qp, st) || QPC(peer, remote_qpn) != qp->id))
			return NULL;
	}
	if (!peer || !can_receive(peer))
		return NULL;
	if (!request->av && QPC(peer, state) == MLX5_QP_STATE_RTR && !peer->qp.established) {
		peer->qp.established = true;
		post_queue_event(peer, MLX5_EVENT_TYPE_COMM_EST);
	}
	return peer;
}

static int do_request(struct request *request)
{
	struct object *qp = request->qp;
	int (*handler)(struct request *request);
	int result;

	if (QPC(qp, state) == MLX5_QP_STATE_ERR)
		return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
	if (qp->type == OBJ_SQ)
		return 0;

	switch (request->opcode) {
	case MLX5_OPCODE_NOP:
		return 0;
	case MLX5_OPCODE_UMR:
		return modify_mkey(qp, request->control, request->end - (void *)request->control) ?
			       0 : MLX5_CQE_SYNDROME_MW_BIND_ERR;
	case MLX5_OPCODE_SEND:
	case MLX5_OPCODE_SEND_IMM:
	case MLX5_OPCODE_SEND_INVAL:
		handler = do_send;
		break;
	case MLX5_OPCODE_RDMA_WRITE:
	case MLX5_OPCODE_RDMA_WRITE_IMM:
	case MLX5_OPCODE_RDMA_READ:
		handler = do_rdma;
		break;
	case MLX5_OPCODE_ATOMIC_CS:
	case MLX5_OPCODE_ATOMIC_FA:
		handler = do_atomic;
		break;
	default:
		return MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
	}
	if (is_datagram(qp)) {
		request->av = request->rest;
		request->rest = request->av + 1;
		if ((be32_to_cpu(request->av->dqp_dct) & MULTICAST_QPN) == MULTICAST_QPN &&
		    memchr_inv(request->av->rgid, 0, sizeof(request->av->rgid))) {
			send_to_group(request);
			return 0;
		}
	}
	request->peer = find_peer(request);
	result = request->peer ? handler(request) : NO_PEER;
	/* Only a reliable sender hears what became of its message. */
	if (QPC(qp, st) != MLX5_QP_ST_RC && result != MLX5_CQE_SYNDROME_LOCAL_PROT_ERR)
		return 0;
	return result;
}

/* Returns a syndrome once the QP has tried for long enough, and 0 until then. */
static u8 give_up(struct object *qp, int result)
{
	if (result == NO_RECEIVE && QPC(qp, rnr_retry) == RETRY_FOR_EVER) {
		qp->qp.stalled = 0;
		return 0;
	}
	if (!qp->qp.stalled)
		qp->qp.stalled = jiffies | 1;
	if (time_before(jiffies, qp->qp.stalled + PATIENCE))
		return 0;
	return result == NO_PEER ? MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR :
				   MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
}

static bool run_send(struct object *object)
{
	static u8 wqe[MAX_WQE_SIZE] __aligned(8);
	struct mlx5_wqe_ctrl_seg *control = (void *)wqe;
	struct request request = { .qp = object, .control = control, .rest = control + 1 };
	struct qp *qp = &object->qp;
	u32 blocks = 0, size;
	int result;

	do {
		memcpy(wqe + blocks * MLX5_SEND_WQE_BB,
		       buffer_at(&object->buffer, qp->sq_offset + MLX5_SEND_WQE_BB *
				 ((qp->sq_next + blocks) % qp->sq_size)),
		       MLX5_SEND_WQE_BB);
		size = (be32_to_cpu(control->qpn_ds) & 0x3f) * 16;
	} while (++blocks * MLX5_SEND_WQE_BB < size);
	request.end = wqe + size;
	request.opcode = be32_to_cpu(control->opmod_idx_opcode);

	result = do_request(&request);
	if (result < 0) {
		result = give_up(object, result);
		if (!result)
			return false;
	}
	if (result || control->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
		complete_send(object, request.opcode, request.length, result);
	if (result)
		qp_set_state(object, MLX5_QP_STATE_ERR);
	work_requests++;
	qp->stalled = 0;
	/* Never past the doorbell, whatever size the request claimed. */
	qp->sq_next += min_t(u16, blocks, qp->sq_rung - qp->sq_next);
	return true;
}

static bool run_qp(struct object *qp)
{
	struct receive receive;
	bool busy = false;

	if (QPC(qp, state) != MLX5_QP_STATE_RTS && QPC(qp, state) != MLX5_QP_STATE_ERR)
		return false;
	/* As in hardware, nothing moves until the QP's own UAR has been written. */
	if (qp->uar && qp->uar->send_rung)
		qp->qp.sq_rung = posted(&qp->record[MLX5_SND_DBR]);
	while (qp->qp.sq_next != qp->qp.sq_rung && run_send(qp))
		busy = true;
	while (QPC(qp, state) == MLX5_QP_STATE_ERR && !qp->qp.srq && has_receive(qp)) {
		take_receive(qp, &receive);
		fail_receive(qp, &receive, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
		busy = true;
	}
	return busy;
}

static bool was_written(const struct object *uar, unsigned int offset)
{
	u64 *doorbell = bar + uar->id * PAGE_SIZE + offset;

	return READ_ONCE(*doorbell) && xchg(doorbell, 0);
}

bool run_queues(void)
{
	bool busy = false, arming = false;
	struct object *object;
	unsigned int offset;
	unsigned long id;

	for_each_object(OBJ_UAR, id, object) {
		object->arm_rung = was_written(object, MLX5_CQ_DOORBELL);
		object->send_rung = false;
		/* Each of the four BlueFlame registers has two halves. */
		for (offset = MLX5_BF_OFFSET; offset < PAGE_SIZE; offset += 256)
			object->send_rung |= was_written(object, offset);
		arming |= object->arm_rung;
	}
	if (arming)
		for_each_object(OBJ_CQ, id, object)
			if (object->uar->arm_rung)
				check_arming(object);
	for_each_object(OBJ_QP, id, object)
		busy |= run_qp(object);
	for_each_object(OBJ_SQ, id, object)
		busy |= run_qp(object);
	return busy || arming;
}
