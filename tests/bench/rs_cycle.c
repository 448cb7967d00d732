// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * A process's first rsockets, between two marks for a system call trace.
 * The pauses let every thread finish, so that all runs take one path.
 */
#include "rsockets.h"

static void settle(void)
{
	usleep(300000);
}

static void cycle(const struct t_device *device, int listener)
{
	struct t_rs_pair pair = t_rs_pair(device, listener);

	settle();
	T_OK(rshutdown(pair.client, SHUT_WR));
	settle();
	T_OK(rclose(pair.client));
	settle();
	T_OK(rclose(pair.server));
}

int main(void)
{
	struct t_device device = { .ip = t_own_address() };
	int listener;

	/* This loads the providers, whose files differ between builds. */
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	T_EQUAL(write(-1, "begin", 5), -1);
	listener = t_rs_listener(&device);
	cycle(&device, listener);
	cycle(&device, listener);
	T_OK(rclose(t_rs_listener(&device)));
	T_EQUAL(write(-1, "end", 3), -1);
	T_OK(rclose(listener));
	return 0;
}
