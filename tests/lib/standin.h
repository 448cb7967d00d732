/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Stand-ins for hardware; see Documentation/providers.md. t_plug() adds one when
 * given a provider's name, or one of these variants:
 *
 *	NAME-wait		A removal waits for its users
 *	bnxt_re-congested	Every doorbell is paced
 *	erdma-crowded		A context gets part of a doorbell page
 *	mlx5-ethernet		Its port is Ethernet, as software steering needs
 *	mthca-tavor		The older card, with a data path of its own
 */
#ifndef T_STANDIN_H
#define T_STANDIN_H

#include "helpers.h"

/* standin.c */

/* Finds the line "KIND COUNT" in a module's file, and closes that. */
int t_count_in(FILE *counts, const char *kind);
/* One of the lines that tests/kmod/standin/device.c lists. */
void t_standin_control(const char *line);
/* "add" or "delete". Returns a process to wait for, or 0 when it is done. */
pid_t t_standin_link(const char *verb, const struct t_device *device);
/*
 * The live kernel objects of all stand-ins: "context", "pd", "mr", "mw", "cq",
 * "qp", "srq", "wq", "ah", "xrcd", "other" or "all". "opened" gives the number
 * of the latest kernel context; they count up from 1. "faults" counts what a
 * real driver would have got wrong in silence.
 */
int t_standin_count(const char *kind);
/* How many doorbell mappings of that kernel context this process has. */
int t_standin_doorbells(int context);
/* A context on the creator's files, without the provider's part of a join. */
struct ibv_context *t_join_wrongly(struct ibv_context *creator);
/* Raises an event on every "cq", "qp" or "srq". */
#define T_COMPLETION_EVENT (-1)
void t_standin_raise(const char *kind, int event);

/* providers.c */

bool t_is_software(const char *provider);
/*
 * Runs test in a child for each provider of the base, or for $T_PROVIDER, and
 * fails at the end if any did. Set the library's variables first.
 */
void t_each_provider(void (*test)(const char *provider));
/* A cell of the table in Documentation/providers.md, until the next call. */
const char *t_documented(const char *provider, const char *column);
/* The cell must start with "software" or "stand-in", whichever this is. */
void t_check_documented(const char *provider, const char *column);

#endif
