/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* One object of every kind that a provider offers. */
#ifndef T_OBJECTS_H
#define T_OBJECTS_H

#include "standin.h"

/* Each depends only on those before it. Every provider has those up to T_QP. */
enum t_kind {
	T_PD,
	T_CHANNEL,
	T_CQ,
	T_MR,
	T_QP,
	T_MW,
	T_SRQ,
	T_AH,
	T_XRCD,
	T_WQ,
	T_UD_QP,
	T_FLOW,
	T_SRQ_QP,
	T_XRC_SRQ,
	T_WQ_TABLE,
	T_KINDS,
};

extern const char *const t_kind_names[T_KINDS];

struct t_objects {
	const char *provider;
	struct ibv_context *context;
	void *of[T_KINDS];
};

#define T_QUEUE_DEPTH 16

/* Fails, with errno, like the verb; EOPNOTSUPP if what it needs is missing. */
bool t_create(struct t_objects *objects, enum t_kind kind);
/* Returns what the verb does, and forgets the object if that is 0. */
int t_destroy(struct t_objects *objects, enum t_kind kind);
/* Brings the QP to RTS. */
void t_make_ready(struct t_objects *objects);
/* Opens the device, makes all that it offers, and brings the QP to RTS. */
struct t_objects t_create_all(const char *provider, const char *name);
/* Requires every destroy to work. The context stays open. */
void t_destroy_all(struct t_objects *objects);

/* Reads and acknowledges events, up to one of this type. */
void t_await_event(struct ibv_context *context, enum ibv_event_type type);

/* Each posts one request, with so many entries, and checks bad_wr. */
int t_post_send(struct t_objects *objects, int entries);
int t_post_recv(struct t_objects *objects, int entries);
int t_post_srq_recv(struct t_objects *objects, int entries);

#endif
