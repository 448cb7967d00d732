/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Pages for an importer's doorbell records, at addresses that no other process
 * of its kernel context uses.
 *
 * hns, erdma and mlx4 pin such a page once for each kernel context, and find it
 * again by its address alone. Two processes with the same address, as after a
 * fork(), would both get the first one's page, and no error.
 */
#ifndef IBV_DB_ARENA_H
#define IBV_DB_ARENA_H

#include <stdbool.h>

struct db_arena;
struct ibv_context;

/* For a provider's join. Returns NULL with errno on failure. */
struct db_arena *verbs_arena_create(struct ibv_context *context);
/*
 * Takes NULL. An arena that was inherited through fork() stays mapped, for the
 * sake of inherited queues.
 */
void verbs_arena_destroy(struct db_arena *arena, bool inherited);

/* The caller serialises these. A page is zeroed, and of the system's size. */
void *verbs_arena_alloc(struct db_arena *arena);
void verbs_arena_free(struct db_arena *arena, void *page);

#endif
