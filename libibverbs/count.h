/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * All that is known of the objects of a program that asks for nothing: how many
 * a context has, and how many use each PD. Nothing here takes a lock.
 */
#ifndef IB_COUNT_H
#define IB_COUNT_H

#include <stdatomic.h>

#include <infiniband/lifetime.h>

#define VERBS_DOMAIN_BUCKETS 16

enum verbs_adoption {
	VERBS_NOT_ADOPTED,
	VERBS_ADOPTED_PD,
	VERBS_ADOPTED_XRCD,
};

/*
 * What the frozen struct of a PD, or of an adopted XRCD, has no room for. It
 * is found by the handle, and stays until the handle's next owner takes it.
 */
struct verbs_domain {
	_Atomic(void *) object;
	/* verbs_epoch() of the process that created the object */
	atomic_uint epoch;
	atomic_int users;
	/* An enum verbs_adoption */
	atomic_int adopted;
};

struct verbs_domain_block;

struct verbs_counts {
	/* Objects, and verbs_context_get() less verbs_context_put() */
	atomic_long objects;
	/* A context that must stay open while this one has objects */
	struct ibv_context *outer;
	_Atomic(verbs_context_fn *) idle;
	bool owned;
	/* A PD's struct was freed under its users, whose pd must not be read */
	atomic_bool dangling;
	_Atomic(struct verbs_domain_block *) buckets[VERBS_DOMAIN_BUCKETS];
};

/* Unlike verbs_context_put(), this never closes the context. */
void verbs_count(struct ibv_context *context, long change);
void verbs_counts_free(struct ibv_context *context);

/* Returns the handle's entry, adding it if need be, or NULL with errno. */
struct verbs_domain *verbs_domain_add(struct ibv_context *context,
				      uint32_t handle);
/* These return NULL if there is no such entry. */
struct verbs_domain *verbs_domain_at(struct ibv_context *context,
				     uint32_t handle);
struct verbs_domain *verbs_domain_of(struct ibv_context *context,
				     const void *object, uint32_t handle);
/* The entry that counts the users of an object's PD, which may be freed. */
struct verbs_domain *verbs_domain_used(struct ibv_context *context,
				       const struct ibv_pd *pd);
struct verbs_domain *verbs_any_adopted(struct ibv_context *context);

#endif
