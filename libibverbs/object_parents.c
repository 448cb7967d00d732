// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Which objects a create's attributes name.
 *
 * The command layer begins the creates of queues and AHs: direct verbs make
 * queues without the ops, and only some providers' AHs are kernel objects.
 */
#include <errno.h>
#include <stdlib.h>

#include <ccan/array_size.h>

#include "objects.h"

int verbs_begin_ah(struct verbs_create *create, struct ibv_pd *pd)
{
	struct verbs_parent parent = { pd, pd->context };

	return verbs_create_begin(create, pd->context, pd, &parent, 1);
}

int verbs_begin_cq(struct verbs_create *create, struct ibv_context *context,
		   struct ibv_comp_channel *channel)
{
	struct verbs_parent parent = VERBS_PARENT(channel);

	return verbs_create_begin(create, context, NULL, &parent, 1);
}

/* The fields that the command ignores may hold anything. */
int verbs_begin_qp(struct verbs_create *create, struct ibv_context *context,
		   const struct ibv_qp_init_attr_ex *attr)
{
	bool hashed = attr->comp_mask & IBV_QP_INIT_ATTR_IND_TABLE;
	struct verbs_parent parents[4] = { VERBS_PARENT(attr->srq) };
	struct ibv_pd *pd = NULL;

	if (attr->qp_type == IBV_QPT_XRC_RECV) {
		if (attr->comp_mask & IBV_QP_INIT_ATTR_XRCD)
			parents[1] = VERBS_PARENT(attr->xrcd);
	} else if (attr->comp_mask & IBV_QP_INIT_ATTR_PD) {
		pd = attr->pd;
		parents[1] = VERBS_PARENT(pd);
		if (!hashed || attr->cap.max_send_wr)
			parents[2] = VERBS_PARENT(attr->send_cq);
		if (hashed)
			parents[3] = VERBS_PARENT(attr->rwq_ind_tbl);
		else if (attr->qp_type != IBV_QPT_XRC_SEND)
			parents[3] = VERBS_PARENT(attr->recv_cq);
	}
	return verbs_create_begin(create, context, pd, parents, ARRAY_SIZE(parents));
}

int verbs_begin_srq(struct verbs_create *create, struct ibv_pd *pd,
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
	return verbs_create_begin(create, pd->context, pd, parents,
				  ARRAY_SIZE(parents));
}

int verbs_begin_wq(struct verbs_create *create, struct ibv_context *context,
		   const struct ibv_wq_init_attr *attr)
{
	struct verbs_parent parents[] = { VERBS_PARENT(attr->pd),
					  VERBS_PARENT(attr->cq) };

	return verbs_create_begin(create, context, attr->pd, parents,
				  ARRAY_SIZE(parents));
}

int verbs_begin_flow(struct verbs_create *create, struct ibv_qp *qp,
		     const struct ibv_flow_attr *attr)
{
	const struct ibv_flow_spec *spec = (const void *)(attr + 1);
	struct verbs_parent *parents =
		alloca((attr->num_of_specs + 1) * sizeof(*parents));
	unsigned int i, count = 0;

	parents[count++] = VERBS_PARENT(qp);
	/* The command is the one to refuse a malformed list */
	for (i = 0; i < attr->num_of_specs && spec->hdr.size <= sizeof(*spec); i++) {
		if (spec->hdr.type == IBV_FLOW_SPEC_ACTION_HANDLE)
			parents[count++] = VERBS_PARENT(spec->handle.action);
		else if (spec->hdr.type == IBV_FLOW_SPEC_ACTION_COUNT)
			parents[count++] = VERBS_PARENT(spec->flow_count.counters);
		spec = (const void *)spec + spec->hdr.size;
	}
	return verbs_create_begin(create, qp->context, NULL, parents, count);
}

/* A table may be too big for a list of parents on the stack. */
int verbs_begin_table(struct verbs_create *create, struct ibv_context *context,
		      const struct ibv_rwq_ind_table_init_attr *attr)
{
	unsigned int i, count;

	*create = (struct verbs_create){ .context = context };
	/* The command could not hold more */
	if (attr->log_ind_tbl_size > 16)
		goto invalid;
	count = attr->ind_tbl ? 1 << attr->log_ind_tbl_size : 0;
	for (i = 0; i < count; i++)
		if (attr->ind_tbl[i] &&
		    !verbs_same_kernel_context(context, attr->ind_tbl[i]->context))
			goto invalid;
	if (!get_records(context))
		return 0;

	create->record = verbs_record_alloc(context, count);
	if (!create->record)
		return ENOMEM;
	for (i = 0; i < count; i++)
		create->record->parents[i] = attr->ind_tbl[i];
	return 0;
invalid:
	errno = EINVAL;
	return EINVAL;
}
