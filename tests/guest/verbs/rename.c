// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a renamed device is listed under its new name, and its contexts
 *   read its own attributes, also when another device has taken the old name
 * Topic: fixes
 */
#include "helpers.h"

/* Only rxe has a P_Key table, so a read tells the two devices apart. */
static bool has_pkey(struct ibv_context *context)
{
	__be16 pkey;

	return !ibv_query_pkey(context, 1, 0, &pkey) && pkey == 0xffff;
}

int main(void)
{
	struct t_device roce = t_plug("rxe", 0), iwarp = t_plug("siw", 1);
	struct ibv_context *context = t_open(roce.name), *other = t_open(iwarp.name);
	int index = ibv_get_device_index(context->device);
	struct ibv_context *again;

	T_CHECK(has_pkey(context) && !has_pkey(other));
	t_rename(roce.name, "renamed");
	T_CHECK(has_pkey(context));
	T_EQUAL(ibv_get_pkey_index(context, 1, 0xffff), 0);
	t_rename(iwarp.name, roce.name);
	T_CHECK(has_pkey(context) && !has_pkey(other));

	again = t_open("renamed");
	T_CHECK(again->device == context->device && has_pkey(again));
	T_EQUAL(ibv_get_device_index(again->device), index);
	T_OK(access(again->device->ibdev_path, F_OK));
	T_OK(strcmp(ibv_get_device_name(other->device), roce.name));

	/* A new device takes the number of the uverbs device that went. */
	t_rename(roce.name, iwarp.name);
	t_rename("renamed", roce.name);
	t_unplug(&iwarp);
	t_unplug(&roce);
	t_plug("rxe", 1);
	T_CHECK(!has_pkey(context));

	T_OK(ibv_close_device(again));
	T_OK(ibv_close_device(other));
	return ibv_close_device(context);
}
