// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the device monitor reports additions and removals, also those
 *   that wait for this process and where no uevent comes
 * Cases: rxe rxe-wait siw siw-wait efa-wait
 * Needs: series
 * Topic: removal
 */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <linux/netlink.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "cm.h"

#include "examples/ibv_create_device_monitor.h"

#define ADDED IBV_DEVICE_EVENT_ADDED
#define REMOVED IBV_DEVICE_EVENT_REMOVED

static struct ibv_device_monitor *monitor;
static struct t_device device;

static bool is_readable(int fd, int ms)
{
	return poll(&(struct pollfd){ fd, POLLIN }, 1, ms) == 1;
}

/* Reads as an event loop does, so that a missing wake-up is a failure. */
static struct ibv_device_event expect(enum ibv_device_event_type type)
{
	struct ibv_device_event event;

	for (;;) {
		T_CHECK(is_readable(monitor->fd, T_PATIENCE_MS));
		if (!ibv_get_device_event(monitor, &event))
			break;
		T_EQUAL(errno, EAGAIN);
	}
	T_EQUAL(event.event_type, type);
	T_OK(strcmp(event.name, device.name));
	return event;
}

static void expect_nothing(void)
{
	struct ibv_device_event event;

	T_ERRNO(ibv_get_device_event(monitor, &event), -1, EAGAIN);
}

static struct ibv_device_event start(void)
{
	monitor = T_CHECK(ibv_create_device_monitor());
	t_set_nonblocking(monitor->fd);
	T_CHECK(is_readable(monitor->fd, 0));
	return expect(ADDED);
}

static void remove_unused(void)
{
	t_unplug(&device);
	t_await_unplug(&device);
}

static void removal_and_return(void)
{
	struct t_usage before = t_usage();
	struct ibv_device_event added = start(), removed;
	struct ibv_context *context = t_open(device.name);

	T_EQUAL(added.guid, ibv_get_device_guid(context->device));
	T_EQUAL(added.index, ibv_get_device_index(context->device));
	expect_nothing();

	t_unplug(&device);
	removed = expect(REMOVED);
	T_EQUAL(removed.guid, added.guid);
	T_EQUAL(removed.index, added.index);
	T_OK(ibv_close_device(context));
	t_await_unplug(&device);
	expect_nothing();

	t_replug(&device);
	T_CHECK(expect(ADDED).index != added.index);
	T_OK(ibv_close_device(t_open(device.name)));
	T_OK(ibv_destroy_device_monitor(monitor));
	t_check_usage(before);
}

static void both_between_reads(void)
{
	start();
	remove_unused();
	t_replug(&device);
	expect(REMOVED);
	T_CHECK(is_readable(monitor->fd, 0));
	expect(ADDED);
	expect_nothing();
}

static void quiet_when_idle(void)
{
	int uevent = open("/sys/class/net/net0/uevent", O_WRONLY);

	start();
	T_EQUAL(write(uevent, "change", 6), 6);
	T_CHECK(!is_readable(monitor->fd, 600));
}

static void added_once_allowed(void)
{
	struct ibv_context *context = t_open(device.name);
	char node[128];

	snprintf(node, sizeof(node), "/dev/infiniband/%s",
		 context->device->dev_name);
	T_OK(ibv_close_device(context));
	T_OK(chmod(node, 0600));
	T_OK(seteuid(65534));
	monitor = T_CHECK(ibv_create_device_monitor());
	t_set_nonblocking(monitor->fd);
	expect_nothing();
	T_OK(seteuid(0));
	T_OK(chmod(node, 0666));
	T_OK(seteuid(65534));
	expect(ADDED);
	T_OK(seteuid(0));
}

static void stop_for_parent(void)
{
	T_OK(raise(SIGSTOP));
}

/* The child stops each time that it wants the device to change. */
static void change_device_for(void (*function)(void *), int changes)
{
	pid_t child = t_spawn(function, NULL);
	siginfo_t info;
	int i;

	for (i = 0; i < changes; i++) {
		T_OK(waitid(P_PID, child, &info, WSTOPPED | WEXITED));
		T_EQUAL(info.si_code, CLD_STOPPED);
		T_OK(kill(child, SIGCONT));
		if (i % 2)
			t_replug(&device);
		else
			remove_unused();
	}
	t_wait(child);
}

