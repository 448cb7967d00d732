/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A prefork server whose workers share one PD and one registration.
 * See rdma_prefork(1). To build a copy:
 *
 *	cc prefork*.c -o rdma_prefork -lrdmacm -libverbs
 */
#ifndef PREFORK_H
#define PREFORK_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <rdma/rdma_verbs.h>

#define MAX_WORKERS 64
#define CLIENTS_PER_WORKER 16
#define MAX_REPLY (1 << 20)

/* How a worker tells the master that the device has gone */
#define EXIT_REMOVED 3

struct options {
	const char *device;
	const char *address;
	/* Worker n listens on port + n */
	unsigned int port;
	unsigned int workers;
	size_t size;
};

/* A client asks for a range of the data, and gets it in one send. */
struct request {
	__be64 offset;
	__be64 length;
};

/* The registered memory, which is at the same address in every worker */
struct store {
	struct request inbox[MAX_WORKERS][CLIENTS_PER_WORKER];
	uint64_t data[];
};

/* All that a worker needs of the master */
struct export {
	int cmd_fd;
	uint32_t pd_handle;
	uint32_t mr_handle;
	struct store *store;
};

struct master {
	const struct options *options;
	struct store *store;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	pid_t workers[MAX_WORKERS];
	/* Workers end when this pipe is closed */
	int lifeline[2];
};

static inline uint64_t word_at(size_t index)
{
	return index * 0x9e3779b97f4a7c15ULL + 1;
}

/* prefork_util.c */
void fail(const char *what, int error) __attribute__((noreturn));
long pinned_kib(void);
int open_fds(void);
struct rdma_addrinfo *resolve(const struct options *options,
			      unsigned int worker, int flags);

/* An example may give up at its first error. These say which call it was. */
#define CHECK(ok)                                                              \
	do {                                                                   \
		if (!(ok))                                                     \
			fail(#ok, errno);                                      \
	} while (0)

#define CHECK_VERB(call)                                                       \
	do {                                                                   \
		int error_ = (call);                                           \
		if (error_)                                                    \
			fail(#call, error_);                                   \
	} while (0)

/* prefork_master.c */
void master_init(struct master *master, const struct options *options);
bool master_start(struct master *master);
bool master_tend(struct master *master);
void master_stop(struct master *master);

/* prefork_worker.c */
int run_worker(const struct options *options, const struct export *export,
	       unsigned int index, int ready_fd, int lifeline);

/* prefork_client.c */
void run_client(const struct options *options);

/* prefork_demo.c */
void run_demo(const struct options *options, const char *remove_command,
	      const char *add_command);

#endif
