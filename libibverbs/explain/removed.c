// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Explaining a context that is kept open after its device was removed.
 */
#include <errno.h>

#include <infiniband/cmd_write.h>

#include "../epoch.h"
#include "internal.h"

static struct verbs_mutex lock;
static struct ibv_context *open_contexts;

void verbs_note_open(struct ibv_context *context)
{
	verbs_mutex_lock(&lock);
	get_priv(context)->next_explained = open_contexts;
	atomic_signal_fence(memory_order_release);
	open_contexts = context;
	verbs_mutex_unlock(&lock);
}

void verbs_note_close(struct ibv_context *context)
{
	struct ibv_context **link = &open_contexts;

	verbs_mutex_lock(&lock);
	while (*link && *link != context)
		link = &get_priv(*link)->next_explained;
	if (*link)
		*link = get_priv(context)->next_explained;
	verbs_mutex_unlock(&lock);
}

static const char *cure(void)
{
	return verbs_allow_disassociate_destroy ?
		       "destroy its objects and close it" :
		       "set RDMAV_ALLOW_DISASSOC_DESTROY=1, destroy its objects and close it";
}

bool verbs_explain_removed(struct ibv_context *context, int error)
{
	return error == EIO && verbs_context_gone(context) &&
	       verbs_failed("%s was removed while this context was open; %s",
			    context->device->name, cure());
}

/* A chroot also takes a device out of the list, so ask the kernel. */
void verbs_explain_unlisted(struct ibv_device *device)
{
	struct ibv_context *context;
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	verbs_mutex_lock(&lock);
	for (context = open_contexts; context;
	     context = get_priv(context)->next_explained)
		if (context->device == device && verbs_context_gone(context))
			break;
	verbs_mutex_unlock(&lock);
	pthread_setcancelstate(cancel_state, NULL);
	if (context)
		verbs_explain(PFX
			"ibv_get_device_list leaves out %s: it was removed, and a context on it is still open; %s",
			device->name, cure());
}
