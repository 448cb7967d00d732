/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* select() on top of rpoll(), as rselect() and librspreload both need it. */
#ifndef RSOCKET_SELECT_H
#define RSOCKET_SELECT_H

#include <limits.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/select.h>

/* The events for which select() reports a descriptor as ready */
#define RS_READ_EVENTS (POLLIN | POLLHUP | POLLERR)
#define RS_WRITE_EVENTS (POLLOUT | POLLHUP | POLLERR)

static inline bool rs_select_valid(int nfds, const struct timeval *timeout)
{
	return nfds >= 0 &&
	       (!timeout || (timeout->tv_sec >= 0 && timeout->tv_usec >= 0));
}

/* Rounds up, so that the call does not return before its time. */
static inline int rs_convert_timeout(const struct timeval *timeout)
{
	int64_t ms;

	if (!timeout || timeout->tv_sec > INT_MAX)
		return -1;
	ms = timeout->tv_sec * 1000LL + (timeout->tv_usec + 999LL) / 1000;
	return ms > INT_MAX ? -1 : ms;
}

static inline bool rs_any_closed(const struct pollfd *fds, int nfds)
{
	while (nfds--)
		if (fds[nfds].revents & POLLNVAL)
			return true;
	return false;
}

#endif
