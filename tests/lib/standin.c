// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Talking to tests/kmod/standin. */
#include <fcntl.h>
#include <spawn.h>

#include "standin.h"

#define CONTROL "/proc/standin"
#define DOORBELL_STAMP (0x57a9d1ULL << 32)

static int open_control(int flags)
{
	t_load_module("standin");
	return open(CONTROL, flags | O_CLOEXEC);
}

void t_standin_control(const char *line)
{
	int fd = open_control(O_WRONLY);

	if (write(fd, line, strlen(line)) < 0)
		T_FAIL("%s: %s", line, strerror(errno));
	close(fd);
}

/* Being spawned, the process keeps none of our fds open. */
static pid_t spawn_control(const char *line)
{
	const char *argv[] = { "sh", "-c", "echo $0 >" CONTROL, line, NULL };
	posix_spawn_file_actions_t actions;
	pid_t child;

	T_OK(posix_spawn_file_actions_init(&actions));
	T_OK(posix_spawn_file_actions_addclosefrom_np(&actions, 3));
	T_OK(posix_spawnp(&child, argv[0], &actions, NULL, (char **)argv, environ));
	posix_spawn_file_actions_destroy(&actions);
	return child;
}

pid_t t_standin_link(const char *verb, const struct t_device *device)
{
	int length = strlen(device->driver) - (device->waits ? strlen("-wait") : 0);
	char line[80];

	if (!strcmp(verb, "add")) {
		snprintf(line, sizeof(line), "plug %.*s %s", length,
			 device->driver, device->name);
	} else {
		snprintf(line, sizeof(line), "unplug %s", device->name);
		if (device->waits)
			return spawn_control(line);
	}
	t_standin_control(line);
	return 0;
}

int t_count_in(FILE *counts, const char *kind)
{
	char name[16];
	int count;

	do {
		T_EQUAL(fscanf(counts, "%15s %d", name, &count), 2);
	} while (strcmp(name, kind));
	fclose(counts);
	return count;
}

int t_standin_count(const char *kind)
{
	return t_count_in(T_CHECK(fdopen(open_control(O_RDONLY), "r")), kind);
}

int t_standin_doorbells(int context)
{
	FILE *maps = T_CHECK(fopen("/proc/self/maps", "re"));
	unsigned long start, end;
	char line[512];
	int count = 0;

	while (fgets(line, sizeof(line), maps))
		if (strstr(line, "/dev/infiniband/") &&
		    sscanf(line, "%lx-%lx", &start, &end) == 2)
			count += ((uint64_t *)end)[-1] == (DOORBELL_STAMP | context);
	fclose(maps);
	return count;
}

struct ibv_context *t_join_wrongly(struct ibv_context *creator)
{
	struct ibv_context *context = t_open(creator->device->name);

	T_CHECK(dup2(creator->cmd_fd, context->cmd_fd) >= 0);
	T_CHECK(dup2(creator->async_fd, context->async_fd) >= 0);
	return context;
}

void t_standin_raise(const char *kind, int event)
{
	char line[32];

	snprintf(line, sizeof(line), "raise %s %d", kind, event);
	t_standin_control(line);
}
