// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The device monitor; see ibv_create_device_monitor(3).
 *
 * Events come from comparing the entries of class/infiniband_verbs in sysfs
 * with those seen before. An entry goes before the kernel waits for the
 * device's users, which RDMA netlink's event does not. A device that returns
 * may get its old entry's name, but never its inode number.
 *
 * A uevent, or a timer where there are none, only says when to compare.
 */
#include <config.h>

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include <ccan/array_size.h>
#include <ccan/minmax.h>
#include <util/util.h>

#include "ibverbs.h"
#include "monitor.h"

#define INTERVAL_MS 250
/* How often to look for a device whose node we may open, before giving up */
#define LIST_TRIES 32

/* From the kernel; older headers lack them */
#define GET_OWNING_USER_NS _IO(0xb7, 0x1)
#define INITIAL_USER_NS_INO 0xeffffffdU
#define KERNEL_UEVENT_GROUP 1

/* The part of a uevent that holds DEVNAME, counted from its end */
#define UEVENT_TAIL 120

enum entry_state {
	/* The device cannot be opened yet. */
	ENTRY_UNUSABLE,
	ENTRY_USABLE,
	/* The program has read ADDED. */
	ENTRY_ANNOUNCED,
};

struct entry {
	struct list_node node;
	char uverbs[NAME_MAX + 1];
	ino_t ino;
	enum entry_state state;
	bool removed;
	unsigned int tries;
	struct ibv_device_event event;
};

struct monitor {
	/* Its fd is an epoll instance that holds uevent_fd and timer_fd. */
	struct ibv_device_monitor ibv;
	/* -1 if no uevents would come */
	int uevent_fd;
	int timer_fd;
	bool removals_only;
	/* Guards the rest. Nobody waits for an event while holding it. */
	pthread_mutex_t lock;
	/* Kept open, so that removals show after chroot() and at RLIMIT_NOFILE */
	DIR *class_dir;
	/* Oldest first, which puts a device's REMOVED before its next ADDED */
	struct list_head entries;
	int retry_ms;
};

/* A daemon may dup2() onto a standard descriptor that it closed earlier. */
static int above_stdio(int fd)
{
	int moved;

	if (fd < 0 || fd > STDERR_FILENO)
		return fd;
	moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	close(fd);
	return moved;
}

/* The kernel sends them to the network namespaces of the initial user one. */
static bool uevents_come(void)
{
	int net, owner;
	struct stat st;
	bool initial;

	net = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
	if (net < 0)
		return false;
	owner = ioctl(net, GET_OWNING_USER_NS);
	close(net);
	if (owner < 0)
		return false;
	initial = !fstat(owner, &st) && st.st_ino == INITIAL_USER_NS_INO;
	close(owner);
	return initial;
}

/* Passes uevents with "verb" in their tail, so that others wake nobody. */
static void filter_uevents(int fd)
{
	struct sock_filter code[3 + 2 * (UEVENT_TAIL - 3) + 2] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_LEN, 0),
		BPF_STMT(BPF_ALU | BPF_SUB | BPF_K, UEVENT_TAIL),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
	};
	struct sock_fprog program = { ARRAY_SIZE(code), code };
	const uint32_t verb = 'v' << 24 | 'e' << 16 | 'r' << 8 | 'b';
	unsigned int pass = ARRAY_SIZE(code) - 1, at = 3, offset;

	for (offset = 0; offset < UEVENT_TAIL - 3; offset++, at += 2) {
		code[at] = (struct sock_filter)
			BPF_STMT(BPF_LD | BPF_W | BPF_IND, offset);
		code[at + 1] = (struct sock_filter)
			BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, verb, pass - at - 2, 0);
	}
	code[at] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 0);
	code[pass] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, 1);
	setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

static int open_uevents(void)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK,
				       .nl_groups = KERNEL_UEVENT_GROUP };
	int fd;

	if (!uevents_come())
		return -1;
	fd = above_stdio(socket(AF_NETLINK,
				SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
				NETLINK_KOBJECT_UEVENT));
	if (fd < 0)
		return -1;
	filter_uevents(fd);
	if (!bind(fd, (struct sockaddr *)&address, sizeof(address)))
		return fd;
	close(fd);
	return -1;
}

