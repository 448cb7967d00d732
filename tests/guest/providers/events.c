// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on every stand-in, errors can be read, and a CQ polled while its destroy waits
 * Timeout: 400
 */
#include <pthread.h>

#include "objects.h"

static void read_error(struct t_objects *objects, const char *queue,
		       enum ibv_event_type type, enum t_kind kind)
{
	struct ibv_async_event event;

	t_standin_raise(queue, type);
	T_OK(ibv_get_async_event(objects->context, &event));
	T_EQUAL(event.event_type, type);
	T_CHECK((void *)event.element.qp == objects->of[kind]);
	ibv_ack_async_event(&event);
}

static void *destroy_cq(void *objects)
{
	T_OK(t_destroy(objects, T_CQ));
	return NULL;
}

static void poll_during_destroy(struct t_objects *objects)
{
	pthread_t destroyer;
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *unused;

	t_standin_raise("cq", T_COMPLETION_EVENT);
	T_OK(ibv_get_cq_event(objects->of[T_CHANNEL], &cq, &unused));
	T_OK(pthread_create(&destroyer, NULL, destroy_cq, objects));
	/* With the kernel's CQ gone, only the acknowledgement is missing. */
	while (t_standin_count("cq"))
		usleep(1000);
	T_EQUAL(ibv_poll_cq(cq, 1, &wc), 0);
	ibv_ack_cq_events(cq, 1);
	T_OK(pthread_join(destroyer, NULL));
}

static void test(const char *provider)
{
	struct t_objects objects = { provider };
	struct t_device device;
	enum t_kind kind;

	/* Their events cannot be raised at will. */
	if (t_is_software(provider))
		return;
	device = t_plug(provider, 0);
	objects.context = t_open(device.name);
	for (kind = 0; kind <= T_QP; kind++)
		T_CHECK(t_create(&objects, kind));

	read_error(&objects, "qp", IBV_EVENT_QP_FATAL, T_QP);
	T_OK(t_destroy(&objects, T_QP));
	if (t_create(&objects, T_SRQ))
		read_error(&objects, "srq", IBV_EVENT_SRQ_ERR, T_SRQ);
	read_error(&objects, "cq", IBV_EVENT_CQ_ERR, T_CQ);
	poll_during_destroy(&objects);

	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	t_unplug(&device);
}

int main(void)
{
	t_each_provider(test);
	return 0;
}
