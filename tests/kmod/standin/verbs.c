// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The verbs of every stand-in. Each offers every kind of object, so what a
 * program can make is decided by the provider. There is no get_dma_mr, which
 * keeps the kernel's own users, such as the MAD agents, away.
 */
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <rdma/ib_umem.h>

#include "standin.h"

#define WRAP(name, ...)                                                        \
	struct standin_##name {                                                \
		struct ib_##name ib;                                           \
		struct standin_object object;                                  \
		__VA_ARGS__                                                    \
	}
#define OUTER(name, pointer) container_of(pointer, struct standin_##name, ib)
#define OBJECT(name, pointer) (&OUTER(name, pointer)->object)

/* Calls the personality's hook, if it has one. */
#define HOOK(device, hook, ...)                                                \
	(standin_personality(device)->hook ?                                   \
		 standin_personality(device)->hook(__VA_ARGS__) : 0)

int standin_dead;
enum standin_kill standin_kill;

WRAP(ah);
WRAP(cq);
WRAP(dm);
WRAP(flow);
WRAP(mr, struct ib_umem *umem;);
WRAP(mw);
WRAP(qp, struct ib_qp_cap cap; enum ib_qp_state state; u32 sends;);
WRAP(rwq_ind_table);
WRAP(srq);
WRAP(wq);
WRAP(xrcd);

static int query_device(struct ib_device *device, struct ib_device_attr *attr,
			struct ib_udata *udata)
{
	*attr = (struct ib_device_attr){
		.vendor_id = standin_personality(device)->pci_vendor,
		.vendor_part_id = standin_personality(device)->pci_device,
		.hw_ver = standin_personality(device)->hw_version,
		.device_cap_flags = IB_DEVICE_MEM_WINDOW | IB_DEVICE_XRC,
		.max_mr_size = U64_MAX,
		.page_size_cap = PAGE_SIZE,
		.max_qp = STANDIN_MAX_QUEUES,
		.max_cq = STANDIN_MAX_QUEUES,
		.max_srq = STANDIN_MAX_QUEUES,
		.max_qp_wr = STANDIN_MAX_WR,
		.max_srq_wr = STANDIN_MAX_WR,
		.max_cqe = STANDIN_MAX_WR,
		.max_send_sge = STANDIN_MAX_SGE,
		.max_recv_sge = STANDIN_MAX_SGE,
		.max_srq_sge = STANDIN_MAX_SGE,
		.max_sge_rd = STANDIN_MAX_SGE,
		.max_pd = STANDIN_MAX_ID,
		.max_mr = STANDIN_MAX_ID,
		.max_mw = STANDIN_MAX_ID,
		.max_ah = STANDIN_MAX_ID,
		.max_pkeys = 1,
	};
	return udata && udata->outlen ? HOOK(device, device, udata) : 0;
}

static int query_port(struct ib_device *device, u32 port,
		      struct ib_port_attr *attr)
{
	attr->state = IB_PORT_ACTIVE;
	attr->phys_state = IB_PORT_PHYS_STATE_LINK_UP;
	attr->max_mtu = IB_MTU_4096;
	attr->active_mtu = IB_MTU_1024;
	attr->active_width = IB_WIDTH_1X;
	attr->active_speed = IB_SPEED_SDR;
	attr->max_msg_sz = SZ_1G;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = 1;
	attr->lid = 1;
	return 0;
}

static int get_port_immutable(struct ib_device *device, u32 port,
			      struct ib_port_immutable *immutable)
{
	immutable->core_cap_flags = RDMA_CORE_CAP_PROT_IB;
	immutable->gid_tbl_len = 1;
	immutable->pkey_tbl_len = 1;
	return 0;
}

/* Only user space is told of Ethernet: real RoCE would need a netdev. */
static enum rdma_link_layer get_link_layer(struct ib_device *device, u32 port)
{
	return standin_personality(device)->ethernet ? IB_LINK_LAYER_ETHERNET :
						       IB_LINK_LAYER_INFINIBAND;
}

static int query_gid(struct ib_device *device, u32 port, int index,
		     union ib_gid *gid)
{
	gid->global.subnet_prefix = cpu_to_be64(0xfe80ULL << 48);
	gid->global.interface_id = device->node_guid;
	return 0;
}