/* Returns 0 also if ib_uverbs is not loaded, and leaves class_dir NULL then. */
static int open_class(struct monitor *monitor)
{
	char path[IBV_SYSFS_PATH_MAX];
	int fd;

	if (!check_snprintf(path, sizeof(path), "%s/class/infiniband_verbs",
			    ibv_get_sysfs_path()))
		return ENAMETOOLONG;
	fd = above_stdio(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
	if (fd < 0)
		return errno == ENOENT ? 0 : errno;
	monitor->class_dir = fdopendir(fd);
	if (monitor->class_dir)
		return 0;
	close(fd);
	return ENOMEM;
}

static bool is_missing(struct monitor *monitor, const char *name,
		       struct stat *st)
{
	return fstatat(dirfd(monitor->class_dir), name, st,
		       AT_SYMLINK_NOFOLLOW) && errno == ENOENT;
}

static bool is_removed(struct monitor *monitor, struct entry *entry)
{
	struct stat st = { .st_ino = entry->ino };

	return is_missing(monitor, entry->uverbs, &st) ||
	       st.st_ino != entry->ino;
}

static void free_entry(struct entry *entry)
{
	list_del(&entry->node);
	free(entry);
}

static void find_removals(struct monitor *monitor)
{
	struct entry *entry, *next;
	struct stat st;
	bool unloaded;

	if (!monitor->class_dir)
		return;
	/* If ib_uverbs is loaded again, it makes another directory. */
	unloaded = is_missing(monitor, "abi_version", &st);

	list_for_each_safe(&monitor->entries, entry, next, node) {
		if (entry->removed || !(unloaded || is_removed(monitor, entry)))
			continue;
		entry->removed = true;
		if (entry->state == ENTRY_UNUSABLE)
			free_entry(entry);
	}
	if (unloaded) {
		closedir(monitor->class_dir);
		monitor->class_dir = NULL;
	}
}

static int add_entry(struct monitor *monitor, const char *uverbs)
{
	struct entry *entry;
	struct stat st;

	list_for_each(&monitor->entries, entry, node)
		if (!entry->removed && !strcmp(entry->uverbs, uverbs))
			return 0;
	if (fstatat(dirfd(monitor->class_dir), uverbs, &st, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? 0 : errno;

	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return ENOMEM;
	strcpy(entry->uverbs, uverbs);
	entry->ino = st.st_ino;
	if (monitor->removals_only)
		entry->state = ENTRY_ANNOUNCED;
	list_add_tail(&monitor->entries, &entry->node);
	monitor->retry_ms = 1;
	return 0;
}

static int find_entries(struct monitor *monitor)
{
	struct dirent *dent;
	int ret = 0;

	if (!monitor->class_dir)
		ret = open_class(monitor);
	if (!monitor->class_dir)
		return ret;

	rewinddir(monitor->class_dir);
	while (!ret && (dent = readdir(monitor->class_dir)))
		if (!strncmp(dent->d_name, "uverbs", strlen("uverbs")))
			ret = add_entry(monitor, dent->d_name);
	return ret;
}

static bool may_open(const char *uverbs)
{
	char path[IBV_SYSFS_PATH_MAX];

	return check_snprintf(path, sizeof(path), RDMA_CDEV_DIR "/%s", uverbs) &&
	       !faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS);
}

static void describe(struct entry *entry, struct ibv_device **list)
{
	for (; *list; list++) {
		if (strcmp((*list)->dev_name, entry->uverbs))
			continue;
		strcpy(entry->event.name, (*list)->name);
		entry->event.guid = ibv_get_device_guid(*list);
		entry->event.index = ibv_get_device_index(*list);
		entry->state = ENTRY_USABLE;
	}
}

/*
 * The uevent comes before the kernel lists the device, and before udev or a
 * container's manager grants the node. Returns whether to try again later.
 */
static bool find_usable(struct monitor *monitor)
{
	struct ibv_device **list = NULL;
	struct entry *entry;
	bool again = false;

	list_for_each(&monitor->entries, entry, node) {
		/* Give up in the end: a device with no provider is never listed. */
		if (entry->state != ENTRY_UNUSABLE || entry->tries == LIST_TRIES)
			continue;
		if (may_open(entry->uverbs)) {
			if (!list)
				list = ibv_get_device_list(NULL);
			if (list && !is_removed(monitor, entry)) {
				entry->tries++;
				describe(entry, list);
			}
		}
		again |= entry->state == ENTRY_UNUSABLE;
	}
	if (list)
		ibv_free_device_list(list);
	return again;
}

static struct entry *first_unread(struct monitor *monitor)
{
	struct entry *entry;

	list_for_each(&monitor->entries, entry, node)
		if (entry->state == ENTRY_USABLE || entry->removed)
			return entry;
	return NULL;
}

/* Returns the milliseconds until the next scan is due, or 0 for never. */
static int scan(struct monitor *monitor)
{
	bool again;
	char byte;

	while (monitor->uevent_fd >= 0 &&
	       (recv(monitor->uevent_fd, &byte, 1, 0) >= 0 || errno == ENOBUFS))
		;
	find_removals(monitor);
	again = find_entries(monitor);
	again |= find_usable(monitor);
	if (!again)
		return monitor->uevent_fd < 0 ? INTERVAL_MS : 0;
	monitor->retry_ms = min(2 * monitor->retry_ms, INTERVAL_MS);
	return monitor->retry_ms;
}

/* An expired timer also keeps the monitor readable while events are unread. */
static void set_timer(struct monitor *monitor, int delay_ms)
{
	struct pollfd timer = { .fd = monitor->timer_fd, .events = POLLIN };
	struct itimerspec when = {};
	bool now = first_unread(monitor);

	when.it_value.tv_nsec = now ? 1 : delay_ms * 1000000L;
	if (timerfd_settime(timer.fd, 0, &when, NULL))
		return;
	while (now && poll(&timer, 1, INTERVAL_MS) < 0 && errno == EINTR)
		;
}

static bool take_event(struct monitor *monitor, struct ibv_device_event *event)
{
	struct entry *entry;
	int delay_ms, cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&monitor->lock);
	delay_ms = scan(monitor);
	entry = first_unread(monitor);
	if (entry)
		*event = entry->event;
	if (entry && entry->state == ENTRY_USABLE) {
		event->event_type = IBV_DEVICE_EVENT_ADDED;
		entry->state = ENTRY_ANNOUNCED;
	} else if (entry) {
		event->event_type = IBV_DEVICE_EVENT_REMOVED;
		free_entry(entry);
	}
	set_timer(monitor, delay_ms);
	pthread_mutex_unlock(&monitor->lock);
	pthread_setcancelstate(cancel, NULL);
	return entry;
}

int ibv_get_device_event(struct ibv_device_monitor *ibv_monitor,
			 struct ibv_device_event *event)
{
	struct pollfd wake = { .events = POLLIN };
	int flags;

	if (!ibv_monitor || !event) {
		errno = EINVAL;
		return -1;
	}
	wake.fd = ibv_monitor->fd;
	while (!take_event(container_of(ibv_monitor, struct monitor, ibv),
			   event)) {
		flags = fcntl(wake.fd, F_GETFL);
		if (flags < 0)
			return -1;
		if (flags & O_NONBLOCK) {
			errno = EAGAIN;
			return -1;
		}
		if (poll(&wake, 1, -1) < 0)
			return -1;
	}
	return 0;
}

static int wake_on(struct monitor *monitor, int fd)
{
	struct epoll_event event = { .events = EPOLLIN };

	return epoll_ctl(monitor->ibv.fd, EPOLL_CTL_ADD, fd, &event);
}

static int start(struct monitor *monitor)
{
	int ret;

	monitor->ibv.fd = above_stdio(epoll_create1(EPOLL_CLOEXEC));
	if (monitor->ibv.fd < 0)
		return errno;
	monitor->timer_fd =
		above_stdio(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC));
	if (monitor->timer_fd < 0 || wake_on(monitor, monitor->timer_fd))
		return errno;
	ret = open_class(monitor);
	if (ret)
		return ret;
	monitor->uevent_fd = open_uevents();
	if (monitor->uevent_fd >= 0 && wake_on(monitor, monitor->uevent_fd))
		return errno;
	set_timer(monitor, scan(monitor));
	return 0;
}

