// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: ThreadSanitizer finds no race in a program whose threads each
 *   make their own objects on one PD
 */
#include <dlfcn.h>
#include <pthread.h>

#include "helpers.h"

#define RUNTIME "libtsan.so.2"

static struct ibv_pd *pd;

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
	pthread_t threads[2];
	int i;

	load_sanitizer(argv);
	T_OK(unsetenv("LD_PRELOAD"));
	context = t_open(t_plug("rxe", 0).name);
	pd = T_CHECK(ibv_alloc_pd(context));
	for (i = 0; i < 2; i++)
		T_OK(pthread_create(&threads[i], NULL, work, NULL));
	for (i = 0; i < 2; i++)
		T_OK(pthread_join(threads[i], NULL));
	return ibv_dealloc_pd(pd) ?: ibv_close_device(context);
}
