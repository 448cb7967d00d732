// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Capabilities, the states of a QP, and commands that need no more than a yes. */
#include "connectx.h"

#define CAP(field, value) MLX5_SET(cmd_hca_cap, caps, field, value)

static void general_caps(void *caps)
{
	CAP(num_ports, 1);
	CAP(port_type, ethernet ? MLX5_CAP_PORT_TYPE_ETH : MLX5_CAP_PORT_TYPE_IB);
	/* With this, the driver asks about the port by commands and not by MADs. */
	CAP(ib_virt, !ethernet);
	CAP(rc, 1);
	CAP(uc, 1);
	CAP(ud, 1);
	CAP(xrc, 1);
	/* The CM gives atomic access with read access, and fails if that does. */
	CAP(atomic, 1);
	CAP(imaicl, 1);
	CAP(ece_support, 1);
	CAP(cqe_version, 1);
	CAP(cq_moderation, 1);
	CAP(bf, blueflame);
	CAP(log_bf_reg_size, 9);
	CAP(log_pg_sz, PAGE_SHIFT);
	CAP(device_frequency_mhz, 1000);
	CAP(device_frequency_khz, 1000000);
	CAP(local_ca_ack_delay, 16);
	CAP(umr_extended_translation_offset, 1);

	CAP(log_max_qp, 18);
	CAP(log_max_qp_sz, 15);
	CAP(max_wqe_sz_sq, 1024);
	CAP(max_wqe_sz_rq, 512);
	CAP(log_max_ra_req_qp, 4);
	CAP(log_max_ra_res_qp, 4);
	CAP(log_max_msg, 30);
	CAP(log_max_srq, 16);
	CAP(log_max_srq_sz, 15);
	CAP(log_max_rmp, 16);
	CAP(log_max_cq, 24);
	CAP(log_max_cq_sz, 22);
	CAP(log_max_eq, 6);
	CAP(log_max_eq_sz, 22);
	CAP(log_max_mkey, 24);
	CAP(log_max_mrw_sz, 64);
	CAP(log_max_klm_list_size, 16);
	CAP(max_indirection, 4);
	CAP(log_max_pd, 23);
	CAP(log_max_xrcd, 23);
	CAP(log_max_mcg, 16);
	CAP(max_qp_mcg, 64);
	CAP(log_max_transport_domain, 16);
	/* DEVX, which the provider asks for by default. */
	CAP(log_max_uctx, 16);
	CAP(log_max_umem, 16);
	CAP(uctx_cap, MLX5_UCTX_CAP_RAW_TX);
	if (!ethernet)
		return;

	CAP(roce, 1);
	CAP(eth_net_offloads, 1);
	CAP(nic_flow_table, 1);
	CAP(log_max_rq, 16);
	CAP(log_max_sq, 16);
	CAP(log_max_tir, 16);
	CAP(log_max_tis, 16);
	CAP(log_max_rqt, 16);
	CAP(log_max_rqt_size, 11);
	CAP(log_max_wq_sz, 15);
	CAP(log_max_vlan_list, 12);
	CAP(log_max_current_uc_list, 7);
	CAP(log_max_current_mc_list, 7);
}

static void flow_table_caps(void *table)
{
	MLX5_SET(flow_table_prop_layout, table, ft_support, 1);
	MLX5_SET(flow_table_prop_layout, table, flow_modify_en, 1);
	MLX5_SET(flow_table_prop_layout, table, modify_root, 1);
	MLX5_SET(flow_table_prop_layout, table, identified_miss_table_mode, 1);
	MLX5_SET(flow_table_prop_layout, table, flow_table_modify, 1);
	MLX5_SET(flow_table_prop_layout, table, log_max_ft_size, 24);
	MLX5_SET(flow_table_prop_layout, table, max_ft_level, 255);
}