static int query_pkey(struct ib_device *device, u32 port, u16 index, u16 *pkey)
{
	*pkey = 0xffff;
	return 0;
}

static int alloc_ucontext(struct ib_ucontext *ucontext, struct ib_udata *udata)
{
	struct standin_object *object = OBJECT(context, ucontext);

	return standin_add(object, STANDIN_CONTEXT, udata) ?:
	       standin_finish(object, NULL,
			      HOOK(ucontext->device, context, object, udata));
}

static void dealloc_ucontext(struct ib_ucontext *ucontext)
{
	standin_remove(OBJECT(context, ucontext));
}

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	struct standin_object *object = OBJECT(pd, pd);

	return standin_add(object, STANDIN_PD, udata) ?:
	       standin_finish(object, NULL, HOOK(pd->device, pd, object, udata));
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return standin_destroy(OBJECT(pd, pd));
}

static struct ib_mr *new_mr(struct ib_umem *umem, struct ib_udata *udata)
{
	struct standin_mr *mr = kzalloc(sizeof(*mr), GFP_KERNEL);

	if (!mr || standin_add(&mr->object, STANDIN_MR, udata)) {
		ib_umem_release(umem);
		kfree(mr);
		return ERR_PTR(-ENOMEM);
	}
	mr->umem = umem;
	mr->ib.lkey = mr->object.id << 8;
	mr->ib.rkey = mr->ib.lkey;
	return &mr->ib;
}

static void free_mr(struct ib_mr *mr)
{
	ib_umem_release(OUTER(mr, mr)->umem);
	kfree(OUTER(mr, mr));
}

/* The MR keeps the pages that it has. */
static struct ib_mr *rereg_user_mr(struct ib_mr *mr, int flags, u64 start,
				   u64 length, u64 iova, int access,
				   struct ib_pd *pd, struct ib_udata *udata)
{
	return NULL;
}

static struct ib_mr *reg_user_mr(struct ib_pd *pd, u64 start, u64 length,
				 u64 iova, int access, MR_ARGUMENTS)
{
	struct ib_umem *umem = ib_umem_get_va(pd->device, start, length, access);
	struct ib_mr *mr = IS_ERR(umem) ? ERR_CAST(umem) : new_mr(umem, udata);
	int ret = IS_ERR(mr) ? 0 : HOOK(pd->device, mr, OBJECT(mr, mr), udata, iova);

	if (!ret)
		return mr;
	standin_remove(OBJECT(mr, mr));
	free_mr(mr);
	return ERR_PTR(ret);
}

static struct ib_mr *reg_dm_mr(struct ib_pd *pd, struct ib_dm *dm,
			       struct ib_dm_mr_attr *attr,
			       struct uverbs_attr_bundle *attrs)
{
	return new_mr(NULL, &attrs->driver_udata);
}

static int dereg_mr(struct ib_mr *mr, struct ib_udata *udata)
{
	int ret = -standin_dead ?: standin_destroy(OBJECT(mr, mr));

	if (!ret)
		free_mr(mr);
	return ret;
}

static int alloc_mw(struct ib_mw *mw, struct ib_udata *udata)
{
	int ret = standin_add(OBJECT(mw, mw), STANDIN_MW, udata);

	mw->rkey = OBJECT(mw, mw)->id << 8;
	return ret;
}

static int dealloc_mw(struct ib_mw *mw)
{
	return standin_remove(OBJECT(mw, mw));
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
		     CQ_ARGUMENT)
{
	enum standin_kill kill = xchg(&standin_kill, STANDIN_SPARE);
	struct standin_object *object = OBJECT(cq, cq);
	struct ib_udata *udata = CQ_UDATA;

	if (kill)
		send_sig(SIGKILL, current, 0);
	if (kill == STANDIN_KILL_BEFORE)
		return -EINTR;
	if (!attr->cqe || attr->cqe > 2 * STANDIN_MAX_WR)
		return -EINVAL;
	cq->cqe = attr->cqe;
	return standin_add(object, STANDIN_CQ, udata) ?:
	       standin_finish(object, cq,
			      HOOK(cq->device, cq, object, udata, attr->cqe));
}

