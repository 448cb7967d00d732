// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: every function and inline, in every state of an id, succeeds or
 *    fails with -1 or NULL and a true errno
 * Cases: rxe siw
 * Needs: series
 *
 * tests/host/rdmacm/table.sh checks that no function is missing here.
 */
#include <arpa/inet.h>
#include <netdb.h>

#include "cm.h"

static const struct state {
	const char *name;
	enum t_step step;
	size_t id;
	bool removed;
} states[] = {
#define ID(member) offsetof(struct t_pair, member)
	{ "fresh", T_FRESH, ID(client) },
	{ "bound", T_BOUND, ID(client) },
	{ "listening", T_LISTENING, ID(listener) },
	{ "address resolved", T_ADDR_RESOLVED, ID(client) },
	{ "route resolved", T_ROUTE_RESOLVED, ID(client) },
	{ "requested", T_REQUESTED, ID(server) },
	{ "connected", T_ESTABLISHED, ID(client) },
	{ "disconnected", T_DISCONNECTED, ID(client) },
	{ "removed", T_ESTABLISHED, ID(client), true },
};

static struct t_device device;
static const struct state *state;
static bool with_qp, synchronous;
static struct t_pair pair;
static struct rdma_cm_id *id;
static struct rdma_event_channel *spare_channel;

static char buffer[64];
static struct sockaddr_in local, group;
/* No request gets as far as using these. */
static struct ibv_mr mr = { .addr = buffer, .length = sizeof(buffer) };
static struct ibv_ah ah;
static struct ibv_sge sge;
static struct ibv_wc wc;
static struct ibv_qp_attr qp_attr;
static struct ibv_ece ece = { .vendor_id = 1 };
static struct rdma_conn_param param = { .qp_num = 0xabcde };
static struct ibv_qp_init_attr qp_init;
static struct ibv_qp_init_attr_ex qp_init_ex;
static struct ibv_srq_init_attr srq_init;
static struct ibv_srq_init_attr_ex srq_init_ex;
static struct rdma_cm_join_mc_attr_ex join = {
	.comp_mask = RDMA_CM_JOIN_MC_ATTR_ADDRESS |
		     RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS,
	.addr = (void *)&group,
};
static int number;

static struct rdma_cm_id **slot(void)
{
	return (void *)((char *)&pair + state->id);
}

static void create_qp(struct rdma_cm_id *owner)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);

	T_OK(rdma_create_qp(owner, NULL, &attr));
}

static void set_up(void)
{
	pair = (struct t_pair){ .from = &device, .own_qps = !with_qp };
	if (with_qp && state->step == T_LISTENING) {
		t_advance(&pair, T_BOUND);
		create_qp(pair.listener);
	}
	t_advance(&pair, state->step);
	id = *slot();
	if (with_qp && !id->qp)
		create_qp(id);
	if (synchronous)
		T_OK(rdma_migrate_id(id, NULL));

	/* A call that would wait for the peer gives EAGAIN. */
	t_set_nonblocking(id->channel->fd);
	if (with_qp) {
		t_set_nonblocking(id->send_cq_channel->fd);
		t_set_nonblocking(id->recv_cq_channel->fd);
	}
	if (state->removed)
		t_unplug(&device);
}

static void tear_down(void)
{
	t_close_pair(&pair);
	if (state->removed)
		t_replug(&device);
}

static void reset_arguments(void)
{
	qp_attr.qp_state = IBV_QPS_RTR;
	qp_init = t_qp_attr(IBV_QPT_RC);
	qp_init_ex = (struct ibv_qp_init_attr_ex){ .cap = qp_init.cap,
						   .qp_type = IBV_QPT_RC };
	srq_init = (struct ibv_srq_init_attr){ .attr = { 4, 1 } };
	srq_init_ex = (struct ibv_srq_init_attr_ex){
		.attr = srq_init.attr,
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE,
	};
	errno = 0;
}

enum effect { KEEPS, CHANGES };

static void judge(const char *call, long result, enum effect effect)
{
	int error = errno;

	if (result && (result != -1 || error <= 0 || error >= 4096 ||
		       error == EPERM || error == EFAULT))
		T_FAIL("%s gave %ld, errno %d: %s, %s QP, %ssynchronous", call,
		       result, error, state->name, with_qp ? "with" : "no",
		       synchronous ? "" : "a");

	/* Even a failed call can end a connection, but none undoes a removal. */
	if (effect == CHANGES && !state->removed &&
	    (!result || error == EAGAIN || state->step >= T_REQUESTED)) {
		tear_down();
		set_up();
	}
}

#define TRY(effect, call) (reset_arguments(), judge(#call, (call), effect))
#define NOTHING(call) ((call), 0)
#define POINTER(call) ((call) ? 0 : -1)

/* Each of these uses the result of a call that succeeded. */
static int registered(struct ibv_mr *made)
{
	return made ? rdma_dereg_mr(made) : -1;
}

static int completed(int ret)
{
	T_CHECK(ret);
	return ret == 1 ? 0 : ret;
}

