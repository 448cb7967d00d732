// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Admin commands, and the objects that they make. /proc/nitro counts each kind,
 * and also:
 *   rung       QPs whose send doorbell has been rung
 *   abandoned  objects that a reset found
 *   faults     commands that were unknown, named no object, or destroyed one in use
 */
#include "nitro.h"

/* Linux 7 leaves the header out of its structs for commands. */
#ifdef HAVE_BARE_REQUESTS
#define REQUEST(name) ((const struct efa_admin_##name##_cmd *)command->request_payload)
#else
#define REQUEST(name) ((const struct efa_admin_##name##_cmd *)command)
#endif
#define ANSWER(name) ((struct efa_admin_##name##_resp *)answer)

#ifdef HAVE_QUEUE_ATTR_1
#define EFA_ADMIN_QUEUE_ATTR EFA_ADMIN_QUEUE_ATTR_1
#define queue_attr queue_attr_1
#endif

#define MAX_OBJECTS 256
#define SEND_QUEUE_SIZE (BAR_SIZE / MAX_OBJECTS)
#define MAX_USES 4

enum kind { UAR, PD, MR, AH, EQ, CQ, QP, KINDS };

static struct object {
	bool live;
	unsigned int users;
	struct object *uses[MAX_USES];
	/* A QP's state, and its send doorbell */
	u32 state, *doorbell;
} objects[KINDS][MAX_OBJECTS];

static unsigned int abandoned, faults;

static struct object *find(enum kind kind, u32 id)
{
	return id < MAX_OBJECTS && objects[kind][id].live ? &objects[kind][id] : NULL;
}

/* Returns the new object's id, or a negated status. */
static int add(enum kind kind, struct object **uses, unsigned int count)
{
	unsigned int id = 0, i;

	for (i = 0; i < count; i++)
		if (!uses[i])
			return -EFA_ADMIN_ILLEGAL_PARAMETER;
	while (find(kind, id))
		id++;
	if (id == MAX_OBJECTS)
		return -EFA_ADMIN_RESOURCE_ALLOCATION_FAILURE;
	objects[kind][id] = (struct object){ .live = true };
	for (i = 0; i < count; i++) {
		objects[kind][id].uses[i] = uses[i];
		uses[i]->users++;
	}
	return id;
}

static int add_under(enum kind kind, struct object *parent)
{
	return add(kind, &parent, 1);
}

static int destroy(enum kind kind, u32 id)
{
	struct object *object = find(kind, id);
	int i;

	if (!object)
		return -EFA_ADMIN_ILLEGAL_PARAMETER;
	if (object->users)
		return -EFA_ADMIN_RESOURCE_BUSY;
	for (i = 0; i < MAX_USES && object->uses[i]; i++)
		object->uses[i]->users--;
	object->live = false;
	return 0;
}

/* A UAR is a page of doorbells: two for each QP, and then one for each CQ. */
static u32 doorbell_offset(u16 uar, unsigned int index)
{
	return uar * PAGE_SIZE + index * sizeof(u32);
}

static int create_cq(const struct efa_admin_create_cq_cmd *in,
		     struct efa_admin_create_cq_resp *out)
{
	struct object *uses[] = { find(UAR, in->uar), find(EQ, in->eqn) };
	bool events = in->cq_caps_1 & EFA_ADMIN_CREATE_CQ_CMD_INTERRUPT_MODE_ENABLED_MASK;
	int id = add(CQ, uses, 1 + events);

	out->cq_idx = id;
	/* The device owes a doorbell only to a CQ with events, and gives no more. */
	if (events) {
		out->db_offset = doorbell_offset(in->uar, 2 * MAX_OBJECTS + id);
		out->flags = EFA_ADMIN_CREATE_CQ_RESP_DB_VALID_MASK;
	}
	return id;
}

