/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * One descriptor of a repoll instance, which has an entry and a struct pollfd.
 *
 * The instance's own descriptor is an epoll instance of the kernel's, which
 * watches every file that it can. poll() must skip those, and closed rsockets,
 * so their pollfd holds ~fd.
 */
#ifndef REPOLL_ENTRY_H
#define REPOLL_ENTRY_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/epoll.h>

struct repoll_entry {
	union epoll_data data;
	uint64_t serial; /* of the rsocket, or 0 */
	uint32_t flags; /* the events as they were given */
	/* For EPOLLET: what the last check found */
	short ready;
	uint64_t progress;
};

/* librspreload takes over the C library's epoll calls, so these go around it. */
int repoll_kernel_create(int flags);
int repoll_kernel_events(int epfd, struct epoll_event *events, int max);

/*
 * Add or modify, and return an errno. The entry is zero, or may be left from a
 * closed descriptor that had the same number. serial is that of fd.
 */
int repoll_entry_set(struct repoll_entry *entry, struct pollfd *pollfd, int epfd,
		     int op, int fd, uint64_t serial, struct epoll_event *event);
void repoll_entry_delete(struct repoll_entry *entry, int epfd, int fd);

/* Returns ready if an event in it is new, or progress has changed, else 0. */
short repoll_entry_edges(struct repoll_entry *entry, short ready, uint64_t progress);

/* Turn pollfd's revents into an event. Returns false if there is none. */
bool repoll_entry_report(struct repoll_entry *entry, struct pollfd *pollfd,
			 struct epoll_event *event);

/* Copy what a sleep has to wait for, and return how many that is. */
int repoll_copy_set(struct pollfd *set, const struct repoll_entry *entries,
		    const struct pollfd *pollfds, int count);

#endif
