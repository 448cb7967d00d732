// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#include <config.h>

#include <errno.h>
#include <unistd.h>
#include <sys/syscall.h>

#include <ccan/minmax.h>

#include "repoll_entry.h"

int repoll_kernel_create(int flags)
{
	return syscall(SYS_epoll_create1, flags & EPOLL_CLOEXEC);
}

int repoll_kernel_events(int epfd, struct epoll_event *events, int max)
{
	return max_t(int, syscall(SYS_epoll_pwait, epfd, events,
				  min(max, UINT16_MAX), 0, NULL, 0), 0);
}

static int kernel_ctl(int epfd, int op, int fd, struct epoll_event *event)
{
	return syscall(SYS_epoll_ctl, epfd, op, fd, event) ? errno : 0;
}

int repoll_entry_set(struct repoll_entry *entry, struct pollfd *pollfd, int epfd,
		     int op, int fd, uint64_t serial, struct epoll_event *event)
{
	int ret = 0;

	if (!serial) {
		ret = kernel_ctl(epfd, op, fd, event);
		if (ret == ENOENT)
			ret = kernel_ctl(epfd, EPOLL_CTL_ADD, fd, event);
		/* epoll refuses a regular file, which poll() takes. */
		if (ret && ret != EPERM)
			return ret;
	} else if (op == EPOLL_CTL_ADD && entry->serial == serial) {
		return EEXIST;
	}

	pollfd->fd = serial || ret ? fd : ~fd;
	*entry = (struct repoll_entry){ .data = event->data, .serial = serial,
					.flags = event->events };
	return 0;
}

void repoll_entry_delete(struct repoll_entry *entry, int epfd, int fd)
{
	if (!entry->serial)
		kernel_ctl(epfd, EPOLL_CTL_DEL, fd, NULL);
}

short repoll_entry_edges(struct repoll_entry *entry, short ready, uint64_t progress)
{
	bool edge = (ready & ~entry->ready) || progress != entry->progress;

	entry->ready = ready;
	entry->progress = progress;
	return edge ? ready : 0;
}

bool repoll_entry_report(struct repoll_entry *entry, struct pollfd *pollfd,
			 struct epoll_event *event)
{
	if (pollfd->revents & POLLNVAL)
		pollfd->fd = ~pollfd->fd;
	if (!(pollfd->revents & ~POLLNVAL))
		return false;

	if (entry->flags & EPOLLONESHOT)
		pollfd->fd = ~pollfd->fd;
	event->data = entry->data;
	return true;
}

int repoll_copy_set(struct pollfd *set, const struct repoll_entry *entries,
		    const struct pollfd *pollfds, int count)
{
	int i, copied = 0;

	for (i = 0; i < count; i++) {
		/* poll() cannot be told to ignore these two. */
		if (pollfds[i].fd < 0 || (entries[i].ready & (POLLERR | POLLHUP)))
			continue;
		set[copied] = pollfds[i];
		set[copied++].events &= ~entries[i].ready;
	}
	return copied;
}
