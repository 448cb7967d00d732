// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a child's datagrams reach their addressees, wherever the fork
 *   finds its parent's service thread in handling a datagram
 */
#include <dlfcn.h>
#include <search.h>
#include <semaphore.h>

#include "oracle.h"

static _Atomic(bool) stepping;
static sem_t stopped, resume;
static int fd, peer, other;

/* The service thread holds each of the socket's locks across one of these calls. */
static void *step(const char *call)
{
	if (stepping && gettid() != getpid()) {
		T_OK(sem_post(&stopped));
		T_OK(sem_wait(&resume));
	}
	return T_CHECK(dlsym(RTLD_NEXT, call));
}

void *tfind(const void *key, void *const *root, int (*compare)(const void *, const void *))
{
	return ((typeof(tfind) *)step(__func__))(key, root, compare);
}

ssize_t sendmsg(int socket, const struct msghdr *message, int flags)
{
	return ((typeof(sendmsg) *)step(__func__))(socket, message, flags);
}

/* It is rxe's doorbell, as the service forwards the datagram. */
ssize_t write(int file, const void *data, size_t size)
{
	return ((typeof(write) *)step(__func__))(file, data, size);
}

static void expect(int socket, char wanted)
{
	char byte;

	await(socket, POLLIN);
	T_EQUAL(rrecv(socket, &byte, 1, 0), 1);
	T_EQUAL(byte, wanted);
}

static void send_to_both(void *unused)
{
	alarm(20);
	T_EQUAL(rsend(fd, "p", 1, 0), 1);
	send_datagram(fd, other, "o");
}

int main(void)
{
	struct pollfd arrived = { .events = POLLIN };
	int forks = 0;

	device = t_plug("rxe", 0);
	T_OK(sem_init(&stopped, 0, 0));
	T_OK(sem_init(&resume, 0, 0));
	fd = new_bound(SOCK_DGRAM);
	arrived.fd = fd;
	peer = new_bound(SOCK_DGRAM);
	other = new_bound(SOCK_DGRAM);
	T_OK(connect_to(fd, name_of(peer)));

	stepping = true;
	send_datagram(peer, fd, "f");
	while (!rpoll(&arrived, 1, 50)) {
		if (sem_trywait(&stopped))
			continue;
		t_wait(t_spawn(send_to_both, NULL));
		forks++;
		T_OK(sem_post(&resume));
	}
	stepping = false;
	T_OK(sem_post(&resume));

	T_CHECK(forks >= 3);
	expect(fd, 'f');
	while (forks--) {
		expect(peer, 'p');
		expect(other, 'o');
	}
	T_OK(rclose(other));
	T_OK(rclose(peer));
	T_OK(rclose(fd));
	return 0;
}
