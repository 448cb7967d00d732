/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef IB_FLUSH_H
#define IB_FLUSH_H

#include "records.h"

/* Returns whether a flush was allowed. None is under way afterwards. */
bool verbs_forbid_flush(struct verbs_record *qp);
void verbs_context_forbid_flush(struct ibv_context *context);

#endif
