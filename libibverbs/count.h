/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * All that is known of the objects of a program that asks for nothing: how many
 * a context has, and how many use each PD. Nothing here takes a lock, and
 * what each create and destroy needs is inline.
 */
#ifndef IB_COUNT_H
#define IB_COUNT_H

#include <util/compiler.h>

#include "ibverbs.h"

#define VERBS_DOMAIN_BLOCK 32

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

/* The table only grows, so that threads can read it while one adds a block. */
struct verbs_domain_block {
	_Atomic(struct verbs_domain_block *) next;
	/* The handles that it holds, divided by VERBS_DOMAIN_BLOCK */
	uint32_t number;
	struct verbs_domain domains[VERBS_DOMAIN_BLOCK];
};

/* Returns the handle's entry, adding it if need be, or NULL with errno. */
struct verbs_domain *verbs_domain_add(struct ibv_context *context,
				      uint32_t handle);
/* The entry of this object or, given NULL, of any that is adopted; or NULL. */
struct verbs_domain *verbs_domain_search(struct ibv_context *context,
					 const void *object);
/* Take the entry's object off the count, or put it back. */
void verbs_adopt(struct ibv_context *context, struct verbs_domain *domain,
		 enum verbs_adoption adoption);
void verbs_counts_free(struct ibv_context *context);

static inline struct verbs_counts *get_counts(struct ibv_context *context)
{
	return &get_priv(context)->counts;
}

/*
 * Destructors often close a device before its last objects. The context is
 * then freed memory, which upstream only reads, so do not write to it.
 */
static inline bool verbs_is_closed(struct ibv_context *context)
{
	return unlikely(context->cmd_fd < 0);
}

/* Unlike verbs_context_put(), this never closes the context. */
static inline void verbs_count(struct ibv_context *context, long change)
{
	struct verbs_counts *counts;

	while (context && !verbs_is_closed(context)) {
		counts = get_counts(context);
		context = counts->outer;
		atomic_fetch_add(&counts->objects, change);
	}
}

/* These return NULL if there is no such entry. */
static inline struct verbs_domain *verbs_domain_at(struct ibv_context *context,
						   uint32_t handle)
{
	uint32_t number = handle / VERBS_DOMAIN_BLOCK;
	struct verbs_domain_block *block = atomic_load(
		&get_counts(context)->buckets[number % VERBS_DOMAIN_BUCKETS]);

	while (block && unlikely(block->number != number))
		block = atomic_load(&block->next);
	return block ? &block->domains[handle % VERBS_DOMAIN_BLOCK] : NULL;
}

static inline struct verbs_domain *
verbs_domain_of(struct ibv_context *context, const void *object, uint32_t handle)
{
	struct verbs_domain *domain = verbs_domain_at(context, handle);

	return domain && atomic_load(&domain->object) == object ? domain : NULL;
}

/* The entry that counts the users of an object's PD, which may be freed. */
static inline struct verbs_domain *verbs_domain_used(struct ibv_context *context,
						     const struct ibv_pd *pd)
{
	if (unlikely(atomic_load(&get_counts(context)->dangling)))
		return verbs_domain_search(context, pd);
	return verbs_domain_at(context, pd->handle);
}

static inline void verbs_domain_use(struct verbs_domain *domain, int change)
{
	if (domain)
		atomic_fetch_add(&domain->users, change);
}

#endif
