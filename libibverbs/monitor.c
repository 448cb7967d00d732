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
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include <ccan/array_size.h>
#include <ccan/minmax.h>
#include <util/cl_qmap.h>
#include <util/util.h>

#include "ibverbs.h"
#include "monitor.h"
#include "own_fd.h"

#define PREFIX "uverbs"
#define INTERVAL_MS 250
/* How often to look for a device whose node we may open, before giving up */
#define LIST_TRIES 32

/* From the kernel; older headers lack them */
#define GET_OWNING_USER_NS _IO(0xb7, 0x1)
#define INITIAL_USER_NS_INO 0xeffffffdU
#define KERNEL_UEVENT_GROUP 1

/* The part of a uevent that holds DEVNAME, counted from its end */
#define UEVENT_TAIL 120

/* One of class/infiniband_verbs */
struct entry {
	/* In monitor->present, by its number, until it is removed */
	cl_map_item_t item;
	/* In monitor->unread while its event is */
	struct list_node node;
	char uverbs[IBV_SYSFS_NAME_MAX];
	ino_t ino;
	/* Whether its ADDED event has been queued */
	bool announced;
	/* Whether this scan's readdir() gave it */
	bool seen;
	/* How many device lists have lacked it */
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
	cl_qmap_t present;
	/* Only a scan adds to it, and only when it is empty. */
	struct list_head unread;
	/* When the next scan is due; 0 if only after a uevent */
	int delay_ms;
	int retry_ms;
};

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

static struct entry *entry_of(struct monitor *monitor, cl_map_item_t *item)
{
	return item == cl_qmap_end(&monitor->present) ?
		       NULL : container_of(item, struct entry, item);
}

static struct entry *next_entry(struct monitor *monitor, struct entry *entry)
{
	return entry_of(monitor, entry ? cl_qmap_next(&entry->item) :
					 cl_qmap_head(&monitor->present));
}

static unsigned long number_of(const char *uverbs)
{
	return strtoul(uverbs + strlen(PREFIX), NULL, 10);
}

static struct entry *find_entry(struct monitor *monitor, const char *uverbs)
{
	return entry_of(monitor,
			cl_qmap_get(&monitor->present, number_of(uverbs)));
}

static void queue_event(struct monitor *monitor, struct entry *entry,
			enum ibv_device_event_type type)
{
	entry->event.event_type = type;
	entry->announced = true;
	list_add_tail(&monitor->unread, &entry->node);
}

static void remove_entry(struct monitor *monitor, struct entry *entry)
{
	cl_qmap_remove_item(&monitor->present, &entry->item);
	if (entry->announced)
		queue_event(monitor, entry, IBV_DEVICE_EVENT_REMOVED);
	else
		free(entry);
}

static int note_entry(struct monitor *monitor, const struct dirent *dent)
{
	struct entry *entry = find_entry(monitor, dent->d_name);

	if (entry && entry->ino == dent->d_ino) {
		entry->seen = true;
		return 0;
	}
	if (entry)
		remove_entry(monitor, entry);

	entry = calloc(1, sizeof(*entry));
	if (!entry)
		return ENOMEM;
	memcpy(entry->uverbs, dent->d_name,
	       strnlen(dent->d_name, sizeof(entry->uverbs) - 1));
	entry->ino = dent->d_ino;
	entry->announced = monitor->removals_only;
	entry->seen = true;
	cl_qmap_insert(&monitor->present, number_of(entry->uverbs), &entry->item);
	monitor->retry_ms = 1;
	return 0;
}

/* Brings monitor->present up to date. After an error, call it again later. */
static int read_class(struct monitor *monitor)
{
	struct entry *entry, *next;
	struct dirent *dent;
	struct stat st;
	int ret = 0;

	/* If ib_uverbs is loaded again, it makes another directory. */
	if (monitor->class_dir && is_missing(monitor, "abi_version", &st)) {
		closedir(monitor->class_dir);
		monitor->class_dir = NULL;
	}
	if (!monitor->class_dir)
		ret = open_class(monitor);
	if (monitor->class_dir) {
		rewinddir(monitor->class_dir);
		while ((dent = readdir(monitor->class_dir)))
			if (!strncmp(dent->d_name, PREFIX, strlen(PREFIX)))
				ret = note_entry(monitor, dent) ?: ret;
	}

	/* readdir() can skip a live entry while its neighbour is removed. */
	for (entry = next_entry(monitor, NULL); entry; entry = next) {
		next = next_entry(monitor, entry);
		if (entry->seen)
			entry->seen = false;
		else if (!monitor->class_dir || is_removed(monitor, entry))
			remove_entry(monitor, entry);
	}
	return ret;
}

/* Give up in the end: a device with no provider is never listed. */
static bool is_awaited(const struct entry *entry)
{
	return !entry->announced && entry->tries < LIST_TRIES;
}

