/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A hash table keyed by address. An insertion cannot fail, and each change
 * takes effect in one store, as struct verbs_mutex requires.
 */
#ifndef IB_ADDRESS_MAP_H
#define IB_ADDRESS_MAP_H

#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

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
	size_t count;
	struct address_table first;
	struct address_item *first_buckets[1 << ADDRESS_MAP_FIRST_BITS];
};

/* The map must be all zero. */
static inline void address_map_init(struct address_map *map)
{
	map->first.bits = ADDRESS_MAP_FIRST_BITS;
	map->first.buckets = map->first_buckets;
	map->table = &map->first;
}

static inline void address_map_destroy(struct address_map *map)
{
	if (map->table != &map->first)
		free(map->table);
}

/* Returns the link to the key's item, which holds NULL if there is none. */
static inline struct address_item **address_link(struct address_table *table,
						 const void *key)
{
	struct address_item **link =
		&table->buckets[(uintptr_t)key * 0x9e3779b97f4a7c15ULL >>
				(64 - table->bits)];

	while (*link && (*link)->key != key)
		link = &(*link)->next[table->bits % 2];
	return link;
}

static inline struct address_item *address_map_find(struct address_map *map,
						    const void *key)
{
	return *address_link(map->table, key);
}

/* visit() may free its item, if the map is destroyed afterwards. */
static inline void
address_map_each(struct address_map *map,
		 void (*visit)(struct address_item *item, void *arg), void *arg)
{
	struct address_table *table = map->table;
	struct address_item *item, *next;
	size_t i;

	for (i = 0; i < (size_t)1 << table->bits; i++) {
		for (item = table->buckets[i]; item; item = next) {
			next = item->next[table->bits % 2];
			visit(item, arg);
		}
	}
}

/* An item that has the same key leaves the table. */
static inline void address_table_add(struct address_item *item, void *arg)
{
	struct address_table *table = arg;
	struct address_item **link = address_link(table, item->key);
	unsigned int side = table->bits % 2;

	item->next[side] = *link ? (*link)->next[side] : NULL;
	atomic_thread_fence(memory_order_release);
	*link = item;
}

/* Without the memory, the chains just get longer. */
static inline void address_map_grow(struct address_map *map)
{
	struct address_table *old = map->table, *table;

	table = calloc(1, sizeof(*table) + (2 * sizeof(void *) << old->bits));
	if (!table)
		return;
	table->bits = old->bits + 1;
	table->buckets = (void *)(table + 1);
	address_map_each(map, address_table_add, table);
	atomic_thread_fence(memory_order_release);
	map->table = table;
	if (old != &map->first)
		free(old);
}

static inline void address_map_insert(struct address_map *map, void *key,
				      struct address_item *item)
{
	item->key = key;
	if (++map->count > (size_t)1 << map->table->bits)
		address_map_grow(map);
	address_table_add(item, map->table);
}

/* Call this once for each insertion, even if the item was replaced. */
static inline void address_map_remove(struct address_map *map,
				      struct address_item *item)
{
	struct address_item **link = address_link(map->table, item->key);

	if (*link == item)
		*link = item->next[map->table->bits % 2];
	map->count--;
}

#endif
