// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * rs_data_path PROVIDER: sends, receives and polls on rsockets, each in a
 * function of its own whose instructions callgrind can count. No call waits.
 */
#include "rsockets.h"

#define MEASURED __attribute__((noinline, noclone))
#define CALLS 32

static char data[64];

MEASURED int measured_rsend(int socket)
{
	return rsend(socket, data, sizeof(data), 0);
}

/* Takes the completions of all the messages. */
MEASURED int measured_rrecv_first(int socket)
{
	return rrecv(socket, data, sizeof(data), 0);
}

MEASURED int measured_rrecv(int socket)
{
	return rrecv(socket, data, sizeof(data), 0);
}

MEASURED int measured_rrecv_empty(int socket)
{
	return rrecv(socket, data, sizeof(data), MSG_DONTWAIT);
}

MEASURED int measured_rpoll(struct pollfd *fd)
{
	return rpoll(fd, 1, 0);
}

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	int listener = t_rs_listener(&device), i;
	struct t_rs_pair pair = t_rs_pair(&device, listener);
	struct pollfd fd = { .fd = pair.server, .events = POLLIN | POLLOUT };

	for (i = 0; i < CALLS; i++)
		T_EQUAL(measured_rsend(pair.client), sizeof(data));
	/* So that every run finds the same completions */
	sleep(2);
	T_EQUAL(measured_rrecv_first(pair.server), sizeof(data));
	for (i = 1; i < CALLS; i++)
		T_EQUAL(measured_rrecv(pair.server), sizeof(data));
	for (i = 0; i < CALLS; i++) {
		T_ERRNO(measured_rrecv_empty(pair.server), -1, EAGAIN);
		T_EQUAL(measured_rpoll(&fd), 1);
	}
	t_rs_close(pair);
	T_OK(rclose(listener));
	t_unplug(&device);
	return 0;
}
