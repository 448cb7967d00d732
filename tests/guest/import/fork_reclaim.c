// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a child that is forked while another thread reclaims can import,
 *   and keeps no turn from that thread
 * Needs: series unsanitized
 * Topic: sharing
 *
 * AddressSanitizer's allocator does not survive a fork() in another thread's
 * malloc(), so under it a child may hang while it has the turn.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "holder.h"

static atomic_bool done;

static void *reclaim(void *unused)
{
	while (!atomic_load(&done)) {
		T_OK(ibv_reclaim(t_me.context));
		usleep(200);
	}
	return NULL;
}

static void import_inherited(void *unused)
{
	_exit(!ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
}

int main(void)
{
	int forks = atoi(getenv("T_STEPS") ?: "200");
	pthread_t thread;

	strcpy(t_me.device, t_plug("rxe", 0).name);
	t_export(0);
	T_OK(pthread_create(&thread, NULL, reclaim, NULL));
	while (forks--)
		t_wait(t_spawn(import_inherited, NULL));
	atomic_store(&done, true);
	T_OK(pthread_join(thread, NULL));
	T_OK(t_dealloc(0));
	t_check_objects(0);
	T_CHECK(!t_pd_lives());
	return t_close(0);
}
