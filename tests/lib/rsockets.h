/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* What the rsocket tests share. */
#ifndef T_RSOCKETS_H
#define T_RSOCKETS_H

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include <rdma/rsocket.h>

#include "helpers.h"

/* A stream socket with room for I/O mappings. */
int t_rs_socket(void);
/* The same, bound to a free port of the device's address. */
int t_rs_bound(const struct t_device *device);
int t_rs_listener(const struct t_device *device);
struct sockaddr_in t_rs_name(int socket);
int t_rs_connect(int socket, struct sockaddr_in address);

struct t_rs_pair {
	int client, server;
};

struct t_rs_pair t_rs_pair(const struct t_device *device, int listener);
/* Sends random bytes one way and back, and compares them. */
void t_rs_echo(struct t_rs_pair pair);
void t_rs_close(struct t_rs_pair pair);
/* The usage of a process in which rsockets have made their one-off fds. */
struct t_usage t_rs_usage(void);

/* A call that sleeps in a thread of its own. */
struct t_rs_call {
	const char *name;
	long (*function)(int socket);
	int socket;
	pthread_t thread;
	atomic_int tid;
	long result;
	int error;
};

/* Returns once the call sleeps. */
struct t_rs_call *t_rs_start(const char *name, long (*function)(int),
			     int socket);
#define T_RS_START(function, socket) t_rs_start(#function, function, socket)
/* Requires the call to end with this result, and this errno if that is -1. */
void t_rs_finish(struct t_rs_call *call, long result, int error);

/* Calls to start. Those that poll for input return the events. */
long t_rs_recv(int socket);
long t_rs_poll(int socket);
long t_rs_select(int socket);

/* Upstream's 56.1 hangs after a time-out of rpoll(), and beside a real-time poller. */
static inline bool t_rpoll_is_sound(void)
{
	return T_BASE >= 65 || dlsym(RTLD_DEFAULT, "rdma_move_qp");
}

#endif
