// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * What a program that is built with _FORTIFY_SOURCE calls in place of read()
 * and the like. glibc's versions go straight to the kernel.
 */
#undef _FORTIFY_SOURCE
#define _GNU_SOURCE
#include <config.h>

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "preload_fortify.h"

static void check_fits(size_t count, size_t room)
{
	if (count <= room)
		return;
	fputs("*** buffer overflow detected ***: terminated\n", stderr);
	abort();
}

ssize_t __read_chk(int fd, void *buf, size_t len, size_t size)
{
	check_fits(len, size);
	return read(fd, buf, len);
}

ssize_t __recv_chk(int fd, void *buf, size_t len, size_t size, int flags)
{
	check_fits(len, size);
	return recv(fd, buf, len, flags);
}

ssize_t __recvfrom_chk(int fd, void *buf, size_t len, size_t size, int flags,
		       struct sockaddr *addr, socklen_t *addrlen)
{
	check_fits(len, size);
	return recvfrom(fd, buf, len, flags, addr, addrlen);
}

int __poll_chk(struct pollfd *fds, nfds_t nfds, int timeout, size_t size)
{
	check_fits(nfds, size / sizeof(*fds));
	return poll(fds, nfds, timeout);
}

int __ppoll_chk(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout,
		const sigset_t *sigmask, size_t size)
{
	check_fits(nfds, size / sizeof(*fds));
	return ppoll(fds, nfds, timeout, sigmask);
}
