// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under IBV_SHOW_WARNINGS a failed bind, resolve or connect prints
 *   its cause, and none for the same errno from another cause
 * Cases: rxe siw connectx
 * Topic: explain
 */
#include <arpa/inet.h>
#include <sys/syscall.h>

#include "cm.h"
#include "said.h"

static struct t_device device;

/* librspreload would turn such a socket into an rsocket, under librdmacm's feet. */
int socket(int domain, int type, int protocol)
{
	T_CHECK(domain != AF_INET);
	return syscall(SYS_socket, domain, type, protocol);
}

static struct rdma_cm_id *new_id(void)
{
	struct rdma_cm_id *id;

	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	return id;
}

static void *at(const char *ip, int port)
{
	static struct sockaddr_in address = { .sin_family = AF_INET };

	address.sin_addr.s_addr = inet_addr(ip);
	address.sin_port = htons(port);
	return &address;
}

static void binds(void)
{
	struct rdma_cm_id *id = new_id(), *spoilt = new_id();

	T_CHECK(rdma_bind_addr(new_id(), at("10.9.9.9", 7000)));
	T_SAID("rdma_bind_addr to 10.9.9.9 port 7000 failed: no interface has");
	T_CHECK(rdma_resolve_addr(new_id(), at("10.9.9.8", 0),
				  (void *)&(struct sockaddr_in){ .sin_family = AF_INET }, 1000));
	T_SAID("rdma_resolve_addr's bind to 10.9.9.8");
	T_ERRNO(rdma_bind_addr(spoilt, at("10.1.1.1", 7000)), -1, ENODEV);
	T_SAID("on plain0, which has no RDMA device");
	/* The kernel keeps the id on the interface of its failed bind */
	rdma_bind_addr(spoilt, at(device.ip, 7003));
	T_SILENT();
	T_OK(rdma_bind_addr(id, at(device.ip, 7000)));
	T_ERRNO(rdma_bind_addr(id, at(device.ip, 7001)), -1, EINVAL);
	T_SILENT();
	T_ERRNO(rdma_bind_addr(new_id(), at(device.ip, 7000)), -1, EADDRINUSE);
	T_SAID("another RDMA id has that port");
	id = new_id();
	T_OK(seteuid(65534));
	T_ERRNO(rdma_bind_addr(id, at(device.ip, 80)), -1, EACCES);
	T_OK(seteuid(0));
	T_SAID("CAP_NET_BIND_SERVICE");
}

static void resolves(void)
{
	T_ERRNO(rdma_resolve_addr(new_id(), NULL, at("10.9.9.9", 7000), 1000), -1,
		ENETUNREACH);
	T_SAID("there is no route");
	T_ERRNO(rdma_resolve_addr(new_id(), NULL, at("10.1.1.1", 7000), 1000), -1, ENODEV);
	T_SAID("the route is by plain0, which has no RDMA device");
	T_ERRNO(rdma_resolve_addr(new_id(), NULL, at("10.1.1.2", 7000), 500), -1,
		ETIMEDOUT);
	T_SAID("link address was not found");
}

static void nobody_listens(void)
{
	struct rdma_cm_id *id = new_id();
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);

	T_OK(rdma_resolve_addr(id, NULL, at(device.ip, 7002), T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	T_OK(rdma_create_qp(id, NULL, &attr));
	T_ERRNO(rdma_connect(id, NULL), -1, ECONNREFUSED);
	T_SAID(strcmp(device.driver, "siw") ? "nothing listens there" : "the peer refused");
}

static void no_datagram_listener(void)
{
	struct rdma_cm_id *id;

	if (!strcmp(device.driver, "siw"))
		return;
	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_UDP));
	T_OK(rdma_resolve_addr(id, NULL, at(device.ip, 7002), T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	T_ERRNO(rdma_connect(id, &(struct rdma_conn_param){}), -1, ECONNREFUSED);
	T_SAID("nothing listens there");
}

static void server_rejects(void)
{
	struct t_pair pair = { .from = &device, .to = &device };

	t_advance(&pair, T_REQUESTED);
	T_SILENT();
	T_OK(rdma_reject(pair.server, NULL, 0));
	t_cm_expect(pair.active, RDMA_CM_EVENT_REJECTED);
	T_SAID(strcmp(device.driver, "siw") ? "the server rejected" : "the peer refused");
	t_close_pair(&pair);
}

static void *destroy_id(void *id)
{
	T_OK(rdma_destroy_id(id));
	return NULL;
}

static void unacknowledged(void)
{
	struct rdma_event_channel *channel = T_CHECK(rdma_create_event_channel());
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	pthread_t thread;

	T_OK(rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_resolve_addr(id, NULL, at(device.ip, 7000), T_PATIENCE_MS));
	event = t_cm_event(channel, RDMA_CM_EVENT_ADDR_RESOLVED);
	T_OK(pthread_create(&thread, NULL, destroy_id, id));
	T_SAID("rdma_destroy_id waits");
	T_OK(rdma_ack_cm_event(event));
	T_OK(pthread_join(thread, NULL));
	rdma_destroy_event_channel(channel);
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(binds),
		T_PART(resolves),
		T_PART(nobody_listens),
		T_PART(no_datagram_listener),
		T_PART(server_rejects),
		T_PART(unacknowledged),
		{},
	};
	int failed;

	device = t_plug(argv[1], 0);
	T_OK(system("modprobe -d /run/kernel -C /dev/null veth"));
	T_OK(system("ip link add plain0 up type veth peer name plain1"));
	T_OK(system("ip link set plain1 up && ip address add 10.1.1.1/24 dev plain0"));
	T_OK(setenv("IBV_SHOW_WARNINGS", "1", 1));
	t_catch_stderr();
	failed = t_run_parts(parts, &device);
	T_OK(system("ip link delete plain0"));
	return failed;
}