static int create_qp(const struct efa_admin_create_qp_cmd *in,
		     struct efa_admin_create_qp_resp *out)
{
	struct object *uses[] = { find(UAR, in->uar), find(PD, in->pd),
				  find(CQ, in->send_cq_idx), find(CQ, in->recv_cq_idx) };
	int id = add(QP, uses, ARRAY_SIZE(uses));

	if (id < 0)
		return id;
	out->qp_handle = id;
	out->qp_num = id;
	out->recv_sub_cq_idx = 1;
	out->sq_db_offset = doorbell_offset(in->uar, 2 * id);
	out->rq_db_offset = doorbell_offset(in->uar, 2 * id + 1);
	out->llq_descriptors_offset = id * SEND_QUEUE_SIZE;
	objects[QP][id].doorbell = DOORBELLS + out->sq_db_offset;
	*objects[QP][id].doorbell = 0;
	return id;
}

static int modify_qp(const struct efa_admin_modify_qp_cmd *in)
{
	struct object *qp = find(QP, in->qp_handle);

	if (!qp)
		return -EFA_ADMIN_ILLEGAL_PARAMETER;
	if (in->modify_mask & EFA_ADMIN_MODIFY_QP_CMD_QP_STATE_MASK)
		qp->state = in->qp_state;
	return 0;
}

static int query_qp(const struct efa_admin_query_qp_cmd *in,
		    struct efa_admin_query_qp_resp *out)
{
	struct object *qp = find(QP, in->qp_handle);

	if (!qp)
		return -EFA_ADMIN_ILLEGAL_PARAMETER;
	out->qp_state = qp->state;
	return 0;
}

static int get_feature(u8 feature, struct efa_admin_get_feature_resp *out)
{
	static const u8 gid[16] = { 0xfe, 0x80, [15] = 0xef };

	switch (feature) {
	case EFA_ADMIN_DEVICE_ATTR:
		out->u.device_attr = (typeof(out->u.device_attr)){
			.supported_features = GENMASK(EFA_ADMIN_EVENT_QUEUE_ATTR,
						      EFA_ADMIN_DEVICE_ATTR),
			.page_size_cap = SZ_4K | SZ_2M,
			.admin_api_version = 1,
			.db_bar = DOORBELL_BAR,
		};
		return 0;
	case EFA_ADMIN_QUEUE_ATTR:
		out->u.queue_attr = (typeof(out->u.queue_attr)){
			.max_qp = MAX_OBJECTS,
			.max_cq = MAX_OBJECTS,
			.max_mr = MAX_OBJECTS,
			.max_pd = MAX_OBJECTS,
			.max_ah = MAX_OBJECTS,
			.max_llq_size = SEND_QUEUE_SIZE,
			.max_sq_depth = SEND_QUEUE_SIZE / 64,
			.max_rq_depth = SZ_4K,
			.max_cq_depth = SZ_4K,
			.max_mr_pages = SZ_1M,
			.inline_buf_size = 32,
			.sub_cqs_per_cq = 2,
			.max_wr_send_sges = 2,
			.max_wr_recv_sges = 3,
		};
		return 0;
	case EFA_ADMIN_EVENT_QUEUE_ATTR:
		out->u.event_queue_attr.max_eq = 1;
		out->u.event_queue_attr.max_eq_depth = 64;
		return 0;
	case EFA_ADMIN_NETWORK_ATTR:
		memcpy(out->u.network_attr.addr, gid, sizeof(gid));
		out->u.network_attr.mtu = SZ_4K;
		return 0;
	case EFA_ADMIN_AENQ_CONFIG:
		/* The probe fails unless every group is offered. */
		out->u.aenq.supported_groups = ~0U;
		return 0;
	case EFA_ADMIN_HW_HINTS:
		return 0;
	default:
		return -EFA_ADMIN_ILLEGAL_PARAMETER;
	}
}

