// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * mlx5's firmware. It claims what software steering, reserved QP numbers,
 * signatures, encryption and scheduling need, and knows which objects a DEVX
 * QP, mkey or DEK uses. Every other command succeeds.
 */
#include "standin.h"
#include "providers/mlx5/mlx5_ifc.h"

#define LOG_QPN_BLOCK 2

/* These structs spend one byte on each bit of a big-endian layout. */
#define BIT_OF(layout, field) offsetof(struct mlx5_ifc_##layout##_bits, field)
#define WIDTH(layout, field) sizeof_field(struct mlx5_ifc_##layout##_bits, field)
#define SET(layout, out, field, value)                                         \
	set_field(out, BIT_OF(layout, field), WIDTH(layout, field), value)
#define GET(layout, in, field)                                                 \
	get_field(in, in_size, BIT_OF(layout, field), WIDTH(layout, field))
#define USE(layout, field) standin_use(object, GET(layout, in, field))
#define CAP(out, field, value)                                                 \
	SET(query_hca_cap_out, out, capability.field, value)

static void set_field(u8 *out, size_t first, size_t width, u64 value)
{
	size_t bit;

	for (bit = first + width - 1; value; bit--, value >>= 1)
		out[bit / 8] |= (value & 1) << (7 - bit % 8);
}

static u32 get_field(const u8 *in, size_t size, size_t first, size_t width)
{
	u32 value = 0;
	size_t bit;

	for (bit = first; bit < first + width && bit < 8 * size; bit++)
		value = value << 1 | (in[bit / 8] >> (7 - bit % 8) & 1);
	return value;
}

static void query_capabilities(u16 group, void *out)
{
	switch (group & ~HCA_CAP_OPMOD_GET_CUR) {
	case MLX5_SET_HCA_CAP_OP_MOD_GENERAL_DEVICE:
		CAP(out, cmd_hca_cap.fl_rc_qp_when_roce_disabled, 1);
		CAP(out, cmd_hca_cap.qos, 1);
		CAP(out, cmd_hca_cap.sho, 1);
		CAP(out, cmd_hca_cap.sigerr_domain_and_sig_type, 1);
		CAP(out, cmd_hca_cap.general_obj_types,
		    BIT_ULL(MLX5_OBJ_TYPE_RESERVED_QPN) | BIT_ULL(MLX5_OBJ_TYPE_DEK) |
		    BIT_ULL(MLX5_OBJ_TYPE_CRYPTO_LOGIN));
		CAP(out, cmd_hca_cap.crypto, 1);
		CAP(out, cmd_hca_cap.aes_xts_single_block_le_tweak, 1);
		CAP(out, cmd_hca_cap.hca_cap_2, 1);
		break;
	case MLX5_SET_HCA_CAP_OP_MOD_GENERAL_DEVICE_CAP_2:
		CAP(out, cmd_hca_cap_2.log_reserved_qpn_granularity, LOG_QPN_BLOCK);
		break;
	case MLX5_SET_HCA_CAP_OP_MOD_CRYPTO:
		CAP(out, crypto_caps.wrapped_crypto_operational, 1);
		break;
	case MLX5_SET_HCA_CAP_OP_MOD_NIC_FLOW_TABLE:
		CAP(out, flow_table_nic_cap.flow_table_properties_nic_receive.sw_owner, 1);
		CAP(out, flow_table_nic_cap.flow_table_properties_nic_receive.max_ft_level, 64);
		break;
	case MLX5_SET_HCA_CAP_OP_MOD_DEVICE_MEMORY:
		CAP(out, device_mem_cap.log_steering_sw_icm_size, 26);
		CAP(out, device_mem_cap.log_header_modify_sw_icm_size, 20);
		break;
	case MLX5_SET_HCA_CAP_OP_MOD_QOS:
		CAP(out, qos_caps.nic_sq_scheduling, 1);
		CAP(out, qos_caps.nic_element_type, 0xffff);
		CAP(out, qos_caps.nic_tsar_type, 0xffff);
		break;
	}
}

/* Firmware checks each number against the context's uid (see devx_get_uid()). */
static int create(const void *in, size_t in_size, void *out,
		  struct standin_object *object)
{
	u32 type = GET(general_obj_in_cmd_hdr, in, obj_type);

	/* Every create returns its object's number in this place. */
	SET(general_obj_out_cmd_hdr, out, obj_id,
	    object->id << (type == MLX5_OBJ_TYPE_RESERVED_QPN ? LOG_QPN_BLOCK : 0));

	switch (GET(general_obj_in_cmd_hdr, in, opcode)) {
	case MLX5_CMD_OP_CREATE_QP:
		return USE(create_qp_in, qpc.pd) ?: USE(create_qp_in, qpc.uar_page) ?:
		       USE(create_qp_in, qpc.cqn_snd) ?: USE(create_qp_in, qpc.cqn_rcv) ?:
		       USE(create_qp_in, qpc.dbr_umem_id) ?: USE(create_qp_in, wq_umem_id);
	case MLX5_CMD_OP_CREATE_MKEY:
		return USE(create_mkey_in, memory_key_mkey_entry.pd);
	case MLX5_CMD_OP_CREATE_GENERAL_OBJECT:
		if (type == MLX5_OBJ_TYPE_DEK)
			return USE(create_encryption_key_obj_in, key_obj.pd);
	}
	return 0;
}

int standin_mlx5_command(const void *in, size_t in_size, void *out, size_t size,
			 struct standin_object *object)
{
	const __be16 *header = in;

	if (object)
		return create(in, in_size, out, object) ? -EREMOTEIO : 0;
	if (be16_to_cpu(header[0]) != MLX5_CMD_OP_QUERY_HCA_CAP)
		return 0;
	if (size < sizeof(struct mlx5_ifc_query_hca_cap_out_bits) / 8)
		return -EINVAL;
	query_capabilities(be16_to_cpu(header[3]), out);
	return 0;
}
