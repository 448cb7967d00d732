/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Which rsockets the calling process made, as opposed to inherited.
 *
 * The record lies in memory that the kernel zeroes in the child of a fork. The
 * child thus finds no socket of its own, and that takes neither a fork handler
 * nor a system call. Kernels before 4.14 keep the memory, and a child then
 * takes its parent's sockets for its own.
 */
#ifndef RSOCKET_PROCESS_H
#define RSOCKET_PROCESS_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "indexer.h"

struct rs_process {
	struct index_map sockets;
	/* No ancestor has used rsockets, so nothing is inherited. */
	bool is_first;
	/* Differs from that of every ancestor; 0 until rs_enter_process(). */
	_Atomic(unsigned int) generation;
	/* Guards the setting of generation. All zeroes is an unlocked mutex. */
	pthread_mutex_t lock;
};

static struct rs_process unmapped_process = { .is_first = true };
static struct rs_process *process = &unmapped_process;

/* A child loses process->sockets, and finds its arrays here to free them. */
static struct index_map sockets_copy;

static int rs_record_socket(int index, void *rs)
{
	int ret = idm_set(&process->sockets, index, rs);

	sockets_copy = process->sockets;
	return ret;
}

static void rs_free_parents_record(void)
{
	struct index_map map = sockets_copy;
	int i;

	sockets_copy = process->sockets;
	for (i = 0; i < IDX_ARRAY_SIZE; i++)
		free(map.array[i]);
}

/* In rsocket.c: resets the state that belonged to the parent's threads. */
static void rs_forget_parent(void);

static void rs_map_process(void)
{
#ifdef MADV_WIPEONFORK
	struct rs_process *mapped;

	mapped = mmap(NULL, sizeof(*mapped), PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (mapped == MAP_FAILED)
		return;
	madvise(mapped, sizeof(*mapped), MADV_WIPEONFORK);
	mapped->is_first = true;
	atomic_thread_fence(memory_order_release);
	process = mapped;
#endif
}

/* Call this before using a global lock or a service thread. */
static void rs_enter_process(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static unsigned int last_generation;

	if (process->generation)
		return;

	pthread_once(&once, rs_map_process);
	pthread_mutex_lock(&process->lock);
	if (!process->generation) {
		if (!process->is_first)
			rs_forget_parent();
		process->generation = ++last_generation;
	}
	pthread_mutex_unlock(&process->lock);
}

#endif
