// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The counters of a context, and its table of PDs.
 */
#include <stdlib.h>

#include "count.h"

void verbs_context_get(struct ibv_context *context)
{
	verbs_count(context, 1);
}

void verbs_context_put(struct ibv_context *context)
{
	while (context && !verbs_is_closed(context)) {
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
	verbs_domain_use(verbs_domain_used(pd->context, pd), 1);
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

struct verbs_domain *verbs_domain_add(struct ibv_context *context,
				      uint32_t handle)
{
	struct verbs_counts *counts = get_counts(context);
	unsigned int bucket = handle / VERBS_DOMAIN_BLOCK % VERBS_DOMAIN_BUCKETS;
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
		block->number = handle / VERBS_DOMAIN_BLOCK;
		atomic_store(&block->next, first);
		if (!atomic_compare_exchange_strong(&counts->buckets[bucket],
						    &first, block))
			free(block);
	}
}

struct verbs_domain *verbs_domain_search(struct ibv_context *context,
					 const void *object)
{
	struct verbs_domain_block *block;
	struct verbs_domain *domain;
	unsigned int i;

	for (i = 0; i < VERBS_DOMAIN_BUCKETS; i++)
		for (block = atomic_load(&get_counts(context)->buckets[i]); block;
		     block = atomic_load(&block->next))
			for (domain = block->domains;
			     domain < block->domains + VERBS_DOMAIN_BLOCK; domain++)
				if (object ? atomic_load(&domain->object) == object :
					     atomic_load(&domain->adopted))
					return domain;
	return NULL;
}

void verbs_adopt(struct ibv_context *context, struct verbs_domain *domain,
		 enum verbs_adoption adoption)
{
	atomic_store(&domain->adopted, adoption);
	verbs_count(context, adoption ? -1 : 1);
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
