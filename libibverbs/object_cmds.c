// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The records that the command layer keeps: CQs, QPs, SRQs, WQs and AHs.
 */
#include <errno.h>

#include <ccan/array_size.h>

#include "objects.h"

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

/*
 * Record the result of a destroy command, and return it. EIO comes with no
 * event counts, so where it counts as success, supply our own.
 */
int verbs_cmd_destroyed(struct verbs_object *object, int ret,
			uint32_t *async_events, uint32_t *comp_events)
{
	struct verbs_objects *objects;

	if (!object)
		return ret;
	objects = get_objects(object->context);

	if (ret == EIO && verbs_allow_disassociate_destroy) {
		pthread_mutex_lock(&objects->lock);
		objects->counts_lost = true;
		object->silenced = true;
		if (async_events)
			*async_events = object->async_events;
		if (comp_events)
			*comp_events = object->comp_events;
		pthread_mutex_unlock(&objects->lock);
		ret = 0;
	}

	/* A verb forgets the object once the provider has finished with it */
	if (ret)
		verbs_object_notify(object, VERBS_OBJECT_SURVIVED);
	else if (!object->in_destroy_verb)
		verbs_object_forget(object);
	verbs_object_put(object);
	return ret;
}
