// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#include <config.h>

#include <errno.h>
#include <unistd.h>
#include <sys/socket.h>

#include <util/util.h>

#include "rsocket_backlog.h"

/* Replace the error that waits, and return it. */
static int swap_error(struct rs_backlog *backlog, int err)
{
	int old = 0;

	while (!atomic_compare_exchange_strong(&backlog->err, &old, err))
		;
	return old;
}

int rs_backlog_push(struct rs_backlog *backlog, void *connection)
{
	ssize_t ret;

	atomic_fetch_add(&backlog->count, 1);
	do {
		ret = write(backlog->fds[1], &connection, sizeof(connection));
	} while (ret < 0 && errno == EINTR);
	if (ret < 0)
		atomic_fetch_sub(&backlog->count, 1);
	return ret < 0 ? -1 : 0;
}

void rs_backlog_report(struct rs_backlog *backlog, int err)
{
	if (!swap_error(backlog, err))
		rs_backlog_push(backlog, NULL);
}

void *rs_backlog_pop(struct rs_backlog *backlog)
{
	void *connection;
	ssize_t ret;
	int left;

	/* A lack of descriptors is over once a connection follows its report. */
	do {
		ret = read(backlog->fds[0], &connection, sizeof(connection));
		if (ret != sizeof(connection)) {
			errno = ret < 0 ? errno : EINVAL;
			return NULL;
		}

		left = atomic_fetch_sub(&backlog->count, 1) - 1;
		if (connection)
			return connection;
		errno = swap_error(backlog, 0);
	} while (left && (errno == EMFILE || errno == ENFILE));
	return NULL;
}

int rs_backlog_reopen(struct rs_backlog *backlog, bool nonblock)
{
	int i, fds[2];
	void *entry;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, fds))
		return -1;

	set_fd_nonblock(fds[0], nonblock);
	while (recv(backlog->fds[0], &entry, sizeof(entry), MSG_DONTWAIT) > 0)
		send(fds[1], &entry, sizeof(entry), 0);
	for (i = 0; i < 2; i++) {
		dup2(fds[i], backlog->fds[i]);
		close(fds[i]);
	}
	return 0;
}
