// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: what only one provider has to get right
 * Cases: bnxt_re-pacing bnxt_re-resize bnxt_re-wr cxgb4-busy hns-ah mlx5-huge qedr-quiet
 */
#include <fcntl.h>

#include "ledger.h"

static struct t_device device;
static struct t_objects objects;

/* The pacing page says "congested" for ever, and the FIFO reads as full. */
static void pace_removed_device(void)
{
	T_OK(t_post_recv(&objects, 1));
	t_unplug(&device);
	T_OK(t_post_recv(&objects, 1));
	T_OK(ibv_req_notify_cq(objects.of[T_CQ], 0));
	t_replug(&device);
}

/* The stand-in accepts a resize, and never reports its end. */
static void resize_unanswered(void)
{
	T_CHECK(ibv_resize_cq(objects.of[T_CQ], 1024));
}

static void complete_bad_request(void)
{
	struct ibv_qp_init_attr_ex attr = {
		.qp_type = IBV_QPT_UD,
		.send_cq = objects.of[T_CQ],
		.recv_cq = objects.of[T_CQ],
		.cap = { T_QUEUE_DEPTH, T_QUEUE_DEPTH, 1, 1 },
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = objects.of[T_PD],
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};
	struct ibv_qp *qp = ibv_create_qp_ex(objects.context, &attr);
	struct ibv_qp_ex *sender = qp ? ibv_qp_to_qp_ex(qp) : NULL;

	if (!sender && T_BASE < 65)
		t_skip("this base's bnxt_re has no ibv_wr_start()");
	ibv_wr_start(T_CHECK(sender));
	ibv_wr_send(sender);
	ibv_wr_set_ud_addr(sender, NULL, 0, 0);
	T_EQUAL(ibv_wr_complete(sender), EINVAL);
	T_OK(ibv_destroy_qp(qp));
}

/* cxgb4 flushes in software, which makes a completion without a device. */
static void poll_after_refused_destroy(void)
{
	struct ibv_wc wc;

	T_OK(t_post_recv(&objects, 1));
	T_EQUAL(t_destroy(&objects, T_CQ), EBUSY);
	t_standin_raise("qp", IBV_EVENT_QP_FATAL);
	t_await_event(objects.context, IBV_EVENT_QP_FATAL);
	T_EQUAL(ibv_poll_cq(objects.of[T_CQ], 1, &wc), 1);
	T_EQUAL(wc.status, IBV_WC_WR_FLUSH_ERR);
}

/* The stand-in gives no MAC address, and the GID is no IP address of ours. */
static void create_unresolvable_ah(void)
{
	struct ibv_ah_attr attr = { .port_num = 1 };
	int before = t_standin_count("ah");

	T_CHECK(!ibv_create_ah(objects.of[T_PD], &attr));
	T_EQUAL(t_standin_count("ah"), before);
}

static void set_huge_pages(const char *count)
{
	int fd = open("/proc/sys/vm/nr_hugepages", O_WRONLY);

	T_EQUAL(write(fd, count, strlen(count)), strlen(count));
	close(fd);
}

static void create_in_huge_pages(void)
{
	struct t_objects huge = objects;

	set_huge_pages("1");
	setenv("MLX_QP_ALLOC_TYPE", "HUGE", 1);
	T_CHECK(t_create(&huge, T_QP));
	T_OK(t_destroy(&huge, T_QP));
	set_huge_pages("0");
}

static void remove_quietly(void)
{
	int capture = memfd_create("stderr", 0), saved = dup(STDERR_FILENO);

	t_unplug(&device);
	dup2(capture, STDERR_FILENO);
	t_await_event(objects.context, IBV_EVENT_DEVICE_FATAL);
	dup2(saved, STDERR_FILENO);
	T_EQUAL(lseek(capture, 0, SEEK_END), 0);
	close(saved);
	close(capture);
	t_replug(&device);
}

static const struct {
	const char *name, *device;
	void (*run)(void);
} cases[] = {
	{ "bnxt_re-pacing", "bnxt_re-congested", pace_removed_device },
	{ "bnxt_re-resize", "bnxt_re", resize_unanswered },
	{ "bnxt_re-wr", "bnxt_re", complete_bad_request },
	{ "cxgb4-busy", "cxgb4", poll_after_refused_destroy },
	{ "hns-ah", "hns", create_unresolvable_ah },
	{ "mlx5-huge", "mlx5", create_in_huge_pages },
	{ "qedr-quiet", "qedr", remove_quietly },
};

int main(int argc, char *argv[])
{
	struct t_usage before = open_ledger();
	char provider[16];
	int i;

	for (i = 0; strcmp(cases[i].name, argv[1]); i++)
		T_CHECK(i + 1 < T_COUNT(cases));
	snprintf(provider, sizeof(provider), "%.*s", (int)strcspn(argv[1], "-"), argv[1]);
	alarm(40);

	device = t_plug(cases[i].device, 0);
	objects = t_create_all(provider, device.name);
	cases[i].run();
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	t_unplug(&device);
	check_nothing_left(before);
	return 0;
}
