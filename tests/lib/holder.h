/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * One process's part in a test of sharing, as functions for t_call(). Each
 * process has its own copy of these globals.
 */
#ifndef T_HOLDER_H
#define T_HOLDER_H

#include "sharing.h"

struct t_holder {
	/* What the creator hands out */
	char device[32];
	int fd;
	uint32_t handle;

	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
};

extern struct t_holder t_me;

/* Opens the device and allocates the PD to share; t_me.fd is a dup(). */
long t_export(long unused);
/* Opens the device, and imports the PD. Returns 0 or errno. */
long t_import(long unused);
long t_dealloc(long unused);
/* A CQ, a QP and an MR. */
long t_make_objects(long unused);
long t_destroy_objects(long unused);
long t_close(long unused);

long t_mr_handle(long unused);
/* Has an agent export a PD, and takes its fd and handle. */
void t_meet(struct t_agent *creator);

/* hinder.c: what servers do to themselves. Only the first can be undone. */
long t_deny_fds(long deny);
long t_chroot(long unused);
long t_deny_fcntl(long first);
long t_deny_locks(long unused);

/* As the kernel has it, in the context of t_me.fd. */
bool t_pd_lives(void);
/* Requires that many sets of t_make_objects(). */
void t_check_objects(int sets);

#endif
