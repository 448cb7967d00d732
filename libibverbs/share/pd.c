// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Who has a shared PD, and its destroy once nobody has.
 *
 * A creator has its PD until it marks it as released, and an importer while it
 * has a hold. A PD that is released and has no hold is abandoned.
 */
#include <errno.h>

#include "internal.h"

bool verbs_pd_is_held(struct verbs_share *share, uint32_t handle)
{
	return verbs_is_locked(share_fd(share),
			       share_byte(share->id, SHARE_IMPORTED, handle));
}

int verbs_pd_release(struct verbs_share *share, uint32_t handle)
{
	return verbs_lock(share_fd(share), F_RDLCK,
			  share_released(share->id, handle));
}

/* Some other program's lock on that byte is no mark. */
bool verbs_pd_is_released(struct verbs_share *share, uint32_t handle)
{
	struct verbs_range mark = share_released(share->id, handle);

	return verbs_find_lock(share_fd(share), &mark) == F_RDLCK &&
	       !verbs_others_lock(share_fd(share), mark);
}

bool verbs_pd_is_abandoned(struct verbs_share *share, uint32_t handle)
{
	return !verbs_pd_is_held(share, handle) &&
	       verbs_pd_is_released(share, handle);
}

/* Destroy an abandoned PD, or leave it for a later try. Needs the turn. */
int verbs_pd_collect(struct verbs_share *share, uint32_t handle)
{
	int ret = share_mark(share, share_released(share->id, handle), false);

	if (ret)
		return ret;
	ret = verbs_destroy_handle(share->context, &verbs_pd_type, handle);
	if (ret)
		verbs_pd_release(share, handle);
	share_log(share, INFO, "PD %u has no holder: %s\n", handle,
		  ret ? strerror(ret) : "destroyed");
	verbs_turn_progress(share);
	return ret;
}

/*
 * Collect the PDs whose last holders died. One that has persistent MRs stays
 * for a successor to import, since no crash may destroy those.
 */
void verbs_collect_pds(struct verbs_share *share)
{
	uint64_t origin = share_origin(share->id);
	struct verbs_range found = { origin, origin + SHARE_NUM_PDS };
	uint32_t handle;
	int type;

	if (verbs_others_lock(share_fd(share), found))
		return;
	while ((type = verbs_first_lock(share_fd(share), &found)) != F_UNLCK &&
	       type >= 0) {
		for (; type == F_RDLCK && found.start < found.end; found.start++) {
			handle = found.start - origin;
			if (verbs_pd_is_abandoned(share, handle) &&
			    !verbs_sweep_persistent(share, handle, VERBS_SWEEP_LOOK))
				verbs_pd_collect(share, handle);
		}
		found = (struct verbs_range){ found.end, origin + SHARE_NUM_PDS };
	}
}
