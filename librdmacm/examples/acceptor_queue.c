// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The requests that wait for a worker. The acceptor keeps the reading end of
 * their socket too, so they outlive any worker, and it can take one back.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "acceptor.h"

static struct request *at(struct queue *queue, unsigned int counter)
{
	return &queue->ring[counter % MAX_WAITING];
}

void queue_open(struct queue *queue)
{
	int ends[2];

	/* The shutdown keeps a worker from filling the other direction. */
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) ||
	    fcntl(ends[0], F_SETFL, O_NONBLOCK) || shutdown(ends[0], SHUT_RD))
		err(EXIT_FAILURE, "cannot make the queue");
	queue->writer = ends[0];
	queue->reader = ends[1];
}

/*
 * A read with no room for descriptors makes the kernel close the request's,
 * which rejects it. The workers decide whether the reading end blocks.
 */
static bool reject_oldest_sent(struct queue *queue)
{
	char byte;

	return recv(queue->reader, &byte, 1, MSG_DONTWAIT) > 0;
}

void queue_reject_unsent(struct queue *queue)
{
	while (queue->end != queue->sent)
		rdma_destroy_id(at(queue, --queue->end)->id);
}

void queue_close(struct queue *queue)
{
	queue_reject_unsent(queue);
	while (reject_oldest_sent(queue))
		;
	queue->first = queue->sent;
	close(queue->writer);
	close(queue->reader);
}

/* Forgets the requests that workers have taken. All messages have one size. */
static void catch_up(struct queue *queue)
{
	int bytes = 0;
	ssize_t size;
	char byte;

	size = recv(queue->reader, &byte, 1, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT);
	if (size > 0 && !ioctl(queue->reader, FIONREAD, &bytes))
		bytes /= size;
	queue->first = queue->sent - bytes;
}

void queue_send(struct queue *queue)
{
	struct request *request;

	while (queue->sent != queue->end) {
		request = at(queue, queue->sent);
		if (!rdma_send_id(queue->writer, request->id, request->data,
				  request->length)) {
			queue->sent++;
			continue;
		}
		if (errno == EAGAIN)
			return;
		if (errno != ENODEV)
			warn("cannot pass a request on");
		rdma_destroy_id(request->id);
		/* catch_up() relies on there being no gap among the sent ones. */
		queue->end--;
		for (unsigned int i = queue->sent; i != queue->end; i++)
			*at(queue, i) = *at(queue, i + 1);
	}
}

/* Takes over the event's id. Destroying an id rejects its request. */
void queue_add(struct queue *queue, struct rdma_cm_event *event,
	       int64_t deadline_ms)
{
	/* The parameters of a datagram request begin with the same two members. */
	const struct rdma_conn_param *param = &event->param.conn;
	bool is_next = queue->sent == queue->end;
	struct request *request;

	if (queue->end - queue->first == MAX_WAITING)
		catch_up(queue);
	if (queue->end - queue->first == MAX_WAITING) {
		rdma_destroy_id(event->id);
		return;
	}
	request = at(queue, queue->end++);
	request->deadline_ms = deadline_ms;
	request->id = event->id;
	request->length = param->private_data_len;
	if (request->length)
		memcpy(request->data, param->private_data, request->length);
	if (is_next)
		queue_send(queue);
}

/* Rejects what is overdue. Returns the time until the next deadline, or -1. */
int queue_expire(struct queue *queue, int64_t now_ms)
{
	while (queue->first != queue->end) {
		if (at(queue, queue->first)->deadline_ms <= now_ms)
			catch_up(queue);
		if (queue->first == queue->end)
			break;
		if (at(queue, queue->first)->deadline_ms > now_ms)
			return at(queue, queue->first)->deadline_ms - now_ms;

		/* If a worker takes the overdue one just now, this rejects the next. */
		if (queue->first != queue->sent)
			reject_oldest_sent(queue);
		else
			rdma_destroy_id(at(queue, queue->sent++)->id);
		queue->first++;
	}
	return -1;
}
