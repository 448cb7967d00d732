/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A hash table keyed by address. Each change takes effect in one store, as
 * struct verbs_mutex requires, and only address_map_reserve() allocates.
 */
#ifndef IB_ADDRESS_MAP_H
#define IB_ADDRESS_MAP_H

#include <stdatomic.h>
#include <stddef.h>

#define ADDRESS_MAP_FIRST_BITS 4

/* Growing builds its chains in the link that the present table does not use. */
struct address_item {
	struct address_item *next[2];
	void *key;
};

struct address_table {
	unsigned int bits;
	struct address_item **buckets;
};

struct address_map {
	struct address_table *table;
	atomic_size_t count;
	/* The table's, for address_map_reserve() */
	atomic_uint bits;
	struct address_table first;
	struct address_item *first_buckets[1 << ADDRESS_MAP_FIRST_BITS];
};

void address_map_init(struct address_map *map);
/* Calls drop() for each item, which may free it. */
void address_map_destroy(struct address_map *map,
			 void (*drop)(struct address_item *item));

void address_map_visit(struct address_map *map,
		       void (*visit)(struct address_item *item, void *arg), void *arg);
struct address_item *address_map_find(struct address_map *map, const void *key);

/* A bigger table if the map is full, or NULL. This needs no lock. */
struct address_table *address_map_reserve(struct address_map *map);
/*
 * Takes what address_map_reserve() gave, and returns a table to free(), or NULL.
 * An item that has the same key leaves the map.
 */
struct address_table *address_map_insert(struct address_map *map, void *key,
					 struct address_item *item,
					 struct address_table *bigger);
/* Call this once for each insertion, even if the item was replaced. */
void address_map_remove(struct address_map *map, struct address_item *item);

#endif
