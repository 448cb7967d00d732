// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A Thor with push buffers, toggle pages and doorbell pacing. */
#include "standin.h"
#include "kernel-headers/rdma/bnxt_re-abi.h"

#define FIFO_DEPTH 0x2c00
#define FIFO_REGISTER 0x1a8

static int context(struct standin_object *object, struct ib_udata *udata)
{
	struct bnxt_re_uctx_resp resp = {
		.max_qp = STANDIN_MAX_QUEUES,
		.pg_size = PAGE_SIZE,
		.cqe_sz = 32,
		.max_cqd = 2 * STANDIN_MAX_WR,
		.chip_id0 = 0x1750,
		.comp_mask = BNXT_RE_UCNTX_CMASK_HAVE_CCTX |
			     BNXT_RE_UCNTX_CMASK_HAVE_MODE |
			     BNXT_RE_UCNTX_CMASK_WC_DPI_ENABLED |
			     BNXT_RE_UCNTX_CMASK_DBR_PACING_ENABLED,
	};

	standin_map(object, PAGE_SIZE, STANDIN_MEMORY);
	if (object->error)
		return object->error;
	standin_context(object)->page = standin_memory(object);
	standin_context(object)->key =
		standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return standin_reply(object, udata, &resp);
}

static int pd(struct standin_object *object, struct ib_udata *udata)
{
	struct bnxt_re_pd_resp resp = {
		.pdid = object->id,
		.dpi = 1,
		.dbr = standin_context(object)->key,
	};

	return standin_reply(object, udata, &resp);
}

static int cq(struct standin_object *object, struct ib_udata *udata,
	      u32 entries)
{
	struct bnxt_re_cq_resp resp = {
		.cqid = object->id,
		.phase = 1,
		.comp_mask = BNXT_RE_CQ_TOGGLE_PAGE_SUPPORT,
	};

	return standin_reply(object, udata, &resp);
}

static int resize(struct standin_object *object, struct ib_udata *udata)
{
	return 0;
}

static int qp(struct standin_object *object, struct ib_udata *udata,
	      struct ib_qp_cap *cap)
{
	return standin_reply_id(object, udata);
}

static int srq(struct standin_object *object, struct ib_udata *udata,
	       struct ib_srq_attr *attr)
{
	struct bnxt_re_srq_resp resp = {
		.srqid = object->id,
		.comp_mask = BNXT_RE_SRQ_TOGGLE_PAGE_SUPPORT,
	};

	return standin_reply(object, udata, &resp);
}

static int ah(struct standin_object *object, struct ib_udata *udata,
	      struct rdma_ah_attr *attr)
{
	*(u32 *)(standin_context(object)->page + BNXT_RE_AVID_OFFT) = object->id;
	return 0;
}

/* The odds of pacing, two thresholds, and how to read the FIFO's room. */
static void fill_pacing_page(u32 *page, bool congested)
{
	const u32 data[] = { congested ? 0xffff : 0, 250, 500, FIFO_DEPTH,
			     0xffff, 0, FIFO_REGISTER };

	memcpy(page, data, sizeof(data));
}

static int
UVERBS_HANDLER(BNXT_RE_METHOD_ALLOC_PAGE)(struct uverbs_attr_bundle *attrs)
{
	struct standin_object *object;
	const char *name;
	u64 key, type;

	if (uverbs_copy_from(&type, attrs, BNXT_RE_ALLOC_PAGE_TYPE))
		return -EINVAL;
	object = standin_new(attrs, BNXT_RE_ALLOC_PAGE_HANDLE);
	if (!object)
		return -ENOMEM;
	key = standin_map(object, PAGE_SIZE,
			  type == BNXT_RE_ALLOC_DBR_PAGE ? STANDIN_MEMORY :
							   STANDIN_DOORBELL);
	if (object->error)
		return object->error;

	name = standin_personality(object->ucontext->device)->name;
	if (type == BNXT_RE_ALLOC_DBR_PAGE)
		fill_pacing_page(standin_memory(object), strstr(name, "congested"));
	else if (type == BNXT_RE_ALLOC_DBR_BAR_PAGE)
		*(u32 *)(standin_memory(object) + FIFO_REGISTER) = FIFO_DEPTH;
	return standin_out(attrs, BNXT_RE_ALLOC_PAGE_MMAP_OFFSET, u64, key) ?:
	       standin_out(attrs, BNXT_RE_ALLOC_PAGE_MMAP_LENGTH, u32, PAGE_SIZE) ?:
	       standin_out(attrs, BNXT_RE_ALLOC_PAGE_DPI, u32, 2);
}

