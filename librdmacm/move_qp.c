// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Taking a QP that the program owns through the states of a connection. */
#include <config.h>

#include <stddef.h>
#include <string.h>

#include <ccan/array_size.h>
#include <rdma/rdma_verbs.h>

#include "cma.h"
#include "id_state.h"

#define FIELD(bit, name)                                                       \
	{ IBV_QP_##bit, offsetof(struct ibv_qp_attr, name),                    \
	  sizeof(((struct ibv_qp_attr *)NULL)->name) }

static const struct field {
	int bit;
	size_t offset;
	size_t size;
} overridable[] = {
	FIELD(ACCESS_FLAGS, qp_access_flags),
	FIELD(PKEY_INDEX, pkey_index),
	FIELD(QKEY, qkey),
	FIELD(AV, ah_attr),
	FIELD(PATH_MTU, path_mtu),
	FIELD(RQ_PSN, rq_psn),
	FIELD(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FIELD(MIN_RNR_TIMER, min_rnr_timer),
	FIELD(SQ_PSN, sq_psn),
	FIELD(TIMEOUT, timeout),
	FIELD(RETRY_CNT, retry_cnt),
	FIELD(RNR_RETRY, rnr_retry),
	FIELD(MAX_QP_RD_ATOMIC, max_rd_atomic),
};

struct step {
	struct ibv_qp_attr attr;
	int mask;
};

static bool can_override(int mask)
{
	size_t i;

	for (i = 0; i < ARRAY_SIZE(overridable); i++)
		mask &= ~overridable[i].bit;
	return !mask;
}

static void override_step(struct step *step, const struct ibv_qp_attr *override,
			  int mask)
{
	const struct field *field;
	size_t i;

	for (i = 0; i < ARRAY_SIZE(overridable); i++) {
		field = &overridable[i];
		if (field->bit & mask & step->mask)
			memcpy((char *)&step->attr + field->offset,
			       (const char *)override + field->offset,
			       field->size);
	}
}

static bool is_iwarp(struct rdma_cm_id *id)
{
	return id->verbs->device->transport_type == IBV_TRANSPORT_IWARP;
}

/* The kernel's masks follow the id's type, and RC has the most attributes. */
static int lacking_attrs(enum ibv_qp_type type)
{
	const int responder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int requester = IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT |
			      IBV_QP_RNR_RETRY;

	switch (type) {
	case IBV_QPT_UC:
		return responder | requester | IBV_QP_TIMEOUT;
	case IBV_QPT_XRC_SEND:
		return responder;
	case IBV_QPT_XRC_RECV:
		return requester;
	default:
		return 0;
	}
}

static int plan_step(struct rdma_cm_id *id, enum ibv_qp_state state,
		     struct step *step)
{
	*step = (struct step){ .attr.qp_state = state, .mask = IBV_QP_STATE };

	/* The kernel answers with the INIT mask for every state of a UD QP. */
	if (id->qp_type == IBV_QPT_UD && state != IBV_QPS_INIT) {
		if (state == IBV_QPS_RTS)
			step->mask |= IBV_QP_SQ_PSN;
		return 0;
	}

	if (rdma_init_qp_attr(id, &step->attr, &step->mask))
		return errno == EINVAL ? ERR(ENOTCONN) : -1;

	/* It does so for other QPs too, until there is a connection. */
	if (state != IBV_QPS_INIT &&
	    (is_iwarp(id) ? atomic_load(&ucma_id_state(id)->phase) != UCMA_REQUESTED :
			    step->mask & IBV_QP_PKEY_INDEX))
		return ERR(ENOTCONN);
	return 0;
}

/* A request holds the depths that the peer wants, which may be too deep. */
static int limit_depths(struct ibv_qp *qp, struct step *steps)
{
	struct ibv_qp_attr *rtr = &steps[IBV_QPS_RTR].attr;
	struct ibv_qp_attr *rts = &steps[IBV_QPS_RTS].attr;
	struct ibv_device_attr device;

	if (!rtr->max_dest_rd_atomic && !rts->max_rd_atomic)
		return 0;
	if (rdma_seterrno(ibv_query_device(qp->context, &device)))
		return -1;

	rtr->max_dest_rd_atomic =
		min_t(int, rtr->max_dest_rd_atomic, device.max_qp_rd_atom);
	rts->max_rd_atomic =
		min_t(int, rts->max_rd_atomic, device.max_qp_init_rd_atom);
	return 0;
}

/* Gives the QP's ECE to the id, for rdma_connect() or rdma_accept() to send. */
static int offer_ece(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_ece ece = {};
	int ret = ibv_query_ece(qp, &ece);

	if (ret || !ece.vendor_id)
		return ret == EOPNOTSUPP ? 0 : rdma_seterrno(ret);
	ret = rdma_set_local_ece(id, &ece);
	ucma_id_state(id)->program_has_ece = false;
	return ret;
}

/* Gives the peer's ECE to the QP. Another vendor's options mean nothing. */
static int apply_ece(struct rdma_cm_id *id, struct ibv_qp *qp, bool passive)
{
	struct ibv_ece local = {}, remote;
	int ret;

	if (rdma_get_remote_ece(id, &remote))
		return -1;
	if (passive && !remote.vendor_id)
		return 0;

	ret = ibv_query_ece(qp, &local);
	if (!ret) {
		/* A response echoes the request's vendor, or has none. */
		if (!passive && remote.vendor_id &&
		    remote.vendor_id != local.vendor_id)
			return ERR(EINVAL);
		local.options =
			remote.vendor_id == local.vendor_id ? remote.options : 0;
		ret = ibv_set_ece(qp, &local);
	}
	return ret == EOPNOTSUPP ? 0 : rdma_seterrno(ret);
}

/* Moves to INIT, with the ECE handshake that rdma_create_qp()'s QPs get. */
static int enter_init(struct rdma_cm_id *id, struct ibv_qp *qp,
		      struct step *step)
{
	struct ucma_id_state *state = ucma_id_state(id);
	bool passive = atomic_load(&state->phase) == UCMA_REQUESTED;
	bool has_peer = passive || atomic_load(&state->phase) == UCMA_RESPONDED;
	bool negotiate = !id->qp && !state->program_has_ece &&
			 (!state->ece_applied || qp->state == IBV_QPS_RESET);

	if (negotiate &&
	    (has_peer ? apply_ece(id, qp, passive) : offer_ece(id, qp)))
		return -1;
	if (rdma_seterrno(ibv_modify_qp(qp, &step->attr, step->mask)))
		return -1;

	state->ece_applied |= has_peer;
	/* The device has now reduced the peer's options to those it has. */
	return negotiate && passive ? offer_ece(id, qp) : 0;
}

static int move_forward(struct rdma_cm_id *id, struct ibv_qp *qp,
			enum ibv_qp_state last,
			const struct ibv_qp_attr *override, int override_mask)
{
	enum ucma_phase phase = atomic_load(&ucma_id_state(id)->phase);
	struct step steps[IBV_QPS_RTS + 1] = {};
	enum ibv_qp_state first, state;

	if (qp->state > last ||
	    (qp->qp_type == IBV_QPT_UD) != (id->qp_type == IBV_QPT_UD))
		return ERR(EINVAL);

	/* The iWARP CM has taken its QP to RTS, and will move no other. */
	if (is_iwarp(id) && (phase == UCMA_ACCEPTED || phase == UCMA_CONNECTED))
		return qp->qp_num == ucma_id_state(id)->qp_num ? 0 : ERR(EINVAL);

	/* INIT is repeated, since the handshake decides the access flags. */
	first = qp->state <= IBV_QPS_INIT ? IBV_QPS_INIT : qp->state + 1;
	if (first > last)
		return override_mask ? ERR(EALREADY) : 0;

	/* Ask for everything first, so that an early call changes nothing. */
	for (state = first; state <= last; state++)
		if (plan_step(id, state, &steps[state]))
			return -1;
	if (phase == UCMA_REQUESTED && limit_depths(qp, steps))
		return -1;

	for (state = first; state <= last; state++) {
		struct step *step = &steps[state];

		step->mask &= ~lacking_attrs(qp->qp_type);
		override_step(step, override, override_mask);
		if (state == IBV_QPS_INIT ?
		    enter_init(id, qp, step) :
		    rdma_seterrno(ibv_modify_qp(qp, &step->attr, step->mask)))
			return -1;
	}
	return 0;
}

int rdma_move_qp(struct rdma_cm_id *id, struct ibv_qp *qp,
		 enum ibv_qp_state state, const struct ibv_qp_attr *override,
		 int override_mask)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	if (!id || !qp || (override_mask && !override) ||
	    !can_override(override_mask) ||
	    (id->verbs && id->verbs->device != qp->context->device))
		return ERR(EINVAL);

	switch (state) {
	case IBV_QPS_RESET:
	case IBV_QPS_ERR:
		return rdma_seterrno(ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	case IBV_QPS_INIT:
	case IBV_QPS_RTR:
	case IBV_QPS_RTS:
		if (atomic_load(&ucma_id_state(id)->removed))
			return ERR(ENODEV);
		if (!id->verbs)
			return ERR(ENOTCONN);
		return move_forward(id, qp, state, override, override_mask);
	default:
		return ERR(EINVAL);
	}
}
