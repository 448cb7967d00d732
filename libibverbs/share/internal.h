/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * One process's side of the protocol in layout.h. Each file below calls only
 * those that are listed before it.
 *
 * The kernel gives a handle to the next object at once, so nothing that a living
 * process has is destroyed only because of this invariant:
 *
 *   A ledger entry names the object that its slot's importer made. It is set
 *   after the create and cleared before the destroy. Only that importer changes
 *   it without the turn, and a reclaim reads only the entries of the dead.
 *
 * So what a reclaim has read stays true until it gives up the turn. On an error
 * a lock that cannot be read counts as held: a failure or a kill may leak an
 * object, but never frees another.
 */
#ifndef IB_SHARE_INTERNAL_H
#define IB_SHARE_INTERNAL_H

#include <time.h>

#include <infiniband/cmd_write.h>
#include <infiniband/sharing.h>

#include "../track/records.h"
#include "layout.h"

/* A process's private open of the device node; see lease.c */
struct verbs_lease {
	_Atomic(struct verbs_lease *) next;
	unsigned int epoch;
	int fd;
};

/* An ibv_context's part in a kernel context that is shared */
struct verbs_share {
	/* Marks go through its cmd_fd */
	struct ibv_context *context;
	uint32_t id;

	/* verbs_epoch() of the process that the rest belongs to */
	atomic_uint epoch;
	struct verbs_lease *lease;
	/* Of struct verbs_hold, since one file's locks do not nest */
	struct address_map holds;
	/* Where this importer lists its objects; 0 for a creator */
	atomic_uint slot;
	/* The multicast groups that it has listed, by their place in the slot */
	struct verbs_group *groups;
	size_t num_groups;
	/* The turn's lock while this process has it, and when that last grew */
	struct verbs_range turn;
	time_t turn_grown;
};

/* What every ibv_context has */
struct verbs_sharing {
	/* NULL if the provider cannot import */
	const struct verbs_share_ops *ops;
	const struct verbs_share_type *types;
	/* Guards share and companions; an outer context's comes first */
	struct verbs_mutex lock;
	/* NULL until this process finds the context to be shared */
	_Atomic(struct verbs_share *) share;
	/* verbs_epoch() of the process whose mappings and async fd it has */
	unsigned int epoch;
	/* The same, of one that has put a kernel context of its own behind it */
	unsigned int reopener;
	/* Contexts that imports opened because this one was in use */
	struct ibv_context *companions;
	struct ibv_context *next_companion;
};

static inline struct verbs_sharing *get_sharing(struct ibv_context *context)
{
	return get_priv(context)->sharing;
}

static inline struct verbs_share *get_share(struct ibv_context *context)
{
	return atomic_load(&get_sharing(context)->share);
}

static inline int share_fd(const struct verbs_share *share)
{
	return share->context->cmd_fd;
}

static inline int share_mark(const struct verbs_share *share,
			     struct verbs_range range, bool set)
{
	return verbs_lock(share_fd(share), set ? F_WRLCK : F_UNLCK, range);
}

