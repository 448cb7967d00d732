/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* For tests that run on the kernel's sockets as well as on rsockets. */
#ifndef T_ORACLE_H
#define T_ORACLE_H

#include <fcntl.h>
#include <signal.h>
#include <sys/uio.h>

#include "rsockets.h"

static bool on_tcp;
static struct t_device device;

/* S(recv, ...) is recv(...) or rrecv(...). */
#define S(call, ...) (on_tcp ? call(__VA_ARGS__) : r##call(__VA_ARGS__))

#if T_BASE >= 65
static inline int new_epoll(void)
{
	return on_tcp ? epoll_create1(0) : repoll_create(0);
}
#endif

static inline int new_socket(int type)
{
	/* Older bases take no flags in the type. */
	int later = T_BASE < 65 ? type & SOCK_NONBLOCK : 0;
	int fd = S(socket, AF_INET, type & ~later, 0), size = 32;

	T_CHECK(fd >= 0);
	if (later)
		T_OK(S(fcntl, fd, F_SETFL, O_NONBLOCK));
	if (!on_tcp) {
		T_OK(rsetsockopt(fd, SOL_RDMA, RDMA_SQSIZE, &size, sizeof(size)));
		T_OK(rsetsockopt(fd, SOL_RDMA, RDMA_RQSIZE, &size, sizeof(size)));
	}
	return fd;
}

static inline int new_bound(int type)
{
	struct sockaddr_in address = t_address(&device, 0);
	int fd = new_socket(type);

	T_OK(S(bind, fd, (struct sockaddr *)&address, sizeof(address)));
	return fd;
}

static inline int new_listener(void)
{
	int fd = new_bound(SOCK_STREAM);

	T_OK(S(listen, fd, 8));
	return fd;
}

static inline struct sockaddr_in name_of(int fd)
{
	struct sockaddr_in address;
	socklen_t size = sizeof(address);

	T_OK(S(getsockname, fd, (struct sockaddr *)&address, &size));
	return address;
}

static inline int connect_to(int fd, struct sockaddr_in address)
{
	return S(connect, fd, (struct sockaddr *)&address, sizeof(address));
}

static inline void send_datagram(int from, int to, const char *byte)
{
	struct sockaddr_in address = name_of(to);

	T_EQUAL(S(sendto, from, byte, 1, 0, (struct sockaddr *)&address, sizeof(address)), 1);
}

static inline long accept_one(int fd)
{
	return S(accept, fd, (struct sockaddr *)NULL, NULL);
}

static inline struct t_rs_pair new_pair(int listener)
{
	struct t_rs_pair pair = { .client = new_socket(SOCK_STREAM) };

	T_OK(connect_to(pair.client, name_of(listener)));
	pair.server = accept_one(listener);
	T_CHECK(pair.server >= 0);
	return pair;
}

static inline void close_pair(struct t_rs_pair pair)
{
	T_OK(S(close, pair.client));
	T_OK(S(close, pair.server));
}

/* Returns the events that came, which must include one of these. */
static inline int await(int fd, int events)
{
	struct pollfd entry = { .fd = fd, .events = events };

	T_EQUAL(S(poll, &entry, 1, 30000), 1);
	T_CHECK(entry.revents & events);
	return entry.revents;
}

/* A listener that answers no request: TCP ignores them if its queue is full. */
struct deaf {
	struct sockaddr_in address;
	struct rdma_cm_id *id;
	int listener, filler;
};

static inline struct deaf new_deaf(void)
{
	struct deaf deaf = { .address = t_address(&device, 0) };

	if (on_tcp) {
		deaf.listener = new_bound(SOCK_STREAM);
		deaf.address = name_of(deaf.listener);
		deaf.filler = new_socket(SOCK_STREAM);
		T_OK(listen(deaf.listener, 0));
		T_OK(connect_to(deaf.filler, deaf.address));
		await(deaf.listener, POLLIN);
	} else {
		T_OK(rdma_create_id(NULL, &deaf.id, NULL, RDMA_PS_TCP));
		T_OK(rdma_bind_addr(deaf.id, (void *)&deaf.address));
		T_OK(rdma_listen(deaf.id, 64));
		deaf.address.sin_port = rdma_get_src_port(deaf.id);
	}
	return deaf;
}

static inline void close_deaf(struct deaf deaf)
{
	if (on_tcp) {
		close(deaf.filler);
		close(deaf.listener);
	} else {
		T_OK(rdma_destroy_id(deaf.id));
	}
}

#endif