DECLARE_UVERBS_NAMED_METHOD(BNXT_RE_METHOD_ALLOC_PAGE,
	STANDIN_NEW(BNXT_RE_ALLOC_PAGE_HANDLE, BNXT_RE_OBJECT_ALLOC_PAGE),
	STANDIN_IN(BNXT_RE_ALLOC_PAGE_TYPE),
	STANDIN_OUT(BNXT_RE_ALLOC_PAGE_DPI),
	STANDIN_OUT(BNXT_RE_ALLOC_PAGE_MMAP_OFFSET),
	STANDIN_OUT(BNXT_RE_ALLOC_PAGE_MMAP_LENGTH));
STANDIN_OBJECT(BNXT_RE_OBJECT_ALLOC_PAGE,
	       &UVERBS_METHOD(BNXT_RE_METHOD_ALLOC_PAGE));

static int
UVERBS_HANDLER(BNXT_RE_METHOD_GET_TOGGLE_MEM)(struct uverbs_attr_bundle *attrs)
{
	struct standin_object *object =
		standin_new(attrs, BNXT_RE_TOGGLE_MEM_HANDLE);
	u64 key;

	if (!object)
		return -ENOMEM;
	key = standin_map(object, PAGE_SIZE, STANDIN_MEMORY);
	return object->error ?:
	       standin_out(attrs, BNXT_RE_TOGGLE_MEM_MMAP_PAGE, u64, key) ?:
	       standin_out(attrs, BNXT_RE_TOGGLE_MEM_MMAP_OFFSET, u32, 0) ?:
	       standin_out(attrs, BNXT_RE_TOGGLE_MEM_MMAP_LENGTH, u32, PAGE_SIZE);
}

DECLARE_UVERBS_NAMED_METHOD(BNXT_RE_METHOD_GET_TOGGLE_MEM,
	STANDIN_NEW(BNXT_RE_TOGGLE_MEM_HANDLE, BNXT_RE_OBJECT_GET_TOGGLE_MEM),
	STANDIN_IN(BNXT_RE_TOGGLE_MEM_TYPE),
	STANDIN_IN(BNXT_RE_TOGGLE_MEM_RES_ID),
	STANDIN_OUT(BNXT_RE_TOGGLE_MEM_MMAP_PAGE),
	STANDIN_OUT(BNXT_RE_TOGGLE_MEM_MMAP_OFFSET),
	STANDIN_OUT(BNXT_RE_TOGGLE_MEM_MMAP_LENGTH));
STANDIN_DESTROY(BNXT_RE_METHOD_RELEASE_TOGGLE_MEM,
		BNXT_RE_RELEASE_TOGGLE_MEM_HANDLE, BNXT_RE_OBJECT_GET_TOGGLE_MEM);
STANDIN_OBJECT(BNXT_RE_OBJECT_GET_TOGGLE_MEM,
	       &UVERBS_METHOD(BNXT_RE_METHOD_GET_TOGGLE_MEM),
	       &UVERBS_METHOD(BNXT_RE_METHOD_RELEASE_TOGGLE_MEM));

static const struct uapi_definition methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(BNXT_RE_OBJECT_ALLOC_PAGE),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(BNXT_RE_OBJECT_GET_TOGGLE_MEM),
	{},
};

#define BNXT_RE(name)                                                          \
	{ name, RDMA_DRIVER_BNXT_RE, BNXT_RE_ABI_VERSION, .resize = resize,    \
	  .methods = methods, .context = context, .pd = pd, .cq = cq,          \
	  .qp = qp, .srq = srq, .ah = ah }

const struct standin_personality standin_bnxt_re[] = {
	BNXT_RE("bnxt_re"),
	/* Every doorbell first asks the FIFO for room. */
	BNXT_RE("bnxt_re-congested"),
	{},
};
