// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: ThreadSanitizer finds no race in a program whose threads each
 *   make their own objects on one PD, contexts and rsockets
 * Needs: unsanitized
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "rsockets.h"

#define RUNTIME "libtsan.so.2"

static struct t_device device;
static struct ibv_pd *pd;
static atomic_long turn;

/* The sleeps make the threads alternate, and are no synchronization. */
static void *work(void *unused)
{
	struct ibv_mr *mrs[100];
	size_t i;

	for (i = 0; i < T_COUNT(mrs); i++) {
		mrs[i] = T_CHECK(ibv_reg_mr(pd, mrs, sizeof(mrs), 0));
		T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(pd->context))));
		usleep(100);
	}
	while (i--)
		T_OK(ibv_dereg_mr(mrs[i]));
	return NULL;
}

/* This program is not instrumented, so the sanitizer sees no order in the turns. */
static void await_turn(long mine)
{
	while (turn != mine)
		usleep(1000);
}

/*
 * The first thread sets the libraries' locks up for the second. If the second
 * opened its device during that, the sanitizer would report librdmacm's
 * one-time set-up, on the base too.
 */
static void *come_late(void *index)
{
	struct ibv_context *context;
	int socket;

	await_turn((long)index);
	context = t_open(device.name);
	T_OK(ibv_destroy_cq(T_CHECK(ibv_create_cq(context, 1, NULL, NULL, 0))));
	socket = rsocket(AF_INET, SOCK_STREAM, 0);
	turn++;
	await_turn((long)index + 2);
	T_OK(rclose(socket));
	T_OK(ibv_close_device(context));
	turn++;
	return NULL;
}

static void in_two_threads(void *(*function)(void *))
{
	pthread_t threads[2];
	long i;

	for (i = 0; i < 2; i++)
		T_OK(pthread_create(&threads[i], NULL, function, (void *)i));
	for (i = 0; i < 2; i++)
		T_OK(pthread_join(threads[i], NULL));
}

/* The service thread answers the first datagram. The base sends none on RoCE. */
static void datagrams(void)
{
	struct sockaddr_in names[2];
	int i, sockets[2];
	char byte = 0;

	/* Before the thread starts, since the sanitizer misses the tests' own write() */
	for (i = 0; i < 2; i++)
		sockets[i] = rsocket(AF_INET, SOCK_DGRAM, 0);
	for (i = 0; i < 2; i++) {
		names[i] = t_address(&device, 7001 + i);
		T_OK(rbind(sockets[i], (void *)&names[i], sizeof(names[i])));
	}
	for (i = 0; i < 6; i++) {
		if (rsendto(sockets[i % 2], &byte, 1, 0, (void *)&names[!(i % 2)],
			    sizeof(names[0])) < 0) {
			T_CHECK(!dlsym(RTLD_DEFAULT, "rdma_move_qp"));
			break;
		}
		T_EQUAL(rrecv(sockets[!(i % 2)], &byte, 1, 0), 1);
	}
}

/* A user's program has the sanitizer, and the installed libraries do not. */
static void load_sanitizer(char *argv[])
{
#ifndef __SANITIZE_ADDRESS__
	if (dlsym(RTLD_DEFAULT, "__tsan_init"))
		return;
	if (getenv("LD_PRELOAD") || sizeof(long) < 8)
		t_skip("this system has no " RUNTIME);
	T_OK(setenv("LD_PRELOAD", RUNTIME, 1));
	T_OK(execv(argv[0], argv));
#endif
}

int main(int argc, char *argv[])
{
	struct ibv_context *context;

	load_sanitizer(argv);
	T_OK(unsetenv("LD_PRELOAD"));
	device = t_plug("rxe", 0);
	in_two_threads(come_late);
	context = t_open(device.name);
	pd = T_CHECK(ibv_alloc_pd(context));
	in_two_threads(work);
	T_OK(ibv_dealloc_pd(pd) ?: ibv_close_device(context));
	if (!*T_TOPIC || !strcmp(T_TOPIC, "sockets"))
		datagrams();
	return 0;
}