static int resize_cq(struct ib_cq *cq, CQ_ENTRIES entries, struct ib_udata *udata)
{
	int ret = HOOK(cq->device, resize, OBJECT(cq, cq), udata);

	if (!ret)
		cq->cqe = entries;
	return ret;
}

static int req_notify_cq(struct ib_cq *cq, enum ib_cq_notify_flags flags)
{
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	return standin_destroy(OBJECT(cq, cq));
}

static int create_qp(struct ib_qp *qp, struct ib_qp_init_attr *attr,
		     struct ib_udata *udata)
{
	struct standin_object *object = OBJECT(qp, qp);
	int ret;

	if (max(attr->cap.max_send_wr, attr->cap.max_recv_wr) > STANDIN_MAX_WR)
		return -EINVAL;
	ret = standin_add(object, STANDIN_QP, udata);
	if (ret)
		return ret;
	qp->qp_num = object->id;
	ret = HOOK(qp->device, qp, object, udata, &attr->cap);
	OUTER(qp, qp)->cap = attr->cap;
	return standin_finish(object, qp, ret);
}

static int modify_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
		     struct ib_udata *udata)
{
	if (mask & IB_QP_STATE)
		OUTER(qp, qp)->state = attr->qp_state;
	return 0;
}

static int query_qp(struct ib_qp *qp, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init_attr)
{
	attr->qp_state = OUTER(qp, qp)->state;
	attr->cur_qp_state = attr->qp_state;
	attr->cap = OUTER(qp, qp)->cap;
	init_attr->cap = attr->cap;
	return 0;
}

/* Nothing is ever sent, so the queue only fills. */
static int post_send(struct ib_qp *qp, const struct ib_send_wr *wr,
		     const struct ib_send_wr **bad_wr)
{
	for (; wr; wr = wr->next) {
		if (OUTER(qp, qp)->sends == OUTER(qp, qp)->cap.max_send_wr) {
			*bad_wr = wr;
			return -ENOMEM;
		}
		OUTER(qp, qp)->sends++;
	}
	return 0;
}

static int destroy_qp(struct ib_qp *qp, struct ib_udata *udata)
{
	return -standin_dead ?: standin_remove(OBJECT(qp, qp));
}

static int create_srq(struct ib_srq *srq, struct ib_srq_init_attr *attr,
		      struct ib_udata *udata)
{
	struct standin_object *object = OBJECT(srq, srq);
	int ret;

	if (attr->attr.max_wr > STANDIN_MAX_WR)
		return -EINVAL;
	ret = standin_add(object, STANDIN_SRQ, udata);
	if (ret)
		return ret;
	if (attr->srq_type == IB_SRQT_XRC)
		srq->ext.xrc.srq_num = object->id;
	return standin_finish(object, srq,
			      HOOK(srq->device, srq, object, udata, &attr->attr));
}

static int destroy_srq(struct ib_srq *srq, struct ib_udata *udata)
{
	return standin_remove(OBJECT(srq, srq));
}

static int create_ah(struct ib_ah *ah, struct rdma_ah_init_attr *attr,
		     struct ib_udata *udata)
{
	struct standin_object *object = OBJECT(ah, ah);

	return standin_add(object, STANDIN_AH, udata) ?:
	       standin_finish(object, NULL,
			      HOOK(ah->device, ah, object, udata, attr->ah_attr));
}

static int destroy_ah(struct ib_ah *ah, u32 flags)
{
	return standin_remove(OBJECT(ah, ah));
}

static int alloc_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	return standin_add(OBJECT(xrcd, xrcd), STANDIN_XRCD, udata);
}

static int dealloc_xrcd(struct ib_xrcd *xrcd, struct ib_udata *udata)
{
	return standin_remove(OBJECT(xrcd, xrcd));
}

/* For the objects whose memory is the driver's. */
#define NEW(name, kind, udata)                                                 \
	({                                                                     \
		struct standin_##name *new = kzalloc(sizeof(*new), GFP_KERNEL);\
		if (new && standin_add(&new->object, kind, udata)) {           \
			kfree(new);                                            \
			new = NULL;                                            \
		}                                                              \
		new ? &new->ib : ERR_PTR(-ENOMEM);                             \
	})
#define DELETE(name, pointer)                                                  \
	({                                                                     \
		standin_remove(OBJECT(name, pointer));                         \
		kfree(OUTER(name, pointer));                                   \
		0;                                                             \
	})

