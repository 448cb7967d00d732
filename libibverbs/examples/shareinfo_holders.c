// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Searching /proc for the processes that hold a device. It opens none of their
 * files, and needs nothing of the device, which may have gone.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "shareinfo.h"

/* From the kernel, whose installed headers lack them */
#define UVERBS_MAJOR 231
#define UVERBS_BASE_MINOR 192
#define UVERBS_FIXED_MINORS 32
#define PF_KTHREAD 0x00200000
#define INITIAL_PID_NS_INO 0xeffffffcU
#define COMPARE_FD_TABLES 2

struct search {
	struct holds *holds;
	/* That of the devices after the first UVERBS_FIXED_MINORS */
	unsigned int dynamic_major;
	bool saw_kernel_thread;

	/* The process under inspection */
	pid_t pid;
	bool refused;
};

static FILE *open_proc(pid_t tid, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", tid, tid, name);
	return fopen(path, "re");
}

static bool read_proc(pid_t tid, const char *name, char *text, size_t size)
{
	FILE *file = open_proc(tid, name);

	if (!file)
		return false;
	text[fread(text, 1, size - 1, file)] = '\0';
	fclose(file);
	return true;
}

/* The next entry whose name is a number, or -1. */
static int next_number(DIR *dir)
{
	struct dirent *entry;

	while ((entry = readdir(dir)))
		if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
			return atoi(entry->d_name);
	return -1;
}

/* A process that has ended meanwhile holds nothing, so it is no gap. */
static void note_failure(struct search *search)
{
	search->refused |= errno != ENOENT && errno != ESRCH;
}

/* stat() would ask the server of an NFS or FUSE file, and hang if that does. */
static int stat_cached(const char *path, struct stat *st)
{
#if defined(AT_STATX_DONT_SYNC) && defined(STATX_TYPE)
	struct statx stx;

	if (!statx(AT_FDCWD, path, AT_STATX_DONT_SYNC,
		   STATX_TYPE | STATX_INO | STATX_NLINK, &stx)) {
		*st = (struct stat){
			.st_dev = makedev(stx.stx_dev_major, stx.stx_dev_minor),
			.st_rdev = makedev(stx.stx_rdev_major, stx.stx_rdev_minor),
			.st_ino = stx.stx_ino,
			.st_mode = stx.stx_mode,
			.st_nlink = stx.stx_nlink,
		};
		return 0;
	}
	if (errno != EINVAL && errno != ENOSYS)
		return -1;
#endif
	return stat(path, st);
}

static unsigned int read_dynamic_major(void)
{
	FILE *file = fopen("/proc/devices", "re");
	unsigned int major, found = UINT_MAX;
	char line[128], name[32];

	if (!file)
		return found;
	while (fgets(line, sizeof(line), file))
		if (sscanf(line, "%u %31s", &major, name) == 2 &&
		    major != UVERBS_MAJOR && !strcmp(name, "infiniband_verbs"))
			found = major;
	fclose(file);
	return found;
}

/* Goes by the device number, since a container's node may have any name. */
static bool is_uverbs(const struct search *search, struct hold *hold)
{
	dev_t rdev = hold->node.st_rdev;

	if (!S_ISCHR(hold->node.st_mode))
		return false;
	if (major(rdev) == search->dynamic_major) {
		hold->number = minor(rdev) + UVERBS_FIXED_MINORS;
		return true;
	}
	hold->number = minor(rdev) - UVERBS_BASE_MINOR;
	return major(rdev) == UVERBS_MAJOR && hold->number < UVERBS_FIXED_MINORS;
}

static bool is_event_file(const char *target)
{
	return !strcmp(target, "anon_inode:[infinibandevent]") ||
	       !strcmp(target, "anon_inode:[devx_async_cmd]") ||
	       !strcmp(target, "anon_inode:[devx_async_event]");
}

static void search_fds(struct search *search, pid_t tid)
{
	struct hold hold = { .pid = search->pid, .tid = tid };
	char path[64], target[64];
	ssize_t length;
	DIR *dir;

	snprintf(path, sizeof(path), "/proc/%d/fd", tid);
	dir = opendir(path);
	if (!dir) {
		note_failure(search);
		return;
	}
	while ((hold.fd = next_number(dir)) >= 0) {
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", tid, hold.fd);
		length = readlink(path, target, sizeof(target) - 1);
		if (length < 0) {
			note_failure(search);
			continue;
		}
		target[length] = '\0';
		if (is_event_file(target))
			hold.kind = HOLD_EVENTS;
		else if (target[0] == '/' && !stat_cached(path, &hold.node) &&
			 is_uverbs(search, &hold))
			hold.kind = HOLD_OPEN;
		else
			continue;
		append(search->holds, hold);
	}
	closedir(dir);
}

