/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* A test includes this to use datagram rsockets on Soft-RoCE. */
#ifndef T_RSOCKETS_ROCE_H
#define T_RSOCKETS_ROCE_H

#include <dlfcn.h>

#include "rsockets.h"

/*
 * A datagram rsocket addresses its own QP by LID, so it works on InfiniBand
 * only. This supplies the GID that RoCE needs instead.
 */
struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
	typeof(ibv_create_ah) *real =
		dlvsym(RTLD_NEXT, "ibv_create_ah", "IBVERBS_1.1");
	struct ibv_ah_attr routed = *attr;

	if (!attr->is_global) {
		routed.is_global = 1;
		routed.grh.sgid_index = 1;
		routed.grh.hop_limit = 64;
		T_OK(ibv_query_gid(pd->context, 1, 1, &routed.grh.dgid));
	}
	return real(pd, &routed);
}

#endif
