/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* For librspreload: repoll_wait() with a signal mask, as epoll_pwait() has. */
#ifndef REPOLL_SIGMASK_H
#define REPOLL_SIGMASK_H

#include <signal.h>
#include <sys/epoll.h>

int repoll_pwait(int epfd, struct epoll_event *events, int maxevents,
		 int timeout, const sigset_t *sigmask);

#endif
