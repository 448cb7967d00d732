// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: threads connect, transfer and close at random while the device
 *    comes and goes; T_REMOVALS sets how often
 * Cases: rxe siw rxe-wait siw-wait
 */
#include <sys/mman.h>

#include "rsockets.h"

#define CLIENTS 2

static struct sockaddr_in address;
static atomic_int echoes;
static atomic_bool unplugged;

static void *serve(void *arg)
{
	int socket = (long)arg;
	char data[8192];
	ssize_t size;

	while ((size = rrecv(socket, data, sizeof(data), 0)) > 0 &&
	       rsend(socket, data, size, 0) == size)
		;
	T_OK(rclose(socket));
	return NULL;
}

static void *accept_all(void *arg)
{
	pthread_t servers[CLIENTS * 2];
	long socket, count, i;

	for (count = 0; (socket = raccept((long)arg, NULL, NULL)) >= 0; count++) {
		i = count % T_COUNT(servers);
		if (count >= T_COUNT(servers))
			T_OK(pthread_join(servers[i], NULL));
		T_OK(pthread_create(&servers[i], NULL, serve, (void *)socket));
	}
	T_EQUAL(errno, ENODEV);
	for (i = 0; i < count && i < T_COUNT(servers); i++)
		T_OK(pthread_join(servers[i], NULL));
	T_OK(rclose((long)arg));
	return NULL;
}

/* Whatever comes back must be right, and only a removal may cut it short. */
static bool echo(int socket, unsigned int *seed)
{
	size_t i, size = 1 + rand_r(seed) % 8192;
	char sent[8192], got[8192];
	ssize_t count;

	for (i = 0; i < size; i++)
		sent[i] = rand_r(seed);
	count = rsend(socket, sent, size, 0);
	if (count > 0 && rand_r(seed) % 2)
		T_CHECK(t_rs_poll(socket) & POLLIN);
	if (count > 0)
		count = rrecv(socket, got, size, MSG_WAITALL);
	if (count > 0)
		T_OK(memcmp(sent, got, count));
	if (count != size) {
		T_CHECK(atomic_load(&unplugged));
		count = t_rs_recv(socket);
		T_CHECK(!count || (count == -1 && errno == ENODEV));
		return false;
	}
	echoes++;
	return true;
}

static void *use_until_removed(void *arg)
{
	unsigned int seed = (long)arg;
	char window[64];
	bool alive = true;
	int socket, left;

	while (alive) {
		socket = rsocket(AF_INET, SOCK_STREAM, 0);
		if (socket < 0)
			break;
		alive = !t_rs_connect(socket, address);
		if (alive && rand_r(&seed) % 2)
			riomap(socket, window, sizeof(window), PROT_NONE, 0, -1);
		for (left = rand_r(&seed) % 8; alive && left; left--)
			alive = echo(socket, &seed);
		T_OK(rclose(socket));
	}
	return NULL;
}

int main(int argc, char *argv[])
{
	int removals = atoi(getenv("T_REMOVALS") ?: "3");
	struct t_usage before = t_rs_usage();
	struct t_device device = t_plug(argv[1], 0);
	pthread_t threads[1 + CLIENTS];
	long listener;
	int i;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	t_seed();
	while (removals--) {
		listener = t_rs_listener(&device);
		address = t_rs_name(listener);
		echoes = 0;
		atomic_store(&unplugged, false);
		T_OK(pthread_create(&threads[0], NULL, accept_all,
				    (void *)listener));
		for (i = 1; i < T_COUNT(threads); i++)
			T_OK(pthread_create(&threads[i], NULL,
					    use_until_removed,
					    (void *)random()));
		while (!echoes)
			usleep(1000);
		usleep(random() % 100000);

		atomic_store(&unplugged, true);
		t_unplug(&device);
		for (i = 0; i < T_COUNT(threads); i++)
			T_OK(pthread_join(threads[i], NULL));
		t_await_unplug(&device);
		if (removals)
			t_replug(&device);
	}
	t_check_usage(before);
	return 0;
}
