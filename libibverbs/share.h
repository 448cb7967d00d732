/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * The protocol by which processes share a kernel context.
 *
 * Its state is a set of byte-range locks on the device node. A "mark" is a
 * lock through the command fd: all sharers have that one open file, so a mark
 * lasts as long as the kernel context. A "hold" is a lock through the lease,
 * which is a process's private open of the node, so a hold ends with its
 * process. Each kind is read through the other file.
 *
 * A lease costs more than a program that never shares should pay. So a process
 * that allocates a PD before it forks is the context's "founder", and takes no
 * holds: it holds the PDs that are marked as its own, while it is present.
 *
 * Processes of different releases meet here. Any change to the layout or to
 * the meaning of a lock needs a new VERBS_SHARE_VERSION; only tags keep their
 * form in every version.
 */
#ifndef IB_SHARE_H
#define IB_SHARE_H

#include <ccan/list.h>
#include <infiniband/sharing.h>
#include <util/cl_qmap.h>

#include "file_locks.h"
#include "objects.h"

#define VERBS_SHARE_VERSION 1

/* Context id's locks are at (id + 1) << 44 | area << 40 | index */
enum verbs_share_area {
	/* Hold: orders imports, reclaims and the choice of the last holder */
	SHARE_MUTEX,
	/* Holds, by handle. The last holder write-locks SHARE_IMPORTER. */
	SHARE_CREATOR,
	SHARE_IMPORTER,
	/* Mark, of length n + 1: there were n async fds at the last import */
	SHARE_CENSUS,
	/* Mark, by slot: an importer has it, or had it and left objects */
	SHARE_SLOT,
	/* Mark, by slot << 24 | handle: that importer made that object */
	SHARE_LEDGER,
	/* Hold, by handle: the object is imported, so is not to be reclaimed */
	SHARE_KEEP,
};

/* One process's part in one kernel context */
struct verbs_share {
	struct list_node entry;
	struct ibv_context *context;
	int cmd_fd;
	uint32_t id;
	uint32_t salt;
	/* The founder's presence is on the context's async fd, or on the token */
	bool present;
	/* These four are given up by the child of a fork() */
	bool founder;
	int lease;
	int token;
	uint32_t slot;
	bool inherited;
	/* SHARE_CENSUS as it was last read */
	int census;
	/* How often each hold is taken: one file's locks do not nest */
	cl_qmap_t holds;
};

/* What libibverbs adds to a context whose provider can share */
struct verbs_sharing {
	const struct verbs_share_ops *ops;
	struct verbs_share *share;
	unsigned int generation;
	/* verbs_share_forks when the context was opened */
	unsigned int forks;
	/* Contexts that imports opened, because this one was in use */
	struct list_head companions;
	struct list_node companion_entry;
	struct ibv_context *context;
};

static inline struct verbs_sharing *get_sharing(struct ibv_context *context)
{
	return get_priv(context)->sharing;
}

static inline struct verbs_range share_range(const struct verbs_share *share,
					     enum verbs_share_area area,
					     uint64_t index, uint64_t length)
{
	uint64_t start = (share->id + 1ULL) << 44 | (uint64_t)area << 40 | index;

	return (struct verbs_range){ start, start + length };
}

static inline struct verbs_range share_byte(const struct verbs_share *share,
					    enum verbs_share_area area,
					    uint64_t index)
{
	return share_range(share, area, index, 1);
}

static inline struct verbs_range share_area(const struct verbs_share *share,
					    enum verbs_share_area area)
{
	return share_range(share, area, 0, 1ULL << 40);
}

/* Below the areas, each id has its tag and then the marks of its PDs */
#define SHARE_TAG_SHIFT 28
#define SHARE_NUM_PDS (1U << (SHARE_TAG_SHIFT - 1))

static inline uint64_t share_origin(uint64_t id)
{
	return (2 * id + 1) << (SHARE_TAG_SHIFT - 1);
}

