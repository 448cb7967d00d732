// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Microsoft's Azure adapter. */
#include "standin.h"
#include "kernel-headers/rdma/mana-abi.h"

static int context(struct standin_object *object, struct ib_udata *udata)
{
	standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return object->error;
}

/* The low bits of a queue's number say which of the QP's four it is. */
static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	struct mana_ib_create_rc_qp_resp resp;
	int i;

	for (i = 0; i < ARRAY_SIZE(resp.queue_id); i++)
		resp.queue_id[i] = object->id << 2 | i;
	return standin_reply(object, udata, &resp);
}

const struct standin_personality standin_mana[] = {
	{ "mana", STANDIN_DRIVER_MANA, MANA_IB_UVERBS_ABI_VERSION,
	  .context = context, .pd = standin_reply_id, .cq = standin_cq_id,
	  .qp = qp },
	{},
};
