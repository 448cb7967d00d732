// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the index of a context's objects agrees with a plain array
 *   through random insertions, replacements and removals
 * Needs: series
 * Topic: removal
 */
#include "libibverbs/track/address_map.c"
#include "helpers.h"

#define KEYS 2000
#define STEPS 200000

static size_t found;

static void count_item(struct address_item *item)
{
	found++;
}

int main(void)
{
	/* Two items compete for each key, as when an address is reused */
	static struct address_item items[KEYS][2], *model[KEYS];
	static char keys[KEYS][48];
	static bool inserted[KEYS][2];
	static struct address_map map;
	size_t count = 0;
	int step, key, which;

	t_seed();
	address_map_init(&map);
	for (step = 0; step < STEPS; step++) {
		key = random() % KEYS;
		which = random() % 2;
		if (inserted[key][which]) {
			address_map_remove(&map, &items[key][which]);
			if (model[key] == &items[key][which])
				model[key] = NULL;
		} else {
			model[key] = &items[key][which];
			free(address_map_insert(&map, keys[key], model[key],
						address_map_reserve(&map)));
		}
		inserted[key][which] ^= true;
		key = random() % KEYS;
		T_CHECK(address_map_find(&map, keys[key]) == model[key]);
		T_CHECK(map.count <= (size_t)1 << map.table->bits);
	}
	for (key = 0; key < KEYS; key++)
		count += !!model[key];
	address_map_destroy(&map, count_item);
	T_EQUAL(found, count);
	return 0;
}