static void query_caps(u16 group, void *caps)
{
	switch (group) {
	case MLX5_CAP_GENERAL:
		general_caps(caps);
		break;
	case MLX5_CAP_ATOMIC:
		MLX5_SET(atomic_caps, caps, atomic_operations,
			 MLX5_ATOMIC_OPS_CMP_SWAP | MLX5_ATOMIC_OPS_FETCH_ADD);
		MLX5_SET(atomic_caps, caps, atomic_size_qp, BIT(ilog2(sizeof(u64))));
		MLX5_SET(atomic_caps, caps, atomic_req_8B_endianness_mode, 1);
		break;
	case MLX5_CAP_ETHERNET_OFFLOADS:
		/* The least for which mlx5_eth_supported() makes a netdev. */
		MLX5_SET(per_protocol_networking_offload_caps, caps, csum_cap, 1);
		MLX5_SET(per_protocol_networking_offload_caps, caps, vlan_cap, 1);
		MLX5_SET(per_protocol_networking_offload_caps, caps, max_lso_cap, 18);
		MLX5_SET(per_protocol_networking_offload_caps, caps, rss_ind_tbl_cap, 11);
		MLX5_SET(per_protocol_networking_offload_caps, caps,
			 self_lb_en_modifiable, 1);
		break;
	case MLX5_CAP_FLOW_TABLE:
		flow_table_caps(MLX5_ADDR_OF(flow_table_nic_cap, caps,
					     flow_table_properties_nic_receive));
		break;
	case MLX5_CAP_ROCE:
		MLX5_SET(roce_cap, caps, roce_version, MLX5_ROCE_VERSION_2_CAP);
		MLX5_SET(roce_cap, caps, l3_type,
			 MLX5_ROCE_L3_TYPE_IPV4_CAP | MLX5_ROCE_L3_TYPE_IPV6_CAP);
		MLX5_SET(roce_cap, caps, r_roce_min_src_udp_port, 0xc000);
		MLX5_SET(roce_cap, caps, roce_address_table_size, GID_TABLE_SIZE);
		break;
	}
}

#define TAKE(field) MLX5_SET(qpc, qp->qp.context, field, MLX5_GET(qpc, new, field))

static void take_attributes(struct object *qp, struct command *command)
{
	void *new = MLX5_ADDR_OF(rst2init_qp_in, command->in, qpc);
	u32 optional = MLX5_GET(rst2init_qp_in, command->in, opt_param_mask);

	switch (command->opcode) {
	case MLX5_CMD_OP_RST2INIT_QP:
		TAKE(primary_address_path.vhca_port_num);
		if (QPC(qp, st) == MLX5_QP_ST_REG_UMR)
			TAKE(pd);
		optional = ~0;
		break;
	case MLX5_CMD_OP_INIT2RTR_QP:
		memcpy(MLX5_ADDR_OF(qpc, qp->qp.context, primary_address_path),
		       MLX5_ADDR_OF(qpc, new, primary_address_path), MLX5_ST_SZ_BYTES(ads));
		TAKE(mtu);
		TAKE(remote_qpn);
		TAKE(next_rcv_psn);
		TAKE(min_rnr_nak);
		TAKE(log_rra_max);
		break;
	case MLX5_CMD_OP_RTR2RTS_QP:
		TAKE(primary_address_path.ack_timeout);
		TAKE(next_send_psn);
		TAKE(retry_count);
		TAKE(rnr_retry);
		TAKE(log_sra_max);
		break;
	}
	if (optional & MLX5_QP_OPTPAR_RRE)
		TAKE(rre);
	if (optional & MLX5_QP_OPTPAR_RWE)
		TAKE(rwe);
	if (optional & MLX5_QP_OPTPAR_RAE)
		TAKE(rae);
	if (optional & MLX5_QP_OPTPAR_Q_KEY)
		TAKE(q_key);
	if (optional & MLX5_QP_OPTPAR_RNR_TIMEOUT)
		TAKE(min_rnr_nak);
}

