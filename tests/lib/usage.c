// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* What the process holds, for finding leaks. */
#include <dirent.h>
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

#include "helpers.h"

struct t_usage t_usage(void)
{
	struct t_usage usage = {};
	char line[512];
	FILE *maps;
	DIR *fds;

	fds = T_CHECK(opendir("/proc/self/fd"));
	while (readdir(fds))
		usage.fds++;
	closedir(fds);

	maps = T_CHECK(fopen("/proc/self/maps", "re"));
	while (fgets(line, sizeof(line), maps))
		usage.device_mappings += !!strstr(line, "/dev/infiniband/");
	fclose(maps);
	return usage;
}

void t_check_usage(struct t_usage before)
{
	struct t_usage after = t_usage();

	T_EQUAL(after.fds, before.fds);
	T_EQUAL(after.device_mappings, before.device_mappings);
#ifdef __SANITIZE_ADDRESS__
	T_OK(__lsan_do_recoverable_leak_check());
#endif
}

long t_pinned_kib(void)
{
	FILE *status = T_CHECK(fopen("/proc/self/status", "re"));
	char line[256];
	long total = 0;

	while (fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmPin:", 6) || !strncmp(line, "VmLck:", 6))
			total += atol(line + 6);
	fclose(status);
	return total;
}