/* Only root may follow map_files, so other users go by the mapping's path. */
static bool is_uverbs_path(const struct search *search, const char *name,
			   struct hold *hold)
{
	const char *base = strstr(name, "/infiniband/uverbs");
	char path[PATH_MAX + 32];
	ino_t ino = hold->node.st_ino;

	if (strstr(name, " (deleted)"))
		return base && sscanf(base, "/infiniband/uverbs%u", &hold->number) == 1;
	if (!strstr(name, "uverbs") && strncmp(name, "/dev/", strlen("/dev/")))
		return false;
	snprintf(path, sizeof(path), "/proc/%d/root%s", hold->tid, name);
	return !stat_cached(path, &hold->node) && hold->node.st_ino == ino &&
	       is_uverbs(search, hold);
}

static void search_maps(struct search *search, pid_t tid)
{
	struct hold hold = { .kind = HOLD_MAPPED, .pid = search->pid, .tid = tid };
	FILE *file = open_proc(tid, "maps");
	struct stat mapped = {}, last = {};
	uint64_t start, end, ino;
	unsigned int major, minor;
	char path[80], *line = NULL;
	size_t size;
	int name;

	if (!file) {
		note_failure(search);
		return;
	}
	while (getline(&line, &size, file) > 0) {
		line[strcspn(line, "\n")] = '\0';
		if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %*s %x:%x %" SCNu64 " %n",
			   &start, &end, &major, &minor, &ino, &name) != 5)
			continue;
		mapped.st_dev = makedev(major, minor);
		mapped.st_ino = ino;
		if (!ino || same_node(&mapped, &last))
			continue;
		last = mapped;
		hold.node = mapped;
		snprintf(path, sizeof(path), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64,
			 tid, start, end);
		if (stat_cached(path, &hold.node) ?
			    is_uverbs_path(search, line + name, &hold) :
			    is_uverbs(search, &hold))
			append(search->holds, hold);
	}
	free(line);
	fclose(file);
}

/* Returns whether the thread can have files, unlike the kernel's and the dead. */
static bool inspect_thread(struct search *search, pid_t tid)
{
	char text[256], state, *fields;
	unsigned int flags;

	if (!read_proc(tid, "stat", text, sizeof(text))) {
		note_failure(search);
		return false;
	}
	fields = strrchr(text, ')');
	if (!fields || sscanf(fields, ") %c %*d %*d %*d %*d %*d %u", &state, &flags) != 2)
		return false;
	if (state == 'D' && read_proc(tid, "wchan", text, sizeof(text)) &&
	    strstr(text, "ib_uverbs_remove_one"))
		search->holds->waiters++;
	search->saw_kernel_thread |= !!(flags & PF_KTHREAD);
	return !(flags & PF_KTHREAD) && state != 'Z' && state != 'X';
}

/* The main thread may have ended, and another may have its own descriptors. */
static void search_process(struct search *search)
{
	pid_t tid, last = 0;
	char path[32];
	DIR *dir;

	snprintf(path, sizeof(path), "/proc/%d/task", search->pid);
	dir = opendir(path);
	if (!dir) {
		note_failure(search);
		return;
	}
	while ((tid = next_number(dir)) >= 0) {
		if (!inspect_thread(search, tid) || search->refused)
			continue;
		if (!last)
			search_maps(search, tid);
		if (!last || syscall(SYS_kcmp, last, tid, COMPARE_FD_TABLES, 0, 0))
			search_fds(search, tid);
		last = tid;
	}
	closedir(dir);
}

void find_holds(struct holds *holds)
{
	struct search search = { .holds = holds, .dynamic_major = read_dynamic_major() };
	DIR *dir = opendir("/proc");
	char self[16] = "";
	struct stat ns;

	if (!dir)
		err(1, "cannot read /proc");
	*holds = (struct holds){};
	/* What this process has inherited goes when it ends, so it is left out. */
	if (readlink("/proc/self", self, sizeof(self) - 1) < 0)
		self[0] = '\0';
	while ((search.pid = next_number(dir)) >= 0) {
		search.refused = false;
		if (search.pid != atoi(self))
			search_process(&search);
		holds->unreadable += search.refused;
	}
	closedir(dir);

	/* A /proc that shows the kernel's threads shows every process. */
	if (search.saw_kernel_thread)
		return;
	holds->hidepid = !stat("/proc/self/ns/pid", &ns) && ns.st_ino == INITIAL_PID_NS_INO;
	holds->pid_namespace = !holds->hidepid;
}
