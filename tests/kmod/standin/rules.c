// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Rules that several real drivers have. Where a real driver would go wrong in
 * silence, a stand-in counts a fault, which /proc/standin shows.
 */
#include "standin.h"

atomic_t standin_faults;

struct search {
	struct standin_object *object;
	u64 value;
};

static bool has_id(struct standin_object *other, void *arg)
{
	struct search *search = arg;

	return other->id == search->value &&
	       other->ucontext == search->object->ucontext;
}

int standin_use(struct standin_object *object, u32 id)
{
	struct search search = { object, id };
	int i;

	if (!id)
		return 0;
	if (!standin_any(has_id, &search))
		return -EINVAL;
	for (i = 0; object->uses[i]; i++)
		if (i == ARRAY_SIZE(object->uses) - 1)
			return -E2BIG;
	object->uses[i] = id;
	return 0;
}

static bool uses(struct standin_object *other, void *arg)
{
	struct standin_object *object = arg;
	int i;

	for (i = 0; i < ARRAY_SIZE(other->uses); i++)
		if (other->uses[i] == object->id &&
		    other->ucontext == object->ucontext)
			return true;
	return false;
}

bool standin_in_use(struct standin_object *object)
{
	return standin_any(uses, object);
}

static bool has_page(struct standin_object *other, void *arg)
{
	struct search *search = arg;

	return other->ucontext == search->object->ucontext &&
	       other->process != search->object->process &&
	       (other->record_pages[0] == search->value ||
		other->record_pages[1] == search->value);
}

/*
 * hns_roce_db_map_user(), erdma_map_user_dbrecords() and mlx4_ib_db_map_user()
 * look a context's pinned pages up by address alone. A second process with the
 * same address gets the first one's page, and the device never sees its records.
 */
void standin_doorbell_record(struct standin_object *object, u64 address)
{
	struct search search = { object, address & PAGE_MASK };

	if (!address)
		return;
	if (standin_any(has_page, &search))
		atomic_inc(&standin_faults);
	object->record_pages[!!object->record_pages[0]] = search.value;
}
