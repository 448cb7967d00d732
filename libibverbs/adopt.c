// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The default PD and XRCD of a context that librdmacm owns.
 *
 * librdmacm destroys them with its last id. If the program still has objects on
 * one, that fails, and the program may go on using it or destroy it itself.
 */
#include <errno.h>

#include "objects.h"

struct ibv_pd *verbs_alloc_adopted_pd(struct ibv_context *context)
{
	struct ibv_pd *pd = ibv_alloc_pd(context);

	if (pd)
		verbs_adopt(context, verbs_domain_at(context, pd->handle),
			    VERBS_ADOPTED_PD);
	return pd;
}

struct ibv_xrcd *verbs_open_adopted_xrcd(struct ibv_context *context,
					 struct ibv_xrcd_init_attr *attr)
{
	struct ibv_xrcd *xrcd = ibv_open_xrcd(context, attr);
	struct verbs_domain *domain;

	if (!xrcd)
		return NULL;
	domain = verbs_domain_add(context, verbs_xrcd_handle(xrcd));
	if (!domain) {
		/* Hold a count, so that the destroy does not call idle() */
		verbs_count(context, 1);
		ibv_close_xrcd(xrcd);
		verbs_count(context, -1);
		errno = ENOMEM;
		return NULL;
	}
	atomic_store(&domain->object, xrcd);
	atomic_store(&domain->epoch, verbs_epoch());
	verbs_adopt(context, domain, VERBS_ADOPTED_XRCD);
	return xrcd;
}

int verbs_dealloc_adopted_pd(struct ibv_pd *pd)
{
	return verbs_dealloc_pd(pd, true);
}

void verbs_close_owned(struct ibv_context *context)
{
	struct verbs_domain *domain;
	void *object;

	while ((domain = verbs_domain_search(context, NULL))) {
		object = atomic_load(&domain->object);
		/* A forked child leaves its parent's alone */
		if (atomic_load(&domain->epoch) == verbs_epoch()) {
			if (atomic_load(&domain->adopted) == VERBS_ADOPTED_PD)
				ibv_dealloc_pd(object);
			else
				ibv_close_xrcd(object);
		}
		atomic_store(&domain->adopted, VERBS_NOT_ADOPTED);
	}
	verbs_context_own(context, NULL);
	ibv_close_device(context);
}
