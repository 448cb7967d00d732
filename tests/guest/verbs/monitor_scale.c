// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the monitor's calls into sysfs grow no faster than its events
 * Needs: series
 * Topic: removal
 */
#include <sys/stat.h>
#include <sys/syscall.h>

#include "cm.h"
#include "standin.h"

#define DEVICES 32
#define CALLS_PER_EVENT 4

static int calls;

int fstatat(int dir, const char *path, struct stat *st, int flags)
{
	calls++;
#ifdef SYS_newfstatat
	return syscall(SYS_newfstatat, dir, path, st, flags);
#else
	return syscall(SYS_fstatat64, dir, path, st, flags);
#endif
}

static void control(const char *verb, int number)
{
	char line[64];

	snprintf(line, sizeof(line), "%s many%d", verb, number);
	t_standin_control(line);
}

static void expect(struct ibv_device_monitor *monitor, enum ibv_device_event_type type)
{
	struct ibv_device_event event;

	T_OK(ibv_get_device_event(monitor, &event));
	T_EQUAL(event.event_type, type);
}

int main(void)
{
	struct ibv_device_monitor *monitor;
	int i;

	for (i = 0; i < DEVICES; i++)
		control("plug efa", i);
	monitor = T_CHECK(ibv_create_device_monitor());
	for (i = 0; i < DEVICES; i++)
		expect(monitor, IBV_DEVICE_EVENT_ADDED);
	for (i = 0; i < DEVICES; i++) {
		control("unplug", i);
		expect(monitor, IBV_DEVICE_EVENT_REMOVED);
	}
	printf("%d calls\n", calls);
	T_CHECK(calls > 0 && calls <= 2 * DEVICES * CALLS_PER_EVENT);
	return ibv_destroy_device_monitor(monitor);
}