static void in_container(void *unused)
{
	struct sockaddr_nl group = { .nl_family = AF_NETLINK, .nl_groups = 1 };
	struct ibv_context *context;
	char text[1024];
	int uevents;

	T_OK(unshare(CLONE_NEWUSER | CLONE_NEWNET));
	uevents = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);
	T_OK(bind(uevents, (struct sockaddr *)&group, sizeof(group)));

	start();
	context = t_open(device.name);
	stop_for_parent();
	expect(REMOVED);
	T_OK(ibv_close_device(context));
	stop_for_parent();
	expect(ADDED);
	/* Only those of the namespace's own copy of the device have come. */
	while (recv(uevents, text, sizeof(text), MSG_DONTWAIT) > 0)
		T_CHECK(!strstr(text, "uverbs"));
	_exit(0);
}

static void no_uevents(void)
{
	/* Only a process with one thread can enter a user namespace. */
	if (!T_TSAN)
		change_device_for(in_container, 2);
}

static void in_jail(void *unused)
{
	start();
	T_OK(chroot("/dev/shm"));
	T_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 3, 3 }));
	expect_nothing();
	stop_for_parent();
	expect(REMOVED);
	_exit(0);
}

static void no_sysfs_and_no_descriptors(void)
{
	change_device_for(in_jail, 1);
}

static void destroy_inherited(void *unused)
{
	T_OK(ibv_destroy_device_monitor(monitor));
}

static void *read_event(void *unused)
{
	struct ibv_device_event event;

	ibv_get_device_event(monitor, &event);
	return NULL;
}

static void survives_fork_and_cancel(void)
{
	pthread_t reader;
	void *result;

	start();
	t_wait(t_spawn(destroy_inherited, NULL));
	T_OK(fcntl(monitor->fd, F_SETFL, 0));
	T_OK(pthread_create(&reader, NULL, read_event, NULL));
	T_OK(pthread_cancel(reader));
	T_OK(pthread_join(reader, &result));
	T_CHECK(result == PTHREAD_CANCELED);
	remove_unused();
	expect(REMOVED);
}

static void bad_calls(void)
{
	struct t_usage before = t_usage();
	struct ibv_device_event event;
	struct rlimit old, low;
	int free_fd = dup(0);

	T_ERRNO(ibv_get_device_event(NULL, &event), -1, EINVAL);
	T_EQUAL(ibv_destroy_device_monitor(NULL), EINVAL);

	close(free_fd);
	T_OK(getrlimit(RLIMIT_NOFILE, &old));
	low = old;
	for (low.rlim_cur = free_fd; low.rlim_cur < free_fd + 3; low.rlim_cur++) {
		T_OK(setrlimit(RLIMIT_NOFILE, &low));
		T_ERRNO(ibv_create_device_monitor(), NULL, EMFILE);
	}
	T_OK(setrlimit(RLIMIT_NOFILE, &old));
	t_check_usage(before);
}

static int use_twice(struct ibv_context *context)
{
	static int uses;

	if (++uses == 1)
		stop_for_parent();
	return uses == 2;
}

static void follow(void *unused)
{
	T_OK(follow_device(start().guid, use_twice));
}

static void example(void)
{
	pid_t child = t_spawn(follow, NULL);
	siginfo_t info;

	T_OK(waitid(P_PID, child, &info, WSTOPPED | WEXITED));
	T_OK(kill(child, SIGCONT));
	remove_unused();
	/* It returns under another name, which the example's process never saw. */
	T_OK(kill(child, SIGSTOP));
	t_replug(&device);
	t_rename(device.name, "renamed");
	T_OK(kill(child, SIGCONT));
	t_wait(child);
	t_rename("renamed", device.name);
}

static void rename_gives_no_event(void)
{
	struct ibv_device_event added = start();

	t_rename(device.name, "renamed");
	expect_nothing();
	t_rename("renamed", device.name);
	remove_unused();
	T_EQUAL(expect(REMOVED).index, added.index);
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(removal_and_return),
		T_PART(both_between_reads),
		T_PART(quiet_when_idle),
		T_PART(added_once_allowed),
		T_PART(bad_calls),
		T_PART(no_uevents),
		T_PART(example),
		T_PART(rename_gives_no_event),
		T_PART(no_sysfs_and_no_descriptors),
		T_PART(survives_fork_and_cancel),
		{},
	};

	t_require_guest();
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
