// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The counters of a context, and its table of PDs. The table only grows, so
 * that threads can read it while another adds a block.
 */
#include <stdlib.h>

#include "ibverbs.h"

#define BLOCK_SIZE 32

struct verbs_domain_block {
	_Atomic(struct verbs_domain_block *) next;
	/* The handles that it holds, divided by BLOCK_SIZE */
	uint32_t number;
	struct verbs_domain domains[BLOCK_SIZE];
};

/*
 * Destructors often close a device before its last objects. The context is
 * then freed memory, which upstream only reads, so do not write to it.
 */
static bool is_closed(struct ibv_context *context)
{
	return context->cmd_fd < 0;
}

void verbs_count(struct ibv_context *context, long change)
{
	while (context && !is_closed(context)) {
		struct verbs_counts *counts = get_counts(context);

		context = counts->outer;
		atomic_fetch_add(&counts->objects, change);
	}
}

void verbs_context_get(struct ibv_context *context)
{
	verbs_count(context, 1);
}

void verbs_context_put(struct ibv_context *context)
{
	while (context && !is_closed(context)) {
		/* Read these first: at zero, another thread may close it */
		struct verbs_counts *counts = get_counts(context);
		verbs_context_fn *idle = atomic_load(&counts->idle);
		struct ibv_context *outer = counts->outer;

		if (atomic_fetch_sub(&counts->objects, 1) == 1 && idle)
			idle(context);
		context = outer;
	}
}

void verbs_count_mr(struct ibv_pd *pd)
{
	struct verbs_domain *domain = verbs_domain_used(pd->context, pd);

	if (domain)
		atomic_fetch_add(&domain->users, 1);
	verbs_count(pd->context, 1);
}

bool verbs_context_idle(struct ibv_context *context)
{
	return !atomic_load(&get_counts(context)->objects);
}

void verbs_context_on_idle(struct ibv_context *context, verbs_context_fn *idle)
{
	atomic_store(&get_counts(context)->idle, idle);
}

struct verbs_domain *verbs_domain_at(struct ibv_context *context,
				     uint32_t handle)
{
	uint32_t number = handle / BLOCK_SIZE;
	struct verbs_domain_block *block = atomic_load(
		&get_counts(context)->buckets[number % VERBS_DOMAIN_BUCKETS]);

	while (block && block->number != number)
		block = atomic_load(&block->next);
	return block ? &block->domains[handle % BLOCK_SIZE] : NULL;
}

struct verbs_domain *verbs_domain_of(struct ibv_context *context,
				     const void *object, uint32_t handle)
{
	struct verbs_domain *domain = verbs_domain_at(context, handle);

	return domain && atomic_load(&domain->object) == object ? domain : NULL;
}

struct verbs_domain *verbs_domain_add(struct ibv_context *context,
				      uint32_t handle)
{
	struct verbs_counts *counts = get_counts(context);
	unsigned int bucket = handle / BLOCK_SIZE % VERBS_DOMAIN_BUCKETS;
	struct verbs_domain_block *first, *block;
	struct verbs_domain *domain;

	for (;;) {
		first = atomic_load(&counts->buckets[bucket]);
		domain = verbs_domain_at(context, handle);
		if (domain)
			return domain;
		block = calloc(1, sizeof(*block));
		if (!block)
			return NULL;
		block->number = handle / BLOCK_SIZE;
		atomic_store(&block->next, first);
		if (!atomic_compare_exchange_strong(&counts->buckets[bucket],
						    &first, block))
			free(block);
	}
}

/* The entry of this object or, given NULL, of any that is adopted. */
static struct verbs_domain *search(struct ibv_context *context,
				   const void *object)
{
	struct verbs_domain_block *block;
	struct verbs_domain *domain;
	unsigned int i;

	for (i = 0; i < VERBS_DOMAIN_BUCKETS; i++)
		for (block = atomic_load(&get_counts(context)->buckets[i]); block;
		     block = atomic_load(&block->next))
			for (domain = block->domains;
			     domain < block->domains + BLOCK_SIZE; domain++)
				if (object ? atomic_load(&domain->object) == object :
					     atomic_load(&domain->adopted))
					return domain;
	return NULL;
}

struct verbs_domain *verbs_domain_used(struct ibv_context *context,
				       const struct ibv_pd *pd)
{
	if (atomic_load(&get_counts(context)->dangling))
		return search(context, pd);
	return verbs_domain_at(context, pd->handle);
}

struct verbs_domain *verbs_any_adopted(struct ibv_context *context)
{
	return search(context, NULL);
}

void verbs_counts_free(struct ibv_context *context)
{
	struct verbs_counts *counts = get_counts(context);
	struct verbs_domain_block *block, *next;
	unsigned int i;

	verbs_count(counts->outer, -atomic_load(&counts->objects));
	/* A destroy that comes after the close must not look for a PD */
	atomic_store(&counts->dangling, true);
	for (i = 0; i < VERBS_DOMAIN_BUCKETS; i++) {
		block = atomic_load(&counts->buckets[i]);
		atomic_store(&counts->buckets[i], NULL);
		for (; block; block = next) {
			next = atomic_load(&block->next);
			free(block);
		}
	}
}
