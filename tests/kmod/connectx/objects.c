// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Creating and destroying firmware's objects.
 *
 * Two rules are inferred from the driver, not recorded from hardware: a context
 * (uid) can name only its own objects, and an object in use cannot be destroyed.
 */
#include "connectx.h"

/* Dwords that only rdma-core's mlx5_ifc.h names, since only DEVX sets them. */
#define QPC_DBR_UMEM_ID (0x720 / 32)
#define CQC_DBR_UMEM_ID 1

struct xarray objects[OBJ_TYPES];

struct object *find(enum object_type type, u32 id)
{
	return xa_load(&objects[type], id);
}

static struct object *find_own(u16 uid, enum object_type type, u32 id)
{
	struct object *object = find(type, id);

	if (object && uid && object->uid != uid &&
	    object->uid != MLX5_SHARED_RESOURCE_UID)
		return NULL;
	return object;
}

/* Nearly every command has its object's number in the third dword. */
struct object *find_for(const struct command *command, enum object_type type)
{
	return find_own(command->uid, type, be32_to_cpup(command->in + 8) & 0xffffff);
}

static struct object *use(struct object *user, enum object_type type, u32 id)
{
	struct object *object = find_own(user->uid, type, id);

	if (object) {
		object->users++;
		user->uses[user->used++] = object;
	}
	return object;
}

/* The list of pages runs to the end of the command. */
static bool take_pages(struct buffer *buffer, const struct command *command,
		       const void *pages, u32 log_size, u32 sixty_fourths)
{
	ssize_t size = max_t(ssize_t, command->in + command->in_size - pages, 0);

	buffer->shift = log_size + MLX5_ADAPTER_PAGE_SHIFT;
	buffer->offset = (u64)sixty_fourths << (buffer->shift - 6);
	buffer->count = size / sizeof(__be64);
	buffer->pages = kvmalloc(size, GFP_KERNEL);
	if (buffer->pages)
		memcpy(buffer->pages, pages, size);
	return buffer->pages;
}

/* A DEVX queue has the offset and the number of a umem before its valid bit. */
static bool take_umem(struct object *queue, const __be32 *valid)
{
	struct object *umem = use(queue, OBJ_UMEM, be32_to_cpu(valid[-1]));

	if (!umem)
		return false;
	queue->buffer = umem->buffer;
	queue->buffer.offset += be64_to_cpup((const __be64 *)(valid - 3));
	queue->buffer.pages = kvcalloc(umem->buffer.count, 8, GFP_KERNEL);
	if (queue->buffer.pages)
		memcpy(queue->buffer.pages, umem->buffer.pages, umem->buffer.count * 8);
	return queue->buffer.pages;
}

static bool take_record(struct object *queue, u64 address, bool in_umem, __be32 id)
{
	struct object *umem = in_umem ? use(queue, OBJ_UMEM, be32_to_cpu(id)) : NULL;

	if (in_umem && !umem)
		return false;
	queue->record = umem ? buffer_at(&umem->buffer, address) : host_memory(address);
	return true;
}

static bool take_uar(struct object *queue, u32 id)
{
	queue->uar = use(queue, OBJ_UAR, id);
	return queue->uar;
}

static bool create_uar(struct object *uar, struct command *command)
{
	memset(bar + uar->id * PAGE_SIZE, 0, PAGE_SIZE);
	return true;
}

static bool create_eq(struct object *eq, struct command *command)
{
	void *eqc = MLX5_ADDR_OF(create_eq_in, command->in, eq_context_entry);

	eq->eq.log_size = MLX5_GET(eqc, eqc, log_eq_size);
	eq->eq.mask = be64_to_cpup((void *)MLX5_ADDR_OF(create_eq_in, command->in,
							event_bitmask));
	eq->eq.irq = irq_of_vector(MLX5_GET(eqc, eqc, intr));
	return eq->eq.irq > 0 &&
	       take_pages(&eq->buffer, command, MLX5_ADDR_OF(create_eq_in, command->in, pas),
			  MLX5_GET(eqc, eqc, log_page_size), 0);
}

