// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a cancelled thread leaves libibverbs usable, and a cancelled
 *   reader of events touches nothing of a context that is closed
 */
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>

#include "helpers.h"

static struct t_device device;
static sem_t started;

static void *use_when_cancelled(void *context)
{
	T_OK(pthread_cancel(pthread_self()));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(context))));
	ibv_close_device(context);
	pthread_testcancel();
	return NULL;
}

static void leave(void *unused)
{
	_exit(0);
}

static void *read_events(void *context)
{
	struct ibv_async_event event;

	sem_post(&started);
	while (!ibv_get_async_event(context, &event))
		ibv_ack_async_event(&event);
	return NULL;
}

/* The first reader blocks before the second starts. */
static struct ibv_context *start_readers(pthread_t readers[2])
{
	struct ibv_context *context = t_open(device.name);
	int i;

	for (i = 0; i < 2; i++) {
		T_OK(pthread_create(&readers[i], NULL, read_events, context));
		T_OK(sem_wait(&started));
		usleep(500000);
	}
	return context;
}

static void cancel_readers(bool close_first)
{
	pthread_t readers[2];
	struct ibv_context *context = start_readers(readers);
	void *result;
	int i;

	if (close_first)
		T_OK(ibv_close_device(context));
	for (i = 2; i--;)
		T_OK(pthread_cancel(readers[i]));
	if (!close_first)
		T_OK(ibv_close_device(context));
	for (i = 0; i < 2; i++) {
		T_OK(pthread_join(readers[i], &result));
		T_CHECK(result == PTHREAD_CANCELED || !result);
	}
}

/* The second reader must not wake up to the context that has been freed. */
static void cancel_one_by_one(void)
{
	pthread_t readers[2];
	void *result;
	int i;

	T_OK(ibv_close_device(start_readers(readers)));
	for (i = 0; i < 2; i++) {
		T_OK(pthread_cancel(readers[i]));
		T_OK(pthread_join(readers[i], &result));
		T_CHECK(result == PTHREAD_CANCELED);
		usleep(100000);
	}
}

static void ignore(int signal)
{
}

/* A read that is restarted finds its descriptor closed. */
static void restart_readers(void)
{
	pthread_t readers[2];
	int i;

	signal(SIGUSR1, ignore);
	T_OK(ibv_close_device(start_readers(readers)));
	for (i = 2; i--;)
		T_OK(pthread_kill(readers[i], SIGUSR1));
	for (i = 0; i < 2; i++)
		T_OK(pthread_join(readers[i], NULL));
}

int main(void)
{
	struct ibv_context *context;
	pthread_t thread;

	device = t_plug("rxe", 0);
	sem_init(&started, 0, 0);
	context = t_open(device.name);
	t_wait(t_spawn(leave, NULL));
	T_OK(pthread_create(&thread, NULL, use_when_cancelled, context));
	T_OK(pthread_join(thread, NULL));
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(t_open(device.name)))));

	/* That sanitizer rightly reports the close of a descriptor under a read. */
	if (T_TSAN)
		_exit(0);
	cancel_readers(true);
	cancel_readers(false);
	cancel_one_by_one();
	restart_readers();
	/* A close that is cancelled leaks, on the base too */
	_exit(0);
}
