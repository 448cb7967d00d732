// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: which context an imported PD lands on, and what is left alone
 * Cases: rxe siw
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>

#include "holder.h"

static struct t_device device;

static struct ibv_pd *import(struct ibv_context *context)
{
	return T_CHECK(ibv_import_pd(context, t_me.fd, t_me.handle));
}

static void use(struct ibv_pd *pd)
{
	char buffer[16] = "payload";
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(pd, buffer, sizeof(buffer),
					       IBV_ACCESS_LOCAL_WRITE));

	t_copy_through(&device, mr, buffer, buffer + 8, 8);
	T_OK(strcmp(buffer + 8, "payload"));
	T_OK(ibv_dereg_mr(mr));
}

static void empty(void)
{
	struct ibv_context *context = t_open(device.name);
	int cmd_fd = context->cmd_fd, async_fd = context->async_fd;
	struct ibv_async_event event;
	struct ibv_pd *pd;

	/* What it once had does not count */
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
	T_OK(fcntl(async_fd, F_SETFL, O_NONBLOCK));
	pd = import(context);
	T_CHECK(pd->context == context);
	T_EQUAL(context->cmd_fd, cmd_fd);
	T_EQUAL(context->async_fd, async_fd);
	T_EQUAL(fcntl(cmd_fd, F_GETFD), FD_CLOEXEC);
	T_ERRNO(ibv_get_async_event(context, &event), -1, EAGAIN);
	use(pd);
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
}

static void with_only_a_channel(void)
{
	struct ibv_context *context = t_open(device.name);
	struct ibv_comp_channel *channel =
		T_CHECK(ibv_create_comp_channel(context));
	struct ibv_pd *pd = import(context);

	T_CHECK(pd->context != context);
	T_ERRNO(ibv_create_cq(pd->context, 1, NULL, channel, 0), NULL, EINVAL);
	T_OK(ibv_destroy_cq(T_CHECK(ibv_create_cq(context, 1, NULL, channel, 0))));
	T_OK(ibv_destroy_comp_channel(channel));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
}

static void in_use(void)
{
	struct ibv_context *context = t_open(device.name);
	struct ibv_pd *own = T_CHECK(ibv_alloc_pd(context));
	struct ibv_pd *pd = import(context), *again = import(context);
	struct ibv_pd *through_companion = import(pd->context);
	struct ibv_cq *cq;

	T_CHECK(pd->context != context);
	T_CHECK(again->context == pd->context);
	T_CHECK(through_companion->context == pd->context);
	use(own);
	use(pd);

	/* The library's context outlasts the PDs */
	cq = T_CHECK(ibv_create_cq(pd->context, 1, NULL, NULL, 0));
	T_OK(ibv_dealloc_pd(through_companion));
	T_OK(ibv_dealloc_pd(again));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_destroy_cq(cq));
	T_OK(ibv_dealloc_pd(own));
	T_OK(ibv_close_device(context));
}

/* A long-lived importer does not collect its past creators' contexts. */
static void many_creators(void)
{
	struct ibv_context *context = t_open(device.name);
	struct ibv_pd *own = T_CHECK(ibv_alloc_pd(context));
	struct t_usage first = {};
	int i;

	for (i = 0; i < 4; i++) {
		struct ibv_context *creator = t_open(device.name);
		struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(creator));

		T_OK(ibv_dealloc_pd(T_CHECK(
			ibv_import_pd(context, creator->cmd_fd, pd->handle))));
		T_OK(ibv_dealloc_pd(pd));
		T_OK(ibv_close_device(creator));
		if (!i)
			first = t_usage();
	}
	t_check_usage(first);
	T_OK(ibv_dealloc_pd(own));
	T_OK(ibv_close_device(context));
}

static void of_librdmacm(void)
{
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	struct ibv_pd *pd = import(list[0]);

	T_CHECK(pd->context != list[0]);
	use(pd);
	T_OK(ibv_dealloc_pd(pd));
	rdma_free_devices(list);
}

int main(int argc, char *argv[])
{
	struct t_usage before;

	device = t_plug(argv[1], 0);
	strcpy(t_me.device, device.name);
	t_export(0);
	of_librdmacm();

	before = t_usage();
	empty();
	with_only_a_channel();
	in_use();
	many_creators();
	t_check_usage(before);
	T_OK(t_dealloc(0));
	T_CHECK(!t_pd_lives());
	return t_close(0);
}
