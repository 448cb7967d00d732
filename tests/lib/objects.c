// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#include <arpa/inet.h>
#include <dlfcn.h>
#include <fcntl.h>

#include <infiniband/manadv.h>

#include "objects.h"

#define MAX_ENTRIES 64

const char *const t_kind_names[T_KINDS] = {
	"PD", "channel", "CQ", "MR", "QP", "MW", "SRQ", "AH", "XRCD", "WQ",
	"UD QP", "flow", "QP with an SRQ", "XRC SRQ", "WQ table",
};

static char buffer[4096];

static bool is(const struct t_objects *objects, const char *provider)
{
	return !strcmp(objects->provider, provider);
}

static void *mana_alloc(size_t size, void *data)
{
	return aligned_alloc(4096, size);
}

static void mana_free(void *memory, void *data)
{
	free(memory);
}

/* mana has WQs only for a program that brings its own allocator. */
static void lend_allocator(struct t_objects *objects, bool lend)
{
	struct manadv_ctx_allocators ours = { mana_alloc, mana_free }, none = {};
	typeof(manadv_set_context_attr) *set;
	void *mana;

	if (!is(objects, "mana"))
		return;
	mana = T_CHECK(dlopen("libmana.so.1", RTLD_NOW | RTLD_NOLOAD));
	set = T_CHECK(dlsym(mana, "manadv_set_context_attr"));
	T_OK(set(objects->context, MANADV_CTX_ATTR_BUF_ALLOCATORS,
		 lend ? &ours : &none));
	dlclose(mana);
}

/* rxe's own address, or on a stand-in a link-local one. */
static struct ibv_ah_attr address(const struct t_objects *objects)
{
	struct ibv_ah_attr attr = {
		.is_global = 1,
		.dlid = 1,
		.port_num = 1,
		.grh = { .hop_limit = 1, .sgid_index = is(objects, "rxe") },
	};
	char own[INET6_ADDRSTRLEN];

	snprintf(own, sizeof(own), "::ffff:%s", t_own_address());
	inet_pton(AF_INET6, is(objects, "rxe") ? own : "fe80::1", &attr.grh.dgid);
	return attr;
}

static struct ibv_qp *create_qp(struct t_objects *objects, struct ibv_srq *srq,
				bool datagram)
{
	struct ibv_qp_init_attr attr = {
		.qp_type = datagram ? IBV_QPT_UD : IBV_QPT_RC,
		.send_cq = objects->of[T_CQ],
		.recv_cq = objects->of[T_CQ],
		.srq = srq,
		.cap = { T_QUEUE_DEPTH, T_QUEUE_DEPTH, 1, 1 },
	};

	return ibv_create_qp(objects->of[T_PD], &attr);
}

static void *create(struct t_objects *objects, enum t_kind kind)
{
	struct ibv_context *context = objects->context;
	void **of = objects->of;
	struct ibv_srq_init_attr srq = { .attr = { T_QUEUE_DEPTH, 1 } };
	struct ibv_ah_attr ah = address(objects);
	struct ibv_xrcd_init_attr xrcd = {
		IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT,
	};
	struct ibv_wq_init_attr wq = {
		.wq_type = IBV_WQT_RQ, .max_wr = T_QUEUE_DEPTH, .max_sge = 1,
		.pd = of[T_PD], .cq = of[T_CQ],
	};
	struct ibv_flow_attr flow = { .size = sizeof(flow), .port = 1 };
	struct ibv_srq_init_attr_ex xrc_srq = {
		.attr = srq.attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
			     IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
		.srq_type = IBV_SRQT_XRC,
		.pd = of[T_PD], .xrcd = of[T_XRCD], .cq = of[T_CQ],
	};
	struct ibv_rwq_ind_table_init_attr table = {
		.ind_tbl = (struct ibv_wq **)&of[T_WQ],
	};
	void *object;

	errno = EOPNOTSUPP;
	switch (kind) {
	case T_PD:
		return ibv_alloc_pd(context);
	case T_CHANNEL:
		return ibv_create_comp_channel(context);
	case T_CQ:
		return ibv_create_cq(context, 256, NULL, of[T_CHANNEL], 0);
	case T_MR:
		return ibv_reg_mr(of[T_PD], buffer, sizeof(buffer),
				  IBV_ACCESS_LOCAL_WRITE);
	case T_QP:
		return create_qp(objects, NULL, is(objects, "efa"));
	case T_MW:
		return ibv_alloc_mw(of[T_PD], is(objects, "irdma") ? IBV_MW_TYPE_1 :
								     IBV_MW_TYPE_2);
	case T_SRQ:
		return ibv_create_srq(of[T_PD], &srq);
	case T_AH:
		return ibv_create_ah(of[T_PD], &ah);
	case T_XRCD:
		return ibv_open_xrcd(context, &xrcd);
	case T_WQ:
		lend_allocator(objects, true);
		object = ibv_create_wq(context, &wq);
		lend_allocator(objects, false);
		return object;
	case T_FLOW:
		return of[T_UD_QP] ? ibv_create_flow(of[T_UD_QP], &flow) : NULL;
	case T_UD_QP:
		return of[T_AH] ? create_qp(objects, NULL, true) : NULL;
	case T_SRQ_QP:
		return of[T_SRQ] ? create_qp(objects, of[T_SRQ], false) : NULL;
	case T_XRC_SRQ:
		return of[T_XRCD] ? ibv_create_srq_ex(context, &xrc_srq) : NULL;
	default:
		return of[T_WQ] ? ibv_create_rwq_ind_table(context, &table) : NULL;
	}
}

