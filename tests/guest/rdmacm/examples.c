// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the examples in librdmacm's man pages work as they are printed
 * Cases: rxe siw
 * Needs: series
 */
#include "cm.h"

#include "examples/rdma_device_removal.h"
#include "examples/rdma_move_qp.h"
#define connect_qp connect_by_hand
#define accept_qp accept_by_hand
#include "examples/rdma_init_qp_attr.h"
#undef connect_qp
#undef accept_qp

static const struct method {
	int (*connect)(struct rdma_cm_id *id, struct ibv_qp *qp);
	int (*accept)(struct rdma_cm_id *id, struct ibv_qp *qp);
} methods[] = {
	{ connect_qp, accept_qp },
	{ connect_by_hand, accept_by_hand },
};

static struct t_device device;
static struct sockaddr_in address;
static const struct method *method;
static pthread_barrier_t turn;
static char data[2][8];

static struct ibv_qp *create_qp(struct rdma_cm_id *id)
{
	return t_create_qp(id->pd,
			   T_CHECK(ibv_create_cq(id->verbs, 32, NULL, NULL, 0)),
			   IBV_QPT_RC);
}

static void destroy_qp(struct ibv_qp *qp)
{
	struct ibv_cq *cq = qp->send_cq;

	T_OK(ibv_destroy_qp(qp));
	T_OK(ibv_destroy_cq(cq));
}

/* The client's QP takes this only if it went to INIT a second time. */
static void write_to_client(struct rdma_cm_id *id, struct ibv_qp *qp)
{
	struct ibv_mr *mr = T_CHECK(rdma_reg_write(id, data, sizeof(data)));
	struct ibv_sge sge = { (uintptr_t)data[0], sizeof(data[0]), mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.wr.rdma = { (uintptr_t)data[1], mr->rkey },
	};

	memset(data, 0, sizeof(data));
	strcpy(data[0], "example");
	T_OK(ibv_post_send(qp, &wr, &bad));
	t_complete(qp->send_cq);
	while (strcmp(data[0], data[1]))
		usleep(1000);
	T_OK(rdma_dereg_mr(mr));
}

static int serve(struct rdma_cm_id *id)
{
	bool last = method == &methods[T_COUNT(methods) - 1];
	struct ibv_qp *qp = create_qp(id);

	T_OK(method->accept(id, qp));
	pthread_barrier_wait(&turn);
	write_to_client(id, qp);
	if (!strcmp(device.driver, "rxe"))
		T_OK(ibv_destroy_ah(T_CHECK(peer_ah(id, id->pd))));
	destroy_qp(qp);
	pthread_barrier_wait(&turn);
	return last;
}

static void *server(void *arg)
{
	T_OK(listen_through_removals((void *)&address, serve));
	return NULL;
}

/* Fails while the server is not listening yet. */
static bool be_served(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	struct ibv_qp *qp = create_qp(id);
	bool connected;

	T_OK(rdma_resolve_addr(id, NULL, (void *)&address, T_PATIENCE_MS));
	T_OK(rdma_resolve_route(id, T_PATIENCE_MS));
	connected = !method->connect(id, qp);
	if (connected) {
		pthread_barrier_wait(&turn);
		pthread_barrier_wait(&turn);
	} else {
		T_EQUAL(errno, ECONNREFUSED);
	}
	destroy_qp(qp);
	T_OK(rdma_destroy_id(id));
	return connected;
}

int main(int argc, char *argv[])
{
	pthread_t thread;

	device = t_plug(argv[1], 0);
	address = t_address(&device, 7471);
	method = &methods[0];
	T_OK(pthread_barrier_init(&turn, NULL, 2));
	/* The server starts while there is no device. */
	t_unplug(&device);
	T_OK(pthread_create(&thread, NULL, server, NULL));
	usleep(300000);
	t_replug(&device);
	while (!be_served())
		usleep(50000);

	t_unplug(&device);
	t_replug(&device);
	method = &methods[1];
	while (!be_served())
		usleep(50000);
	T_OK(pthread_join(thread, NULL));
	return 0;
}