#define share_log(share, level, ...)                                           \
	verbs_log(verbs_get_ctx((share)->context), VERBS_LOG_##level, __VA_ARGS__)

/* handles.c */
struct verbs_handles {
	uint32_t *list;
	size_t count;
	/* The kernel may have more than one command can return */
	bool cut;
};

/* All that the kernel tells of an MR. mlx5 gives the next MR the same keys. */
struct verbs_mr_identity {
	uint32_t lkey, rkey;
	uint64_t length, iova;
};

extern const struct verbs_share_type verbs_core_types[];
extern const struct verbs_share_type verbs_mr_type, verbs_pd_type;
int verbs_list_handles(struct ibv_context *context, uint16_t type,
		       struct verbs_handles *handles);
int verbs_check_pd(struct ibv_context *context, uint32_t handle);
int verbs_identify_mr(struct ibv_context *context, uint32_t handle,
		      struct verbs_mr_identity *id);
int verbs_check_mr(struct ibv_mr *mr);
int verbs_destroy_handle(struct ibv_context *context,
			 const struct verbs_share_type *type, uint32_t handle);
void verbs_stop_qp(struct ibv_context *context, uint32_t handle);

/* lease.c */
struct verbs_lease *verbs_lease_open(struct ibv_context *context);
void verbs_lease_close(struct verbs_lease *lease);
int verbs_lease_guard_forks(void);

/* turn.c */
int verbs_share_lease(struct verbs_share *share);
int verbs_turn_take_at(struct verbs_share *share, uint64_t start);
int verbs_turn_take(struct verbs_share *share);
void verbs_turn_progress(struct verbs_share *share);
void verbs_turn_give(struct verbs_share *share);

/* holds.c */
int verbs_hold_take(struct verbs_share *share, enum verbs_share_area area,
		    uint32_t handle, struct verbs_hold **hold);
void verbs_hold_drop(struct verbs_share *share, struct verbs_hold *hold);
void verbs_holds_forget(struct verbs_share *share);

/* tag.c */
bool verbs_is_shared(struct ibv_context *context);
int verbs_tag_share(struct verbs_share *share);

/* attach.c. While it has the lock, the thread cannot be cancelled. */
int verbs_sharing_lock(struct ibv_context *context);
void verbs_sharing_unlock(struct ibv_context *context, int cancel_state);
struct verbs_share *verbs_share_open(struct ibv_context *context);
void verbs_share_close(struct verbs_share *share);
struct verbs_share *verbs_share_attach(struct ibv_context *context);
struct verbs_share *verbs_share_begin(struct ibv_context *context,
				      int *cancel_state);
void verbs_share_end(struct verbs_share *share, int cancel_state);

/* ledger.c */
struct verbs_share *verbs_enrolled(struct ibv_context *context);
int verbs_ledger_enrol(struct verbs_share *share);
bool verbs_slot_is_alive(struct verbs_share *share, uint32_t slot);
int verbs_each_slot(struct verbs_share *share,
		    int (*visit)(uint32_t slot, void *arg), void *arg);
void verbs_ledger_add(struct verbs_record *record);
int verbs_ledger_remove(struct verbs_record *record);
int verbs_ledger_disown(struct verbs_share *share, uint32_t handle,
			uint32_t *owner);

/* groups.c */
int verbs_attach_listed(struct ibv_qp *qp, const union ibv_gid *gid,
			uint16_t lid, bool attach);
void verbs_detach_groups(struct verbs_share *share, uint32_t slot);

/* persistent.c */
struct verbs_mr_mark {
	struct verbs_range range;
	int type;
};

enum verbs_sweep {
	VERBS_SWEEP_LOOK,
	VERBS_SWEEP_DESTROY,
	/* The PD has gone, so no MR was on it */
	VERBS_SWEEP_FORGET,
};

bool verbs_is_marked(struct verbs_share *share, uint32_t handle);
bool verbs_is_persistent(struct verbs_share *share, struct ibv_mr *mr);
int verbs_lift_mark(struct verbs_share *share, uint32_t handle,
		    struct verbs_mr_mark *mark);
void verbs_confirm_persistent(struct ibv_mr *mr);
void verbs_forget_persistent(struct ibv_mr *mr);
int verbs_mark_persistent(struct verbs_share *share, struct ibv_mr *mr,
			  struct verbs_record *record);
int verbs_unmark_persistent(struct verbs_share *share, uint32_t handle);
bool verbs_sweep_persistent(struct verbs_share *share, uint32_t pd_handle,
			    enum verbs_sweep how);

/* pd.c */
bool verbs_pd_is_held(struct verbs_share *share, uint32_t handle);
bool verbs_pd_is_released(struct verbs_share *share, uint32_t handle);
bool verbs_pd_is_abandoned(struct verbs_share *share, uint32_t handle);
int verbs_pd_release(struct verbs_share *share, uint32_t handle);
int verbs_pd_collect(struct verbs_share *share, uint32_t handle);
void verbs_collect_pds(struct verbs_share *share);

/* reclaimer.c */
int verbs_share_reclaim(struct verbs_share *share);
int verbs_reclaim_context(struct ibv_context *context);

/* unlist.c */
struct verbs_unlisting {
	/* This process has cleared its own entry */
	bool own;
	/* Not NULL while it has the turn, to destroy what another made */
	struct verbs_share *share;
	int cancel_state;
	uint32_t handle;
	/* The slot whose entry it has cleared, or 0 */
	uint32_t owner;
	/* Whether it has lifted an MR's mark */
	bool lifted;
	struct verbs_mr_mark mark;
};

int verbs_unlist_begin(struct verbs_unlisting *unlisting,
		       struct verbs_record *record);
void verbs_unlist_end(struct verbs_unlisting *unlisting,
		      struct verbs_record *record, int ret);

/* keep.c */
int verbs_share_keep(struct verbs_record *record, uint32_t handle);
void verbs_share_drop_hold(struct verbs_record *record);

/* dealloc.c. domain is NULL for an imported PD; record may be for any other. */
int verbs_share_dealloc_pd(struct ibv_pd *pd, struct verbs_domain *domain,
			   struct verbs_record *record, bool spare_persistent);

/* join.c */
bool verbs_context_inherited(struct ibv_context *context);
bool verbs_context_must_join(struct ibv_context *context);
int verbs_join_context(struct ibv_context *context, int old_fd);

#endif
