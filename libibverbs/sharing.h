/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * What a provider does so that its PDs can be imported by other processes.
 */
#ifndef INFINIBAND_SHARING_H
#define INFINIBAND_SHARING_H

#include <stdbool.h>
#include <sys/types.h>

#include <infiniband/driver.h>

/* In an object's handle field, makes its destroy free the struct alone. */
#define VERBS_NO_HANDLE 0x7fedcba9U

/* How to destroy a type of kernel object, given only its handle */
struct verbs_share_type {
	uint16_t object;
	uint16_t method;
	uint16_t handle_attr;
	/* If the method insists on a response */
	uint16_t response_attr;
	uint16_t response_size;
	/* Destroy this type last: the kernel would free it while it is in use */
	bool last;
};

/*
 * Call these after creating a driver object and before destroying it, with the
 * field that has its handle. If the second gives an errno, do not destroy.
 */
void verbs_share_list(struct ibv_context *context, uint32_t *handle);
int verbs_share_unlist(struct ibv_context *context, uint32_t *handle);

/* Say whether an object is to be reclaimed once this process has ended. */
void verbs_share_note(struct ibv_context *context, uint32_t handle,
		      bool exists);

/* The types of those objects, users first, and then one that is all zero. */
void verbs_share_set_types(struct verbs_context *vctx,
			   const struct verbs_share_type *types);

struct verbs_share_ops {
	/*
	 * The sizes of the provider's structs, which must start with struct
	 * ibv_pd and struct verbs_mr. libibverbs then supplies the import and
	 * unimport ops. Leave them 0 to keep the provider's own.
	 */
	size_t pd_size;
	size_t mr_size;

	/* Optional: finish an imported PD, which is zero but for its ibv_pd. */
	void (*init_pd)(struct ibv_pd *pd);
	/* Optional: the same for an MR. */
	void (*init_mr)(struct ibv_mr *mr);

	/*
	 * Optional: context->cmd_fd has become another kernel context on the
	 * same device, so replace what belongs to the old one.
	 * On failure return an errno and leave everything as it was.
	 *
	 * old_fd is -1 if the context was inherited through fork(). Its state
	 * is then the parent's, to be forgotten but not freed.
	 */
	int (*join)(struct ibv_context *context, int old_fd);

	/* Without a join, the kernel would give a child its parent's pages. */
	bool keyed_by_address;
	/* A queue's memory is an MR, which the kernel may free under it. */
	bool rings_are_mrs;
};

/* Call this from alloc_context, after verbs_set_ops(). */
void verbs_enable_sharing(struct verbs_context *vctx,
			  const struct verbs_share_ops *ops);

/*
 * For join: whether the new kernel context is another process's, so that
 * write() on cmd_fd fails with EACCES. Otherwise a forked child has just made it.
 */
bool verbs_share_is_foreign(struct ibv_context *context);

/*
 * For join: a number that is never given twice in one kernel context. It is 0
 * for the process that made that context. Returns 0 or an errno.
 */
int verbs_share_ticket(struct ibv_context *context, uint32_t *ticket);

/*
 * For join: replace *mapping, which may be NULL, by the same one of the new
 * context. Returns 0, or an errno with the old one intact.
 */
int verbs_share_remap(struct ibv_context *context, int old_fd, void **mapping,
		      size_t length, int prot, off_t offset);

/* The doorbell of a software device, for a process that cannot write(). */
static inline int verbs_share_doorbell(struct ibv_qp *qp)
{
	struct ibv_send_wr *bad_wr;

	return ibv_cmd_post_send(qp, NULL, &bad_wr);
}

/*
 * On 32-bit systems, 64-bit doorbell writes may be serialised by a lock that
 * other processes do not see.
 */
#define VERBS_CAN_SHARE_DOORBELLS (sizeof(long) == 8)

#endif
