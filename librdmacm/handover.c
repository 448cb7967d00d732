// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving a connection request to another process; see rdma_send_id(3).
 *
 * The sender opens a new file of the rdma_cm device, the parcel, migrates the
 * kernel's id to it, and passes it over the socket. The kernel takes commands
 * on a file only from the process that opened it, but lets any process that has
 * the file migrate an id out of it, which the receiver does. If nobody does,
 * the last close of the parcel destroys the id.
 *
 * A process may be killed at any step. The kernel's id is in exactly one file
 * throughout, and nothing else refers to it: its CONNECT_REQUEST has been read,
 * and the kernel queues no event for it until it is accepted. So whichever file
 * has it can be closed first.
 *
 * That is not so of a listener. The kernel's MIGRATE_ID takes the events of its
 * queued requests along and leaves their ids behind, and does not lock out the
 * requests of a wildcard listener. Either ends in a use after free in the
 * kernel, so nothing here migrates a listener, even onto its own channel.
 */
#define _GNU_SOURCE
#include <config.h>

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <ccan/minmax.h>
#include <rdma/rdma_cma_abi.h>

#include "cma.h"
#include "handover.h"
#include "id_state.h"

#define MESSAGE_MAGIC 0x64696d63 /* "cmid" on a little-endian machine */
#define MESSAGE_VERSION 1

/* From the kernel; older headers lack it */
#define CONTROL_PIDFD 4
/* The most descriptors that a message of version 1 can bring */
#define MAX_FILES 64
/* Room for what SO_PASSCRED and its relatives add to a message */
#define OTHER_CONTROL_BYTES 512

/*
 * The layout is the same in 32-bit and 64-bit programs. The size is fixed, so
 * that one read of a stream socket takes one message. Every later version must
 * keep the first two members.
 */
struct message {
	uint32_t magic;
	uint32_t version;
	/* Always 0 from us. An older librdmacm also sends listeners. */
	uint32_t is_listener;
	uint32_t length;
	uint64_t reserved1;
	struct ucma_id_record record;
	uint8_t reserved2[128];
	uint8_t data[RDMA_MAX_ID_DATA];
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(MAX_FILES * sizeof(int)) + OTHER_CONTROL_BYTES];
};

/* Gives the kernel a command, with room for its response. */
#define COMMAND(fd, op, command, resp)                                         \
	((command)->cmd = UCMA_CMD_##op,                                       \
	 (command)->in = sizeof(*(command)) - sizeof(struct ucma_abi_cmd_hdr), \
	 (command)->out = sizeof(*(resp)),                                     \
	 (command)->response = (uintptr_t)(resp),                              \
	 write(fd, command, sizeof(*(command))) < 0 ? -1 : 0)

/* Only the file "to" must have been opened by this process. */
static int move_handle(int to, int from, uint32_t handle)
{
	struct ucma_abi_migrate_id cmd = { .id = handle, .fd = from };
	struct ucma_abi_migrate_resp resp;

	if (COMMAND(to, MIGRATE_ID, &cmd, &resp))
		return errno == ENXIO ? ERR(ENODEV) : -1;
	return 0;
}

/* Sockets of other families would send the bytes and drop the descriptors. */
static int check_socket(int sock)
{
	socklen_t size = sizeof(int);
	int family;

	if (getsockopt(sock, SOL_SOCKET, SO_DOMAIN, &family, &size))
		return -1;
	return family == AF_UNIX ? 0 : ERR(EAFNOSUPPORT);
}

