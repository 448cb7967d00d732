// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: lengths are checked, and a failure reports its own cause
 */
#include <netdb.h>
#include <sys/resource.h>

#include "cm.h"

static struct t_device device;
static char bytes[1024];

static struct rdma_addrinfo peer_info(struct sockaddr_in *address)
{
	return (struct rdma_addrinfo){
		.ai_qp_type = IBV_QPT_RC,
		.ai_port_space = RDMA_PS_TCP,
		.ai_dst_addr = (void *)address,
		.ai_dst_len = sizeof(*address),
	};
}

static void private_data(void)
{
	struct rdma_conn_param param = { bytes, UINT8_MAX };
	struct sockaddr_in address = t_address(&device, 7471);
	struct rdma_addrinfo info = peer_info(&address);
	struct rdma_cm_id *id;

	info.ai_connect = bytes;
	info.ai_connect_len = 36;
	T_OK(rdma_create_ep(&id, &info, NULL, NULL));
	T_ERRNO(rdma_connect(id, &param), -1, EINVAL);
	T_ERRNO(rdma_accept(id, &param), -1, EINVAL);
	rdma_destroy_ep(id);
	info.ai_connect_len = sizeof(bytes);
	T_ERRNO(rdma_create_ep(&id, &info, NULL, NULL), -1, EINVAL);
}

static void addresses(void)
{
	static const socklen_t lengths[] = { sizeof(bytes), 4, 1 };
	struct sockaddr_in address = t_address(&device, 7471);
	struct rdma_addrinfo info, *result;
	struct rdma_cm_id *id;
	size_t i;

	memcpy(bytes, &address, sizeof(address));
	for (i = 0; i < T_COUNT(lengths); i++) {
		info = peer_info((void *)bytes);
		info.ai_dst_len = lengths[i];
		T_ERRNO(rdma_create_ep(&id, &info, NULL, NULL), -1, EINVAL);
		if (lengths[i] < sizeof(address))
			T_ERRNO(rdma_getaddrinfo(NULL, NULL, &info, &result), -1,
				EINVAL);

		info = peer_info(&address);
		info.ai_src_addr = (void *)bytes;
		info.ai_src_len = lengths[i];
		T_ERRNO(rdma_create_ep(&id, &info, NULL, NULL), -1, EINVAL);
		info.ai_flags = RAI_PASSIVE;
		T_ERRNO(rdma_create_ep(&id, &info, NULL, NULL), -1, EINVAL);
	}
}

static void addrinfo(void)
{
	struct rdma_addrinfo *result, hints = { .ai_flags = RAI_NUMERICHOST };
	struct rdma_cm_id *id;

	T_ERRNO(rdma_getaddrinfo("no number", NULL, &hints, &result), EAI_NONAME,
		EADDRNOTAVAIL);
	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
#if T_BASE >= 65
	T_ERRNO(rdma_resolve_addrinfo(id, "no number", NULL, &hints), -1,
		EADDRNOTAVAIL);
	hints.ai_flags = RAI_SA;
	T_ERRNO(rdma_resolve_addrinfo(id, NULL, NULL, &hints), -1, EINVAL);
#endif
	T_OK(rdma_destroy_id(id));
}

static void expect_status(struct rdma_event_channel *channel,
			  enum rdma_cm_event_type type, int status)
{
	struct rdma_cm_event *event = t_cm_event(channel, type);

	T_EQUAL(event->status, status);
	T_OK(rdma_ack_cm_event(event));
}

/* Each event waits in its channel while the device goes. */
static void status(void)
{
	struct t_pair address = { .from = &device }, route = address;
	struct t_pair response = address;

	t_advance(&address, T_FRESH);
	address.address = t_address(&device, 7471);
	T_OK(rdma_resolve_addr(address.client, NULL, (void *)&address.address,
			       T_PATIENCE_MS));
	t_await_input(address.active->fd);
	t_advance(&route, T_ADDR_RESOLVED);
	T_OK(rdma_resolve_route(route.client, T_PATIENCE_MS));
	t_await_input(route.active->fd);
	t_advance(&response, T_ACCEPTED);
	t_await_input(response.active->fd);

	t_unplug(&device);
	expect_status(address.active, RDMA_CM_EVENT_ADDR_ERROR, -ENXIO);
	expect_status(route.active, RDMA_CM_EVENT_ROUTE_ERROR, -ENXIO);
	expect_status(response.active, RDMA_CM_EVENT_CONNECT_ERROR, -ENXIO);

	/* This id never learnt its device. */
	t_cm_expect(address.active, RDMA_CM_EVENT_DEVICE_REMOVAL);
	T_ERRNO(rdma_resolve_route(address.client, T_PATIENCE_MS), -1, ENODEV);
	t_close_pair(&address);
	t_close_pair(&route);
	t_close_pair(&response);
}

static void clean_up(void)
{
	struct t_pair pair = { .from = &device, .own_qps = true };
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct rlimit normal, none;
	struct rdma_cm_id *id;
	int skip;

	/* A listener's QP cannot reach INIT; then each destroy fails in turn. */
	t_advance(&pair, T_LISTENING);
	/* mlx5 sends one more command for a context's first QP. */
	T_ERRNO(rdma_create_qp(pair.listener, NULL, &attr), -1, EINVAL);
	for (skip = 5; skip < 8; skip++) {
		t_fail_command(skip, ETIME);
		T_ERRNO(rdma_create_qp(pair.listener, NULL, &attr), -1, EINVAL);
		t_fail_command(0, 0);
	}

	T_OK(getrlimit(RLIMIT_NOFILE, &normal));
	none = (struct rlimit){ 0, normal.rlim_max };
	T_OK(setrlimit(RLIMIT_NOFILE, &none));
	T_ERRNO(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP), -1, EMFILE);
}

/* The peer's reason is 1, which is no errno. */
static void refused(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_UDP);
	struct sockaddr_in nobody = t_address(&device, 7471);

	T_OK(rdma_resolve_addr(id, NULL, (void *)&nobody, T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	T_ERRNO(rdma_connect(id, NULL), -1, ECONNREFUSED);
	T_OK(rdma_destroy_id(id));
}

/* Each command to the kernel's CM is one write(). */
static long count_writes(void)
{
	FILE *io = T_CHECK(fopen("/proc/self/io", "re"));
	long count;

	T_EQUAL(fscanf(io, "%*s %*d %*s %*d %*s %*d syscw: %ld", &count), 1);
	fclose(io);
	return count;
}

/* The kernel refuses it too, or else dies: it must not be asked. */
static void second_answer(void)
{
	struct t_device iwarp = t_plug("siw", 1);
	struct t_pair pair = { .from = &iwarp, .own_qps = true };
	struct rdma_conn_param param = {};
	long writes;

	t_advance(&pair, T_ACCEPTED);
	param.qp_num = pair.server_qp->qp_num;
	writes = count_writes();
	T_ERRNO(rdma_reject(pair.server, NULL, 0), -1, EINVAL);
	T_ERRNO(rdma_accept(pair.server, &param), -1, EINVAL);
	T_EQUAL(count_writes(), writes);
	t_advance(&pair, T_ESTABLISHED);
	T_OK(rdma_disconnect(pair.server));
	T_CHECK(count_writes() > writes);
	t_close_pair(&pair);
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(private_data),
		T_PART(addresses),
		T_PART(addrinfo),
		T_PART(status),
		T_PART(clean_up),
		T_PART(refused),
		T_PART(second_answer),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
