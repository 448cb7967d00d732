/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * An emulated ConnectX-5 for the kernel's own mlx5_core and mlx5_ib.
 *
 * BAR 0 is plain memory, so no access to it traps. One thread polls it and plays
 * both firmware and hardware. Everything below belongs to that thread.
 */
#ifndef CONNECTX_H
#define CONNECTX_H

#define pr_fmt(format) "connectx: " format

#include <linux/mlx5/driver.h>
#include <linux/mlx5/cq.h>
#include <linux/mlx5/qp.h>
#include <linux/seq_file.h>
#if __has_include("linux/unaligned.h")
#include <linux/unaligned.h>
#else
#include <asm/unaligned.h>
#endif

#include "bus.h"

/* In pages: 0 to 2 are the initialization segment, then MSI-X, then the UARs. */
#define BAR_SIZE SZ_16M
#define FIRST_UAR 4

#define GID_TABLE_SIZE 32
#define PORT_LID 1
#define GROUPS_PER_QP 8
#define ECE_OPTIONS 0x7

enum object_type {
	OBJ_UCTX, OBJ_UAR, OBJ_PD, OBJ_MKEY, OBJ_EQ, OBJ_CQ, OBJ_QP, OBJ_SQ,
	OBJ_SRQ, OBJ_XRC_SRQ, OBJ_XRCD, OBJ_UMEM, OBJ_TD, OBJ_Q_COUNTER, OBJ_RQ,
	OBJ_RQT, OBJ_TIR, OBJ_TIS, OBJ_GENERAL, OBJ_TYPES
};

/* Host memory, as a list of pages. */
struct buffer {
	__be64 *pages;
	size_t count;
	unsigned int shift;
	u64 offset;
};

struct eq {
	u32 log_size, produced;
	u64 mask;
	int irq;
};

struct cq {
	struct object *eq;
	u32 log_size, log_stride, produced, last_solicited, events;
	bool armed, solicited_only, ignore_overrun, overrun;
};

/* An Ethernet send queue is a QP with nothing else. */
struct qp {
	u32 context[MLX5_ST_SZ_DW(qpc)];
	struct object *send_cq, *recv_cq, *srq;
	u32 sq_offset, sq_size, rq_size, log_rq_stride;
	/* The send queue's position, and where it was at the last doorbell. */
	u16 sq_next, sq_rung, rq_next;
	/* When the first request first found nobody to take it, or 0. */
	unsigned long stalled;
	bool established;
	/* The options of enhanced connection establishment that are in force */
	u32 ece;
	/* The multicast groups that it is attached to; a free slot is zero. */
	u8 groups[GROUPS_PER_QP][16];
};

struct srq {
	u32 log_size, log_stride;
	u16 head, consumed, limit;
};

struct mkey {
	u32 context[MLX5_ST_SZ_DW(mkc)];
	size_t table_size;
};

struct object {
	enum object_type type;
	u32 id;
	u16 uid;
	unsigned int users, used;
	struct object *uses[8];

	/* A queue's ring, a umem's pages, or an mkey's translation table. */
	struct buffer buffer;
	struct object *uar;
	__be32 *record;
	union {
		struct eq eq;
		struct cq cq;
		struct qp qp;
		struct srq srq;
		struct mkey mkey;
		struct { bool send_rung, arm_rung; };
	};
};

struct command {
	void *in, *out;
	size_t in_size, out_size;
	u16 opcode, op_mod, uid;
};

#define QPC(object, field) MLX5_GET(qpc, (object)->qp.context, field)
#define MKC(object, field) MLX5_GET(mkc, (object)->mkey.context, field)

/* firmware.c */
extern bool ethernet, blueflame, verbose;
int firmware_start(void);
void firmware_stop(void);
/* Logs and counts what no driver or library should have done. */
__printf(1, 2) void fault(const char *format, ...);

/* objects.c */
extern struct xarray objects[OBJ_TYPES];
#define for_each_object(type, id, object) xa_for_each(&objects[type], id, object)
void objects_init(void);
void objects_clear(void);
void objects_show(struct seq_file *file);
struct object *find(enum object_type type, u32 id);
struct object *find_for(const struct command *command, enum object_type type);
/* Returns a status, or -ENOENT if the command neither creates nor destroys. */
int object_command(struct command *command);

/* commands.c */
u8 execute(struct command *command);

/* port.c */
void port_set_state(bool up);
int port_command(struct command *command);
void port_fill_grh(u8 grh[40], const struct mlx5_av *av, struct mlx5_cqe64 *cqe);

/* memory.c */
enum access { LOCAL_READ, LOCAL_WRITE, REMOTE_READ, REMOTE_WRITE, ATOMIC };
void *host_memory(u64 address);
void *buffer_at(const struct buffer *buffer, u64 offset);
void *translate(u32 key, u32 pd, enum access access, u64 address, u32 *length);
bool modify_mkey(const struct object *qp, const void *wqe, size_t size);
bool invalidate_mkey(u32 key, u32 pd);

/* queues.c */
#define NOT_ARMED cpu_to_be32(~0U)
/* How many have been executed */
extern unsigned int work_requests;
struct object *eq_for(u8 type);
void post_event(struct object *eq, u8 type, u8 subtype, const union ev_data *data);
void qp_set_state(struct object *qp, u8 state);
/* The QP's slot for a multicast group, or NULL. */
u8 *find_group(struct object *qp, const u8 gid[16]);
void pass_write_combining_test(struct object *qp);
/* Returns whether there was anything to do. */
bool run_queues(void);

#endif
