// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Wrappers that look for the cause when a verb fails. Only under
 * IBV_SHOW_WARNINGS do they stand in front of a context's ops.
 */
#include <config.h>

#include <errno.h>
#include <stdlib.h>

#include "../track/records.h"
#include "internal.h"

static const struct verbs_context_ops *inner(struct ibv_context *context)
{
	return get_priv(context)->explained_ops;
}

/* The ranges that a registration has noted come before its op. */
static struct verbs_doing begin(const char *call, bool registers)
{
	struct verbs_doing outer = verbs_doing;

	verbs_doing.call = outer.call ?: call;
	if (!registers)
		verbs_doing.bytes = 0;
	return outer;
}

static void end(struct verbs_doing outer)
{
	verbs_doing.call = outer.call;
	verbs_doing.silent &= !!outer.call;
	verbs_doing.bytes = 0;
}

/* cause is an expression in "context" and "error". */
#define EXPLAIN(failure, cause)                                                \
	do {                                                                   \
		int saved_errno = errno, error = (failure), cancel_state;      \
		if (!error || verbs_doing.silent || !verbs_may_explain())      \
			break;                                                 \
		verbs_doing.silent = true;                                     \
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state); \
		(void)(verbs_explain_removed(context, error) || (cause));      \
		pthread_setcancelstate(cancel_state, NULL);                    \
		errno = saved_errno;                                           \
	} while (0)

/* After a success the context may have been closed, with its last object. */
#define CALL(name, registers, owner, call, cause)                              \
	({                                                                     \
		struct ibv_context *on = (owner);                              \
		struct verbs_doing outer = begin("ibv_" name, registers);      \
		int ret = inner(on)->call;                                     \
		{                                                              \
			struct ibv_context *context = on;                      \
			EXPLAIN(ret, cause);                                   \
		}                                                              \
		end(outer);                                                    \
		ret;                                                           \
	})

#define CREATE(name, registers, owner, call, kind, cause)                      \
	({                                                                     \
		struct ibv_context *on = (owner);                              \
		struct verbs_doing outer = begin("ibv_" name, registers);      \
		typeof(inner(on)->call) new = inner(on)->call;                 \
		if (new) {                                                     \
			verbs_note_kind(on, new, kind);                        \
		} else {                                                       \
			struct ibv_context *context = on;                      \
			EXPLAIN(errno, cause);                                 \
		}                                                              \
		end(outer);                                                    \
		new;                                                           \
	})

#define DESTROY(op, object)                                                    \
	CALL(#op, false, (object)->context, op(object),                        \
	     verbs_explain_busy(context, object, error))

static struct ibv_pd *alloc_pd(struct ibv_context *owner)
{
	return CREATE("alloc_pd", false, owner, alloc_pd(owner), "a PD", false);
}

static struct ibv_mr *reg_mr(struct ibv_pd *pd, void *addr, size_t length,
			     uint64_t iova, int access)
{
	return CREATE("reg_mr", true, pd->context,
		      reg_mr(pd, addr, length, iova, access), "an MR",
		      verbs_explain_mr(context, length, access, error));
}

static int rereg_mr(struct verbs_mr *vmr, int flags, struct ibv_pd *pd,
		    void *addr, size_t length, int access)
{
	return CALL("rereg_mr", true, vmr->ibv_mr.context,
		    rereg_mr(vmr, flags, pd, addr, length, access), false);
}

#if IBVERBS_PABI_VERSION >= 65
static struct ibv_mr *reg_mr_ex(struct ibv_pd *pd, struct ibv_mr_init_attr *attr)
{
	return CREATE("reg_mr_ex", true, pd->context, reg_mr_ex(pd, attr), "an MR",
		      verbs_explain_mr(context, attr->length, attr->access, error));
}
#endif

static struct ibv_ah *create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	return CREATE("create_ah", false, pd->context, create_ah(pd, attr), "an AH",
		      verbs_explain_address(context, attr, error));
}

static struct ibv_cq *create_cq(struct ibv_context *owner, int cqe,
				struct ibv_comp_channel *channel, int vector)
{
	return CREATE("create_cq", false, owner, create_cq(owner, cqe, channel, vector),
		      "a CQ", verbs_explain_cq(context, cqe, vector, error));
}

static struct ibv_cq_ex *create_cq_ex(struct ibv_context *owner,
				      struct ibv_cq_init_attr_ex *attr)
{
	return CREATE("create_cq_ex", false, owner, create_cq_ex(owner, attr), "a CQ",
		      verbs_explain_cq(context, attr->cqe, attr->comp_vector, error));
}

static int resize_cq(struct ibv_cq *cq, int cqe)
{
	return CALL("resize_cq", false, cq->context, resize_cq(cq, cqe),
		    verbs_explain_cq(context, cqe, 0, error));
}

static struct ibv_qp *try_qp(void *pd, void *attr)
{
	return inner(((struct ibv_pd *)pd)->context)->create_qp(pd, attr);
}

static struct ibv_qp *create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attr)
{
	return CREATE("create_qp", false, pd->context, create_qp(pd, attr), "a QP",
		      verbs_explain_qp_cap(context, &attr->cap, attr->srq, try_qp, pd,
					   attr, error));
}