static bool create_cq(struct object *cq, struct command *command)
{
	void *in = command->in;
	__be32 *cqc = MLX5_ADDR_OF(create_cq_in, in, cq_context);

	cq->cq.log_size = MLX5_GET(cqc, cqc, log_cq_size);
	cq->cq.log_stride = MLX5_GET(cqc, cqc, cqe_sz) ? 7 : 6;
	cq->cq.ignore_overrun = MLX5_GET(cqc, cqc, oi);
	cq->cq.eq = use(cq, OBJ_EQ, MLX5_GET(cqc, cqc, c_eqn_or_apu_element));
	if (!cq->cq.eq || !take_uar(cq, MLX5_GET(cqc, cqc, uar_page)) ||
	    !take_record(cq, MLX5_GET64(cqc, cqc, dbr_addr),
			 MLX5_GET(cqc, cqc, dbr_umem_valid), cqc[CQC_DBR_UMEM_ID]))
		return false;
	cq->record[1] = NOT_ARMED;
	if (MLX5_GET(create_cq_in, in, cq_umem_valid))
		return take_umem(cq, MLX5_ADDR_OF(create_cq_in, in, cq_umem_valid));
	return take_pages(&cq->buffer, command, MLX5_ADDR_OF(create_cq_in, in, pas),
			  MLX5_GET(cqc, cqc, log_page_size),
			  MLX5_GET(cqc, cqc, page_offset));
}

static bool create_qp(struct object *object, struct command *command)
{
	void *in = command->in;
	__be32 *qpc = MLX5_ADDR_OF(create_qp_in, in, qpc);
	struct qp *qp = &object->qp;

	memcpy(qp->context, qpc, sizeof(qp->context));
	qp->ece = ECE_OPTIONS;
	MLX5_SET(create_qp_out, command->out, ece, qp->ece);
	/* XRC borrows the kernel's PD and CQs. It is created, but moves no data. */
	if (QPC(object, st) == MLX5_QP_ST_XRC)
		return true;
	if (!QPC(object, no_sq)) {
		qp->sq_size = 1 << QPC(object, log_sq_size);
		qp->send_cq = use(object, OBJ_CQ, QPC(object, cqn_snd));
		if (!qp->send_cq || !take_uar(object, QPC(object, uar_page)))
			return false;
	}
	if (QPC(object, rq_type) != MLX5_ZERO_LEN_RQ) {
		qp->recv_cq = use(object, OBJ_CQ, QPC(object, cqn_rcv));
		if (!qp->recv_cq)
			return false;
	}
	if (QPC(object, rq_type) == MLX5_NON_ZERO_RQ) {
		qp->rq_size = 1 << QPC(object, log_rq_size);
		qp->log_rq_stride = QPC(object, log_rq_stride) + 4;
		qp->sq_offset = qp->rq_size << qp->log_rq_stride;
	} else if (QPC(object, rq_type) == MLX5_SRQ_RQ) {
		qp->srq = use(object, OBJ_SRQ, QPC(object, srqn_rmpn_xrqn));
		if (!qp->srq)
			return false;
	}
	/* The driver's UMR QP is given its PD later, in RST2INIT. */
	if (QPC(object, st) != MLX5_QP_ST_REG_UMR && !use(object, OBJ_PD, QPC(object, pd)))
		return false;
	if (!take_record(object, MLX5_GET64(qpc, qpc, dbr_addr),
			 QPC(object, dbr_umem_valid), qpc[QPC_DBR_UMEM_ID]))
		return false;
	if (MLX5_GET(create_qp_in, in, wq_umem_valid))
		return take_umem(object, MLX5_ADDR_OF(create_qp_in, in, wq_umem_valid));
	return take_pages(&object->buffer, command, MLX5_ADDR_OF(create_qp_in, in, pas),
			  QPC(object, log_page_size), QPC(object, page_offset));
}

static bool take_wq(struct object *queue, struct command *command, void *wq)
{
	return !MLX5_GET(wq, wq, wq_umem_valid) &&
	       use(queue, OBJ_PD, MLX5_GET(wq, wq, pd)) &&
	       take_record(queue, MLX5_GET64(wq, wq, dbr_addr), false, 0) &&
	       take_pages(&queue->buffer, command, MLX5_ADDR_OF(wq, wq, pas),
			  MLX5_GET(wq, wq, log_wq_pg_sz), MLX5_GET(wq, wq, page_offset));
}