/* A write lock if the founder holds the PD, and else a read lock. */
static inline struct verbs_range share_pd_mark(const struct verbs_share *share,
					       uint32_t handle)
{
	return verbs_byte(share_origin(share->id) + handle);
}

/*
 * The sign of life of a slot's owner, where slot 0 is the founder's. It is not
 * on the node, but on the one inode that all async fds and eventfds have.
 */
static inline struct verbs_range share_presence(const struct verbs_share *share,
						uint32_t slot)
{
	return verbs_byte(((uint64_t)share->salt << 16 | share->id) << 16 | slot);
}

static inline int share_mark(const struct verbs_share *share,
			     struct verbs_range range, bool set)
{
	return verbs_lock(share->cmd_fd, set ? F_WRLCK : F_UNLCK, range);
}

/* A context that runs commands on another fd of the same device */
static inline struct ibv_context *verbs_view(struct verbs_context *view,
					     struct ibv_context *context, int fd)
{
	*view = (struct verbs_context){ .priv = get_priv(context) };
	view->context.abi_compat = __VERBS_ABI_IS_EXTENDED;
	view->context.device = context->device;
	view->context.cmd_fd = fd;
	return &view->context;
}

/* share.c. verbs_share_lock guards every share, and the rest need it held. */
extern pthread_mutex_t verbs_share_lock;
/* Changes in the child of a fork(), which inherits structs but no holds */
extern unsigned int verbs_share_generation;
/* Changes in the parent too */
extern atomic_uint verbs_share_forks;

void verbs_share_watch_forks(void);
struct verbs_share *verbs_share_found(struct ibv_context *context,
				      uint32_t first_pd);
struct verbs_share *verbs_share_open(struct ibv_context *context, int fd,
				     bool may_tag);
struct verbs_share *verbs_share_attach(struct ibv_context *context,
				       bool may_tag);
void verbs_share_close(struct verbs_share *share);
int verbs_share_enter(struct verbs_share *share);
void verbs_share_exit(struct verbs_share *share);
int verbs_share_hold(struct verbs_share *share, enum verbs_share_area area,
		     uint32_t handle);
void verbs_share_release(struct verbs_share *share, enum verbs_share_area area,
			 uint32_t handle);
unsigned int verbs_share_holds(struct verbs_share *share,
			       enum verbs_share_area area, uint32_t handle);

/* share_tag.c */
int verbs_tag_make(struct verbs_share *share, const uint32_t *first_pd);
int verbs_tag_find(struct verbs_share *share);
int verbs_tag_publish(struct verbs_share *share);
bool verbs_tag_is_published(int fd);
bool verbs_share_same_context(int a, int b);

/* share_ledger.c. The first four need SHARE_MUTEX too. */
int verbs_ledger_check(struct verbs_share *share);
void verbs_ledger_expect(struct verbs_share *share, int async_fds);
int verbs_ledger_enrol(struct verbs_share *share);
void verbs_ledger_reclaim(struct verbs_share *share);
void verbs_ledger_disown(struct verbs_share *share);
void verbs_ledger_leave(struct verbs_share *share);
void verbs_ledger_watch(struct verbs_object *object,
			enum verbs_object_change change);

/* share_pd.c */
void verbs_share_watch_pd(struct verbs_object *object,
			  enum verbs_object_change change);
int verbs_share_hold_import(struct verbs_share *share, uint32_t handle);
void verbs_share_adopt_import(struct ibv_pd *pd);
int verbs_share_dealloc_pd(struct ibv_pd *pd, int (*destroy)(struct ibv_pd *));

/* import_ops.c */
int verbs_probe_pd(struct ibv_context *context, uint32_t handle);
void verbs_disable_sharing(struct ibv_context *context);

/* import_context.c */
int verbs_join_context(struct ibv_context *context, int fd);
struct ibv_context *verbs_import_by_joining(struct ibv_device *device, int fd);
void verbs_close_companions(struct ibv_context *context, bool idle_only);

#endif
