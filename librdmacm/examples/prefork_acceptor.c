// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Finding, starting and stopping the rdma_acceptor(1) that holds the port. Our
 * own has a name made of the port, by which any later master finds it again.
 */
#define _GNU_SOURCE
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "prefork.h"

#define GREETING "rdma_acceptor 1"
#define NAME_SIZE sizeof(((struct sockaddr_un *)0)->sun_path)
/* How long a master that was just killed may take to end */
#define CLAIM_MS 3000

static void own_name(const struct options *options, const char *what, char *name)
{
	snprintf(name, NAME_SIZE, "@rdma_prefork/%s/%u/%u/%s", what, geteuid(),
		 options->port, options->address);
}

static socklen_t to_address(const char *name, struct sockaddr_un *address)
{
	size_t length = strlen(name);

	if (length >= NAME_SIZE)
		fail(name, ENAMETOOLONG);
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	memcpy(address->sun_path, name, length);
	if (name[0] == '@')
		address->sun_path[0] = 0;
	return offsetof(struct sockaddr_un, sun_path) + length;
}

/*
 * Returns a socket whose name keeps a second server from using our acceptor, and
 * then stopping it. Any number of servers may use one that someone else runs.
 */
int claim_port(const struct options *options)
{
	int claim = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	int64_t deadline = now_ms() + CLAIM_MS;
	struct sockaddr_un address;
	char name[NAME_SIZE];
	socklen_t size;

	CHECK(claim >= 0);
	own_name(options, "master", name);
	size = to_address(name, &address);
	while (!options->acceptor && bind(claim, (void *)&address, size)) {
		if (now_ms() > deadline)
			fail("cannot listen on that address and port", errno);
		usleep(RETRY_MS * 1000);
	}
	return claim;
}

static int receive_queue(int sock)
{
	char greeting[32] = "";
	struct iovec iov = { greeting, sizeof(greeting) - 1 };
	union {
		char bytes[CMSG_SPACE(sizeof(int))];
		struct cmsghdr header;
	} control;
	struct msghdr message = {
		.msg_iov = &iov,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	int queue;

	if (recvmsg(sock, &message, MSG_CMSG_CLOEXEC) <= 0)
		return -1;
	if (strcmp(greeting, GREETING) || !CMSG_FIRSTHDR(&message))
		fail("the acceptor has another protocol", 0);
	memcpy(&queue, CMSG_DATA(&control.header), sizeof(queue));
	return queue;
}

/* Returns the queue or -1. peer->pid is 0 unless an acceptor is there. */
static int ask_acceptor(const struct options *options, struct ucred *peer)
{
	int sock = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct pollfd answer = { .fd = sock, .events = POLLIN };
	socklen_t size, peer_size = sizeof(*peer);
	struct sockaddr_un address;
	char name[NAME_SIZE];
	int queue = -1;

	CHECK(sock >= 0);
	own_name(options, "acceptor", name);
	size = to_address(options->acceptor ?: name, &address);
	peer->pid = 0;
	if (!connect(sock, (void *)&address, size)) {
		CHECK(!getsockopt(sock, SOL_SOCKET, SO_PEERCRED, peer, &peer_size));
		/* Anyone can take an abstract name. */
		if (!options->acceptor && peer->uid != geteuid())
			fail("another user has our acceptor's name", 0);
		/* An acceptor that is stopped must not stop us too. */
		poll(&answer, 1, 10 * RETRY_MS);
		queue = receive_queue(sock);
	} else if (errno == EACCES) {
		fail(options->acceptor, errno);
	}
	close(sock);
	return queue;
}

/* Returns the socket from which to receive requests, or -1 if there is none now. */
int get_queue(const struct options *options)
{
	struct ucred peer;

	return ask_acceptor(options, &peer);
}

/* The program beside ours, or else the one in $PATH */
static const char *acceptor_path(char *path, size_t size)
{
	static const char name[] = "rdma_acceptor";
	ssize_t length = readlink("/proc/self/exe", path, size - sizeof(name));
	char *slash = length > 0 ? memrchr(path, '/', length) : NULL;

	if (!slash)
		return name;
	memcpy(slash + 1, name, sizeof(name));
	return access(path, X_OK) ? name : path;
}

/* The link is a new acceptor's stderr. Returns false if the acceptor has ended. */
static bool relay_messages(int link)
{
	char text[PATH_MAX];
	ssize_t length;

	while ((length = recv(link, text, sizeof(text), MSG_DONTWAIT)) > 0)
		fwrite(text, 1, length, stderr);
	return length < 0 && errno == EAGAIN;
}

/*
 * Starts our acceptor, unless it runs already. Returns its queue, or -1 with
 * errno ECHILD if it could not start, or EAGAIN if it does not answer yet.
 */
int start_acceptor(const struct options *options)
{
	char path[PATH_MAX], name[NAME_SIZE], port[16], title[] = "rdma_acceptor";
	char *argv[5] = { title, (char *)options->address, port, name, NULL };
	struct pollfd link = { .events = POLLIN };
	int fds[FD_LINK + 1], queue;
	struct ucred peer;
	bool ended = false;
	pid_t pid;

	queue = ask_acceptor(options, &peer);
	if (queue < 0 && !peer.pid && !options->acceptor) {
		own_name(options, "acceptor", name);
		snprintf(port, sizeof(port), "%u", options->port);
		link.fd = spawn(acceptor_path(path, sizeof(path)), argv,
				"acceptor", fds, FD_LINK + 1, &pid);
		while (!peer.pid && !ended) {
			poll(&link, 1, RETRY_MS / 10);
			queue = ask_acceptor(options, &peer);
			ended = !relay_messages(link.fd);
		}
		close(link.fd);
	}
	errno = ended ? ECHILD : EAGAIN;
	return queue;
}

/* Returns once the port is free. The acceptor need not be our child. */
void stop_acceptor(const struct options *options)
{
	struct pollfd queue = {};
	struct ucred peer;

	if (options->acceptor)
		return;
	queue.fd = ask_acceptor(options, &peer);
	if (peer.pid > 0 && !kill(peer.pid, SIGTERM) && queue.fd >= 0)
		poll(&queue, 1, -1);
	if (queue.fd >= 0)
		close(queue.fd);
}
