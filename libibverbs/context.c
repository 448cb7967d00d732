// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Setting up and taking down what libibverbs keeps beside a context.
 */
#include <errno.h>
#include <stdlib.h>

#include "context.h"
#include "explain/internal.h"
#include "track/flush.h"

atomic_uint verbs_opener;

int verbs_context_alloc(struct ibv_context *context)
{
	struct verbs_ex_private *priv = get_priv(context);

	priv->provider_ops = malloc(sizeof(*priv->provider_ops));
	priv->sharing = calloc(1, sizeof(*priv->sharing));
	if (priv->provider_ops && priv->sharing &&
	    !(verbs_survive_removal && verbs_records_start(context)))
		return 0;
	free(priv->provider_ops);
	free(priv->sharing);
	return ENOMEM;
}

void verbs_context_opened(struct verbs_context *vctx)
{
	/* What the provider has made for itself does not keep the context busy */
	atomic_store(&vctx->priv->counts.objects, 0);
	verbs_wrap_ops(vctx);
	if (verbs_show_warnings)
		verbs_explain_ops(vctx);
	if (verbs_survive_removal)
		verbs_events_open(&vctx->context);
	vctx->priv->sharing->epoch = verbs_epoch();
	atomic_store(&verbs_opener, verbs_epoch());
}

void verbs_context_own(struct ibv_context *context, verbs_context_fn *closing)
{
	get_counts(context)->owned = true;
	get_priv(context)->closing = closing;
}

void verbs_context_closing(struct ibv_context *context)
{
	if (get_priv(context)->closing)
		get_priv(context)->closing(context);
	verbs_context_on_idle(context, NULL);
	if (verbs_survive_removal) {
		verbs_events_close(context);
		verbs_context_forbid_flush(context);
	}
	if (verbs_show_warnings)
		verbs_note_close(context);
	verbs_unlist_companion(context);
	verbs_close_companions(context, false);
}

void verbs_context_free(struct ibv_context *context)
{
	struct verbs_ex_private *priv = get_priv(context);
	struct verbs_share *share = get_share(context);

	/* A destroy that comes after the close must not follow this */
	atomic_store(&priv->sharing->share, NULL);
	if (share)
		verbs_share_close(share);
	free(priv->sharing);
	verbs_records_free(context);
	verbs_counts_free(context);
	free(priv->explained_ops);
	free(priv->provider_ops);
}