bool t_create(struct t_objects *objects, enum t_kind kind)
{
	objects->of[kind] = create(objects, kind);
	return objects->of[kind];
}

static int destroy(struct t_objects *objects, enum t_kind kind)
{
	void *object = objects->of[kind];
	int ret;

	switch (kind) {
	case T_PD:
		return ibv_dealloc_pd(object);
	case T_CHANNEL:
		return ibv_destroy_comp_channel(object);
	case T_CQ:
		return ibv_destroy_cq(object);
	case T_MR:
		return ibv_dereg_mr(object);
	case T_QP:
	case T_UD_QP:
	case T_SRQ_QP:
		return ibv_destroy_qp(object);
	case T_MW:
		return ibv_dealloc_mw(object);
	case T_SRQ:
	case T_XRC_SRQ:
		return ibv_destroy_srq(object);
	case T_AH:
		return ibv_destroy_ah(object);
	case T_XRCD:
		return ibv_close_xrcd(object);
	case T_WQ:
		lend_allocator(objects, true);
		ret = ibv_destroy_wq(object);
		lend_allocator(objects, false);
		return ret;
	case T_FLOW:
		return ibv_destroy_flow(object);
	default:
		return ibv_destroy_rwq_ind_table(object);
	}
}

int t_destroy(struct t_objects *objects, enum t_kind kind)
{
	int ret = destroy(objects, kind);

	if (!ret)
		objects->of[kind] = NULL;
	return ret;
}

void t_make_ready(struct t_objects *objects)
{
	struct ibv_qp *qp = objects->of[T_QP];
	bool datagram = qp->qp_type == IBV_QPT_UD;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = 0xfffff0,
		.ah_attr = address(objects),
	};

	T_OK(ibv_modify_qp(qp, &attr,
			   IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
			   (datagram ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
	/* siw's QP is ready only with a connection. */
	if (is(objects, "siw"))
		return;
	attr.qp_state = IBV_QPS_RTR;
	T_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | (datagram ? 0 :
			   IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
			   IBV_QP_MIN_RNR_TIMER)));
	/* With no timeout, a send to this missing peer waits for ever. */
	attr.qp_state = IBV_QPS_RTS;
	T_OK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN |
			   (datagram ? 0 : IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
			    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)));
}

struct t_objects t_create_all(const char *provider, const char *name)
{
	struct t_objects objects = { provider, t_open(name) };
	enum t_kind kind;

	for (kind = 0; kind < T_KINDS; kind++)
		if (!t_create(&objects, kind) &&
		    (kind <= T_QP || errno != EOPNOTSUPP))
			T_FAIL("no %s: %s", t_kind_names[kind], strerror(errno));
	t_make_ready(&objects);
	return objects;
}

void t_destroy_all(struct t_objects *objects)
{
	int kind, ret;

	for (kind = T_KINDS - 1; kind >= 0; kind--) {
		ret = objects->of[kind] ? t_destroy(objects, kind) : 0;
		if (ret)
			T_FAIL("destroying the %s gave %d", t_kind_names[kind], ret);
	}
}

static struct ibv_sge *entry_list(struct t_objects *objects)
{
	static struct ibv_sge list[MAX_ENTRIES];
	struct ibv_mr *mr = objects->of[T_MR];
	int i;

	for (i = 0; i < MAX_ENTRIES; i++)
		list[i] = (struct ibv_sge){ (uintptr_t)buffer, 8, mr->lkey };
	return list;
}

int t_post_send(struct t_objects *objects, int entries)
{
	struct ibv_send_wr *bad = NULL, wr = {
		.opcode = IBV_WR_SEND,
		.send_flags = IBV_SEND_SIGNALED,
		.sg_list = entry_list(objects),
		.num_sge = entries,
		.wr.ud.ah = objects->of[T_AH],
	};
	int ret = ibv_post_send(objects->of[T_QP], &wr, &bad);

	/* When only the doorbell of rxe or siw fails, the request is queued. */
	T_CHECK(!ret || bad == &wr || (!bad && t_is_software(objects->provider)));
	return ret;
}

int t_post_recv(struct t_objects *objects, int entries)
{
	struct ibv_recv_wr *bad = NULL, wr = { 0, NULL, entry_list(objects), entries };
	int ret = ibv_post_recv(objects->of[T_QP], &wr, &bad);

	T_CHECK(!ret || bad == &wr);
	return ret;
}

int t_post_srq_recv(struct t_objects *objects, int entries)
{
	struct ibv_recv_wr *bad = NULL, wr = { 0, NULL, entry_list(objects), entries };
	int ret = ibv_post_srq_recv(objects->of[T_SRQ], &wr, &bad);

	T_CHECK(!ret || bad == &wr);
	return ret;
}

void t_await_event(struct ibv_context *context, enum ibv_event_type type)
{
	struct ibv_async_event event;

	do {
		T_OK(ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != type);
}
