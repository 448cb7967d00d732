// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * mlx5's firmware: every command succeeds. It claims what software steering,
 * reserved QP numbers, signatures and scheduling need.
 */
#include "standin.h"
#include "providers/mlx5/mlx5_ifc.h"

/* These structs spend one byte on each bit of a big-endian layout. */
#define BIT_OF(layout, field) offsetof(struct mlx5_ifc_##layout##_bits, field)
#define WIDTH(layout, field) sizeof_field(struct mlx5_ifc_##layout##_bits, field)
#define SET(layout, out, field, value)                                         \
	set_field(out, BIT_OF(layout, field), WIDTH(layout, field), value)
#define CAP(out, field, value)                                                 \
	SET(query_hca_cap_out, out, capability.field, value)

static void set_field(u8 *out, size_t first, size_t width, u64 value)
{
	size_t bit;

	for (bit = first + width - 1; value; bit--, value >>= 1)
		out[bit / 8] |= (value & 1) << (7 - bit % 8);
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
		    BIT_ULL(MLX5_OBJ_TYPE_RESERVED_QPN));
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

int standin_mlx5_command(const void *in, void *out, size_t size, u32 id)
{
	const __be16 *header = in;

	if (be16_to_cpu(header[0]) != MLX5_CMD_OP_QUERY_HCA_CAP) {
		/* Every create returns its object's number in this place. */
		SET(general_obj_out_cmd_hdr, out, obj_id, id);
		return 0;
	}
	if (size < sizeof(struct mlx5_ifc_query_hca_cap_out_bits) / 8)
		return -EINVAL;
	query_capabilities(be16_to_cpu(header[3]), out);
	return 0;
}
