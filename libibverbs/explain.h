/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Saying why a call failed, under IBV_SHOW_WARNINGS. Each explanation checks its
 * cause after the failure, and says nothing if it finds none.
 */
#ifndef INFINIBAND_EXPLAIN_H
#define INFINIBAND_EXPLAIN_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether IBV_SHOW_WARNINGS is set, and not too much has been said. */
bool verbs_may_explain(void);

/* Print one line unless it is a repeat, and keep errno. Returns true. */
bool verbs_explain(const char *format, ...) __attribute__((format(printf, 1, 2)));

/*
 * The first seconds of a wait for *acked to reach taken, with the mutex held.
 * call and ack name the function that waits, and the one that it waits for.
 */
void verbs_explain_wait(const char *call, const char *ack, pthread_cond_t *cond,
			pthread_mutex_t *mutex, const uint32_t *acked,
			uint32_t taken);

#endif