static bool create_sq(struct object *sq, struct command *command)
{
	void *sqc = MLX5_ADDR_OF(create_sq_in, command->in, ctx);
	void *wq = MLX5_ADDR_OF(sqc, sqc, wq);

	MLX5_SET(qpc, sq->qp.context, state, MLX5_QP_STATE_RTS);
	MLX5_SET(qpc, sq->qp.context, st, MLX5_QP_ST_RAW_ETHERTYPE);
	MLX5_SET(qpc, sq->qp.context, user_index, MLX5_GET(sqc, sqc, user_index));
	sq->qp.sq_size = 1 << MLX5_GET(wq, wq, log_wq_sz);
	sq->qp.send_cq = use(sq, OBJ_CQ, MLX5_GET(sqc, sqc, cqn));
	return sq->qp.send_cq && take_uar(sq, MLX5_GET(wq, wq, uar_page)) &&
	       take_wq(sq, command, wq);
}

static bool create_srq(struct object *srq, struct command *command)
{
	void *wq = MLX5_ADDR_OF(create_rmp_in, command->in, ctx.wq);

	srq->srq.log_size = MLX5_GET(wq, wq, log_wq_sz);
	srq->srq.log_stride = MLX5_GET(wq, wq, log_wq_stride);
	return take_wq(srq, command, wq);
}

static bool create_mkey(struct object *mkey, struct command *command)
{
	void *in = command->in;

	memcpy(mkey->mkey.context, MLX5_ADDR_OF(create_mkey_in, in, memory_key_mkey_entry),
	       sizeof(mkey->mkey.context));
	/* The kernel's own move between PDs by UMR, which firmware never sees. */
	if (mkey->uid && !use(mkey, OBJ_PD, MKC(mkey, pd)))
		return false;
	if (!take_pages(&mkey->buffer, command,
			MLX5_ADDR_OF(create_mkey_in, in, klm_pas_mtt), 0, 0))
		return false;
	mkey->mkey.table_size = mkey->buffer.count * sizeof(__be64);
	return true;
}

static bool create_umem(struct object *umem, struct command *command)
{
	void *context = MLX5_ADDR_OF(create_umem_in, command->in, umem);

	if (!take_pages(&umem->buffer, command, MLX5_ADDR_OF(umem, context, mtt),
			MLX5_GET(umem, context, log_page_size), 0))
		return false;
	umem->buffer.offset = MLX5_GET(umem, context, page_offset);
	return true;
}

