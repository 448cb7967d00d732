/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A hash table keyed by address. Every create and destroy goes through one, so
 * it is inline, and an insertion cannot fail.
 */
#ifndef IB_ADDRESS_MAP_H
#define IB_ADDRESS_MAP_H

#include <stdint.h>
#include <stdlib.h>

#define ADDRESS_MAP_FIRST_BITS 4

struct address_item {
	struct address_item *next;
	void *key;
};

struct address_map {
	struct address_item **buckets;
	unsigned int bits;
	size_t count;
	struct address_item *first_buckets[1 << ADDRESS_MAP_FIRST_BITS];
};

static inline void address_map_init(struct address_map *map)
{
	*map = (struct address_map){ .buckets = map->first_buckets,
				     .bits = ADDRESS_MAP_FIRST_BITS };
}

static inline void address_map_destroy(struct address_map *map)
{
	if (map->buckets != map->first_buckets)
		free(map->buckets);
}

static inline size_t address_map_size(const struct address_map *map)
{
	return (size_t)1 << map->bits;
}

/* Returns the link to the key's item, which is NULL if there is none. */
static inline struct address_item **address_map_find(struct address_map *map,
						     const void *key)
{
	struct address_item **link =
		&map->buckets[(uintptr_t)key * 0x9e3779b97f4a7c15ULL >>
			      (64 - map->bits)];

	while (*link && (*link)->key != key)
		link = &(*link)->next;
	return link;
}

/* Without the memory, the chains just get longer. */
static inline void address_map_grow(struct address_map *map)
{
	struct address_item **old = map->buckets, *item;
	size_t i, size = address_map_size(map);

	map->buckets = calloc(2 * size, sizeof(item));
	if (!map->buckets) {
		map->buckets = old;
		return;
	}
	map->bits++;
	for (i = 0; i < size; i++) {
		while ((item = old[i])) {
			old[i] = item->next;
			item->next = NULL;
			*address_map_find(map, item->key) = item;
		}
	}
	if (old != map->first_buckets)
		free(old);
}

/* An item that has the same key leaves the map. */
static inline void address_map_insert(struct address_map *map, void *key,
				      struct address_item *item)
{
	struct address_item **link = address_map_find(map, key);

	item->key = key;
	item->next = *link ? (*link)->next : NULL;
	map->count += !*link;
	*link = item;
	if (map->count > address_map_size(map))
		address_map_grow(map);
}

/* It does no harm if the item has left already. */
static inline void address_map_remove(struct address_map *map,
				      struct address_item *item)
{
	struct address_item **link = address_map_find(map, item->key);

	if (*link != item)
		return;
	*link = item->next;
	map->count--;
}

#endif