/* Every transition has the field in one place. Zero there asks for no change. */
static void negotiate_ece(struct object *qp, struct command *command)
{
	u32 wanted = MLX5_GET(init2rtr_qp_in, command->in, ece);

	if (wanted)
		qp->qp.ece = wanted & ECE_OPTIONS;
	MLX5_SET(init2rtr_qp_out, command->out, ece, qp->qp.ece);
}

static u8 change_group(struct command *command, bool attach)
{
	const u8 *gid = MLX5_ADDR_OF(attach_to_mcg_in, command->in, multicast_gid);
	struct object *qp = find_for(command, OBJ_QP);
	static const u8 none[16];
	u8 *slot;

	if (!qp)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	slot = find_group(qp, gid) ?: attach ? find_group(qp, none) : NULL;
	if (!slot)
		return attach ? MLX5_CMD_STAT_LIM_ERR : MLX5_CMD_STAT_BAD_PARAM_ERR;
	memcpy(slot, attach ? gid : none, sizeof(none));
	return MLX5_CMD_STAT_OK;
}

#define ANY_STATE -1

static u8 modify_qp(struct command *command, int from, int to)
{
	struct object *qp = find_for(command, OBJ_QP);

	if (!qp)
		return MLX5_CMD_STAT_BAD_RES_ERR;
	if (from != ANY_STATE) {
		if (QPC(qp, state) != from)
			return MLX5_CMD_STAT_BAD_QP_STATE_ERR;
		take_attributes(qp, command);
		negotiate_ece(qp, command);
	}
	qp_set_state(qp, to);
	if (command->opcode == MLX5_CMD_OP_RTR2RTS_QP)
		pass_write_combining_test(qp);
	return MLX5_CMD_STAT_OK;
}

