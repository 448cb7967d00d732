/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * What a listener's service thread has for raccept(): connections, and at most
 * one error. Each is a pointer in a socket pair, and NULL stands for the error.
 */
#ifndef RSOCKET_BACKLOG_H
#define RSOCKET_BACKLOG_H

#include <stdatomic.h>
#include <stdbool.h>

struct rs_backlog {
	_Atomic(int) count;
	_Atomic(int) err;
	int *fds; /* the pair: the end to read, and the end to write */
};

/* These two block while the pair is full, and need SIGPIPE to be blocked. */
int rs_backlog_push(struct rs_backlog *backlog, void *connection);
void rs_backlog_report(struct rs_backlog *backlog, int err);

/* Returns NULL with errno for an error. Blocks if fds[0] does. */
void *rs_backlog_pop(struct rs_backlog *backlog);

/* Undo a shutdown() of the pair, keeping its entries and its numbers. */
int rs_backlog_reopen(struct rs_backlog *backlog, bool nonblock);

#endif
