// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Commands on bare handles, for objects that this process has no struct for.
 */
#include <errno.h>
#include <stdlib.h>

#include "internal.h"

#define FEW_HANDLES 256
/* What one attribute can hold */
#define MOST_HANDLES (UINT16_MAX / sizeof(uint32_t))

#define TYPE(type, verb, name)                                                 \
	{ .object = UVERBS_OBJECT_##type, .method = UVERBS_METHOD_##verb,      \
	  .handle_attr = UVERBS_ATTR_##name##_HANDLE }

/* These insist on reporting their event counts */
#define QUEUE_TYPE(type, counts)                                               \
	{ .object = UVERBS_OBJECT_##type,                                      \
	  .method = UVERBS_METHOD_##type##_DESTROY,                            \
	  .handle_attr = UVERBS_ATTR_DESTROY_##type##_HANDLE,                  \
	  .response_attr = UVERBS_ATTR_DESTROY_##type##_RESP,                  \
	  .response_size = counts * sizeof(uint32_t) }

const struct verbs_share_type verbs_mr_type = TYPE(MR, MR_DESTROY, DESTROY_MR);
const struct verbs_share_type verbs_pd_type = TYPE(PD, PD_DESTROY, DESTROY_PD);

/* Each type comes before those that it can use. */
const struct verbs_share_type verbs_core_types[] = {
	TYPE(FLOW, FLOW_DESTROY, DESTROY_FLOW),
	/* rxe's destroy of a QP waits for the windows that are bound to it */
	TYPE(MW, MW_DESTROY, DESTROY_MW),
	QUEUE_TYPE(QP, 1),
	TYPE(RWQ_IND_TBL, RWQ_IND_TBL_DESTROY, DESTROY_RWQ_IND_TBL),
	QUEUE_TYPE(WQ, 1),
	QUEUE_TYPE(SRQ, 1),
	QUEUE_TYPE(CQ, 2),
	TYPE(AH, AH_DESTROY, DESTROY_AH),
	TYPE(MR, MR_DESTROY, DESTROY_MR),
	TYPE(DM, DM_FREE, FREE_DM),
	TYPE(FLOW_ACTION, FLOW_ACTION_DESTROY, DESTROY_FLOW_ACTION),
	TYPE(COUNTERS, COUNTERS_DESTROY, DESTROY_COUNTERS),
	TYPE(XRCD, XRCD_DESTROY, DESTROY_XRCD),
#if IBVERBS_PABI_VERSION >= 65
	TYPE(DMAH, DMAH_FREE, FREE_DMA),
	TYPE(COMP_CNTR, COMP_CNTR_DESTROY, DESTROY_COMP_CNTR),
#endif
	TYPE(PD, PD_DESTROY, DESTROY_PD),
	{}
};

static int list_some(struct ibv_context *context, uint16_t type,
		     struct verbs_handles *handles, size_t room)
{
	DECLARE_COMMAND_BUFFER(cmdb, UVERBS_OBJECT_DEVICE,
			       UVERBS_METHOD_INFO_HANDLES, 3);
	uint32_t *list = malloc(room * sizeof(*list));
	size_t count = 0;
	uint32_t total;
	int ret;

	if (!list)
		return ENOMEM;
	/* The kernel's total is wrong on big-endian, so count the list */
	memset(list, 0xff, room * sizeof(*list));
	fill_attr_const_in(cmdb, UVERBS_ATTR_INFO_OBJECT_ID, type);
	fill_attr_out_ptr(cmdb, UVERBS_ATTR_INFO_TOTAL_HANDLES, &total);
	fill_attr_out_ptr_array(cmdb, UVERBS_ATTR_INFO_HANDLES_LIST, list, room);
	ret = execute_ioctl(context, cmdb);
	if (ret) {
		free(list);
		return ret;
	}
	while (count < room && list[count] != UINT32_MAX)
		count++;
	*handles = (struct verbs_handles){ list, count, count == room };
	return 0;
}

/* The caller frees handles->list. EINVAL if the kernel lacks the type. */
int verbs_list_handles(struct ibv_context *context, uint16_t type,
		       struct verbs_handles *handles)
{
	int ret = list_some(context, type, handles, FEW_HANDLES);

	if (ret || !handles->cut)
		return ret;
	free(handles->list);
	return list_some(context, type, handles, MOST_HANDLES);
}

/*
 * Returns 0, ENOENT if the handle is no PD, or another errno. Among more PDs
 * than can be listed any handle passes, and a bad one fails at its first use.
 */
int verbs_check_pd(struct ibv_context *context, uint32_t handle)
{
	struct verbs_handles pds;
	int ret = verbs_list_handles(context, UVERBS_OBJECT_PD, &pds);

	if (ret)
		return ret == EPROTONOSUPPORT ? EOPNOTSUPP : ret;
	ret = pds.cut ? 0 : ENOENT;
	while (pds.count--)
		if (pds.list[pds.count] == handle)
			ret = 0;
	free(pds.list);
	/* The kernel empties the list when it disassociates */
	return ret && verbs_context_gone(context) ? EIO : ret;
}

/* Returns 0, ENOENT if the handle is no MR, or another errno. */
int verbs_identify_mr(struct ibv_context *context, uint32_t handle,
		      struct verbs_mr_identity *id)
{
	DECLARE_COMMAND_BUFFER(cmdb, UVERBS_OBJECT_MR, UVERBS_METHOD_QUERY_MR, 5);
	int ret;

	*id = (struct verbs_mr_identity){};
	fill_attr_in_obj(cmdb, UVERBS_ATTR_QUERY_MR_HANDLE, handle);
	fill_attr_out_ptr(cmdb, UVERBS_ATTR_QUERY_MR_RESP_LKEY, &id->lkey);
	fill_attr_out_ptr(cmdb, UVERBS_ATTR_QUERY_MR_RESP_RKEY, &id->rkey);
	fill_attr_out_ptr(cmdb, UVERBS_ATTR_QUERY_MR_RESP_LENGTH, &id->length);
	fill_attr_out_ptr(cmdb, UVERBS_ATTR_QUERY_MR_RESP_IOVA, &id->iova);
	ret = execute_ioctl(context, cmdb);
	return ret == EINVAL ? ENOENT : ret;
}

/* ENOENT if another holder has destroyed the MR, whoever has its handle now. */
int verbs_check_mr(struct ibv_mr *mr)
{
	struct verbs_mr_identity now;
	int ret = verbs_identify_mr(mr->context, mr->handle, &now);

	if (ret)
		return ret;
	/* Some drivers of older kernels leave the length 0 */
	return now.lkey == mr->lkey && now.rkey == mr->rkey &&
	       (!now.length || (size_t)now.length == mr->length) ? 0 : ENOENT;
}

/* Returns 0 if the object has gone. mlx5's firmware says "busy" with EINVAL. */
int verbs_destroy_handle(struct ibv_context *context,
			 const struct verbs_share_type *type, uint32_t handle)
{
	DECLARE_COMMAND_BUFFER(cmdb, type->object, type->method, 2);
	uint64_t response;
	int ret;

	fill_attr_in_obj(cmdb, type->handle_attr, handle);
	if (type->response_size)
		fill_attr_out(cmdb, type->response_attr, &response,
			      type->response_size);
	ret = execute_ioctl(context, cmdb);
	return ret == ENOENT ? 0 : ret;
}

/* A QP in the error state answers no peer. */
void verbs_stop_qp(struct ibv_context *context, uint32_t handle)
{
	struct ibv_qp qp = { .context = context, .handle = handle };
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_ERR };
	struct ibv_modify_qp cmd = {};

	ibv_cmd_modify_qp(&qp, &attr, IBV_QP_STATE, &cmd, sizeof(cmd));
}
