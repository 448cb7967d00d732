// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under librspreload, a signal, close or shutdown ends a connect,
 *    and does not make it fall back
 */
#include <pthread.h>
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

static void *close_later(void *fd)
{
	sleep(1);
	T_OK(close(*(int *)fd));
	return NULL;
}

/* The new socket may get the closed one's number and memory. */
static void *replace_later(void *fd)
{
	int i, spare[10];

	/* glibc's calloc() reuses a block at once only if the thread's cache is full. */
	for (i = 0; i < T_COUNT(spare); i++)
		spare[i] = socket(AF_INET, SOCK_STREAM, 0);
	for (i = 0; i < T_COUNT(spare); i++)
		T_OK(close(spare[i]));
	close_later(fd);
	T_CHECK(socket(AF_INET, SOCK_STREAM, 0) >= 0);
	return NULL;
}

static void *shut_down_later(void *fd)
{
	sleep(1);
	T_OK(shutdown(*(int *)fd, SHUT_RDWR));
	return NULL;
}

/* TCP would be refused. */
static void end_connect(struct sockaddr_in address, void *(*end)(void *))
{
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	pthread_t thread;

	T_OK(pthread_create(&thread, NULL, end, &fd));
	T_ERRNO(connect(fd, (void *)&address, sizeof(address)), -1, ECONNRESET);
	T_OK(pthread_join(thread, NULL));
}

int main(int argc, char *argv[])
{
	struct sockaddr_in address;
	struct t_device device;
	struct rdma_cm_id *id;

	if (argc > 1) {
		/* That sanitizer rightly reports a close under another thread's call. */
		if (!T_TSAN) {
			end_connect(t_preloaded_address(argv), close_later);
			end_connect(t_preloaded_address(argv), replace_later);
		}
		end_connect(t_preloaded_address(argv), shut_down_later);
		interrupt_connect(t_preloaded_address(argv));
	}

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
