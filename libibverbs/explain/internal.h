/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * libibverbs' own explanations. Callers test verbs_show_warnings first. Those
 * that return bool tell whether they found the cause, and may change errno.
 */
#ifndef IB_EXPLAIN_INTERNAL_H
#define IB_EXPLAIN_INTERNAL_H

#include <infiniband/explain.h>
#include <util/compiler.h>

#include "../ibverbs.h"

/* say.c */
extern bool verbs_show_warnings __attribute__((visibility("hidden")));

/* What this thread is doing */
struct verbs_doing {
	/* The verb; NULL outside ops.c, as in a direct verb */
	const char *call;
	/* What its next command may pin, in whole pages */
	uint64_t bytes;
	/* The cause has been given, or the commands are a trial's */
	bool silent;
};

extern __thread struct verbs_doing verbs_doing;

#define verbs_failed(format, ...)                                              \
	verbs_explain(PFX "%s failed: " format, verbs_doing.call, ##__VA_ARGS__)

/* memlock.c. size 0 says that the ranges will not be pinned after all. */
void verbs_note_range(void *base, size_t size);
int verbs_explain_command(struct ibv_context *context, int error);

/* Takes each command's result, and returns it. */
static inline int verbs_command_ended(struct ibv_context *context, int error)
{
	return unlikely(verbs_show_warnings) ? verbs_explain_command(context, error) :
					       error;
}

/* devices.c */
void verbs_explain_no_node(const struct verbs_sysfs_dev *dev, int error);
void verbs_explain_no_uverbs(const struct verbs_sysfs_dev *dev);
void verbs_explain_open(struct ibv_device *device);

/* removed.c */
void verbs_note_open(struct ibv_context *context);
void verbs_note_close(struct ibv_context *context);
bool verbs_explain_removed(struct ibv_context *context, int error);
void verbs_explain_unlisted(struct ibv_device *device);

/* busy.c. kind is the noun for an object that another's destroy may meet. */
void verbs_note_kind(struct ibv_context *context, void *object, const char *kind);
void verbs_note_attach(struct ibv_qp *qp);
bool verbs_explain_busy(struct ibv_context *context, void *object, int error);

/* limits.c. create() tries the program's request with its present cap. */
bool verbs_explain_qp_cap(struct ibv_context *context, struct ibv_qp_cap *cap, bool srq,
			  struct ibv_qp *(*create)(void *owner, void *attr),
			  void *owner, void *attr, int error);
bool verbs_explain_cq(struct ibv_context *context, int64_t cqe, int vector,
		      int error);
bool verbs_explain_queue(struct ibv_context *context, bool shared, uint32_t wr,
			 uint32_t sge, int error);
bool verbs_explain_mr(struct ibv_context *context, size_t length,
		      unsigned int access, int error);
bool verbs_explain_reads(struct ibv_context *context, struct ibv_qp_attr *attr,
			 int mask, int error);

/* modify_qp.c */
bool verbs_explain_address(struct ibv_context *context, struct ibv_ah_attr *attr,
			   int error);
bool verbs_explain_modify(struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask,
			  int error);

/* ops.c */
void verbs_explain_ops(struct verbs_context *vctx);

#endif
