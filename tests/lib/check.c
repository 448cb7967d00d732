// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Verdicts, clocks, seeds and child processes. */
#include <stdarg.h>
#include <time.h>
#include <sys/wait.h>

#include "helpers.h"

/* Output must be in order, and not be repeated by a fork. */
static void __attribute__((constructor)) unbuffer(void)
{
	setvbuf(stdout, NULL, _IOLBF, 0);
}

#ifdef __SANITIZE_ADDRESS__
/*
 * pthread_cancel() unwinds frames without unpoisoning them, and the sanitizer
 * then reports its own call to sigaltstack().
 */
const char *__asan_default_suppressions(void);
const char *__asan_default_suppressions(void)
{
	return "interceptor_name:sigaltstack";
}
#endif

#ifdef __SANITIZE_THREAD__
/* A report must fail the test even in a child that is killed, or calls _exit(). */
const char *__tsan_default_options(void);
const char *__tsan_default_options(void)
{
	return "halt_on_error=1 die_after_fork=0 report_thread_leaks=0";
}

/*
 * Upstream shares these with no lock: an rsocket's state and counters, the index maps'
 * entries, a QP's state, and the device's flags, which each open stores again.
 */
const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void)
{
	return "race_top:librdmacm/rsocket.c\n"
	       "race_top:idm_at\n"
	       "race_top:__ibv_modify_qp_1_1\n"
	       "race_top:cmd_get_context";
}
#endif

void t_fail(const char *file, int line, const char *format, ...)
{
	va_list args;

	dprintf(STDERR_FILENO, "%s:%d: ", basename(file), line);
	va_start(args, format);
	vdprintf(STDERR_FILENO, format, args);
	va_end(args);
	dprintf(STDERR_FILENO, "\n");
	_exit(1);
}

void t_skip(const char *reason)
{
	printf("%s\n", reason);
	_exit(T_EXIT_SKIP);
}

double t_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

unsigned int t_seed(void)
{
	const char *given = getenv("T_SEED");
	unsigned int seed = given ? strtoul(given, NULL, 0) : time(NULL);

	printf("T_SEED=%u\n", seed);
	srandom(seed);
	return seed;
}

pid_t t_spawn(void (*function)(void *), void *arg)
{
	pid_t child = fork();

	T_CHECK(child >= 0);
	if (!child) {
		function(arg);
		_exit(0);
	}
	return child;
}

void t_wait(pid_t child)
{
	int status;

	T_EQUAL(waitpid(child, &status, 0), child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == T_EXIT_SKIP)
		_exit(T_EXIT_SKIP);
	T_OK(status);
}
