// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Explaining a request that is beyond the device's limits.
 */
#include <errno.h>
#include <inttypes.h>

#include <ccan/array_size.h>

#include "internal.h"

/* A program that searches for a limit itself must not pay for each failure */
#define MAX_SEARCHES 20
static atomic_uint searches;

static bool get_limits(struct ibv_context *context, int error,
		       struct ibv_device_attr *limits)
{
	return (error == EINVAL || error == ENOMEM) &&
	       !ibv_query_device(context, limits);
}

/* A limit of 0 is of something that the device lacks altogether. */
static bool exceeds(struct ibv_context *context, const char *name, uint64_t value,
		    const char *limit_name, uint64_t limit)
{
	return limit && value > limit &&
	       verbs_failed("%s is %" PRIu64 " and %s's %s is %" PRIu64 "; ask for no more",
			    name, value, context->device->name, limit_name, limit);
}

#define EXCEEDS(name, value, limit) exceeds(context, name, value, #limit, limits.limit)

struct trial {
	struct ibv_qp_cap *cap;
	struct ibv_qp *(*create)(void *owner, void *attr);
	void *owner, *attr;
	/* A create has failed for another cause than its size */
	bool spoilt;
};

static bool is_accepted(struct trial *trial)
{
	struct ibv_qp_cap cap = *trial->cap;
	struct ibv_qp *qp = trial->create(trial->owner, trial->attr);

	if (qp)
		get_ops(qp->context)->destroy_qp(qp);
	else
		trial->spoilt |= errno != EINVAL;
	*trial->cap = cap;
	return qp;
}

/* Lower *field to the most that is accepted. False if even least is not. */
static bool find_most(struct trial *trial, uint32_t *field, uint32_t least)
{
	uint32_t refused = *field;

	*field = least;
	if (refused <= least || !is_accepted(trial)) {
		*field = refused;
		return false;
	}
	while (refused - least > 1) {
		*field = least + (refused - least) / 2;
		if (is_accepted(trial))
			least = *field;
		else
			refused = *field;
	}
	*field = least;
	return true;
}

/*
 * No query gives the limit of inline data, and the others depend on each other,
 * so only a create that succeeds with less shows which field was refused. Deep
 * queues can take gigabytes, so a trial has them only if nothing else is wrong.
 */
static bool search_cap(struct ibv_context *context, struct trial *trial, bool srq,
		       const struct ibv_device_attr *limits)
{
	struct ibv_qp_cap *cap = trial->cap;
	struct {
		const char *name;
		uint32_t *value, limit, asked;
	} *field, *over = NULL, fields[] = {
		{ "max_inline_data", &cap->max_inline_data, UINT32_MAX, 0 },
		{ "max_send_sge", &cap->max_send_sge, limits->max_sge, 0 },
		{ "max_recv_sge", &cap->max_recv_sge, srq ? UINT32_MAX : limits->max_sge, 0 },
		{ "max_send_wr", &cap->max_send_wr, limits->max_qp_wr, 0 },
		{ "max_recv_wr", &cap->max_recv_wr, srq ? UINT32_MAX : limits->max_qp_wr, 0 },
	}, *depths = fields + 3, *end = fields + ARRAY_SIZE(fields);

	if (is_accepted(trial))
		return false;
	for (field = fields; field < end; field++) {
		field->asked = *field->value;
		if (field->asked > field->limit && !over)
			over = field;
		if (field->asked > field->limit || field >= depths)
			*field->value = !!field->asked;
	}
	field = fields;
	if (is_accepted(trial)) {
		if (over)
			return exceeds(context, over->name, over->asked,
				       over < depths ? "max_sge" : "max_qp_wr", over->limit);
		for (field = depths; field < end; field++)
			*field->value = field->asked;
		field = depths;
	}
	for (; field < end && !trial->spoilt; field++)
		if (find_most(trial, field->value, field != fields))
			break;
	return !trial->spoilt && field < end &&
	       verbs_failed("%s is %u and %s takes %u for such a QP; ask for no more",
			    field->name, field->asked, context->device->name,
			    *field->value);
}

bool verbs_explain_qp_cap(struct ibv_context *context, struct ibv_qp_cap *cap, bool srq,
			  struct ibv_qp *(*create)(void *owner, void *attr),
			  void *owner, void *attr, int error)
{
	struct trial trial = { cap, create, owner, attr, false };
	struct ibv_qp_cap asked = *cap;
	struct ibv_device_attr limits;
	bool found;

	if (!get_limits(context, error, &limits) ||
	    atomic_fetch_add(&searches, 1) >= MAX_SEARCHES)
		return false;
	found = search_cap(context, &trial, srq, &limits);
	*cap = asked;
	return found;
}

bool verbs_explain_cq(struct ibv_context *context, int64_t cqe, int vector,
		      int error)
{
	struct ibv_device_attr limits;

	if (error == EINVAL && vector >= context->num_comp_vectors)
		return verbs_failed("comp_vector is %d and %s has %d vectors; take a lower one",
				    vector, context->device->name,
				    context->num_comp_vectors);
	return cqe > 0 && get_limits(context, error, &limits) &&
	       EXCEEDS("cqe", cqe, max_cqe);
}

bool verbs_explain_queue(struct ibv_context *context, bool shared, uint32_t wr,
			 uint32_t sge, int error)
{
	struct ibv_device_attr limits;

	if (!get_limits(context, error, &limits))
		return false;
	return shared ? EXCEEDS("max_wr", wr, max_srq_wr) ||
			EXCEEDS("max_sge", sge, max_srq_sge) :
			EXCEEDS("max_wr", wr, max_qp_wr);
}

bool verbs_explain_mr(struct ibv_context *context, size_t length,
		      unsigned int access, int error)
{
	struct ibv_device_attr limits;

	if (error == EINVAL && !(access & IBV_ACCESS_LOCAL_WRITE) &&
	    access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC))
		return verbs_failed(
			"remote writes and atomics need IBV_ACCESS_LOCAL_WRITE; add it");
	return get_limits(context, error, &limits) &&
	       EXCEEDS("length", length, max_mr_size);
}

bool verbs_explain_reads(struct ibv_context *context, struct ibv_qp_attr *attr,
			 int mask, int error)
{
	struct ibv_device_attr limits;

	return get_limits(context, error, &limits) &&
	       ((mask & IBV_QP_MAX_QP_RD_ATOMIC &&
		 EXCEEDS("max_rd_atomic", attr->max_rd_atomic, max_qp_init_rd_atom)) ||
		(mask & IBV_QP_MAX_DEST_RD_ATOMIC &&
		 EXCEEDS("max_dest_rd_atomic", attr->max_dest_rd_atomic, max_qp_rd_atom)));
}
