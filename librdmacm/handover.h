/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* What handover.c needs of cma.c. */
#ifndef HANDOVER_H
#define HANDOVER_H

#include <stdbool.h>

#include <rdma/rdma_cma.h>

/* What an id has that the kernel cannot be asked for. Messages contain it. */
struct ucma_id_record {
	uint32_t handle;
	uint32_t ps;
	uint32_t qp_type;
	uint32_t ece_vendor_id;
	uint32_t ece_options;
	uint8_t initiator_depth;
	uint8_t responder_resources;
	uint8_t reserved[2];
};

/* Returns false if the id has a QP, an SRQ or a multicast group. */
bool ucma_record_id(struct rdma_cm_id *id, struct ucma_id_record *record);
/* These two make an id that has no handle yet, and free one, in user space only. */
struct rdma_cm_id *ucma_restore_id(struct rdma_event_channel *channel,
				   const struct ucma_id_record *record);
void ucma_forget_id(struct rdma_cm_id *id);
void ucma_set_handle(struct rdma_cm_id *id, uint32_t handle);
/* Fills in a request's addresses and device. */
int ucma_query_req_info(struct rdma_cm_id *id);

#endif
