/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* Connections that stop at any step, and calls that block, for librdmacm. */
#ifndef T_CM_H
#define T_CM_H

#include <pthread.h>
#include <stdatomic.h>

#include <rdma/rdma_verbs.h>

#include "helpers.h"

#define T_PATIENCE_MS 20000

/* cm_pair.c */

enum t_step {
	T_FRESH,
	T_BOUND,
	T_LISTENING,
	T_ADDR_RESOLVED,
	T_ROUTE_RESOLVED,
	/* The request is queued at the listener. */
	T_CONNECTING,
	T_REQUESTED,
	T_ACCEPTED,
	T_ESTABLISHED,
	T_DISCONNECTED,
};

/* Zero it, and set from, to and what differs from the defaults. */
struct t_pair {
	const struct t_device *from, *to;
	/* The ids get no QP; one of the pair's own stands in on each. */
	bool own_qps;
	/* For rdma_create_qp(). */
	struct ibv_pd *pd;

	enum t_step step;
	struct rdma_event_channel *active, *passive;
	struct rdma_cm_id *client, *listener, *server;
	struct ibv_qp *client_qp, *server_qp;
	struct sockaddr_in address;
};

struct ibv_qp_init_attr t_qp_attr(enum ibv_qp_type type);
/* An id bound to the device, which is synchronous without a channel. */
struct rdma_cm_id *t_bound_id(struct rdma_event_channel *channel,
			      const struct t_device *device,
			      enum rdma_port_space space);
void t_advance(struct t_pair *pair, enum t_step step);
/* Frees whatever the pair has; an id that was set to NULL is left out. */
void t_close_pair(struct t_pair *pair);
/* Sends a message between two ids with the inlines, and checks it. */
void t_exchange(struct rdma_cm_id *from, struct rdma_cm_id *to);
void t_set_nonblocking(int fd);
/* Waits until the fd is readable. */
void t_await_input(int fd);

/* cm_call.c */

struct t_call {
	int (*function)(struct rdma_cm_id *id);
	struct rdma_cm_id *id;
	pthread_t thread;
	atomic_int tid;
	atomic_bool done;
	int result, error;
};

/* Calls function(id) in a thread, and returns once it waits for the kernel. */
void t_block(struct t_call *call, int (*function)(struct rdma_cm_id *id),
	     struct rdma_cm_id *id);
/* Requires the call to end in time, and returns its result and errno. */
int t_finish(struct t_call *call, double seconds);

/* cm_netlink.c */

void t_add_link(const struct t_device *device);
/* Returns once the removal has ended, even if it waits for other threads. */
void t_delete_link(const struct t_device *device);

/* cm_parts.c */

struct t_part {
	const char *name;
	void (*function)(void);
};

#define T_PART(function) { #function, function }

/*
 * Runs each part, up to an empty one, in a process of its own with the device
 * plugged in. Returns the test's exit status.
 */
int t_run_parts(const struct t_part *parts, struct t_device *device);
/* If set, each part's process calls this first. */
extern void (*t_before_part)(void);

/* cm_removal.c */

/* Like t_plug(), on the two ends of a link, so that they reach each other. */
struct t_device t_plug_linked(const char *kind, int slot);
/* Like t_unplug(), but a removal that waits has got as far as it can. */
void t_remove(struct t_device *device);
bool t_means_removal(int error);

#endif