static int had_srq(int ret)
{
	struct rdma_cm_id before = *id;

	if (ret)
		return ret;
	rdma_destroy_srq(id);
	/* As upstream's does, it forgets the CQs even if a QP still uses them. */
	if (id->qp) {
		id->send_cq = before.send_cq;
		id->recv_cq = before.recv_cq;
		id->send_cq_channel = before.send_cq_channel;
		id->recv_cq_channel = before.recv_cq_channel;
	}
	return 0;
}

static int had_qp(int ret)
{
	if (!ret)
		rdma_destroy_qp(id);
	return ret;
}

static void try_without_id(void)
{
	struct rdma_event_channel *channel;
	struct rdma_addrinfo *info = NULL;
	struct ibv_context **list;
	struct rdma_cm_id *other;

	TRY(KEEPS, POINTER(channel = rdma_create_event_channel()));
	TRY(KEEPS, rdma_create_id(channel, &other, NULL, RDMA_PS_TCP));
	TRY(KEEPS, rdma_destroy_id(other));
	TRY(KEEPS, rdma_create_id(channel, &other, NULL, 0));
	TRY(KEEPS, NOTHING(rdma_destroy_event_channel(channel)));
	TRY(KEEPS, POINTER(list = rdma_get_devices(NULL)));
	TRY(KEEPS, NOTHING(rdma_free_devices(list)));
	TRY(KEEPS, rdma_getaddrinfo(NULL, NULL, NULL, &info));
	TRY(KEEPS, rdma_getaddrinfo(device.ip, "7471", NULL, &info));
	other = NULL;
	TRY(KEEPS, rdma_create_ep(&other, info, NULL, &qp_init));
	if (other)
		TRY(KEEPS, NOTHING(rdma_destroy_ep(other)));
	TRY(KEEPS, NOTHING(rdma_freeaddrinfo(info)));
	TRY(KEEPS, POINTER(rdma_event_str(-1)));
	TRY(KEEPS, rdma_seterrno(-1));
	TRY(KEEPS, rdma_dereg_mr(NULL));
}

static void try_queries(void)
{
	struct rdma_cm_event *event = NULL;
	struct rdma_cm_id *request;

	TRY(KEEPS, NOTHING(rdma_get_src_port(id)));
	TRY(KEEPS, NOTHING(rdma_get_dst_port(id)));
	TRY(KEEPS, POINTER(rdma_get_local_addr(id)));
	TRY(KEEPS, POINTER(rdma_get_peer_addr(id)));
	TRY(KEEPS, rdma_get_remote_ece(id, &ece));
	ece.vendor_id = 1;
	TRY(KEEPS, rdma_set_local_ece(id, &ece));
	TRY(KEEPS, rdma_init_qp_attr(id, &qp_attr, &number));
	TRY(KEEPS, rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS,
				   buffer, 1));
	TRY(KEEPS, rdma_get_request(id, &request));
	TRY(KEEPS, rdma_leave_multicast(id, (void *)&group));
	TRY(KEEPS, rdma_get_cm_event(id->channel, &event));
	TRY(KEEPS, rdma_ack_cm_event(event));
	TRY(KEEPS, registered(rdma_reg_msgs(id, buffer, sizeof(buffer))));
	TRY(KEEPS, registered(rdma_reg_read(id, buffer, sizeof(buffer))));
	TRY(KEEPS, registered(rdma_reg_write(id, buffer, sizeof(buffer))));
	TRY(KEEPS, NOTHING(rdma_destroy_srq(id)));
	TRY(KEEPS, had_srq(rdma_create_srq(id, NULL, &srq_init)));
	TRY(KEEPS, had_srq(rdma_create_srq_ex(id, &srq_init_ex)));
	TRY(KEEPS, had_qp(rdma_create_qp(id, NULL, &qp_init)));
	TRY(KEEPS, had_qp(rdma_create_qp_ex(id, &qp_init_ex)));
}

static void try_transfers(void)
{
	TRY(KEEPS, rdma_post_recv(id, NULL, buffer, 0, &mr));
	TRY(KEEPS, rdma_post_recvv(id, NULL, &sge, 1));
	TRY(KEEPS, rdma_post_read(id, NULL, buffer, 0, &mr, 0, 0, 0));
	TRY(KEEPS, rdma_post_readv(id, NULL, &sge, 1, 0, 0, 0));
	TRY(KEEPS, rdma_post_write(id, NULL, buffer, 0, &mr, 0, 0, 0));
	TRY(KEEPS, rdma_post_writev(id, NULL, &sge, 1, 0, 0, 0));
	TRY(KEEPS, rdma_post_send(id, NULL, buffer, 0, &mr, 0));
	TRY(KEEPS, rdma_post_sendv(id, NULL, &sge, 1, 0));
	TRY(KEEPS, rdma_post_ud_send(id, NULL, buffer, 0, &mr, 0, &ah, 0));
	TRY(KEEPS, completed(rdma_get_send_comp(id, &wc)));
	TRY(KEEPS, completed(rdma_get_recv_comp(id, &wc)));
	TRY(CHANGES, rdma_move_qp(id, id->qp ?: pair.server_qp ?: pair.client_qp,
				  IBV_QPS_RTS, NULL, 0));
}

