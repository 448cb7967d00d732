// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* The named socket, at which workers ask for the reading end of the queue. */
#define _GNU_SOURCE
#include <err.h>
#include <errno.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "acceptor.h"

#define GREETING "rdma_acceptor 1"

static int new_socket(void)
{
	int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (sock < 0)
		err(EXIT_FAILURE, "socket");
	return sock;
}

/* An acceptor that is killed leaves its socket's file, where nobody listens. */
static void remove_if_stale(const struct sockaddr_un *address)
{
	int probe = new_socket();
	struct stat file;

	if (!lstat(address->sun_path, &file) && S_ISSOCK(file.st_mode) &&
	    connect(probe, (void *)address, sizeof(*address)) &&
	    errno == ECONNREFUSED)
		unlink(address->sun_path);
	close(probe);
}

int socket_open(const char *name, mode_t mode)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t length = strlen(name);
	int sock = new_socket();

	if (!length || length >= sizeof(address.sun_path))
		errx(EXIT_FAILURE, "a socket's name has from 1 to %zu bytes",
		     sizeof(address.sun_path) - 1);
	memcpy(address.sun_path, name, length);
	if (name[0] == '@')
		address.sun_path[0] = 0;
	else
		remove_if_stale(&address);

	umask(~mode & 0777);
	if (bind(sock, (void *)&address,
		 offsetof(struct sockaddr_un, sun_path) + length) ||
	    listen(sock, SOMAXCONN))
		err(EXIT_FAILURE, "cannot make the socket %s", name);
	return sock;
}

static bool is_our_user(int worker)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);

	return !getsockopt(worker, SOL_SOCKET, SO_PEERCRED, &peer, &size) &&
	       (peer.uid == geteuid() || !peer.uid);
}

void socket_hand_out(int sock, const char *name, int reader)
{
	char greeting[] = GREETING;
	struct iovec iov = { greeting, sizeof(greeting) - 1 };
	union {
		char bytes[CMSG_SPACE(sizeof(reader))];
		struct cmsghdr header;
	} control = {};
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int worker = accept4(sock, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (worker < 0)
		return;
	control.header.cmsg_level = SOL_SOCKET;
	control.header.cmsg_type = SCM_RIGHTS;
	control.header.cmsg_len = CMSG_LEN(sizeof(reader));
	memcpy(CMSG_DATA(&control.header), &reader, sizeof(reader));
	/* An abstract socket has no mode, so anyone can connect to it. */
	if (name[0] != '@' || is_our_user(worker))
		sendmsg(worker, &message, MSG_NOSIGNAL);
	close(worker);
}

void socket_close(int sock, const char *name)
{
	if (name[0] != '@')
		unlink(name);
	close(sock);
}
