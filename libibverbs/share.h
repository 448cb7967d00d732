/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * One process's side of the protocol in share_layout.h.
 *
 * One rule decides every error path: a lock that cannot be read is held, and
 * an object is destroyed only after every mark that names it has been cleared.
 * A failure or a kill may therefore leak, but never frees what another has.
 */
#ifndef IB_SHARE_H
#define IB_SHARE_H

#include <infiniband/sharing.h>

#include "epoch.h"
#include "objects.h"
#include "share_layout.h"

struct verbs_hold;

/* The fds that a forked child must close; see share_lease.c */
struct verbs_lease {
	struct verbs_lease *next;
	unsigned int epoch;
	int fd;
	/* The sign of life that version 1 looks for, or -1 */
	int presence;
};

/* An ibv_context's part in a kernel context that is shared */
struct verbs_share {
	/* Marks go through its cmd_fd */
	struct ibv_context *context;
	uint32_t id;
	uint32_t tag_length;

	/* verbs_epoch() of the process that the rest belongs to */
	unsigned int epoch;
	struct verbs_lease *lease;
	/* Of struct verbs_hold, since one file's locks do not nest */
	struct address_map holds;
	/* Where this importer lists its objects; 0 for a creator */
	uint32_t slot;
};

/* What every ibv_context has */
struct verbs_sharing {
	/* NULL if the provider cannot import */
	const struct verbs_share_ops *ops;
	const struct verbs_share_type *types;
	/* Guards share and companions; an outer context's comes first */
	struct verbs_mutex lock;
	/* NULL until this process finds the context to be shared */
	struct verbs_share *share;
	/* Who opened the context */
	struct verbs_origin origin;
	/* verbs_epoch() of the process that last joined or imported, or 0 */
	unsigned int epoch;
	/* Contexts that imports opened because this one was in use */
	struct ibv_context *companions;
	struct ibv_context *next_companion;
};

static inline struct verbs_sharing *get_sharing(struct ibv_context *context)
{
	return get_priv(context)->sharing;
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

/* share_lease.c */
struct verbs_origin verbs_origin(void);
bool verbs_descends_from(struct verbs_origin origin);
struct verbs_lease *verbs_lease_open(struct ibv_context *context);
void verbs_lease_close(struct verbs_lease *lease);
int verbs_lease_guard_forks(void);
int verbs_hide_fd(int fd);

/* share_tag.c */
bool verbs_is_shared(struct ibv_context *context);
int verbs_tag_share(struct verbs_share *share);

/* share.c. Between _lock() and _unlock() the thread cannot be cancelled. */
int verbs_sharing_lock(struct ibv_context *context);
void verbs_sharing_unlock(struct ibv_context *context, int cancel_state);
void verbs_sharing_free(struct ibv_context *context);
struct verbs_share *verbs_share_open(struct ibv_context *context);
struct verbs_share *verbs_share_attach(struct ibv_context *context);
void verbs_share_close(struct verbs_share *share);
int verbs_share_lease(struct verbs_share *share);
int verbs_share_take(struct verbs_share *share, uint64_t start);
void verbs_share_give(struct verbs_share *share, uint64_t start);
int verbs_share_hold(struct verbs_share *share, enum verbs_share_area area,
		     uint32_t handle, struct verbs_hold **hold);
void verbs_share_release(struct verbs_share *share, struct verbs_hold *hold);

static inline int verbs_share_enter(struct verbs_share *share)
{
	return verbs_share_take(share, share_byte(share->id, SHARE_TURN, 0).start);
}

static inline void verbs_share_exit(struct verbs_share *share)
{
	verbs_share_give(share, share_byte(share->id, SHARE_TURN, 0).start);
}

/* handles.c */
struct verbs_handles {
	uint32_t *list;
	size_t count;
	/* The kernel may have more than one command can return */
	bool cut;
};

int verbs_list_handles(struct ibv_context *context, uint16_t type,
		       struct verbs_handles *handles);
int verbs_check_pd(struct ibv_context *context, uint32_t handle);
int verbs_destroy_handle(struct ibv_context *context,
			 const struct verbs_share_type *type, uint32_t handle);
bool verbs_destroys_nothing(const struct ib_uverbs_ioctl_hdr *command);
extern const struct verbs_share_type verbs_core_types[];
extern const struct verbs_share_type verbs_mr_type, verbs_pd_type;

/* share_ledger.c */
int verbs_ledger_enrol(struct verbs_share *share);
void verbs_ledger_add(struct verbs_object *object);
int verbs_ledger_remove(struct verbs_object *object);
int verbs_ledger_destroying(struct verbs_object *object);
void verbs_ledger_restore(struct verbs_object *object);
int verbs_share_erase(struct verbs_share *share, enum verbs_share_area area,
		      unsigned int bits, uint32_t handle);

/* share_pd.c */
bool verbs_share_pd_is_held(struct verbs_share *share, uint32_t handle);
int verbs_share_release_pd(struct verbs_share *share, uint32_t handle);
void verbs_share_collect_pds(struct verbs_share *share);
int verbs_share_dealloc_pd(struct verbs_object *object, struct ibv_pd *pd);
void verbs_share_unimport_pd(struct verbs_object *object);

/* share_reclaim.c */
void verbs_share_reclaim(struct verbs_share *share);

/* share_keep.c */
int verbs_share_keep(struct verbs_object *object, uint32_t handle);
void verbs_share_drop_hold(struct verbs_object *object);
int verbs_share_check_mr(struct verbs_object *object, struct ibv_mr *mr);

/* import_context.c */
bool verbs_context_inherited(struct ibv_context *context);
bool verbs_context_must_join(struct ibv_context *context);
int verbs_join_context(struct ibv_context *context, int old_fd);
struct ibv_context *verbs_import_by_joining(struct ibv_device *device, int fd);
void verbs_close_companions(struct ibv_context *context, bool idle_only);
void verbs_unlist_companion(struct ibv_context *context);

/* share_v1.c */
static inline bool share_is_v1(const struct verbs_share *share)
{
	return share->tag_length % (1U << SHARE_VERSION_BITS) == 1;
}

int verbs_v1_enrol(struct verbs_share *share);
bool verbs_v1_is_alive(struct verbs_share *share, uint32_t slot);
void verbs_v1_hold_new_pd(struct verbs_object *object);

/* share_persist.c */
void verbs_destroy_persistent(struct verbs_share *share, uint32_t pd_handle);
int verbs_unmark_persistent(struct verbs_share *share, uint32_t handle);
bool verbs_has_persistent(struct ibv_pd *pd);

#endif