static int send_message(int sock, struct message *message, int parcel)
{
	struct iovec iov = { message, sizeof(*message) };
	union control control = {};
	struct msghdr header = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(sizeof(parcel)),
	};

	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	control.header.cmsg_len = CMSG_LEN(sizeof(parcel));
	memcpy(CMSG_DATA(&control.header), &parcel, sizeof(parcel));
	/* A Unix socket never splits a message this small. */
	return sendmsg(sock, &header, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/*
 * The kernel will not migrate an id whose device has gone, so that one is stuck
 * in the parcel. Give the caller's id another, which rdma_destroy_id() can end.
 */
static void replace_lost_id(struct rdma_cm_id *id)
{
	struct ucma_abi_create_id cmd = {
		.uid = (uintptr_t)id,
		.ps = RDMA_PS_TCP,
	};
	struct ucma_abi_create_id_resp resp = {};

	if (!COMMAND(id->channel->fd, CREATE_ID, &cmd, &resp))
		ucma_set_handle(id, resp.id);
	atomic_store(&ucma_id_state(id)->removed, true);
	errno = ENODEV;
}

static int send_request(int sock, struct rdma_cm_id *id,
			struct message *message)
{
	uint32_t handle = message->record.handle;
	struct rdma_event_channel *parcel;
	int home = id->channel->fd, ret;

	/* If the channel refuses our commands, the id could not come back to it. */
	if (move_handle(home, home, handle))
		return -1;
	parcel = rdma_create_event_channel();
	if (!parcel)
		return -1;
	ret = move_handle(parcel->fd, home, handle);
	if (!ret) {
		ret = send_message(sock, message, parcel->fd);
		if (ret && move_handle(home, parcel->fd, handle))
			replace_lost_id(id);
	}
	KEEP_ERRNO(rdma_destroy_event_channel(parcel));
	return ret;
}

int rdma_send_id(int sock, struct rdma_cm_id *id, const void *data,
		 size_t length)
{
	struct message message = {
		.magic = MESSAGE_MAGIC,
		.version = MESSAGE_VERSION,
		.length = length,
	};
	enum ucma_phase phase;
	int ret, cancel;

	if (!id || (length && !data))
		return ERR(EINVAL);
	if (length > sizeof(message.data))
		return ERR(EMSGSIZE);
	phase = atomic_load(&ucma_id_state(id)->phase);
	if (phase == UCMA_LISTENING)
		return ERR(EOPNOTSUPP);
	if (atomic_load(&ucma_id_state(id)->removed))
		return ERR(ENODEV);
	if (phase != UCMA_REQUESTED)
		return ERR(EINVAL);
	if (!ucma_record_id(id, &message.record))
		return ERR(EBUSY);
	if (check_socket(sock))
		return -1;

	if (length)
		memcpy(message.data, data, length);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	ret = send_request(sock, id, &message);
	if (!ret)
		ucma_forget_id(id);
	pthread_setcancelstate(cancel, NULL);
	return ret;
}

/* A read gives 0 bytes for an empty message too. */
static bool has_ended(int sock)
{
	struct pollfd fd = { .fd = sock, .events = POLLRDHUP };
	int unread = 0;

	return poll(&fd, 1, 0) == 1 && !ioctl(sock, FIONREAD, &unread) && !unread;
}

/* size is what recvmsg() returned. */
static int check_message(int sock, const struct message *message, ssize_t size)
{
	if (!size && has_ended(sock))
		return ERR(ECONNRESET);
	if (size < offsetof(struct message, is_listener) ||
	    message->magic != MESSAGE_MAGIC)
		return ERR(EBADMSG);
	if (message->version != MESSAGE_VERSION)
		return ERR(EPROTO);
	if (size != sizeof(*message) || message->is_listener > 1 ||
	    message->length > sizeof(message->data))
		return ERR(EBADMSG);
	return message->is_listener ? ERR(EPROTO) : 0;
}

static int check_room(const struct message *message, size_t *length)
{
	if (message->length <= (length ? *length : 0))
		return 0;
	if (length)
		*length = message->length;
	return ERR(EMSGSIZE);
}

/* The kernel discards the descriptor of a message if it does not fit. */
static int check_free_descriptors(int sock, bool two)
{
	int cancel, first, second = 0;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	first = fcntl(sock, F_DUPFD_CLOEXEC, 0);
	if (first >= 0) {
		if (two) {
			second = fcntl(sock, F_DUPFD_CLOEXEC, 0);
			if (second >= 0)
				close(second);
		}
		close(first);
	}
	pthread_setcancelstate(cancel, NULL);
	return first < 0 || second < 0 ? ERR(EMFILE) : 0;
}

/* Whether each handler that can run in this thread has SA_RESTART */
static bool handlers_restart(void)
{
	struct sigaction action;
	sigset_t blocked;
	int number;

	pthread_sigmask(SIG_BLOCK, NULL, &blocked);
	for (number = 1; number < NSIG; number++) {
		/* A fault of the thread itself interrupts no wait. */
		if (number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
		    number == SIGILL || sigismember(&blocked, number) ||
		    sigaction(number, NULL, &action))
			continue;
		/* A one-shot handler that has run looks like the default. */
		if (!(action.sa_flags & SA_RESTART) &&
		    ((action.sa_flags & SA_RESETHAND) ||
		     (action.sa_handler != SIG_DFL &&
		      action.sa_handler != SIG_IGN)))
			return false;
	}
	return true;
}

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

/*
 * Waits as recvmsg() would, but in poll(). The kernel wakes only one of those
 * that sleep in recvmsg(), so one that peeked there and then left the message,
 * or was killed, would leave the others asleep. *start is 0 for the first wait.
 */
static int await_message(int sock, int64_t *start)
{
	struct pollfd fd = { .fd = sock, .events = POLLIN };
	struct timeval limit = {};
	socklen_t size = sizeof(limit);
	int64_t left = -1;

	if (fcntl(sock, F_GETFL) & O_NONBLOCK)
		return ERR(EAGAIN);
	if (has_ended(sock))
		return ERR(ECONNRESET);
	if (!*start)
		*start = now_ms();
	getsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &limit, &size);
	if (limit.tv_sec || limit.tv_usec) {
		left = *start + limit.tv_sec * 1000LL + limit.tv_usec / 1000 + 1 -
		       now_ms();
		if (left <= 0)
			return ERR(EAGAIN);
	}
	if (poll(&fd, 1, min_t(int64_t, left, INT_MAX)) >= 0)
		return 0;
	if (errno != EINTR)
		return -1;
	return left < 0 && handlers_restart() ? 0 : ERR(EINTR);
}

