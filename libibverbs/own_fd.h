/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
#ifndef IB_OWN_FD_H
#define IB_OWN_FD_H

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* A daemon may dup2() onto a standard descriptor that it closed earlier. */
static inline int above_stdio(int fd)
{
	int moved;

	if (fd < 0 || fd > STDERR_FILENO)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	if (moved < 0)
		errno = EMFILE;
	return moved;
}

#endif
