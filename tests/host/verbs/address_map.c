// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the index of a context's objects agrees with a plain array
 *   through random insertions, replacements and removals
 * Needs: series
 */
#include "../../../libibverbs/address_map.h"
#include "helpers.h"

#define KEYS 2000
#define STEPS 200000

int main(void)
{
	/* Two items compete for each key, as when an address is reused */
	static struct address_item items[KEYS][2], *model[KEYS];
	static char keys[KEYS][48];
	struct address_item *item;
	struct address_map map;
	size_t count = 0;
	int step, key;

	t_seed();
	address_map_init(&map);
	for (step = 0; step < STEPS; step++) {
		key = random() % KEYS;
		item = &items[key][random() % 2];
		if (item != model[key] && random() % 2) {
			address_map_insert(&map, keys[key], item);
			count += !model[key];
			model[key] = item;
		} else if (item->key) {
			address_map_remove(&map, item);
			if (model[key] == item) {
				model[key] = NULL;
				count--;
			}
		}
		key = random() % KEYS;
		T_CHECK(*address_map_find(&map, keys[key]) == model[key]);
		T_EQUAL(map.count, count);
		T_CHECK(count <= address_map_size(&map));
	}
	address_map_destroy(&map);
	return 0;
}
