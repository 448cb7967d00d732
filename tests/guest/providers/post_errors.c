// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on every provider, posting and arming fail with a positive errno
 * Timeout: 400
 */
#include "objects.h"

#define TOO_MANY_ENTRIES 64
#define LONGEST_QUEUE 4096

typedef int post_fn(struct t_objects *objects, int entries);

/* Some providers pass a bad request on, for the device to refuse. */
static void check_errno(int ret)
{
	if (ret < 0 || ret > EHWPOISON)
		T_FAIL("%d is no errno", ret);
}

static void fill(struct t_objects *objects, post_fn *post)
{
	int posted = 0, ret;

	check_errno(post(objects, TOO_MANY_ENTRIES));
	while (!(ret = post(objects, 1)))
		T_CHECK(++posted < LONGEST_QUEUE);
	T_EQUAL(ret, ENOMEM);
	T_CHECK(posted >= T_QUEUE_DEPTH - 2);
}

/*
 * siw sends as soon as it can, so only a single list can overflow its queue,
 * and only a QP with a connection can send at all.
 */
static void fill_siw(struct t_objects *objects, const struct t_device *device)
{
	struct ibv_qp *active = t_create_qp(objects->of[T_PD], objects->of[T_CQ], IBV_QPT_RC);
	struct ibv_qp *passive = t_create_qp(objects->of[T_PD], objects->of[T_CQ], IBV_QPT_RC);
	struct t_link link = t_connect(device, active, passive);
	static struct ibv_send_wr list[LONGEST_QUEUE], *bad;
	int i;

	T_EQUAL(t_post_send(objects, 1), ENOTCONN);
	for (i = 0; i < LONGEST_QUEUE; i++) {
		list[i].opcode = IBV_WR_RDMA_WRITE;
		list[i].next = i + 1 < LONGEST_QUEUE ? &list[i + 1] : NULL;
	}
	T_EQUAL(ibv_post_send(active, list, &bad), ENOMEM);
	T_CHECK(bad > list);
	t_disconnect(&link);
	T_OK(ibv_destroy_qp(active));
	T_OK(ibv_destroy_qp(passive));
}

/* Not on rxe, whose kernel driver would index a table with it. */
static void post_bad_opcode(struct t_objects *objects)
{
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_DRIVER1,
		.wr.ud.ah = objects->of[T_AH],
	};

	if (strcmp(objects->provider, "rxe"))
		check_errno(ibv_post_send(objects->of[T_QP], &wr, &bad));
}

static void arm(struct t_objects *objects)
{
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(objects->context, 16, NULL, NULL, 0));

	check_errno(ibv_req_notify_cq(objects->of[T_CQ], 1));
	check_errno(ibv_req_notify_cq(cq, 0));
	T_OK(ibv_destroy_cq(cq));
}

static void test(const char *provider)
{
	struct t_device device = t_plug(provider, 0);
	struct t_objects objects = t_create_all(provider, device.name);

	arm(&objects);
	fill(&objects, t_post_recv);
	if (objects.of[T_SRQ])
		fill(&objects, t_post_srq_recv);
	post_bad_opcode(&objects);
	if (strcmp(provider, "siw"))
		fill(&objects, t_post_send);
	else
		fill_siw(&objects, &device);

	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	t_unplug(&device);
	t_check_documented(provider, "Positive errno");
}

int main(void)
{
	t_each_provider(test);
	return 0;
}
