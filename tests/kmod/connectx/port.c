// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* The one port: its addresses, its state and its registers. It has no wire. */
#include "connectx.h"

#include <net/ipv6.h>
#include <rdma/ib_verbs.h>

#define GUID 0x0200c5fffe000001ULL
#define LINK_LOCAL 0xfe80000000000000ULL

static const u8 mac[ETH_ALEN] = { 0x02, 0x00, 0xc5, 0x00, 0x00, 0x01 };
static struct in6_addr gids[GID_TABLE_SIZE];
static bool link_up = true;

void port_set_state(bool up)
{
	union ev_data data = { .port.port = 1 << 4 };

	link_up = up;
	post_event(eq_for(MLX5_EVENT_TYPE_PORT_CHANGE), MLX5_EVENT_TYPE_PORT_CHANGE,
		   up ? MLX5_PORT_CHANGE_SUBTYPE_ACTIVE : MLX5_PORT_CHANGE_SUBTYPE_DOWN,
		   &data);
}

/* What a datagram's receiver learns of its sender. The CM answers by it. */
void port_fill_grh(u8 grh[40], const struct mlx5_av *av, struct mlx5_cqe64 *cqe)
{
	u32 word = be32_to_cpu(av->grh_gid_fl);
	const struct in6_addr *source = &gids[(word >> 20 & 0xff) % GID_TABLE_SIZE];
	struct ipv6hdr *ipv6 = (void *)grh;
	struct iphdr *ipv4 = (void *)grh + 20;
	u32 header = MLX5_CQE_ROCE_L3_HEADER_TYPE_IPV6;

	memset(grh, 0, 40);
	if (!ethernet && !(word & BIT(30)))
		return;
	if (ethernet && ipv6_addr_v4mapped(source)) {
		header = MLX5_CQE_ROCE_L3_HEADER_TYPE_IPV4;
		*ipv4 = (struct iphdr){ .version = 4, .ihl = 5, .ttl = av->hop_limit,
					.protocol = IPPROTO_UDP };
		memcpy(&ipv4->saddr, &source->s6_addr[12], 4);
		memcpy(&ipv4->daddr, &av->rgid[12], 4);
		ipv4->check = ip_fast_csum(ipv4, ipv4->ihl);
	} else {
		*ipv6 = (struct ipv6hdr){ .version = 6, .hop_limit = av->hop_limit,
					  .nexthdr = ethernet ? IPPROTO_UDP : 0x1b };
		ipv6->saddr = *source;
		memcpy(&ipv6->daddr, av->rgid, 16);
	}
	cqe->flags_rqpn |= cpu_to_be32(BIT(28) | (ethernet ? header << 24 : 0));
}

/* Writes are forgotten, and other registers read as zero. */
static void read_register(u16 id, void *data)
{
	switch (id) {
	case MLX5_REG_PMTU:
		MLX5_SET(pmtu_reg, data, max_mtu, ethernet ? 10000 : 4096);
		MLX5_SET(pmtu_reg, data, oper_mtu, ethernet ? 1522 : 4096);
		break;
	case MLX5_REG_PTYS:
		MLX5_SET(ptys_reg, data, ib_link_width_oper, BIT(2));
		MLX5_SET(ptys_reg, data, ib_proto_oper, IB_SPEED_EDR);
		MLX5_SET(ptys_reg, data, eth_proto_capability, BIT(20));
		MLX5_SET(ptys_reg, data, eth_proto_oper, BIT(20));
		break;
	case MLX5_REG_PVLC:
		MLX5_SET(pvlc_reg, data, vl_hw_cap, 4);
		break;
	}
}

static void query_ethernet_port(void *port)
{
	MLX5_SET(nic_vport_context, port, mtu, 1522);
	MLX5_SET64(nic_vport_context, port, system_image_guid, GUID);
	MLX5_SET64(nic_vport_context, port, node_guid, GUID);
	MLX5_SET64(nic_vport_context, port, port_guid, GUID);
	memcpy(MLX5_ADDR_OF(nic_vport_context, port, permanent_address) + 2, mac, ETH_ALEN);
}

static void query_infiniband_port(void *port)
{
	MLX5_SET(hca_vport_context, port, vport_state,
		 link_up ? IB_PORT_ACTIVE : IB_PORT_DOWN);
	MLX5_SET(hca_vport_context, port, port_physical_state, IB_PORT_PHYS_STATE_LINK_UP);
	MLX5_SET(hca_vport_context, port, lid, PORT_LID);
	MLX5_SET(hca_vport_context, port, sm_lid, PORT_LID);
	MLX5_SET(hca_vport_context, port, cap_mask1_field_select, ~0U);
	MLX5_SET64(hca_vport_context, port, system_image_guid, GUID);
	MLX5_SET64(hca_vport_context, port, node_guid, GUID);
	MLX5_SET64(hca_vport_context, port, port_guid, GUID);
}

int port_command(struct command *command)
{
	void *in = command->in, *out = command->out;

	switch (command->opcode) {
	case MLX5_CMD_OP_ACCESS_REG:
		read_register(MLX5_GET(access_register_in, in, register_id),
			      MLX5_ADDR_OF(access_register_out, out, register_data));
		return 0;
	case MLX5_CMD_OP_QUERY_VPORT_STATE:
		MLX5_SET(query_vport_state_out, out, state, link_up);
		return 0;
	case MLX5_CMD_OP_QUERY_NIC_VPORT_CONTEXT:
		query_ethernet_port(MLX5_ADDR_OF(query_nic_vport_context_out, out,
						 nic_vport_context));
		return 0;
	case MLX5_CMD_OP_SET_ROCE_ADDRESS:
		memcpy(&gids[MLX5_GET(set_roce_address_in, in, roce_address_index) %
			     GID_TABLE_SIZE],
		       MLX5_ADDR_OF(set_roce_address_in, in, roce_address), 16);
		return 0;
	case MLX5_CMD_OP_QUERY_HCA_VPORT_CONTEXT:
		query_infiniband_port(MLX5_ADDR_OF(query_hca_vport_context_out, out,
						   hca_vport_context));
		return 0;
	case MLX5_CMD_OP_QUERY_HCA_VPORT_GID:
		put_unaligned_be64(LINK_LOCAL, &gids[0]);
		put_unaligned_be64(GUID, &gids[0].s6_addr[8]);
		memcpy(MLX5_ADDR_OF(query_hca_vport_gid_out, out, gid), &gids[0],
		       MLX5_GET(query_hca_vport_gid_in, in, gid_index) ? 8 : 16);
		return 0;
	case MLX5_CMD_OP_QUERY_HCA_VPORT_PKEY:
		if (!MLX5_GET(query_hca_vport_pkey_in, in, pkey_index))
			MLX5_SET(pkey, MLX5_ADDR_OF(query_hca_vport_pkey_out, out, pkey),
				 pkey, 0xffff);
		return 0;
	case MLX5_CMD_OP_MAD_IFC:
	case MLX5_CMD_OP_MODIFY_VPORT_STATE:
	case MLX5_CMD_OP_MODIFY_NIC_VPORT_CONTEXT:
	case MLX5_CMD_OP_MODIFY_HCA_VPORT_CONTEXT:
		return 0;
	}
	return -ENOENT;
}
