/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Saying why a bind, a resolve or a connect failed, under IBV_SHOW_WARNINGS.
 * These keep errno.
 */
#ifndef CMA_EXPLAIN_H
#define CMA_EXPLAIN_H

#include <rdma/rdma_cma.h>

/* errno is the kernel's answer to the command that bound addr. */
void ucma_explain_bind(const char *call, const struct sockaddr *addr);
/* For the kernel's event, or for the one that a command's errno stands for. */
void ucma_explain_peer(const struct sockaddr *peer, enum rdma_cm_event_type type,
		       int status);
/* verbs_explain_wait(), for rdma_ack_cm_event() */
void ucma_explain_wait(const char *call, pthread_cond_t *cond,
		       pthread_mutex_t *mutex, const int *acked, int taken);

#endif