static struct ibv_device_monitor *create_monitor(bool removals_only)
{
	struct monitor *monitor = malloc(sizeof(*monitor));
	int ret, cancel;

	if (!monitor)
		return NULL;
	*monitor = (struct monitor){
		.ibv.fd = -1,
		.uevent_fd = -1,
		.timer_fd = -1,
		.removals_only = removals_only,
		.retry_ms = 1,
	};
	pthread_mutex_init(&monitor->lock, NULL);
	list_head_init(&monitor->entries);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	ret = start(monitor);
	pthread_setcancelstate(cancel, NULL);
	if (!ret)
		return &monitor->ibv;
	ibv_destroy_device_monitor(&monitor->ibv);
	errno = ret;
	return NULL;
}

struct ibv_device_monitor *ibv_create_device_monitor(void)
{
	return create_monitor(false);
}

struct ibv_device_monitor *verbs_create_removal_monitor(void)
{
	return create_monitor(true);
}

/* This only closes, so that a forked child leaves its parent's monitor alone. */
int ibv_destroy_device_monitor(struct ibv_device_monitor *ibv_monitor)
{
	struct entry *entry, *next;
	struct monitor *monitor;
	int cancel;

	if (!ibv_monitor)
		return EINVAL;
	monitor = container_of(ibv_monitor, struct monitor, ibv);

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	if (ibv_monitor->fd >= 0)
		close(ibv_monitor->fd);
	if (monitor->timer_fd >= 0)
		close(monitor->timer_fd);
	if (monitor->uevent_fd >= 0)
		close(monitor->uevent_fd);
	if (monitor->class_dir)
		closedir(monitor->class_dir);
	pthread_setcancelstate(cancel, NULL);

	list_for_each_safe(&monitor->entries, entry, next, node)
		free_entry(entry);
	pthread_mutex_destroy(&monitor->lock);
	free(monitor);
	return 0;
}
