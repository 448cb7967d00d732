// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a program gets its libraries and its provider from the build
 *   under test, whichever build compiled it
 */
#include <limits.h>

#include "helpers.h"

/* Requires that the library is mapped, and from this folder only. */
static void check_origin(const char *library, const char *folder)
{
	FILE *maps = T_CHECK(fopen("/proc/self/maps", "re"));
	char line[PATH_MAX + 128];
	int count = 0;

	while (fgets(line, sizeof(line), maps)) {
		if (!strstr(line, library))
			continue;
		if (strncmp(strchr(line, '/'), folder, strlen(folder)))
			T_FAIL("not from %s: %s", folder, line);
		count++;
	}
	fclose(maps);
	T_CHECK(count);
}

int main(void)
{
	struct t_device device = t_plug("rxe", 0);
	const char *path = T_CHECK(getenv("LD_LIBRARY_PATH"));
	char folder[PATH_MAX];

	t_require_guest();
	T_CHECK(realpath(path, folder));
	T_OK(ibv_close_device(t_open(device.name)));
	rdma_destroy_event_channel(T_CHECK(rdma_create_event_channel()));
	check_origin("/libibverbs.so", folder);
	check_origin("/librdmacm.so", folder);
	check_origin("/librxe-rdmav", folder);
	return 0;
}
