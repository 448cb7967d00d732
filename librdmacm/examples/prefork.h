/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * A prefork server whose workers share one port and one registration, and whose
 * master can be replaced while they serve.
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
/* How often to try again for a device or an acceptor that is not ready */
#define RETRY_MS 100

/*
 * Set in the processes that spawn() starts: "acceptor", "successor", or a
 * worker's number
 */
#define ROLE_VARIABLE "RDMA_PREFORK_ROLE"

/* Where those processes find what the master gave them */
enum {
	/* A socket to the master. Its closing tells that a process has ended. */
	FD_LINK = 3,
	FD_STORE,
	/* The command fd of the context that has the PD */
	FD_COMMAND,
	/* A new master also gets the claim to the port, and each worker's link. */
	FD_CLAIM,
	FD_WORKER_LINKS,
};

struct options {
	char **argv;
	const char *mode;
	const char *device;
	const char *address;
	/* The socket of an acceptor that someone else runs, or NULL */
	const char *acceptor;
	unsigned int port;
	unsigned int workers;
	size_t size;
};

/* A client asks for a range of the data, and gets it in one send. */
struct request {
	__be64 offset;
	__be64 length;
};

/* The registered memory. A new binary must keep its layout. */
struct store {
	/* Every process maps it here, which is where the MR expects it. */
	struct store *address;
	/* A device keeps its index when it is renamed, and its GUID when it returns. */
	__be64 guid;
	int32_t device_index;
	uint32_t pd_handle;
	uint32_t mr_handle;
	struct request inbox[MAX_WORKERS][CLIENTS_PER_WORKER];
	uint64_t data[];
};

/* A process's references to what the server shares */
struct shared {
	struct store *store;
	struct ibv_context *opened;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
};

/* A client's connection, and its registered buffers */
struct connection {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
};

static inline size_t store_size(const struct options *options)
{
	return sizeof(struct store) + options->size;
}

static inline uint64_t word_at(size_t index)
{
	return index * 0x9e3779b97f4a7c15ULL + 1;
}

/* prefork_util.c */
void fail(const char *what, int error) __attribute__((noreturn));
int64_t now_ms(void);
int spawn(const char *path, char *argv[], const char *role, int *fds, int end,
	  pid_t *pid);

/* A process may give up at its first error. These say which call it was. */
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

/* prefork_shared.c */
int create_store(const struct options *options, struct shared *shared);
int open_wanted_device(const struct options *options, struct shared *shared,
		       int index);
int register_store(const struct options *options, struct shared *shared);
void import_shared(const struct options *options, struct shared *shared);
void release_shared(struct shared *shared);

/* prefork_acceptor.c */
int claim_port(const struct options *options);
int get_queue(const struct options *options);
int start_acceptor(const struct options *options);
void stop_acceptor(const struct options *options);

/* prefork_master.c */
void run_master(const struct options *options, bool takes_over);

/* prefork_worker.c */
void run_worker(const struct options *options, unsigned int index);

/* prefork_client.c */
bool call(const struct options *options, struct connection *connection);
void fetch(struct connection connection, size_t offset);
void hang_up(struct connection connection);
void run_client(const struct options *options);

/* prefork.c */
void parse_options(struct options *options, int argc, char *argv[]);

#endif
