// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: rclose() destroys a socket's QP before its MRs, since rxe's QP
 *    can keep a reference to one, and the dereg then waits 50 s
 * Topic: fixes
 */
#include <dlfcn.h>
#include <sys/mman.h>

#include <rdma/ib_user_ioctl_cmds.h>

#include "rsockets.h"
#include "sharing.h"

static int other_qps, deregistered;

int ibv_dereg_mr(struct ibv_mr *mr)
{
	typeof(ibv_dereg_mr) *real = dlvsym(RTLD_NEXT, __func__, "IBVERBS_1.1");

	T_EQUAL(t_count_handles(mr->context->cmd_fd, UVERBS_OBJECT_QP), other_qps);
	deregistered++;
	return real(mr);
}

int main(void)
{
	struct t_device device = t_plug("rxe", 0);
	int listener = t_rs_listener(&device);
	struct t_rs_pair pair = t_rs_pair(&device, listener);
	static char window[64];

	T_EQUAL(riomap(pair.server, window, sizeof(window), PROT_WRITE, 0, 0), 0);
	t_rs_echo(pair);
	other_qps = 1;
	T_OK(rclose(pair.client));
	other_qps = 0;
	T_OK(rclose(pair.server));
	/* Three of each socket, and the window */
	T_EQUAL(deregistered, 7);
	T_OK(rclose(listener));
	return 0;
}
