// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Moving an id to another process; see rdma_send_id(3).
 *
 * The sender opens a new file of the rdma_cm device, the parcel, migrates the
 * kernel's id to it, and passes it over the socket. The kernel takes commands
 * on a file only from the process that opened it, but lets any process that has
 * the file migrate an id out of it, which the receiver does. If nobody does,
 * the last close of the parcel destroys the id.
 *
 * A listener needs more, which is in moved_listener.c.
 */
#define _GNU_SOURCE
#include <config.h>

#include <fcntl.h>
#include <poll.h>
#include <stddef.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "cma.h"
#include "handover.h"
#include "id_state.h"

#define MESSAGE_MAGIC 0x64696d63 /* "cmid" on a little-endian machine */
#define MESSAGE_VERSION 1

/* From the kernel; older headers lack it */
#define CONTROL_PIDFD 4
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
	uint32_t is_listener;
	uint32_t length;
	/* Of a listener: the value by which the kernel names it in events */
	uint64_t uid;
	struct ucma_id_record record;
	uint8_t address[128];
	uint8_t data[RDMA_MAX_ID_DATA];
};

union control {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(UCMA_MAX_FILES * sizeof(int)) +
		   OTHER_CONTROL_BYTES];
};

int ucma_move_handle(int to, int from, uint32_t handle)
{
	struct ucma_abi_migrate_resp resp = {};
	struct ucma_abi_migrate_id cmd = {
		.response = (uintptr_t)&resp,
		.id = handle,
		.fd = from,
	};

	if (UCMA_COMMAND(to, MIGRATE_ID, &cmd, sizeof(resp)))
		return errno == ENXIO ? ERR(ENODEV) : -1;
	return resp.events_reported;
}

int ucma_create_handle(int fd, uint64_t uid, uint32_t *handle)
{
	struct ucma_abi_create_id_resp resp = {};
	struct ucma_abi_create_id cmd = {
		.uid = uid,
		.response = (uintptr_t)&resp,
		.ps = RDMA_PS_TCP,
	};

	if (UCMA_COMMAND(fd, CREATE_ID, &cmd, sizeof(resp)))
		return -1;
	*handle = resp.id;
	return 0;
}

/* A listener keeps its files, and a daemon may dup2() over 0 to 2 meanwhile. */
static int above_stdio(int fd)
{
	int moved = fd > STDERR_FILENO ? -1 :
		    fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

	if (moved < 0)
		return fd;
	close(fd);
	return moved;
}

int ucma_open_parcel(void)
{
	struct rdma_event_channel *channel = rdma_create_event_channel();
	int fd;

	if (!channel)
		return -1;
	fd = channel->fd;
	free(channel);
	return above_stdio(fd);
}

