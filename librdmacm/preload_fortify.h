/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* glibc declares these only to programs that are built with _FORTIFY_SOURCE. */
#ifndef PRELOAD_FORTIFY_H
#define PRELOAD_FORTIFY_H

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

ssize_t __read_chk(int fd, void *buf, size_t len, size_t size);
ssize_t __recv_chk(int fd, void *buf, size_t len, size_t size, int flags);
ssize_t __recvfrom_chk(int fd, void *buf, size_t len, size_t size, int flags,
		       struct sockaddr *addr, socklen_t *addrlen);
int __poll_chk(struct pollfd *fds, nfds_t nfds, int timeout, size_t size);
int __ppoll_chk(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout,
		const sigset_t *sigmask, size_t size);

#endif
