/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * The program that guest/dropin/differential.py runs on both builds.
 *
 * An episode is a fresh process that makes random calls and writes a line for
 * each. Every choice depends only on the seed and on earlier results, so two
 * libraries that behave alike give the same lines. Calls come in any order, but
 * never get a freed object or a NULL that upstream is sure to follow.
 */
#ifndef T_CALLS_H
#define T_CALLS_H

#include "helpers.h"

/* The peer's ports. Nobody listens on the last. */
enum { PORT_ACCEPTS = 7001, PORT_REJECTS, PORT_CLOSED };

/* main.c */

/* Or the device that tests/lib/device.sh puts in its place */
extern struct t_device rxe;
extern const struct t_device siw;
/* The one of them that this episode uses. */
extern struct t_device device;

/* A random number below count. */
unsigned int pick(unsigned int count);
bool chance(unsigned int percent);
#define ANY(array) (&(array)[pick(T_COUNT(array))])
#define ONE_OF(...)                                                            \
	({                                                                     \
		const long choices[] = { __VA_ARGS__ };                        \
		*ANY(choices);                                                 \
	})

/* Adds to the current line. */
void note(const char *format, ...) __attribute__((format(printf, 1, 2)));
long note_result(long result);
void *note_object(void *object);

/* These note a call's name and the rest of its description, then its result. */
#define CALL(call, ...) (note(__VA_ARGS__), errno = 0, note_result(call))
#define CREATE(call, ...) (note(__VA_ARGS__), errno = 0, note_object(call))

/* Makes one call, or none if it lacks the objects for that. */
struct action {
	void (*function)(void);
	unsigned int weight;
};

/* Each list ends with an empty entry. */
extern const struct action verbs_actions[], cm_actions[], rsocket_actions[],
	process_actions[];

/* process.c */

void watch_process(void);
/* Whether only the caller is runnable, in the whole guest. */
bool guest_is_idle(void);
/* Whether a process sleeps in a way that a signal can end. */
bool is_waiting(pid_t process);
/* Waits until the kernel and all threads have done what the last call began. */
void settle(void);
/* Notes the kind of each descriptor that the process has, and each thread. */
void note_usage(void);
/* Lifts a descriptor limit after some calls. */
void age_limit(void);

/* verbs.c */

#define BUFFER_SIZE 8192
extern char buffer[BUFFER_SIZE];

/* Any PD, CQ or QP that the episode has made on this context, or NULL. */
struct ibv_pd *any_pd(struct ibv_context *context);
struct ibv_cq *any_cq(struct ibv_context *context);
struct ibv_qp *any_qp(struct ibv_context *context);
/* Lets the verbs actions use librdmacm's context. */
void lend_context(struct ibv_context *context);
void reg_mr_on(struct ibv_pd *pd);
void post_send_on(struct ibv_qp *qp);
void post_recv_on(struct ibv_qp *qp);
void poll_cq_on(struct ibv_cq *cq);
void query_qp_on(struct ibv_qp *qp);

/* cm.c */

/*
 * Destroys a request or a listener, if there is one. An iWARP id that waits for
 * an answer would otherwise keep its process from exiting for ten seconds.
 */
bool destroy_passive_id(void);

/* rsocket.c */

extern bool uses_rsockets;

/* peer.c */

/* Answers connection requests for ever, so that synchronous calls can end. */
void run_peer(void);

#endif