static u8 other_command(struct command *command)
{
	void *in = command->in, *out = command->out;
	struct object *object;
	static u32 next_number;

	switch (command->opcode) {
	case MLX5_CMD_OP_QUERY_ISSI:
		MLX5_SET(query_issi_out, out, supported_issi_dw0, BIT(1));
		return 0;
	case MLX5_CMD_OP_QUERY_HCA_CAP:
		query_caps(command->op_mod >> 1,
			   MLX5_ADDR_OF(query_hca_cap_out, out, capability));
		return 0;
	case MLX5_CMD_OP_QUERY_ADAPTER:
		MLX5_SET(query_adapter_out, out, query_adapter_struct.ieee_vendor_id, 0x2c9);
		strcpy(MLX5_ADDR_OF(query_adapter_out, out,
				    query_adapter_struct.vsd_contd_psid), "EMULATED");
		return 0;
	case MLX5_CMD_OP_ENABLE_HCA:
	case MLX5_CMD_OP_TEARDOWN_HCA:
		objects_clear();
		return 0;

	case MLX5_CMD_OP_RST2INIT_QP:
		return modify_qp(command, MLX5_QP_STATE_RST, MLX5_QP_STATE_INIT);
	case MLX5_CMD_OP_INIT2INIT_QP:
		return modify_qp(command, MLX5_QP_STATE_INIT, MLX5_QP_STATE_INIT);
	case MLX5_CMD_OP_INIT2RTR_QP:
		return modify_qp(command, MLX5_QP_STATE_INIT, MLX5_QP_STATE_RTR);
	case MLX5_CMD_OP_RTR2RTS_QP:
		return modify_qp(command, MLX5_QP_STATE_RTR, MLX5_QP_STATE_RTS);
	case MLX5_CMD_OP_RTS2RTS_QP:
		return modify_qp(command, MLX5_QP_STATE_RTS, MLX5_QP_STATE_RTS);
	case MLX5_CMD_OP_2ERR_QP:
		return modify_qp(command, ANY_STATE, MLX5_QP_STATE_ERR);
	case MLX5_CMD_OP_2RST_QP:
		return modify_qp(command, ANY_STATE, MLX5_QP_STATE_RST);
	case MLX5_CMD_OP_QUERY_QP:
		object = find_for(command, OBJ_QP);
		if (!object)
			return MLX5_CMD_STAT_BAD_RES_ERR;
		memcpy(MLX5_ADDR_OF(query_qp_out, out, qpc), object->qp.context,
		       sizeof(object->qp.context));
		return 0;
	case MLX5_CMD_OP_ATTACH_TO_MCG:
	case MLX5_CMD_OP_DETACH_FROM_MCG:
		return change_group(command, command->opcode == MLX5_CMD_OP_ATTACH_TO_MCG);
	case MLX5_CMD_OP_MODIFY_RMP:
	case MLX5_CMD_OP_QUERY_RMP:
		object = find_for(command, OBJ_SRQ);
		if (!object)
			return MLX5_CMD_STAT_BAD_RES_ERR;
		if (command->opcode == MLX5_CMD_OP_MODIFY_RMP)
			object->srq.limit = MLX5_GET(modify_rmp_in, in, ctx.wq.lwm);
		else
			MLX5_SET(query_rmp_out, out, rmp_context.wq.lwm, object->srq.limit);
		return 0;

	/* No packet is ever steered, so these need only be numbers. */
	case MLX5_CMD_OP_CREATE_FLOW_TABLE:
	case MLX5_CMD_OP_CREATE_FLOW_GROUP:
	case MLX5_CMD_OP_ALLOC_FLOW_COUNTER:
		*(__be32 *)(out + 8) = cpu_to_be32(++next_number & 0xffffff);
		return 0;
	case MLX5_CMD_OP_DESTROY_FLOW_TABLE:
	case MLX5_CMD_OP_DESTROY_FLOW_GROUP:
	case MLX5_CMD_OP_DEALLOC_FLOW_COUNTER:
	case MLX5_CMD_OP_QUERY_FLOW_COUNTER:
	case MLX5_CMD_OP_MODIFY_FLOW_TABLE:
	case MLX5_CMD_OP_SET_FLOW_TABLE_ROOT:
	case MLX5_CMD_OP_SET_FLOW_TABLE_ENTRY:
	case MLX5_CMD_OP_DELETE_FLOW_TABLE_ENTRY:
	/* Zeros will do. QUERY_PAGES so says that firmware needs no host memory. */
	case MLX5_CMD_OP_QUERY_PAGES:
	case MLX5_CMD_OP_MANAGE_PAGES:
	case MLX5_CMD_OP_SET_ISSI:
	case MLX5_CMD_OP_SET_HCA_CAP:
	case MLX5_CMD_OP_INIT_HCA:
	case MLX5_CMD_OP_DISABLE_HCA:
	case MLX5_CMD_OP_NOP:
	case MLX5_CMD_OP_QUERY_SPECIAL_CONTEXTS:
	case MLX5_CMD_OP_QUERY_Q_COUNTER:
	case MLX5_CMD_OP_QUERY_VPORT_COUNTER:
	case MLX5_CMD_OP_QUERY_VNIC_ENV:
	case MLX5_CMD_OP_MODIFY_CQ:
	case MLX5_CMD_OP_MODIFY_SQ:
	case MLX5_CMD_OP_MODIFY_RQ:
	case MLX5_CMD_OP_MODIFY_RQT:
	case MLX5_CMD_OP_MODIFY_TIR:
	case MLX5_CMD_OP_MODIFY_TIS:
	case MLX5_CMD_OP_ARM_XRC_SRQ:
	case MLX5_CMD_OP_QUERY_XRC_SRQ:
		return 0;
	}
	pr_warn_ratelimited("command %#x is not emulated\n", command->opcode);
	return MLX5_CMD_STAT_BAD_OP_ERR;
}

u8 execute(struct command *command)
{
	int status = object_command(command);

	if (status < 0)
		status = port_command(command);
	return status < 0 ? other_command(command) : status;
}
