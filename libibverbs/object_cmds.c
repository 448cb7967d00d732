// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The parents of CQs, QPs, SRQs and WQs.
 *
 * Direct verbs create these without struct verbs_context_ops, and only some
 * providers' AHs are kernel objects, so the command layer keeps their records.
 */
#include <ccan/array_size.h>

#include "objects.h"

struct verbs_object *verbs_prepare_cq(struct ibv_context *context,
				      struct ibv_comp_channel *channel)
{
	struct verbs_parent parent = VERBS_PARENT(channel);

	return verbs_object_prepare(context, &parent, !!channel);
}

/* The fields that the command ignores may hold anything. */
struct verbs_object *verbs_prepare_qp(struct ibv_context *context,
				      const struct ibv_qp_init_attr_ex *attr)
{
	bool hashed = attr->comp_mask & IBV_QP_INIT_ATTR_IND_TABLE;
	struct verbs_parent parents[4] = { VERBS_PARENT(attr->srq) };

	if (attr->qp_type == IBV_QPT_XRC_RECV) {
		if (attr->comp_mask & IBV_QP_INIT_ATTR_XRCD)
			parents[1] = VERBS_PARENT(attr->xrcd);
	} else if (attr->comp_mask & IBV_QP_INIT_ATTR_PD) {
		parents[1] = VERBS_PARENT(attr->pd);
		if (!hashed || attr->cap.max_send_wr)
			parents[2] = VERBS_PARENT(attr->send_cq);
		if (hashed)
			parents[3] = VERBS_PARENT(attr->rwq_ind_tbl);
		else if (attr->qp_type != IBV_QPT_XRC_SEND)
			parents[3] = VERBS_PARENT(attr->recv_cq);
	}
	return verbs_object_prepare(context, parents, ARRAY_SIZE(parents));
}

struct verbs_object *verbs_prepare_srq(struct ibv_pd *pd,
				       const struct ibv_srq_init_attr_ex *attr)
{
	struct verbs_parent parents[3] = { VERBS_PARENT(pd) };

	if (attr->comp_mask & IBV_SRQ_INIT_ATTR_TYPE &&
	    attr->srq_type != IBV_SRQT_BASIC) {
		if (attr->comp_mask & IBV_SRQ_INIT_ATTR_CQ)
			parents[1] = VERBS_PARENT(attr->cq);
		if (attr->comp_mask & IBV_SRQ_INIT_ATTR_XRCD &&
		    attr->srq_type == IBV_SRQT_XRC)
			parents[2] = VERBS_PARENT(attr->xrcd);
	}
	return verbs_object_prepare(pd->context, parents, ARRAY_SIZE(parents));
}

struct verbs_object *verbs_prepare_wq(struct ibv_context *context,
				      const struct ibv_wq_init_attr *attr)
{
	struct verbs_parent parents[] = { VERBS_PARENT(attr->pd),
					  VERBS_PARENT(attr->cq) };

	return verbs_object_prepare(context, parents, ARRAY_SIZE(parents));
}
