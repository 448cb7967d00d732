/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Reading events under RDMAV_ALLOW_DISASSOC_DESTROY.
 */
#ifndef IB_EVENTS_H
#define IB_EVENTS_H

#include "records.h"

typedef void verbs_deliver_fn(struct ibv_context *context,
			      struct ib_uverbs_async_event_desc *desc,
			      struct ibv_async_event *event);

void verbs_events_open(struct ibv_context *context);
void verbs_events_close(struct ibv_context *context);

/* These return 0, or -1 and errno. */
int verbs_read_async_event(struct ibv_context *context,
			   struct ibv_async_event *event,
			   verbs_deliver_fn *deliver);
int verbs_read_cq_event(struct ibv_comp_channel *channel,
			struct ib_uverbs_comp_event_desc *event);

/* For a destroy that got EIO, and so no counts. False if none were kept. */
bool verbs_take_event_counts(struct verbs_record *record,
			     uint32_t *async_events, uint32_t *comp_events);

#endif
