// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a reader of async events that jumps out, or never gets an
 *   event, holds up neither other readers nor the close
 */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

#include "objects.h"

static struct t_device device;
static struct ibv_context *context;
static __thread sigjmp_buf timeout;

static void *read_to_fatal(void *unused)
{
	t_await_event(context, IBV_EVENT_DEVICE_FATAL);
	return NULL;
}

static void *read_for_ever(void *unused)
{
	struct ibv_async_event event;

	if (sigsetjmp(timeout, true))
		for (;;)
			pause();
	for (;;)
		if (!ibv_get_async_event(context, &event))
			ibv_ack_async_event(&event);
	return NULL;
}

static pthread_t start(void *(*function)(void *))
{
	pthread_t thread;

	T_OK(pthread_create(&thread, NULL, function, NULL));
	usleep(500000);
	return thread;
}

static void cancel(pthread_t thread)
{
	T_OK(pthread_cancel(thread));
	T_OK(pthread_join(thread, NULL));
}

static void jump(int signal)
{
	siglongjmp(timeout, 1);
}

static void jump_and_read_again(void)
{
	if (!sigsetjmp(timeout, true)) {
		alarm(1);
		read_to_fatal(NULL);
		T_FAIL("the device is still there");
	}
	t_unplug(&device);
	read_to_fatal(NULL);
	T_OK(ibv_close_device(context));
}

/* ThreadSanitizer rightly reports a close under a read, so there it comes last. */
static void close_and_cancel(pthread_t *readers, int count)
{
	if (!T_TSAN)
		T_OK(ibv_close_device(context));
	while (count--)
		cancel(*readers++);
	if (T_TSAN)
		T_OK(ibv_close_device(context));
}

static void jump_ahead_of_another(void)
{
	pthread_t first = start(read_for_ever), second = start(read_for_ever);
	pthread_t third = start(read_to_fatal);

	T_OK(pthread_kill(second, SIGALRM));
	T_OK(pthread_kill(first, SIGALRM));
	t_unplug(&device);
	T_OK(pthread_join(third, NULL));
	close_and_cancel((pthread_t[]){ first, second }, 2);
}

/* The timer lands at any instruction of the call. */
static void jump_out_of_polling(void)
{
	const struct itimerval ticks = { { 0, 1000 }, { 0, 1000 } }, never = {};
	struct ibv_async_event event;
	static int jumps;
	sigset_t none;

	sigemptyset(&none);
	T_OK(fcntl(context->async_fd, F_SETFL, O_NONBLOCK));
	T_ERRNO(ibv_get_async_event(context, &event), -1, EAGAIN);
	if (!sigsetjmp(timeout, false))
		T_OK(setitimer(ITIMER_REAL, &ticks, NULL));
	if (jumps++ < 500) {
		T_OK(pthread_sigmask(SIG_SETMASK, &none, NULL));
		for (;;)
			ibv_get_async_event(context, &event);
	}
	T_OK(setitimer(ITIMER_REAL, &never, NULL));
	T_OK(fcntl(context->async_fd, F_SETFL, 0));
	t_unplug(&device);
	T_OK(pthread_join(start(read_to_fatal), NULL));
	T_OK(ibv_close_device(context));
}

static void poll_beside_a_blocked_reader(void)
{
	pthread_t blocked = start(read_for_ever);
	struct ibv_async_event event;

	T_OK(fcntl(context->async_fd, F_SETFL, O_NONBLOCK));
	T_ERRNO(ibv_get_async_event(context, &event), -1, EAGAIN);
	cancel(blocked);
	T_OK(ibv_close_device(context));
	t_unplug(&device);
}

static void steal_events(void *unused)
{
	read_to_fatal(NULL);
	_exit(0);
}

static void close_when_a_child_took_the_event(void)
{
	pthread_t blocked;

	t_unplug(&device);
	t_wait(t_spawn(steal_events, NULL));
	blocked = start(read_for_ever);
	close_and_cancel(&blocked, 1);
}

static void cancel_after_the_last_event(void)
{
	t_unplug(&device);
	cancel(start(read_for_ever));
	T_OK(ibv_close_device(context));
}

int main(void)
{
	static void (*const steps[])(void) = {
		jump_and_read_again,
		jump_ahead_of_another,
		poll_beside_a_blocked_reader,
		close_when_a_child_took_the_event,
		cancel_after_the_last_event,
		/* Last, since it leaves SIGALRM blocked */
		jump_out_of_polling,
	};
	int i;

	signal(SIGALRM, jump);
	device = t_plug("rxe", 0);
	for (i = 0; i < T_COUNT(steps); i++) {
		context = t_open(device.name);
		steps[i]();
		t_replug(&device);
	}
	return 0;
}
