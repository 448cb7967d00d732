/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* For librspreload: rpoll() with a signal mask, as ppoll() has. */
#ifndef RSOCKET_SIGMASK_H
#define RSOCKET_SIGMASK_H

#include <poll.h>
#include <signal.h>

int rs_ppoll(struct pollfd *fds, nfds_t nfds, int timeout, const sigset_t *sigmask);

#endif
