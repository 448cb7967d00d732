// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: mlx5's direct verbs objects keep their context busy, and can be freed after a removal
 * Cases: plugged unplugged eio eio-alias eio-unset
 */
#include <infiniband/mlx5dv.h>
#if !T_UNPATCHED
#include <infiniband/lifetime.h>
#endif

#include "ledger.h"

/* From DEK on, they use the PD. */
enum kind {
	OBJECT, UMEM, UAR, SHARED_UAR, VAR, PACING, ANCHOR, MATCHER, MEMORY,
	QP_NUMBER, NODE, DOMAIN, CHANNEL, LOGIN, DEK, MKEY, SIGNATURE_MKEY, KINDS,
};

static struct ibv_context *context;
static struct ibv_pd *pd;

static void *create(enum kind kind)
{
	static char memory[4096] __attribute__((aligned(4096)));
	static uint32_t qp_number;
	uint64_t in[16] = {}, out[4], mask[3] = { 16 };
	struct mlx5dv_steering_anchor_attr anchor = {};
	struct mlx5dv_flow_matcher_attr matcher = { .match_mask = (void *)mask };
	struct ibv_alloc_dm_attr dm = { .length = 4096 };
	struct mlx5dv_alloc_dm_attr dm_type = { MLX5DV_DM_TYPE_STEERING_SW_ICM };
	struct mlx5dv_sched_attr node = {};
	struct mlx5dv_crypto_login_attr_ex login = { .credential = in, .credential_len = 48 };
	struct mlx5dv_dek_init_attr dek = {
		.pd = pd, .comp_mask = MLX5DV_DEK_INIT_ATTR_CRYPTO_LOGIN,
	};
	struct mlx5dv_mkey_init_attr mkey = { pd, MLX5DV_MKEY_INIT_ATTR_FLAGS_INDIRECT, 4 };

	switch (kind) {
	case OBJECT:
		return mlx5dv_devx_obj_create(context, in, sizeof(in), out, sizeof(out));
	case UMEM:
		return mlx5dv_devx_umem_reg(context, memory, sizeof(memory), 0);
	case UAR:
		return mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_BF);
	case SHARED_UAR:
		return mlx5dv_devx_alloc_uar(context, MLX5DV_UAR_ALLOC_TYPE_NC);
	case VAR:
		return mlx5dv_alloc_var(context, 0);
	case PACING:
		return mlx5dv_pp_alloc(context, 16, in, 0);
	case ANCHOR:
		return mlx5dv_create_steering_anchor(context, &anchor);
	case MATCHER:
		return mlx5dv_create_flow_matcher(context, &matcher);
	case MEMORY:
		return mlx5dv_alloc_dm(context, &dm, &dm_type);
	case QP_NUMBER:
		return mlx5dv_reserved_qpn_alloc(context, &qp_number) ? NULL : &qp_number;
	case NODE:
		return mlx5dv_sched_node_create(context, &node);
	case DOMAIN:
		return mlx5dv_dr_domain_create(context, MLX5DV_DR_DOMAIN_TYPE_NIC_TX);
	case CHANNEL:
		return mlx5dv_devx_create_event_channel(context, 0);
	case LOGIN:
		return mlx5dv_crypto_login_create(context, &login);
	case DEK:
		return mlx5dv_dek_create(context, &dek);
	case SIGNATURE_MKEY:
		mkey.create_flags |= MLX5DV_MKEY_INIT_ATTR_FLAGS_BLOCK_SIGNATURE;
		return mlx5dv_create_mkey(&mkey);
	default:
		return mlx5dv_create_mkey(&mkey);
	}
}

static int destroy(enum kind kind, void *object)
{
	switch (kind) {
	case OBJECT:
		return mlx5dv_devx_obj_destroy(object);
	case UMEM:
		return mlx5dv_devx_umem_dereg(object);
	case UAR:
	case SHARED_UAR:
		mlx5dv_devx_free_uar(object);
		return 0;
	case VAR:
		mlx5dv_free_var(object);
		return 0;
	case PACING:
		mlx5dv_pp_free(object);
		return 0;
	case ANCHOR:
		return mlx5dv_destroy_steering_anchor(object);
	case MATCHER:
		return mlx5dv_destroy_flow_matcher(object);
	case MEMORY:
		return ibv_free_dm(object);
	case QP_NUMBER:
		return mlx5dv_reserved_qpn_dealloc(context, *(uint32_t *)object);
	case NODE:
		return mlx5dv_sched_node_destroy(object);
	case DOMAIN:
		return mlx5dv_dr_domain_destroy(object);
	case CHANNEL:
		mlx5dv_devx_destroy_event_channel(object);
		return 0;
	case LOGIN:
		return mlx5dv_crypto_login_destroy(object);
	case DEK:
		return mlx5dv_dek_destroy(object);
	default:
		return mlx5dv_destroy_mkey(object);
	}
}

static bool reports_eio(enum kind kind)
{
	return kind != UAR && kind != SHARED_UAR && kind != VAR &&
	       kind != PACING && kind != QP_NUMBER && kind != DOMAIN &&
	       kind != CHANNEL;
}

#if !T_UNPATCHED
static void close_idle(struct ibv_context *idle)
{
	T_OK(ibv_close_device(idle));
	context = NULL;
}

/* As librdmacm would: the context closes inside the destroy of its last object. */
static void close_with_last(const char *name, enum kind kind)
{
	void *object;

	context = t_open(name);
	pd = T_CHECK(ibv_alloc_pd(context));
	verbs_context_own(context, NULL);
	verbs_context_on_idle(context, close_idle);
	object = T_CHECK(create(kind));
	T_OK(ibv_dealloc_pd(pd));
	if (!context)
		T_FAIL("kind %d does not keep its context open", kind);
	T_OK(destroy(kind, object));
	T_CHECK(!context);
}
#endif

int main(int argc, char *argv[])
{
	bool plugged = !strcmp(argv[1], "plugged"), eio = strstr(argv[1], "eio");
	bool unset = strstr(argv[1], "unset");
	struct t_usage before = open_ledger();
	struct t_device device;
	void *objects[KINDS];
	enum kind kind;

	unsetenv("RDMAV_ALLOW_DISASSOC_DESTROY");
	if (!unset)
		setenv(strstr(argv[1], "alias") ? "MLX5_DEVICE_FATAL_CLEANUP" :
						  "RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);
	device = t_plug("mlx5-ethernet", 0);
#if !T_UNPATCHED
	for (kind = 0; plugged && kind < DEK; kind++)
		close_with_last(device.name, kind);
#endif

	context = t_open(device.name);
	pd = T_CHECK(ibv_alloc_pd(context));
	for (kind = 0; kind < KINDS; kind++) {
		objects[kind] = create(kind);
		if (!objects[kind])
			T_FAIL("kind %d: %s", kind, strerror(errno));
	}
	/* Firmware refuses, since the DEK and the mkeys use it. */
	T_EQUAL(ibv_dealloc_pd(pd), EINVAL);
	if (!plugged)
		t_unplug(&device);
	t_inject_eio(eio);
	for (kind = 0; kind < KINDS; kind++) {
		if (unset && reports_eio(kind)) {
			T_EQUAL(destroy(kind, objects[kind]), EIO);
			t_inject_eio(false);
		}
		T_OK(destroy(kind, objects[kind]));
		t_inject_eio(eio);
	}
	t_inject_eio(eio && !unset);
	T_OK(ibv_dealloc_pd(pd));
	t_inject_eio(eio);
	T_OK(ibv_close_device(context));
	if (plugged)
		t_unplug(&device);
	check_nothing_left(before);
	return 0;
}
