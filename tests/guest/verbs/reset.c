// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on the real mlx5 driver, calls give the errors of a removal while
 *   the firmware is reset, everything can be freed, and the device opens at ADDED
 * Cases: connectx connectx-crash connectx-freeze
 * Needs: series
 * Topic: removal
 */
#include <rdma/rsocket.h>

#include "cm.h"
#include "objects.h"

static struct t_device device;
static struct ibv_device_monitor *monitor;

static void check_error(const char *call, bool failed)
{
	printf("%s: %s\n", call, failed ? strerror(errno) : "works");
	if (failed && !t_means_removal(errno))
		T_FAIL("%s gave no error of a removal", call);
}

#define CHECK_ERROR(failed) check_error(#failed, failed)

static void expect(enum ibv_device_event_type type)
{
	struct ibv_device_event event;

	T_OK(ibv_get_device_event(monitor, &event));
	T_EQUAL(event.event_type, type);
}

static void call_while_going(struct t_objects *objects, struct rdma_cm_id *bound,
			     struct rdma_cm_id *fresh)
{
	struct ibv_qp_init_attr qp = t_qp_attr(IBV_QPT_RC);
	struct ibv_qp_attr attr;
	struct sockaddr_in address = t_address(&device, 0);
	struct t_objects more = *objects;
	struct ibv_port_attr port;
	struct ibv_context *other;
	enum t_kind kind;
	__be16 pkey;
	int fd;

	other = ibv_open_device(objects->context->device);
	CHECK_ERROR(!other);
	T_OK(other && ibv_close_device(other));
	for (kind = 0; kind < T_KINDS; kind++) {
		if (!objects->of[kind])
			continue;
		if (t_create(&more, kind))
			T_OK(t_destroy(&more, kind));
		else
			check_error(t_kind_names[kind], true);
		more.of[kind] = objects->of[kind];
	}
	CHECK_ERROR((errno = ibv_query_port(objects->context, 1, &port)));
	CHECK_ERROR(ibv_query_pkey(objects->context, 1, 0, &pkey));
	CHECK_ERROR((errno = ibv_query_qp(objects->of[T_QP], &attr, IBV_QP_STATE, &qp)));
	attr.qp_state = IBV_QPS_RTS;
	CHECK_ERROR((errno = ibv_modify_qp(objects->of[T_QP], &attr, IBV_QP_STATE)));
	qp = t_qp_attr(IBV_QPT_RC);
	CHECK_ERROR(rdma_create_qp(bound, NULL, &qp));
	/* The address goes with the device, a moment earlier. */
	CHECK_ERROR(rdma_bind_addr(fresh, (void *)&address) && errno != EADDRNOTAVAIL);
	fd = rsocket(AF_INET, SOCK_STREAM, 0);
	CHECK_ERROR(rbind(fd, (void *)&address, sizeof(address)) && errno != EADDRNOTAVAIL);
	T_OK(rclose(fd));
}

static void unplug(void *unused)
{
	t_unplug(&device);
}

static void replug(void *unused)
{
	t_replug(&device);
}

int main(int argc, char *argv[])
{
	struct rdma_cm_id *bound, *fresh;
	struct t_objects objects;
	pid_t operator;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	device = t_plug(argv[1], 0);
	/* The driver removes the device when the reset has ended, or after 2 s. */
	T_OK(system("echo 1900 >/sys/module/connectx/parameters/reset_ms"));
	monitor = T_CHECK(ibv_create_device_monitor());
	expect(IBV_DEVICE_EVENT_ADDED);
	objects = t_create_all("rxe", device.name);
	bound = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_OK(rdma_create_id(NULL, &fresh, NULL, RDMA_PS_TCP));

	operator = t_spawn(unplug, NULL);
	t_await_event(objects.context, IBV_EVENT_DEVICE_FATAL);
	call_while_going(&objects, bound, fresh);
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	rdma_destroy_ep(bound);
	T_OK(rdma_destroy_id(fresh));
	expect(IBV_DEVICE_EVENT_REMOVED);
	t_wait(operator);

	/* A slow firmware widens the gap between the listing and the first open. */
	T_OK(system("echo 5 >/sys/module/connectx/parameters/command_ms"));
	operator = t_spawn(replug, NULL);
	expect(IBV_DEVICE_EVENT_ADDED);
	T_OK(ibv_close_device(t_open(device.name)));
	t_wait(operator);
	T_EQUAL(t_firmware_count("faults"), 0);
	return ibv_destroy_device_monitor(monitor);
}
