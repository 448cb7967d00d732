// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under the variable, a removed device's context closes with its
 *    last user, not before
 * Cases: rxe siw-wait
 */
#include <fcntl.h>

#include "cm.h"

enum user { ID, LIST, MR, CQ, CHANNEL, USERS };

static char buffer[64];

/* No event is read and no list taken, so nothing tells of the removal. */
static void leave_last(struct t_device *device, enum user last)
{
	struct t_usage before = t_usage();
	struct rdma_cm_id *id = t_bound_id(NULL, device, RDMA_PS_TCP);
	struct ibv_context *context = id->verbs;
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));
	struct ibv_mr *mr = T_CHECK(rdma_reg_msgs(id, buffer, sizeof(buffer)));
	struct ibv_cq *cq = T_CHECK(ibv_create_cq(context, 1, NULL, NULL, 0));
	struct ibv_comp_channel *channel =
		T_CHECK(ibv_create_comp_channel(context));
	int i, fd = context->cmd_fd;

	t_remove(device);
	for (i = 1; i <= USERS; i++) {
		T_CHECK(fcntl(fd, F_GETFD) >= 0);
		switch ((last + i) % USERS) {
		case ID:
			T_OK(rdma_destroy_id(id));
			break;
		case LIST:
			rdma_free_devices(list);
			break;
		case MR:
			T_OK(ibv_dereg_mr(mr));
			break;
		case CQ:
			T_OK(ibv_destroy_cq(cq));
			break;
		case CHANNEL:
			T_OK(ibv_destroy_comp_channel(channel));
			break;
		}
	}
	t_check_usage(before);
	t_await_unplug(device);
}

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	struct ibv_context *context;
	struct rdma_cm_id *id;
	enum user last;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	for (last = ID; last < USERS; last++) {
		leave_last(&device, last);
		t_replug(&device);
	}

	/* A live device's context stays, with no user at all. */
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	context = id->verbs;
	T_OK(rdma_destroy_id(id));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
	return 0;
}
