// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Explaining a refused step of a QP, and a refused address.
 */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include <ccan/array_size.h>

#include "internal.h"

#define FOR_RC                                                                 \
	(IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |                \
	 IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define FOR_CONNECTED                                                          \
	(IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | \
	 IBV_QP_RQ_PSN | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE)
#define FOR_INIT (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS)
#define FOR_RTS                                                                \
	(IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | \
	 IBV_QP_MIN_RNR_TIMER | IBV_QP_PATH_MIG_STATE)

/* The InfiniBand specification's steps. A type has only some of each mask. */
static const struct step {
	enum ibv_qp_state from, to;
	int required, optional;
} steps[] = {
	{ IBV_QPS_RESET, IBV_QPS_INIT, FOR_INIT, 0 },
	{ IBV_QPS_INIT, IBV_QPS_INIT, 0, FOR_INIT },
	{ IBV_QPS_INIT, IBV_QPS_RTR,
	  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
		  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
	  IBV_QP_PKEY_INDEX | IBV_QP_QKEY | IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS },
	{ IBV_QPS_RTR, IBV_QPS_RTS,
	  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
		  IBV_QP_MAX_QP_RD_ATOMIC,
	  FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_RTS, 0, FOR_RTS },
	{ IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	{ IBV_QPS_SQD, IBV_QPS_RTS, 0, FOR_RTS },
	{ IBV_QPS_SQD, IBV_QPS_SQD, 0,
	  FOR_INIT | FOR_RC | IBV_QP_AV | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE },
	{ IBV_QPS_SQE, IBV_QPS_RTS, 0,
	  IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS },
};

static const char *const state_names[] = {
	"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR",
};

/* By bit number. Which steps take a later bit depends on the kernel. */
static const char *const attr_names[] = {
	"STATE", "CUR_STATE", "EN_SQD_ASYNC_NOTIFY", "ACCESS_FLAGS", "PKEY_INDEX",
	"PORT", "QKEY", "AV", "PATH_MTU", "TIMEOUT", "RETRY_CNT", "RNR_RETRY",
	"RQ_PSN", "MAX_QP_RD_ATOMIC", "ALT_PATH", "MIN_RNR_TIMER", "SQ_PSN",
	"MAX_DEST_RD_ATOMIC", "PATH_MIG_STATE", "CAP", "DEST_QPN",
};

/* The attributes that a type never has; 0 for a type with rules of its own. */
static int lacked_by(enum ibv_qp_type type)
{
	switch (type) {
	case IBV_QPT_RC:
		return IBV_QP_QKEY;
	case IBV_QPT_UC:
		return IBV_QP_QKEY | FOR_RC;
	case IBV_QPT_UD:
		return FOR_CONNECTED | FOR_RC;
	case IBV_QPT_RAW_PACKET:
		return ~IBV_QP_PORT;
	default:
		return 0;
	}
}

/* Returns false if mask has nothing to name. */
static bool name_attrs(int mask, char *text, size_t size)
{
	size_t length;
	unsigned int i;

	*text = '\0';
	for (i = 1; i < ARRAY_SIZE(attr_names); i++) {
		length = strlen(text);
		if (mask & 1 << i)
			snprintf(text + length, size - length, "%sIBV_QP_%s",
				 length ? " | " : "", attr_names[i]);
	}
	return *text;
}

static bool explain_step(enum ibv_qp_state from, enum ibv_qp_state to, int mask,
			 int lacked)
{
	struct step step = {};
	bool valid = to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
	char names[320];
	unsigned int i;

	for (i = 0; i < ARRAY_SIZE(steps); i++) {
		if (steps[i].from == from && steps[i].to == to) {
			step = steps[i];
			valid = true;
		}
	}
	if (!valid)
		return verbs_failed(
			"the QP is in %s, from which no step leads to %s; the order is RESET, INIT, RTR, RTS",
			state_names[from], state_names[to]);
	if (name_attrs(step.required & ~lacked & ~mask, names, sizeof(names)))
		return verbs_failed("this QP's step from %s to %s needs %s; add that to attr_mask",
				    state_names[from], state_names[to], names);
	if (!name_attrs(mask & ~((step.required | step.optional) & ~lacked), names,
			sizeof(names)))
		return false;
	if (!(mask & IBV_QP_STATE))
		return verbs_failed(
			"a QP that stays in %s does not take %s; add IBV_QP_STATE to attr_mask to move it, or remove that",
			state_names[from], names);
	return verbs_failed(
		"this QP's step from %s to %s does not take %s; remove that from attr_mask",
		state_names[from], state_names[to], names);
}

/* iWARP has other states, and its drivers do not check the mask. */
static bool explain_mask(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	struct ibv_qp_init_attr init;
	enum ibv_qp_state from, to;
	struct ibv_qp_attr now;

	/* An error moves a QP without a change to qp->state */
	if (qp->context->device->transport_type == IBV_TRANSPORT_IWARP ||
	    !lacked_by(qp->qp_type) ||
	    get_ops(qp->context)->query_qp(qp, &now, IBV_QP_STATE, &init))
		return false;
	from = mask & IBV_QP_CUR_STATE ? attr->cur_qp_state : now.qp_state;
	to = mask & IBV_QP_STATE ? attr->qp_state : from;
	return from < ARRAY_SIZE(state_names) && to < ARRAY_SIZE(state_names) &&
	       explain_step(from, to, mask, lacked_by(qp->qp_type));
}

static bool explain_port(struct ibv_context *context, uint8_t port, int error)
{
	struct ibv_device_attr limits;

	return error == EINVAL && !ibv_query_device(context, &limits) &&
	       (!port || port > limits.phys_port_cnt) &&
	       verbs_failed("port_num is %u and %s has ports 1 to %u; name one of those",
			    port, context->device->name, limits.phys_port_cnt);
}

bool verbs_explain_address(struct ibv_context *context, struct ibv_ah_attr *attr,
			   int error)
{
	unsigned int index = attr->grh.sgid_index;
	struct ibv_gid_entry entry;
	struct ibv_port_attr port;

	if (explain_port(context, attr->port_num, error))
		return true;
	if ((error != EINVAL && error != ENODATA && error != ENODEV) ||
	    context->device->transport_type != IBV_TRANSPORT_IB ||
	    ibv_query_port(context, attr->port_num, &port))
		return false;
	if (!attr->is_global)
		return error == EINVAL && port.link_layer == IBV_LINK_LAYER_ETHERNET &&
		       verbs_failed(
			"port %u of %s is RoCE, which needs a GRH; set ah_attr.is_global and ah_attr.grh",
			attr->port_num, context->device->name);
	return (index >= port.gid_tbl_len ||
		ibv_query_gid_ex(context, attr->port_num, index, &entry, 0) == ENODATA) &&
	       verbs_failed(
		"port %u of %s has no GID at sgid_index %u, and indexes change with its addresses; look one up (ibv_query_gid_table, ibv_devinfo -v)",
		attr->port_num, context->device->name, index);
}

bool verbs_explain_modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			  int error)
{
	struct ibv_context *context = qp->context;

	return (error == EINVAL && explain_mask(qp, attr, mask)) ||
	       (mask & IBV_QP_PORT && explain_port(context, attr->port_num, error)) ||
	       (mask & IBV_QP_AV && verbs_explain_address(context, &attr->ah_attr, error)) ||
	       verbs_explain_reads(context, attr, mask, error);
}