static struct ib_wq *create_wq(struct ib_pd *pd, struct ib_wq_init_attr *attr,
			       struct ib_udata *udata)
{
	struct ib_wq *wq = NEW(wq, STANDIN_WQ, udata);

	if (!IS_ERR(wq))
		wq->wq_num = OBJECT(wq, wq)->id;
	return wq;
}

static int destroy_wq(struct ib_wq *wq, struct ib_udata *udata)
{
	return DELETE(wq, wq);
}

static int create_table(struct ib_rwq_ind_table *table,
			struct ib_rwq_ind_table_init_attr *attr,
			struct ib_udata *udata)
{
	return standin_add(OBJECT(rwq_ind_table, table), STANDIN_OTHER, udata);
}

static int destroy_table(struct ib_rwq_ind_table *table)
{
	return standin_remove(OBJECT(rwq_ind_table, table));
}

static struct ib_flow *create_flow(struct ib_qp *qp, struct ib_flow_attr *attr,
				   struct ib_udata *udata)
{
	return NEW(flow, STANDIN_OTHER, udata);
}

static int destroy_flow(struct ib_flow *flow)
{
	return DELETE(flow, flow);
}

struct ib_dm *standin_alloc_dm(struct uverbs_attr_bundle *attrs)
{
	return NEW(dm, STANDIN_OTHER, &attrs->driver_udata);
}

static int dealloc_dm(struct ib_dm *dm, struct uverbs_attr_bundle *attrs)
{
	return DELETE(dm, dm);
}

const struct ib_device_ops standin_resize_ops = {
	.resize_user_cq = resize_cq,
};

const struct ib_device_ops standin_ops = {
	.owner = THIS_MODULE,

	.alloc_mw = alloc_mw,
	.alloc_pd = alloc_pd,
	.alloc_ucontext = alloc_ucontext,
	.alloc_xrcd = alloc_xrcd,
	.create_cq = create_cq,
	.create_flow = create_flow,
	.create_qp = create_qp,
	.create_rwq_ind_table = create_table,
	.create_srq = create_srq,
	.create_user_ah = create_ah,
	.create_wq = create_wq,
	.dealloc_dm = dealloc_dm,
	.dealloc_mw = dealloc_mw,
	.dealloc_pd = dealloc_pd,
	.dealloc_ucontext = dealloc_ucontext,
	.dealloc_xrcd = dealloc_xrcd,
	.dereg_mr = dereg_mr,
	.destroy_ah = destroy_ah,
	.destroy_cq = destroy_cq,
	.destroy_flow = destroy_flow,
	.destroy_qp = destroy_qp,
	.destroy_rwq_ind_table = destroy_table,
	.destroy_srq = destroy_srq,
	.destroy_wq = destroy_wq,
	.get_link_layer = get_link_layer,
	.get_port_immutable = get_port_immutable,
	.mmap = standin_mmap,
	.mmap_free = standin_mmap_free,
	.modify_qp = modify_qp,
	.post_send = post_send,
	.query_device = query_device,
	.query_gid = query_gid,
	.query_pkey = query_pkey,
	.query_port = query_port,
	.query_qp = query_qp,
	.reg_dm_mr = reg_dm_mr,
	.reg_user_mr = reg_user_mr,
	.rereg_user_mr = rereg_user_mr,
	.req_notify_cq = req_notify_cq,

	INIT_RDMA_OBJ_SIZE(ib_ah, standin_ah, ib),
	INIT_RDMA_OBJ_SIZE(ib_cq, standin_cq, ib),
	INIT_RDMA_OBJ_SIZE(ib_mw, standin_mw, ib),
	INIT_RDMA_OBJ_SIZE(ib_pd, standin_pd, ib),
	INIT_RDMA_OBJ_SIZE(ib_qp, standin_qp, ib),
	INIT_RDMA_OBJ_SIZE(ib_rwq_ind_table, standin_rwq_ind_table, ib),
	INIT_RDMA_OBJ_SIZE(ib_srq, standin_srq, ib),
	INIT_RDMA_OBJ_SIZE(ib_ucontext, standin_context, ib),
	INIT_RDMA_OBJ_SIZE(ib_xrcd, standin_xrcd, ib),
};
