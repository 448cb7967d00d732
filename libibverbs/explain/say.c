// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Printing explanations, without flooding a log.
 */
#define _GNU_SOURCE
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "../epoch.h"
#include "internal.h"

#define MAX_LINES 100
#define MAX_OF_A_KIND 5
#define PATIENCE_SECONDS 3

bool verbs_show_warnings;
__thread struct verbs_doing verbs_doing;

static struct verbs_mutex lock;
static struct {
	const char *format;
	uint32_t hash;
} said[MAX_LINES];
static atomic_uint num_said;

bool verbs_may_explain(void)
{
	return verbs_show_warnings && atomic_load(&num_said) < MAX_LINES;
}

static bool is_news(const char *format, uint32_t hash)
{
	unsigned int i, count, alike = 0;
	bool news;

	verbs_mutex_lock(&lock);
	count = atomic_load(&num_said);
	for (i = 0; i < count && said[i].hash != hash; i++)
		alike += said[i].format == format;
	news = i == count && count < MAX_LINES && alike < MAX_OF_A_KIND;
	if (news) {
		said[i].format = format;
		said[i].hash = hash;
		atomic_store(&num_said, count + 1);
	}
	verbs_mutex_unlock(&lock);
	return news;
}

bool verbs_explain(const char *format, ...)
{
	int saved_errno = errno, cancel_state;
	uint32_t hash = 0;
	char line[512], *c;
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	/* Devices and interfaces may have any byte in their names */
	for (c = line; *c; c++) {
		if (!isascii(*c) || iscntrl(*c))
			*c = '?';
		hash = hash * 31 + *c;
	}
	if (is_news(format, hash)) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		fprintf(stderr, "%s\n", line);
		pthread_setcancelstate(cancel_state, NULL);
	}
	errno = saved_errno;
	return true;
}

void verbs_explain_wait(const char *call, const char *ack, pthread_cond_t *cond,
			pthread_mutex_t *mutex, const uint32_t *acked,
			uint32_t taken)
{
	struct timespec end;

	if (!verbs_may_explain())
		return;
	clock_gettime(CLOCK_REALTIME, &end);
	end.tv_sec += PATIENCE_SECONDS;
	while ((int32_t)(taken - *acked) > 0 &&
	       !pthread_cond_timedwait(cond, mutex, &end))
		;
	if ((int32_t)(taken - *acked) > 0)
		verbs_explain(
			"%s waits: the program has taken %u events and acknowledged %u; call %s once for each",
			call, taken, *acked, ack);
}