/* Fails without taking a request, so that it is not lost; EAGAIN if none is there. */
static int check_next_message(int sock, size_t *length)
{
	struct message message;
	ssize_t size = recv(sock, &message, sizeof(message),
			    MSG_PEEK | MSG_DONTWAIT);

	if (size < 0)
		return -1;
	if (!check_message(sock, &message, size))
		return check_room(&message, length);
	if (errno != EPROTO || message.version != MESSAGE_VERSION)
		return 0;
	/*
	 * A listener must be closed before the files that hold its requests. If
	 * they were ours, a kill would close them in any order; the kernel
	 * releases those of a discarded message from the first.
	 */
	recv(sock, &message, sizeof(message), MSG_DONTWAIT);
	return ERR(EPROTO);
}

static ssize_t receive_message(int sock, struct msghdr *header, bool sync,
			       size_t *length)
{
	bool any_fits = length && *length >= RDMA_MAX_ID_DATA;
	int64_t start = 0;
	ssize_t size;

	do {
		if (!check_next_message(sock, length) ||
		    (errno == EAGAIN && any_fits)) {
			if (check_free_descriptors(sock, sync))
				return -1;
			size = recvmsg(sock, header, MSG_CMSG_CLOEXEC |
				       (any_fits ? 0 : MSG_DONTWAIT));
			if (size >= 0 || any_fits)
				return size;
		}
	} while (errno == EAGAIN && !await_message(sock, &start));
	return -1;
}

/*
 * Returns the message's descriptor, or -1 unless it has exactly one. Closes the
 * rest in their order, so that a listener goes before its requests.
 */
static int take_parcel(struct msghdr *header)
{
	int fd, parcel = -1, count = 0;
	struct cmsghdr *part;
	size_t at;

	for (part = CMSG_FIRSTHDR(header); part;
	     part = CMSG_NXTHDR(header, part)) {
		if (part->cmsg_level != SOL_SOCKET ||
		    (part->cmsg_type != SCM_RIGHTS &&
		     part->cmsg_type != CONTROL_PIDFD))
			continue;
		for (at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(fd)) {
			memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
			if (part->cmsg_type == SCM_RIGHTS && !count++) {
				parcel = fd;
				continue;
			}
			if (count > 1 && parcel >= 0) {
				close(parcel);
				parcel = -1;
			}
			close(fd);
		}
	}
	return parcel;
}

static int check_parcel(const struct msghdr *header, int parcel)
{
	if (header->msg_flags & MSG_TRUNC)
		return ERR(EBADMSG);
	/* The kernel also says so when it has no descriptor to give us. */
	if (header->msg_flags & MSG_CTRUNC)
		return ERR(header->msg_controllen < CMSG_LEN(MAX_FILES * sizeof(int)) ?
			   EMFILE : EBADMSG);
	return parcel < 0 ? ERR(EBADMSG) : 0;
}

static int take_id(struct rdma_event_channel *channel,
		   const struct ucma_id_record *record, int parcel,
		   struct rdma_cm_id **result)
{
	struct rdma_cm_id *id = ucma_restore_id(channel, record);

	if (!id)
		return -1;
	if (move_handle(id->channel->fd, parcel, record->handle)) {
		KEEP_ERRNO(ucma_forget_id(id));
		/* The file is not rdma_cm's, or does not have that id. */
		return errno == EINVAL || errno == ENOENT ? ERR(EBADMSG) : -1;
	}

	ucma_set_handle(id, record->handle);
	ucma_advance(id, UCMA_IDLE, UCMA_REQUESTED);
	if (ucma_query_req_info(id)) {
		KEEP_ERRNO(rdma_destroy_id(id));
		return errno == ENXIO ? ERR(ENODEV) : -1;
	}
	*result = id;
	return 0;
}

int rdma_receive_id(int sock, struct rdma_event_channel *channel,
		    struct rdma_cm_id **id, void *data, size_t *length)
{
	struct message message;
	struct iovec iov = { &message, sizeof(message) };
	union control control;
	struct msghdr header = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int failed, cancel, parcel;
	ssize_t size;

	if (!id || (length && *length && !data))
		return ERR(EINVAL);
	if (check_socket(sock) || ucma_init())
		return -1;
	size = receive_message(sock, &header, !channel, length);
	if (size < 0)
		return -1;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	parcel = take_parcel(&header);
	failed = check_message(sock, &message, size) ||
		 check_parcel(&header, parcel) || check_room(&message, length) ||
		 take_id(channel, &message.record, parcel, id);
	if (parcel >= 0)
		KEEP_ERRNO(close(parcel));
	pthread_setcancelstate(cancel, NULL);
	if (failed)
		return -1;

	if (message.length)
		memcpy(data, message.data, message.length);
	if (length)
		*length = message.length;
	return 0;
}