/* Returns a negated status on failure. */
static int dispatch(const struct efa_admin_aq_entry *command, void *answer)
{
	int id;

	switch (command->aq_common_descriptor.opcode) {
	case EFA_ADMIN_GET_FEATURE:
		return get_feature(REQUEST(get_feature)->feature_common.feature_id, answer);
	case EFA_ADMIN_SET_FEATURE:
	case EFA_ADMIN_GET_STATS:
		return 0;
	case EFA_ADMIN_ALLOC_UAR:
		id = add(UAR, NULL, 0);
		ANSWER(alloc_uar)->uar = id;
		return id;
	case EFA_ADMIN_ALLOC_PD:
		id = add(PD, NULL, 0);
		ANSWER(alloc_pd)->pd = id;
		return id;
	case EFA_ADMIN_REG_MR:
		id = add_under(MR, find(PD, REQUEST(reg_mr)->pd));
		ANSWER(reg_mr)->l_key = id;
		ANSWER(reg_mr)->r_key = id;
		return id;
	case EFA_ADMIN_CREATE_AH:
		id = add_under(AH, find(PD, REQUEST(create_ah)->pd));
		ANSWER(create_ah)->ah = id;
		return id;
	case EFA_ADMIN_CREATE_EQ:
		id = add(EQ, NULL, 0);
		ANSWER(create_eq)->eqn = id;
		return id;
	case EFA_ADMIN_CREATE_CQ:
		return create_cq(REQUEST(create_cq), answer);
	case EFA_ADMIN_CREATE_QP:
		return create_qp(REQUEST(create_qp), answer);
	case EFA_ADMIN_MODIFY_QP:
		return modify_qp(REQUEST(modify_qp));
	case EFA_ADMIN_QUERY_QP:
		return query_qp(REQUEST(query_qp), answer);
	case EFA_ADMIN_DEALLOC_UAR:
		return destroy(UAR, REQUEST(dealloc_uar)->uar);
	case EFA_ADMIN_DEALLOC_PD:
		return destroy(PD, REQUEST(dealloc_pd)->pd);
	case EFA_ADMIN_DEREG_MR:
		return destroy(MR, REQUEST(dereg_mr)->l_key);
	case EFA_ADMIN_DESTROY_AH:
		return destroy(AH, REQUEST(destroy_ah)->ah);
	case EFA_ADMIN_DESTROY_EQ:
		return destroy(EQ, REQUEST(destroy_eq)->eqn);
	case EFA_ADMIN_DESTROY_CQ:
		return destroy(CQ, REQUEST(destroy_cq)->cq_idx);
	case EFA_ADMIN_DESTROY_QP:
		return destroy(QP, REQUEST(destroy_qp)->qp_handle);
	default:
		return -EFA_ADMIN_UNSUPPORTED_OPCODE;
	}
}

u8 execute(const struct efa_admin_aq_entry *command, void *answer)
{
	int status = -dispatch(command, answer);

	if (status <= 0)
		return EFA_ADMIN_SUCCESS;
	/* The driver logs each failure. */
	faults += status != EFA_ADMIN_RESOURCE_ALLOCATION_FAILURE;
	return status;
}

static unsigned int count(enum kind kind)
{
	unsigned int id, live = 0;

	for (id = 0; id < MAX_OBJECTS; id++)
		live += objects[kind][id].live;
	return live;
}

void objects_clear(void)
{
	enum kind kind;

	for (kind = 0; kind < KINDS; kind++)
		abandoned += count(kind);
	memset(objects, 0, sizeof(objects));
}

void objects_show(struct seq_file *file)
{
	static const char *const names[KINDS] = { "uar", "pd", "mr", "ah", "eq", "cq", "qp" };
	unsigned int id, all = 0, rung = 0;
	enum kind kind;

	for (kind = 0; kind < KINDS; kind++) {
		seq_printf(file, "%s %u\n", names[kind], count(kind));
		all += count(kind);
	}
	for (id = 0; id < MAX_OBJECTS; id++)
		rung += find(QP, id) && READ_ONCE(*objects[QP][id].doorbell);
	seq_printf(file, "all %u\nrung %u\nabandoned %u\nfaults %u\n", all, rung,
		   abandoned, faults);
}