/* The parcel goes first, since a listener in it refers to ids in the others. */
void ucma_close_files(struct ucma_files *files)
{
	unsigned int i;

	for (i = 0; i < files->count; i++)
		KEEP_ERRNO(close(files->fd[i]));
	files->count = 0;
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

static int send_message(int sock, struct message *message,
			const struct ucma_files *files)
{
	size_t fd_bytes = files->count * sizeof(int);
	struct iovec iov = { message, sizeof(*message) };
	union control control = {};
	struct msghdr header = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = CMSG_SPACE(fd_bytes),
	};

	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	control.header.cmsg_len = CMSG_LEN(fd_bytes);
	memcpy(CMSG_DATA(&control.header), files->fd, fd_bytes);
	/* A Unix socket never splits a message this small. */
	return sendmsg(sock, &header, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

/*
 * The kernel will not migrate an id whose device has gone, so that one is stuck
 * in the parcel. Give the caller's id another, which rdma_destroy_id() can end.
 */
static int replace_lost_id(struct rdma_cm_id *id)
{
	uint32_t handle;

	if (!ucma_create_handle(id->channel->fd, (uintptr_t)id, &handle))
		ucma_set_handle(id, handle);
	ucma_id_state(id)->removed = true;
	return ERR(ENODEV);
}

static int send_request(int sock, struct rdma_cm_id *id,
			struct message *message)
{
	struct ucma_files files = { 1, { ucma_open_parcel() } };
	uint32_t handle = message->record.handle;
	int parcel = files.fd[0], ret = -1;

	if (parcel < 0)
		return -1;
	if (ucma_move_handle(parcel, id->channel->fd, handle) >= 0) {
		ret = send_message(sock, message, &files);
		if (ret && ucma_move_handle(id->channel->fd, parcel, handle) < 0)
			replace_lost_id(id);
	}
	ucma_close_files(&files);
	return ret;
}

static int send_listener(int sock, struct rdma_cm_id *id,
			 struct message *message)
{
	uint32_t handle = message->record.handle;
	struct ucma_files files;
	int events, error;

	if (ucma_listener_leave(id, handle, &message->uid, &files))
		return -1;
	memcpy(message->address, &id->route.addr.src_storage,
	       sizeof(message->address));

	events = ucma_move_handle(files.fd[0], id->channel->fd, handle);
	/* A synchronous id holds its last event itself. */
	if (events > ucma_count_acks(id, 0) + !!id->event) {
		errno = EBUSY;
	} else if (events >= 0) {
		/* With no request queued, the other files have nothing of it. */
		if (!ucma_has_events(files.fd[0]))
			files.count = 1;
		if (!send_message(sock, message, &files))
			return 0;
	}

	error = errno;
	if (ucma_listener_return(id, events >= 0))
		return replace_lost_id(id);
	return ERR(error);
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
	if (ucma_id_state(id)->removed)
		return ERR(ENODEV);
	phase = ucma_id_state(id)->phase;
	if (phase != UCMA_LISTENING && phase != UCMA_REQUESTED)
		return ERR(EINVAL);
	if (!ucma_record_id(id, &message.record))
		return ERR(EBUSY);
	if (check_socket(sock))
		return -1;

	message.is_listener = phase == UCMA_LISTENING;
	if (length)
		memcpy(message.data, data, length);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	/* If the channel refuses our commands, the id could not come back to it. */
	if (ucma_move_handle(id->channel->fd, id->channel->fd,
			     message.record.handle) < 0)
		ret = -1;
	else if (message.is_listener)
		ret = send_listener(sock, id, &message);
	else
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
	return 0;
}

static int check_room(const struct message *message, size_t *length)
{
	if (message->length <= (length ? *length : 0))
		return 0;
	if (length)
		*length = message->length;
	return ERR(EMSGSIZE);
}

/* The kernel discards the descriptors of a message if they do not fit. */
static int check_free_descriptors(int sock, unsigned int wanted)
{
	struct ucma_files spare;
	int cancel, fd = 0;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	for (spare.count = 0; spare.count < wanted; spare.count++) {
		fd = fcntl(sock, F_DUPFD_CLOEXEC, 0);
		if (fd < 0)
			break;
		spare.fd[spare.count] = fd;
	}
	ucma_close_files(&spare);
	pthread_setcancelstate(cancel, NULL);
	return fd < 0 ? ERR(EMFILE) : 0;
}

/* Fails without taking the message, so that its id is not lost. */
static int check_can_receive(int sock, bool sync, size_t *length)
{
	struct message message;
	ssize_t size;

	if (check_socket(sock) || ucma_init())
		return -1;
	if (!length || *length < sizeof(message.data)) {
		size = recv(sock, &message, sizeof(message), MSG_PEEK);
		if (size < 0 || (!check_message(sock, &message, size) &&
				 check_room(&message, length)))
			return -1;
	}
	return check_free_descriptors(sock, sync ? 2 : 1);
}

/* Closes those beyond the most that a sender passes, and any pidfd. */
static void collect_files(struct msghdr *header, struct ucma_files *files)
{
	struct cmsghdr *part;
	size_t at;
	int fd;

	files->count = 0;
	for (part = CMSG_FIRSTHDR(header); part;
	     part = CMSG_NXTHDR(header, part)) {
		if (part->cmsg_level != SOL_SOCKET ||
		    (part->cmsg_type != SCM_RIGHTS &&
		     part->cmsg_type != CONTROL_PIDFD))
			continue;
		for (at = 0; CMSG_LEN(at) < part->cmsg_len; at += sizeof(fd)) {
			memcpy(&fd, CMSG_DATA(part) + at, sizeof(fd));
			if (part->cmsg_type == SCM_RIGHTS &&
			    files->count < UCMA_MAX_FILES)
				files->fd[files->count++] = above_stdio(fd);
			else
				close(fd);
		}
	}
}

static int check_files(const struct message *message, int flags,
		       const struct ucma_files *files)
{
	if (flags & MSG_TRUNC)
		return ERR(EBADMSG);
	if (flags & MSG_CTRUNC)
		return ERR(files->count < UCMA_MAX_FILES ? EMFILE : EBADMSG);
	if (!files->count || (files->count > 1 && !message->is_listener))
		return ERR(EBADMSG);
	return 0;
}

static int take_id(struct rdma_event_channel *channel,
		   const struct message *message, struct ucma_files *files,
		   struct rdma_cm_id **result)
{
	struct rdma_cm_id *id = ucma_restore_id(channel, &message->record);
	uint32_t handle = message->record.handle;
	int ret;

	if (!id)
		return -1;
	if (message->is_listener) {
		ucma_id_state(id)->phase = UCMA_LISTENING;
		memcpy(&id->route.addr.src_storage, message->address,
		       sizeof(message->address));
		ret = ucma_listener_arrive(id, handle, message->uid, files);
	} else {
		ucma_id_state(id)->phase = UCMA_REQUESTED;
		ret = ucma_move_handle(id->channel->fd, files->fd[0], handle);
	}
	if (ret < 0) {
		KEEP_ERRNO(ucma_forget_id(id));
		/* The file is not rdma_cm's, or does not have that id. */
		return errno == EINVAL || errno == ENOENT ? ERR(EBADMSG) : -1;
	}

	ucma_set_handle(id, handle);
	/* The kernel's count of events includes those that the sender read. */
	ucma_count_acks(id, ret);
	if (ucma_query_id(id, message->is_listener)) {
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
	struct ucma_files files;
	int failed, cancel;
	ssize_t size;

	if (!id || (length && *length && !data))
		return ERR(EINVAL);
	if (check_can_receive(sock, !channel, length))
		return -1;
	size = recvmsg(sock, &header, MSG_CMSG_CLOEXEC);
	if (size < 0)
		return -1;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	collect_files(&header, &files);
	failed = check_message(sock, &message, size) ||
		 check_files(&message, header.msg_flags, &files) ||
		 check_room(&message, length) ||
		 take_id(channel, &message, &files, id);
	ucma_close_files(&files);
	pthread_setcancelstate(cancel, NULL);
	if (failed)
		return -1;

	if (message.length)
		memcpy(data, message.data, message.length);
	if (length)
		*length = message.length;
	return 0;
}
