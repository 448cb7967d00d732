// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: fork() works beside the program's own handlers, its threads,
 *   its descriptors and the holes that ibv_fork_init() leaves in the heap
 */
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "helpers.h"

static struct t_device device;
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *cached;
static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool stop;
static char buffer[64];

static void open_device(void)
{
	context = t_open(device.name);
	pd = T_CHECK(ibv_alloc_pd(context));
}

static void cycle(void)
{
	T_OK(ibv_dereg_mr(T_CHECK(ibv_reg_mr(pd, buffer, sizeof(buffer), 0))));
}

static void *churn(void *lock)
{
	while (!stop) {
		if (lock)
			pthread_mutex_lock(lock);
		cycle();
		if (lock)
			pthread_mutex_unlock(lock);
		usleep(!!lock);
	}
	return NULL;
}

static void fork_beside_churn(void *lock, void (*child)(void *))
{
	pthread_t thread;
	int i;

	open_device();
	T_OK(pthread_create(&thread, NULL, churn, lock));
	for (i = 0; i < 10; i++)
		t_wait(t_spawn(child, NULL));
	stop = true;
	T_OK(pthread_join(thread, NULL));
	_exit(0);
}

static void leave(void *unused)
{
	_exit(0);
}

static void use_context(void *unused)
{
	cycle();
	_exit(0);
}

static void lock_cache(void)
{
	pthread_mutex_lock(&cache_lock);
}

static void unlock_cache(void)
{
	pthread_mutex_unlock(&cache_lock);
}

static void handler_takes_a_lock(void *unused)
{
	T_OK(pthread_atfork(lock_cache, unlock_cache, unlock_cache));
	fork_beside_churn(&cache_lock, leave);
}

static void child_uses_the_context(void *unused)
{
#ifdef __SANITIZE_ADDRESS__
	/* Its allocator does not survive a fork() in another thread's malloc() */
	T_OK(pthread_atfork(lock_cache, unlock_cache, unlock_cache));
	fork_beside_churn(&cache_lock, use_context);
#endif
	fork_beside_churn(NULL, use_context);
}

static void empty_cache(void)
{
	T_OK(ibv_dereg_mr(cached));
}

static void close_device(void)
{
	T_OK(ibv_close_device(context));
}

static void handlers_call_verbs(void *unused)
{
	T_OK(pthread_atfork(empty_cache, NULL, close_device));
	open_device();
	cached = T_CHECK(ibv_reg_mr(pd, buffer, sizeof(buffer), 0));
	t_wait(t_spawn(leave, NULL));
	_exit(0);
}

/* As if a registered buffer had shared a page with each of our structs. */
static void heap_has_holes(void *unused)
{
	size_t page = sysconf(_SC_PAGESIZE);
	char *start;
	pid_t child;

	T_CHECK(malloc(8 * page));
	open_device();
	start = (char *)((uintptr_t)context / page * page);
	T_OK(madvise(start, page, MADV_DONTFORK));
	if ((char *)sbrk(0) > start && (char *)sbrk(0) < start + 256 * page)
		T_OK(madvise(start, (char *)sbrk(0) - start, MADV_DONTFORK));
	child = fork();
	if (!child)
		_exit(0);
	t_wait(child);
	_exit(0);
}

static void check_stdin(void *unused)
{
	_exit(fcntl(STDIN_FILENO, F_GETFD) < 0);
}

static void stdin_is_the_programs(void *unused)
{
	open_device();
	close(STDIN_FILENO);
	t_wait(t_spawn(leave, NULL));
	T_EQUAL(open("/dev/zero", O_RDONLY), STDIN_FILENO);
	t_wait(t_spawn(check_stdin, NULL));
	T_OK(ibv_dealloc_pd(pd));
	close_device();
	check_stdin(NULL);
}

int main(void)
{
	device = t_plug("rxe", 0);
	t_wait(t_spawn(handler_takes_a_lock, NULL));
	t_wait(t_spawn(child_uses_the_context, NULL));
	t_wait(t_spawn(handlers_call_verbs, NULL));
	t_wait(t_spawn(heap_has_holes, NULL));
	t_wait(t_spawn(stdin_is_the_programs, NULL));
	return 0;
}
