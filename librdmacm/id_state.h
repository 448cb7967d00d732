/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef ID_STATE_H
#define ID_STATE_H

#include <stdatomic.h>
#include <stdbool.h>

#include <rdma/rdma_cma.h>

/* How far a connection has come, going by the calls made and events read. */
enum ucma_phase {
	UCMA_IDLE,
	UCMA_LISTENING,
	UCMA_REQUESTED,
	UCMA_ACCEPTED,
	UCMA_RESPONDED,
	UCMA_CONNECTED,
};

/* The operations that a synchronous id waits for. */
enum ucma_op {
	UCMA_OP_NONE,
	UCMA_OP_ADDR,
	UCMA_OP_ROUTE,
	UCMA_OP_CONNECT,
	UCMA_OP_ACCEPT,
	UCMA_OP_DISCONNECT,
	UCMA_OP_JOIN,
};

struct ucma_id_state {
	_Atomic(enum ucma_phase) phase;
	/* RDMA_CM_EVENT_DEVICE_REMOVAL was read; no event follows it. */
	atomic_bool removed;
	/* What still runs in the kernel, after a signal ended the wait. */
	enum ucma_op interrupted;
	struct sockaddr_storage interrupted_addr;
	/* rdma_set_local_ece() was called: rdma_move_qp() leaves ECE alone. */
	bool program_has_ece;
	/* rdma_move_qp() has given the peer's ECE to a QP. */
	bool ece_applied;
	/* The QP that the connect or accept named */
	uint32_t qp_num;
};

struct ucma_id_state *ucma_id_state(struct rdma_cm_id *id);
bool ucma_is_sync(struct rdma_cm_id *id);

void ucma_advance(struct rdma_cm_id *id, enum ucma_phase from,
		  enum ucma_phase to);
void ucma_track_event(const struct rdma_cm_event *event);
int ucma_event_result(const struct rdma_cm_event *event);
int ucma_check_unanswered(struct rdma_cm_id *id);

int ucma_await(struct rdma_cm_id *id, enum ucma_op op, struct sockaddr *addr);
int ucma_await_again(struct rdma_cm_id *id, enum ucma_op op);
void ucma_end_await(struct rdma_cm_id *id);
bool ucma_resume(struct rdma_cm_id *id, enum ucma_op op, struct sockaddr *addr,
		 int *ret);
void ucma_abandon(struct rdma_cm_id *id, enum ucma_op op,
		  struct sockaddr *addr);

#endif