static struct ibv_qp *try_qp_ex(void *context, void *attr)
{
	return inner(context)->create_qp_ex(context, attr);
}

static struct ibv_qp *create_qp_ex(struct ibv_context *owner,
				   struct ibv_qp_init_attr_ex *attr)
{
	return CREATE("create_qp_ex", false, owner, create_qp_ex(owner, attr), "a QP",
		      verbs_explain_qp_cap(context, &attr->cap, attr->srq, try_qp_ex,
					   owner, attr, error));
}

static int modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask)
{
	return CALL("modify_qp", false, qp->context, modify_qp(qp, attr, mask),
		    verbs_explain_modify(qp, attr, mask, error));
}

static struct ibv_srq *create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *init)
{
	struct ibv_srq_attr asked = init->attr;

	return CREATE("create_srq", false, pd->context, create_srq(pd, init), "an SRQ",
		      verbs_explain_queue(context, true, asked.max_wr, asked.max_sge, error));
}

static struct ibv_srq *create_srq_ex(struct ibv_context *owner,
				     struct ibv_srq_init_attr_ex *init)
{
	struct ibv_srq_attr asked = init->attr;

	return CREATE("create_srq_ex", false, owner, create_srq_ex(owner, init), "an SRQ",
		      verbs_explain_queue(context, true, asked.max_wr, asked.max_sge, error));
}

static int modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask)
{
	uint32_t asked = mask & IBV_SRQ_MAX_WR ? attr->max_wr : 0;

	return CALL("modify_srq", false, srq->context, modify_srq(srq, attr, mask),
		    verbs_explain_queue(context, true, asked, 0, error));
}

static struct ibv_wq *create_wq(struct ibv_context *owner,
				struct ibv_wq_init_attr *attr)
{
	return CREATE("create_wq", false, owner, create_wq(owner, attr), "a WQ",
		      verbs_explain_queue(context, false, attr->max_wr, 0, error));
}

static int attach_mcast(struct ibv_qp *qp, const union ibv_gid *gid, uint16_t lid)
{
	int result = CALL("attach_mcast", false, qp->context,
			  attach_mcast(qp, gid, lid), false);

	if (!result)
		verbs_note_attach(qp);
	return result;
}

static int query_port(struct ibv_context *owner, uint8_t port_num,
		      struct ibv_port_attr *attr)
{
	return CALL("query_port", false, owner, query_port(owner, port_num, attr), false);
}

static int close_xrcd(struct ibv_xrcd *xrcd)
{
	return DESTROY(close_xrcd, xrcd);
}

static int dealloc_pd(struct ibv_pd *pd)
{
	return DESTROY(dealloc_pd, pd);
}

static int dereg_mr(struct verbs_mr *vmr)
{
	return CALL("dereg_mr", false, vmr->ibv_mr.context, dereg_mr(vmr), false);
}

static int destroy_cq(struct ibv_cq *cq)
{
	return DESTROY(destroy_cq, cq);
}

static int destroy_qp(struct ibv_qp *qp)
{
	return DESTROY(destroy_qp, qp);
}

static int destroy_srq(struct ibv_srq *srq)
{
	return DESTROY(destroy_srq, srq);
}

static int destroy_wq(struct ibv_wq *wq)
{
	return DESTROY(destroy_wq, wq);
}

static int free_dm(struct ibv_dm *dm)
{
	return DESTROY(free_dm, dm);
}

static const struct verbs_context_ops wrappers = {
	.alloc_pd = alloc_pd,
	.attach_mcast = attach_mcast,
	.close_xrcd = close_xrcd,
	.create_ah = create_ah,
	.create_cq = create_cq,
	.create_cq_ex = create_cq_ex,
	.create_qp = create_qp,
	.create_qp_ex = create_qp_ex,
	.create_srq = create_srq,
	.create_srq_ex = create_srq_ex,
	.create_wq = create_wq,
	.dealloc_pd = dealloc_pd,
	.dereg_mr = dereg_mr,
	.destroy_cq = destroy_cq,
	.destroy_qp = destroy_qp,
	.destroy_srq = destroy_srq,
	.destroy_wq = destroy_wq,
	.free_dm = free_dm,
	.modify_qp = modify_qp,
	.modify_srq = modify_srq,
	.query_port = query_port,
	.reg_mr = reg_mr,
	.rereg_mr = rereg_mr,
	.resize_cq = resize_cq,
#if IBVERBS_PABI_VERSION >= 65
	.reg_mr_ex = reg_mr_ex,
#endif
};

/* Without the memory for it, the context works and explains less. */
void verbs_explain_ops(struct verbs_context *vctx)
{
	struct verbs_ex_private *priv = vctx->priv;

	verbs_note_open(&vctx->context);
	if (verbs_records_start(&vctx->context))
		return;
	priv->explained_ops = malloc(sizeof(*priv->explained_ops));
	if (!priv->explained_ops)
		return;
	*priv->explained_ops = priv->ops;
	verbs_set_ops(vctx, &wrappers);
}
