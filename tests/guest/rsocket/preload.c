// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under librspreload, a signal interrupts connect as on TCP, and
 *    does not make it fall back
 * Topic: fixes
 */
#include <signal.h>
#include <sys/time.h>

#include "preload.h"

static void ignore(int signal)
{
}

/* The listener is an id that never answers. */
static void interrupt_connect(struct sockaddr_in address)
{
	struct itimerval timer = { { 0, 300000 }, { 0, 300000 } };
	struct sigaction action = { .sa_handler = ignore };
	int i, fd = socket(AF_INET, SOCK_STREAM, 0);

	T_OK(sigaction(SIGALRM, &action, NULL));
	T_OK(setitimer(ITIMER_REAL, &timer, NULL));
	for (i = 0; i < 2; i++)
		T_ERRNO(connect(fd, (void *)&address, sizeof(address)), -1, EINTR);
	_exit(0);
}

int main(int argc, char *argv[])
{
	struct sockaddr_in address;
	struct t_device device;
	struct rdma_cm_id *id;

	if (argc > 1)
		interrupt_connect(t_preloaded_address(argv));

	t_require_guest();
	device = t_plug("rxe", 0);
	address = t_address(&device, 7001);
	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_OK(rdma_bind_addr(id, (void *)&address));
	T_OK(rdma_listen(id, 8));
	t_run_preloaded(&device, "7001");
	T_OK(rdma_destroy_id(id));
	return 0;
}
