// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Explaining a command that the locked-memory limit refused.
 *
 * Whoever has the kernel pin memory first passes it to ibv_dontfork_range(), so
 * that gives the size for every provider's queues, and for direct verbs.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <util/util.h>

#include "internal.h"

/* The kernel's PROC_USER_INIT_INO */
#define FIRST_USER_NS 0xEFFFFFFDU

void verbs_note_range(void *base, size_t size)
{
	size_t page = sysconf(_SC_PAGESIZE);

	/* Outside a verb, the last range may have been a buffer that nobody pinned */
	if (!size || !verbs_doing.call)
		verbs_doing.bytes = 0;
	if (size)
		verbs_doing.bytes += align((uintptr_t)base % page + size, page);
}

/* The number that follows key on a line of the file; false if there is none. */
static bool read_number(const char *path, const char *key, int base, uint64_t *value)
{
	FILE *file = fopen(path, "re");
	char line[128], *found = NULL;

	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file))
		found = strstr(line, key);
	fclose(file);
	if (found)
		*value = strtoull(found + strlen(key), NULL, base);
	return found;
}

/* Before Linux 6.8 siw pins by itself, and heeds no capability. */
static bool limits_everybody(struct ibv_context *context)
{
	struct utsname names;

	return get_priv(context)->driver_id == RDMA_DRIVER_SIW && !uname(&names) &&
	       strverscmp(names.release, "6.8") < 0;
}

static bool is_limited(struct ibv_context *context)
{
	struct stat users;
	uint64_t caps;

	if (limits_everybody(context))
		return true;
	if (!read_number("/proc/thread-self/status", "CapEff:\t", 16, &caps))
		return false;
	/* The capability counts only in the first user namespace */
	return !(caps >> CAP_IPC_LOCK & 1) ||
	       (!stat("/proc/self/ns/user", &users) && users.st_ino != FIRST_USER_NS);
}

static const char *size_text(uint64_t bytes, char text[32])
{
	if (!(bytes % (1 << 20)))
		snprintf(text, 32, "%" PRIu64 " MiB", bytes >> 20);
	else
		snprintf(text, 32, "%" PRIu64 " KiB", bytes >> 10);
	return text;
}

static bool explain_limit(struct ibv_context *context, int error)
{
	uint64_t bytes = verbs_doing.bytes, pinned;
	struct rlimit limit;
	char texts[3][32];

	if (getrlimit(RLIMIT_MEMLOCK, &limit) || limit.rlim_cur == RLIM_INFINITY ||
	    (error != ENOMEM && (error != EPERM || limit.rlim_cur)) ||
	    !read_number("/proc/thread-self/status", "VmPin:\t", 10, &pinned))
		return false;
	pinned <<= 10;
	return pinned + bytes > limit.rlim_cur && is_limited(context) &&
	       verbs_explain(PFX
		"%s of %s failed: RLIMIT_MEMLOCK is %s and %s are pinned; raise it (ulimit -l, LimitMEMLOCK=)",
		verbs_doing.call ?: "a provider's pinning",
		size_text(bytes, texts[0]), size_text(limit.rlim_cur, texts[1]),
		size_text(pinned, texts[2]));
}

int verbs_explain_command(struct ibv_context *context, int error)
{
	int saved_errno = errno, cancel_state;

	if (error && verbs_doing.bytes && !verbs_doing.silent && verbs_may_explain()) {
		pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
		verbs_doing.silent = explain_limit(context, error) && verbs_doing.call;
		pthread_setcancelstate(cancel_state, NULL);
	}
	/* Within a verb, another command may come before the one that pins */
	if (!verbs_doing.call)
		verbs_doing.bytes = 0;
	errno = saved_errno;
	return error;
}
