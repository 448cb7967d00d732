/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* What cma.c, handover.c and moved_listener.c need of each other. */
#ifndef HANDOVER_H
#define HANDOVER_H

#include <poll.h>
#include <stdbool.h>
#include <unistd.h>

#include <rdma/rdma_cma.h>
#include <rdma/rdma_cma_abi.h>

/* The most descriptors that travel with one id */
#define UCMA_MAX_FILES 64

/* Open files of the rdma_cm device. Each owns kernel ids, as a channel does. */
struct ucma_files {
	unsigned int count;
	int fd[UCMA_MAX_FILES];
};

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

/* cma.c */

/* Returns false if the id has a QP, an SRQ or a multicast group. */
bool ucma_record_id(struct rdma_cm_id *id, struct ucma_id_record *record);
/* These two make an id that has no handle yet, and free one, in user space only. */
struct rdma_cm_id *ucma_restore_id(struct rdma_event_channel *channel,
				   const struct ucma_id_record *record);
void ucma_forget_id(struct rdma_cm_id *id);
void ucma_set_handle(struct rdma_cm_id *id, uint32_t handle);
/* Counts more events as acknowledged, and returns the total. */
int ucma_count_acks(struct rdma_cm_id *id, int more);
/* Fills in the id's addresses and device. */
int ucma_query_id(struct rdma_cm_id *id, bool listener);

/* moved_listener.c */

int ucma_listener_leave(struct rdma_cm_id *id, uint32_t handle, uint64_t *uid,
			struct ucma_files *files);
int ucma_listener_return(struct rdma_cm_id *id, bool moved);
int ucma_listener_arrive(struct rdma_cm_id *id, uint32_t handle, uint64_t uid,
			 struct ucma_files *files);
void ucma_listener_forget(struct rdma_cm_id *id);
bool ucma_listener_event(struct rdma_event_channel *channel,
			 struct ucma_abi_event_resp *event);

/* handover.c */

/*
 * Moves a kernel id between two files. Only "to" must have been opened by this
 * process. Returns how many of the id's events have been read, or -1.
 */
int ucma_move_handle(int to, int from, uint32_t handle);
int ucma_create_handle(int fd, uint64_t uid, uint32_t *handle);
int ucma_open_parcel(void);
void ucma_close_files(struct ucma_files *files);

/* Gives the kernel a command whose response has "size" bytes. */
#define UCMA_COMMAND(fd, op, command, size)                                    \
	((command)->cmd = UCMA_CMD_##op,                                       \
	 (command)->in = sizeof(*(command)) - sizeof(struct ucma_abi_cmd_hdr), \
	 (command)->out = (size),                                              \
	 write(fd, command, sizeof(*(command))) < 0 ? -1 : 0)

static inline bool ucma_has_events(int fd)
{
	struct pollfd events = { .fd = fd, .events = POLLIN };

	return poll(&events, 1, 0) != 0;
}

#endif