static void try_addrinfo(void)
{
#if T_BASE >= 65
	struct rdma_addrinfo *info = NULL, hints = { .ai_flags = RAI_SA };

	TRY(KEEPS, rdma_resolve_addrinfo(id, NULL, NULL, &hints));
	TRY(KEEPS, rdma_resolve_addrinfo(id, device.ip, NULL, &hints));
	hints.ai_flags = RAI_NUMERICHOST;
	TRY(KEEPS, rdma_resolve_addrinfo(id, "no number", NULL, &hints));
	TRY(KEEPS, rdma_resolve_addrinfo(id, device.ip, NULL, &hints));
	TRY(KEEPS, rdma_query_addrinfo(id, &info));
	rdma_freeaddrinfo(info);
	TRY(KEEPS, rdma_write_cm_event(id, RDMA_CM_EVENT_USER, 0, 0));
#endif
}

static void try_transitions(void)
{
	TRY(KEEPS, rdma_notify(id, IBV_EVENT_COMM_EST));
	TRY(KEEPS, rdma_join_multicast(id, (void *)&group, NULL));
	TRY(KEEPS, rdma_join_multicast_ex(id, &join, NULL));
	TRY(CHANGES, rdma_bind_addr(id, (void *)&local));
	TRY(CHANGES, rdma_listen(id, 1));
	TRY(CHANGES, rdma_resolve_addr(id, NULL, (void *)&local, 1000));
	TRY(CHANGES, rdma_resolve_route(id, 1000));
	TRY(CHANGES, rdma_connect(id, NULL));
	TRY(CHANGES, rdma_connect(id, &param));
	TRY(CHANGES, rdma_accept(id, NULL));
	TRY(CHANGES, rdma_accept(id, &param));
	TRY(CHANGES, rdma_establish(id));
	TRY(CHANGES, rdma_reject(id, buffer, 8));
	TRY(CHANGES, rdma_reject_ece(id, buffer, 8));
	TRY(CHANGES, rdma_disconnect(id));
}

/* An id that was sent is gone, so this takes it back. */
static int sent(int ret, int sock, struct rdma_event_channel *channel)
{
	if (!ret)
		T_OK(rdma_receive_id(sock, channel, slot(), NULL, NULL));
	return ret;
}

static void try_hand_over(void)
{
	struct rdma_event_channel *channel = synchronous ? NULL : id->channel;
	struct rdma_cm_id *other;
	int ends[2];

	T_OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends));
	TRY(KEEPS, rdma_receive_id(ends[1], channel, &other, NULL, NULL));
	TRY(CHANGES, sent(rdma_send_id(ends[0], id, NULL, 0), ends[1], channel));
	T_OK(close(ends[0]));
	T_OK(close(ends[1]));
}

static void try_all(void)
{
	set_up();
	try_without_id();
	try_queries();
	try_transfers();
	try_transitions();
	try_addrinfo();
	try_hand_over();
	TRY(KEEPS, rdma_migrate_id(id, synchronous ? spare_channel : NULL));
	TRY(KEEPS, NOTHING(rdma_destroy_qp(id)));
	TRY(KEEPS, rdma_destroy_id(id));
	*slot() = NULL;
	tear_down();
}

/* A provider takes part of a connected request for an address handle. */
static void try_datagram_id(void)
{
	id = t_bound_id(NULL, &device, RDMA_PS_UDP);
	TRY(KEEPS, rdma_accept(id, NULL));
	qp_init.qp_type = IBV_QPT_UD;
	T_OK(rdma_create_qp(id, NULL, &qp_init));
	T_ERRNO(rdma_post_ud_send(id, NULL, buffer, 0, &mr, 0, NULL, 0), -1,
		EINVAL);
	T_ERRNO(rdma_post_sendv(id, NULL, &sge, 1, 0), -1, EINVAL);
	T_ERRNO(rdma_post_readv(id, NULL, &sge, 1, 0, 8, 0), -1, EINVAL);
	T_ERRNO(rdma_post_writev(id, NULL, &sge, 1, 0, 8, 0), -1, EINVAL);
	rdma_destroy_ep(id);
}

int main(int argc, char *argv[])
{
	struct t_usage before = t_usage();
	int variant;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	device = t_plug(argv[1], 0);
	local = t_address(&device, 0);
	group = local;
	group.sin_addr.s_addr = inet_addr("233.252.0.1");
	spare_channel = T_CHECK(rdma_create_event_channel());

	state = states;
	if (!strcmp(argv[1], "rxe"))
		try_datagram_id();
	for (; state < states + T_COUNT(states); state++) {
		for (variant = 0; variant < 4; variant++) {
			with_qp = variant & 1;
			synchronous = variant & 2;
			/* There is no QP without a device. */
			if (!with_qp || state->step != T_FRESH)
				try_all();
		}
	}
	rdma_destroy_event_channel(spare_channel);
	t_check_usage(before);
	return 0;
}