#define KIND(name, create, destroy, first, last, setup) \
	{ name, MLX5_CMD_OP_##create, MLX5_CMD_OP_##destroy, first, last, setup }

static const struct kind {
	const char *name;
	u16 create, destroy;
	u32 first, last;
	bool (*setup)(struct object *object, struct command *command);
} kinds[OBJ_TYPES] = {
	[OBJ_UCTX] = KIND("uctx", CREATE_UCTX, DESTROY_UCTX, 1, 0xfffe, NULL),
	[OBJ_UAR] = KIND("uar", ALLOC_UAR, DEALLOC_UAR, FIRST_UAR,
			 BAR_SIZE / PAGE_SIZE - 1, create_uar),
	[OBJ_PD] = KIND("pd", ALLOC_PD, DEALLOC_PD, 1, 0xffffff, NULL),
	/* Key 0x100 ends a scatter list. */
	[OBJ_MKEY] = KIND("mkey", CREATE_MKEY, DESTROY_MKEY, 16, 0xffffff, create_mkey),
	[OBJ_EQ] = KIND("eq", CREATE_EQ, DESTROY_EQ, 1, 0xff, create_eq),
	[OBJ_CQ] = KIND("cq", CREATE_CQ, DESTROY_CQ, 1, 0xffffff, create_cq),
	[OBJ_QP] = KIND("qp", CREATE_QP, DESTROY_QP, 0x40, 0x3ffff, create_qp),
	[OBJ_SQ] = KIND("sq", CREATE_SQ, DESTROY_SQ, 0x40000, 0x4ffff, create_sq),
	[OBJ_RQ] = KIND("rq", CREATE_RQ, DESTROY_RQ, 0x50000, 0x5ffff, NULL),
	[OBJ_SRQ] = KIND("srq", CREATE_RMP, DESTROY_RMP, 1, 0xffff, create_srq),
	[OBJ_XRC_SRQ] = KIND("xrc_srq", CREATE_XRC_SRQ, DESTROY_XRC_SRQ, 0x10000,
			     0x1ffff, NULL),
	[OBJ_XRCD] = KIND("xrcd", ALLOC_XRCD, DEALLOC_XRCD, 1, 0xffffff, NULL),
	[OBJ_UMEM] = KIND("umem", CREATE_UMEM, DESTROY_UMEM, 1, 0xffffff, create_umem),
	[OBJ_TD] = KIND("td", ALLOC_TRANSPORT_DOMAIN, DEALLOC_TRANSPORT_DOMAIN, 1,
			0xffff, NULL),
	[OBJ_Q_COUNTER] = KIND("q_counter", ALLOC_Q_COUNTER, DEALLOC_Q_COUNTER, 1,
			       0xff, NULL),
	[OBJ_RQT] = KIND("rqt", CREATE_RQT, DESTROY_RQT, 1, 0xffff, NULL),
	[OBJ_TIR] = KIND("tir", CREATE_TIR, DESTROY_TIR, 1, 0xffff, NULL),
	[OBJ_TIS] = KIND("tis", CREATE_TIS, DESTROY_TIS, 1, 0xffff, NULL),
	[OBJ_GENERAL] = KIND("general", CREATE_GENERAL_OBJECT, DESTROY_GENERAL_OBJECT,
			     1, 0xffffff, NULL),
};

static void release(struct object *object)
{
	xa_erase(&objects[object->type], object->id);
	kvfree(object->buffer.pages);
	kfree(object);
}

static void destroy(struct object *object)
{
	while (object->used)
		object->uses[--object->used]->users--;
	release(object);
}

static u8 create(enum object_type type, struct command *command)
{
	const struct kind *kind = &kinds[type];
	struct xa_limit limit = XA_LIMIT(kind->first, kind->last);
	struct object *object = kzalloc(sizeof(*object), GFP_KERNEL);
	static u32 next_qp;
	u32 lowest = 0;

	/* Numbers are reused at once, but for QPs', which the CM remembers. */
	if (!object || xa_alloc_cyclic(&objects[type], &object->id, object, limit,
				       type == OBJ_QP ? &next_qp : &lowest,
				       GFP_KERNEL) < 0) {
		kfree(object);
		return MLX5_CMD_STAT_LIM_ERR;
	}
	object->type = type;
	object->uid = command->uid;
	if (kind->setup && !kind->setup(object, command)) {
		fault("uid %u: a new %s names an object that it cannot use",
		      command->uid, kind->name);
		destroy(object);
		return MLX5_CMD_STAT_BAD_RES_ERR;
	}
	*(__be32 *)(command->out + 8) = cpu_to_be32(object->id);
	return MLX5_CMD_STAT_OK;
}

static void check_nothing_left(u16 uid)
{
	struct object *object;
	unsigned long id;
	int type;

	for (type = 0; type < OBJ_TYPES; type++)
		for_each_object(type, id, object)
			if (object->uid == uid) {
				fault("uid %u ends, and leaves %s %lu", uid,
				      kinds[type].name, id);
				/* It must not pass to the uid's next owner. */
				object->uid = 0;
			}
}

static u8 destroy_named(enum object_type type, struct command *command)
{
	struct object *object = find_for(command, type);

	if (!object) {
		fault("uid %u destroys a %s that it does not have", command->uid,
		      kinds[type].name);
		return MLX5_CMD_STAT_BAD_RES_ERR;
	}
	if (object->users) {
		/* The driver ignores this failure, so the UAR is lost for good. */
		if (type == OBJ_UAR)
			fault("uid %u frees UAR %u, which a queue uses",
			      command->uid, object->id);
		return MLX5_CMD_STAT_BAD_RES_STATE_ERR;
	}
	if (type == OBJ_UCTX)
		check_nothing_left(object->id);
	destroy(object);
	return MLX5_CMD_STAT_OK;
}

int object_command(struct command *command)
{
	int type;

	for (type = 0; type < OBJ_TYPES; type++) {
		if (command->opcode == kinds[type].create)
			return create(type, command);
		if (command->opcode == kinds[type].destroy)
			return destroy_named(type, command);
	}
	return -ENOENT;
}

void objects_init(void)
{
	int type;

	for (type = 0; type < OBJ_TYPES; type++)
		xa_init_flags(&objects[type], XA_FLAGS_ALLOC);
}

void objects_clear(void)
{
	struct object *object;
	unsigned long id;
	int type;

	for (type = 0; type < OBJ_TYPES; type++)
		for_each_object(type, id, object)
			release(object);
}

void objects_show(struct seq_file *file)
{
	struct object *object;
	unsigned long id;
	int type, count;

	for (type = 0; type < OBJ_TYPES; type++) {
		count = 0;
		/* Not the free keys in the kernel's cache, which comes and goes. */
		for_each_object(type, id, object)
			count += type != OBJ_MKEY || object->uid || !MKC(object, free);
		seq_printf(file, "%s %d\n", kinds[type].name, count);
	}
}
