// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "address_map.h"

void address_map_init(struct address_map *map)
{
	memset(map, 0, sizeof(*map));
	map->first.bits = ADDRESS_MAP_FIRST_BITS;
	map->first.buckets = map->first_buckets;
	map->table = &map->first;
	atomic_store(&map->bits, ADDRESS_MAP_FIRST_BITS);
}

void address_map_destroy(struct address_map *map,
			 void (*drop)(struct address_item *item))
{
	struct address_table *table = map->table;
	struct address_item *item, *next;
	size_t i;

	for (i = 0; i < (size_t)1 << table->bits; i++) {
		for (item = table->buckets[i]; item; item = next) {
			next = item->next[table->bits % 2];
			drop(item);
		}
	}
	if (table != &map->first)
		free(table);
}

/* Returns the link to the key's item, which holds NULL if there is none. */
static struct address_item **find_link(struct address_table *table,
				       const void *key)
{
	struct address_item **link =
		&table->buckets[(uintptr_t)key * 0x9e3779b97f4a7c15ULL >>
				(64 - table->bits)];

	while (*link && (*link)->key != key)
		link = &(*link)->next[table->bits % 2];
	return link;
}

void address_map_visit(struct address_map *map,
		       void (*visit)(struct address_item *item, void *arg), void *arg)
{
	struct address_table *table = map->table;
	struct address_item *item;
	size_t i;

	for (i = 0; i < (size_t)1 << table->bits; i++)
		for (item = table->buckets[i]; item; item = item->next[table->bits % 2])
			visit(item, arg);
}

struct address_item *address_map_find(struct address_map *map, const void *key)
{
	return *find_link(map->table, key);
}

static void add(struct address_table *table, struct address_item *item)
{
	struct address_item **link = find_link(table, item->key);
	unsigned int side = table->bits % 2;

	item->next[side] = *link ? (*link)->next[side] : NULL;
	atomic_signal_fence(memory_order_release);
	*link = item;
}

/* Without the memory, the chains just get longer. */
struct address_table *address_map_reserve(struct address_map *map)
{
	unsigned int bits = atomic_load(&map->bits);
	struct address_table *table;

	if (atomic_load(&map->count) < (size_t)1 << bits)
		return NULL;
	table = calloc(1, sizeof(*table) + (2 * sizeof(void *) << bits));
	if (table) {
		table->bits = bits + 1;
		table->buckets = (void *)(table + 1);
	}
	return table;
}

static struct address_table *grow(struct address_map *map,
				  struct address_table *bigger)
{
	struct address_table *old = map->table;
	struct address_item *item;
	size_t i;

	/* Another thread may have grown the map since the reservation */
	if (!bigger || bigger->bits != old->bits + 1)
		return bigger;
	for (i = 0; i < (size_t)1 << old->bits; i++)
		for (item = old->buckets[i]; item; item = item->next[old->bits % 2])
			add(bigger, item);
	atomic_signal_fence(memory_order_release);
	map->table = bigger;
	atomic_store(&map->bits, bigger->bits);
	return old == &map->first ? NULL : old;
}

struct address_table *address_map_insert(struct address_map *map, void *key,
					 struct address_item *item,
					 struct address_table *bigger)
{
	struct address_table *unused = grow(map, bigger);

	item->key = key;
	add(map->table, item);
	atomic_fetch_add(&map->count, 1);
	return unused;
}

void address_map_remove(struct address_map *map, struct address_item *item)
{
	struct address_item **link = find_link(map->table, item->key);

	if (*link == item)
		*link = item->next[map->table->bits % 2];
	atomic_fetch_sub(&map->count, 1);
}
