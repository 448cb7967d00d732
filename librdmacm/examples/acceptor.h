/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* The parts of rdma_acceptor(1). None of their functions waits. */
#ifndef ACCEPTOR_H
#define ACCEPTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include <rdma/rdma_cma.h>

/* The most requests that wait for a worker */
#define MAX_WAITING 1024

struct request {
	int64_t deadline_ms;
	/* These are valid until the request has been sent. */
	struct rdma_cm_id *id;
	uint8_t length;
	uint8_t data[UINT8_MAX];
};

struct queue {
	/* The ends of one socket pair. Every worker has a copy of the second. */
	int writer, reader;
	/*
	 * Counters that index the ring. Requests from "first" to "sent" were
	 * sent, and may still be in the socket. Those from "sent" to "end" found
	 * it full.
	 */
	unsigned int first, sent, end;
	struct request ring[MAX_WAITING];
};

struct port {
	struct sockaddr_storage address;
	enum rdma_port_space space;
	struct rdma_event_channel *channel;
	/* NULL while the device or the address is away */
	struct rdma_cm_id *listener;
	/* The interface that had the address at the listen, or 0 */
	unsigned int interface;
	/* A netlink socket that is readable when any IP address has changed */
	int address_changes;
};

/* acceptor_queue.c */
void queue_open(struct queue *queue);
void queue_close(struct queue *queue);
void queue_add(struct queue *queue, struct rdma_cm_event *event,
	       int64_t deadline_ms);
void queue_send(struct queue *queue);
void queue_reject_unsent(struct queue *queue);
int queue_expire(struct queue *queue, int64_t now_ms);

/* acceptor_port.c */
void port_watch_addresses(struct port *port);
int port_listen(struct port *port);
bool port_has_moved(struct port *port);
void port_close(struct port *port);

/* acceptor_socket.c */
int socket_open(const char *name, mode_t mode);
void socket_hand_out(int sock, const char *name, int reader);
void socket_close(int sock, const char *name);

#endif
