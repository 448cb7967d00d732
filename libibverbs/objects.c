// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Keeping an object's record and its ledger entry in step with it.
 */
#include <errno.h>
#include <stdlib.h>

#include "objects.h"

bool verbs_same_kernel_context(struct ibv_context *a, struct ibv_context *b)
{
	if (a == b)
		return true;
	/* Of two contexts on one file, one at least was put there by an import */
	return (get_priv(a)->imported || get_priv(b)->imported) &&
	       !verbs_other_open_file(a->cmd_fd, b->cmd_fd);
}

int verbs_prepare_record(struct verbs_create *create,
			 const struct verbs_parent *parents,
			 unsigned int num_parents)
{
	unsigned int i;

	/* The kernel sees bare handles, and each context counts from 0 */
	for (i = 0; i < num_parents; i++) {
		if (parents[i].context &&
		    !verbs_same_kernel_context(create->context, parents[i].context)) {
			errno = EINVAL;
			return EINVAL;
		}
	}
	if (!get_records(create->context))
		return 0;

	create->record = verbs_record_alloc(create->context, num_parents);
	if (!create->record)
		return ENOMEM;
	for (i = 0; i < num_parents; i++)
		create->record->parents[i] = (void *)parents[i].object;
	return 0;
}

/*
 * An object with a record may be on an imported struct of one of our own PDs.
 * That struct's record counts it, and the creator's entry must not.
 */
static void use_pd(struct ibv_context *context, struct verbs_record *record,
		   struct ibv_pd *pd)
{
	if (record)
		record->domain = verbs_domain_of(context, pd, pd->handle);
	verbs_domain_use(record ? record->domain : verbs_domain_used(context, pd), 1);
}

static struct verbs_domain *used_pd(struct ibv_context *context,
				    struct verbs_record *record,
				    struct ibv_pd *pd)
{
	if (record)
		return record->domain;
	return pd ? verbs_domain_used(context, pd) : NULL;
}

void verbs_move_mr(struct ibv_mr *mr, struct verbs_record *record,
		   struct ibv_pd *pd)
{
	verbs_domain_use(used_pd(mr->context, record, verbs_pd_of_mr(mr)), -1);
	if (record) {
		record->domain = NULL;
		verbs_record_reparent(record, pd);
	}
	if (pd)
		use_pd(mr->context, record, pd);
}

void verbs_finish_record(struct verbs_create *create, void *object,
			 uint32_t *handle)
{
	struct verbs_record *record = create->record;
	int saved_errno = errno;

	if (object) {
		if (create->pd)
			use_pd(create->context, record, create->pd);
		record->handle = handle;
		verbs_record_add(record, object);
		if (handle && !record->imported)
			verbs_ledger_add(record);
	} else {
		verbs_share_drop_hold(record);
		free(record);
	}
	errno = saved_errno;
}

int verbs_begin_recorded(struct verbs_destroy *destroy)
{
	destroy->domain = destroy->record->domain;
	return verbs_unlist_begin(&destroy->unlisting, destroy->record);
}

void verbs_unimport_begin(struct verbs_destroy *destroy,
			  struct ibv_context *context, void *object,
			  struct ibv_pd *pd)
{
	struct verbs_record *record = verbs_record_find(context, object);

	*destroy = (struct verbs_destroy){ .context = context, .record = record };
	destroy->domain = used_pd(context, record, pd);
	if (record && record->type == VERBS_RECORD_PD)
		verbs_ledger_remove(record);
	/* Only an MR that was made on one of our own PDs has a domain */
	if (!(record && record->listed) && destroy->domain &&
	    atomic_load(&destroy->domain->epoch) == verbs_epoch())
		verbs_confirm_persistent(object);
}

void verbs_end_recorded(struct verbs_destroy *destroy, int ret)
{
	verbs_unlist_end(&destroy->unlisting, destroy->record, ret);
	if (ret)
		return;
	verbs_share_drop_hold(destroy->record);
	verbs_record_remove(destroy->record);
}
