// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <sys/mman.h>

#include <infiniband/db_arena.h>
#include <infiniband/sharing.h>

/*
 * Arena N is the Nth MiB from here. In an address space of 47 bits or more,
 * the kernel puts nothing in this range unless it is asked to: it is above
 * AddressSanitizer's shadow, and below the legacy layout's mmap() base.
 */
#define FIRST_ARENA 0x210000000000ULL
#define ARENA_SIZE (1U << 20)
#define NUM_ARENAS (1U << 23)

/* A process may have the same ticket's arena already, from another creator */
#define MOST_TICKETS 4096

struct db_arena {
	char *start;
	size_t page_size;
	bool used[ARENA_SIZE / 4096];
};

/*
 * A ticket is never given twice. A dead importer's arena could not be used
 * again: a queue that it had no time to list may still pin a page there.
 */
static int map_arena(struct ibv_context *context, char **start)
{
	uint32_t ticket;
	void *wanted;
	int ret, i;

	for (i = 0; i < MOST_TICKETS; i++) {
		ret = verbs_share_ticket(context, &ticket);
		if (ret)
			return ret;
		if (ticket >= NUM_ARENAS)
			return EUSERS;
		/* The maker of the kernel context may use any other address */
		wanted = (void *)(uintptr_t)(ticket ? FIRST_ARENA +
					     (uint64_t)ticket * ARENA_SIZE : 0);
		*start = mmap(wanted, ARENA_SIZE, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
		if (*start == MAP_FAILED)
			return errno;
		/* Without MAP_FIXED, the address is taken only if it is free */
		if (!wanted || *start == wanted)
			return 0;
		munmap(*start, ARENA_SIZE);
		/* In a small address space, the stack is below every arena */
		if ((uintptr_t)__builtin_frame_address(0) < (uintptr_t)wanted)
			return EOPNOTSUPP;
	}
	return ENOMEM;
}

struct db_arena *verbs_arena_create(struct ibv_context *context)
{
	struct db_arena *arena = calloc(1, sizeof(*arena));
	int ret;

	if (!arena)
		return NULL;
	ret = map_arena(context, &arena->start);
	if (ret) {
		free(arena);
		errno = ret;
		return NULL;
	}
	arena->page_size = sysconf(_SC_PAGESIZE);
	return arena;
}

void verbs_arena_destroy(struct db_arena *arena, bool inherited)
{
	if (arena && !inherited)
		munmap(arena->start, ARENA_SIZE);
	free(arena);
}

void *verbs_arena_alloc(struct db_arena *arena)
{
	size_t i, size = arena->page_size;

	for (i = 0; i < ARENA_SIZE / size; i++) {
		if (arena->used[i])
			continue;
		if (ibv_dontfork_range(arena->start + i * size, size))
			break;
		arena->used[i] = true;
		return memset(arena->start + i * size, 0, size);
	}
	errno = ENOMEM;
	return NULL;
}

void verbs_arena_free(struct db_arena *arena, void *page)
{
	ibv_dofork_range(page, arena->page_size);
	arena->used[((char *)page - arena->start) / arena->page_size] = false;
}