/* ibv_open_device() would wait five seconds for a node that it cannot open. */
static bool may_open(const char *uverbs)
{
	char path[IBV_SYSFS_PATH_MAX];
	int fd;

	if (!check_snprintf(path, sizeof(path), RDMA_CDEV_DIR "/%s", uverbs))
		return false;
	fd = open(path, O_RDWR | O_CLOEXEC);
	return fd >= 0 && !close(fd);
}

/* mlx5 is listed before its probe has ended, and gives no context until then. */
static void try_device(struct monitor *monitor, struct ibv_device *device)
{
	struct entry *entry = find_entry(monitor, device->dev_name);
	struct ibv_context *context;

	if (!entry || entry->announced)
		return;
	entry->tries = 0;
	context = may_open(entry->uverbs) ? ibv_open_device(device) : NULL;
	if (!context)
		return;
	ibv_close_device(context);
	/* The list may have a later device that took this one's number. */
	if (is_removed(monitor, entry))
		return;
	strcpy(entry->event.name, device->name);
	entry->event.guid = ibv_get_device_guid(device);
	entry->event.index = ibv_get_device_index(device);
	queue_event(monitor, entry, IBV_DEVICE_EVENT_ADDED);
}

/*
 * The uevent comes before the kernel lists the device, and before udev or a
 * container's manager grants the node. Returns whether to try again later.
 */
static bool find_usable(struct monitor *monitor)
{
	struct ibv_device **list = NULL;
	struct entry *entry = NULL;
	int i;

	while ((entry = next_entry(monitor, entry))) {
		if (!is_awaited(entry) || !may_open(entry->uverbs))
			continue;
		list = list ?: ibv_get_device_list(NULL);
		if (!list)
			return true;
		/* try_device() takes this back if the list has the device. */
		entry->tries++;
	}
	for (i = 0; list && list[i]; i++)
		try_device(monitor, list[i]);
	if (list)
		ibv_free_device_list(list);

	while ((entry = next_entry(monitor, entry)))
		if (is_awaited(entry))
			return true;
	return false;
}

static void scan(struct monitor *monitor)
{
	bool again;
	char byte;

	while (monitor->uevent_fd >= 0 &&
	       (recv(monitor->uevent_fd, &byte, 1, 0) >= 0 || errno == ENOBUFS))
		;
	again = read_class(monitor);
	again |= find_usable(monitor);
	monitor->delay_ms = monitor->uevent_fd < 0 ? INTERVAL_MS : 0;
	if (again) {
		monitor->retry_ms = min(2 * monitor->retry_ms, INTERVAL_MS);
		monitor->delay_ms = monitor->retry_ms;
	}
}

/* An expired timer also keeps the monitor readable while events are unread. */
static void set_timer(struct monitor *monitor)
{
	struct pollfd timer = { .fd = monitor->timer_fd, .events = POLLIN };
	struct itimerspec when = {};
	bool now = !list_empty(&monitor->unread);

	when.it_value.tv_nsec = now ? 1 : monitor->delay_ms * 1000000L;
	if (timerfd_settime(timer.fd, 0, &when, NULL))
		return;
	while (now && poll(&timer, 1, INTERVAL_MS) < 0 && errno == EINTR)
		;
}

static bool take_event(struct monitor *monitor, struct ibv_device_event *event)
{
	struct entry *entry;
	bool found;
	int cancel;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
	pthread_mutex_lock(&monitor->lock);
	if (list_empty(&monitor->unread))
		scan(monitor);
	entry = list_pop(&monitor->unread, struct entry, node);
	found = entry;
	if (found) {
		*event = entry->event;
		if (event->event_type == IBV_DEVICE_EVENT_REMOVED)
			free(entry);
	}
	set_timer(monitor);
	pthread_mutex_unlock(&monitor->lock);
	pthread_setcancelstate(cancel, NULL);
	return found;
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

	/* librspreload's epoll_create1() would take rsocket's lock inside cma.c's. */
	monitor->ibv.fd = above_stdio(syscall(SYS_epoll_create1, EPOLL_CLOEXEC));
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
	scan(monitor);
	set_timer(monitor);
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
	cl_qmap_init(&monitor->present);
	list_head_init(&monitor->unread);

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
	struct monitor *monitor;
	struct entry *entry;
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

	while ((entry = list_pop(&monitor->unread, struct entry, node)))
		if (entry->event.event_type == IBV_DEVICE_EVENT_REMOVED)
			free(entry);
	while ((entry = next_entry(monitor, NULL))) {
		cl_qmap_remove_item(&monitor->present, &entry->item);
		free(entry);
	}
	pthread_mutex_destroy(&monitor->lock);
	free(monitor);
	return 0;
}
