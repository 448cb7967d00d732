// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: siw maps a queue at every offset, also at SIW_INVAL_UOBJ_KEY
 * Topic: fixes
 */
#include "helpers.h"

int main(void)
{
	struct t_device device = t_plug("siw", 0);
	struct ibv_context *context = t_open(device.name);
	struct ibv_cq *cqs[160];
	int i;

	/* Each takes the next page, and the key is that of page 144. */
	for (i = 0; i < T_COUNT(cqs); i++)
		cqs[i] = T_CHECK(ibv_create_cq(context, 1, NULL, NULL, 0));
	for (i = 0; i < T_COUNT(cqs); i++)
		T_OK(ibv_destroy_cq(cqs[i]));
	T_OK(ibv_close_device(context));
	return 0;
}
