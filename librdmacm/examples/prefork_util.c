// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#include <dirent.h>
#include <netdb.h>

#include "prefork.h"

void fail(const char *what, int error)
{
	fprintf(stderr, "rdma_prefork: failed: %s%s%s\n", what,
		error ? ": " : "", error ? strerror(error) : "");
	exit(EXIT_FAILURE);
}

/* siw charges its pages as locked on older kernels. */
long pinned_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];
	long kib = 0;

	CHECK(status);
	while (fgets(line, sizeof(line), status))
		if (strstr(line, "VmPin:") || strstr(line, "VmLck:"))
			kib += atol(strchr(line, ':') + 1);
	fclose(status);
	return kib;
}

int open_fds(void)
{
	DIR *folder = opendir("/proc/self/fd");
	struct dirent *entry;
	int count = -1;

	CHECK(folder);
	while ((entry = readdir(folder)))
		count += entry->d_name[0] != '.';
	closedir(folder);
	return count;
}

struct rdma_addrinfo *resolve(const struct options *options,
			      unsigned int worker, int flags)
{
	struct rdma_addrinfo hints = {
		.ai_flags = flags,
		.ai_port_space = RDMA_PS_TCP,
	};
	struct rdma_addrinfo *result;
	char port[16];
	int ret;

	snprintf(port, sizeof(port), "%u", options->port + worker);
	ret = rdma_getaddrinfo(options->address, port, &hints, &result);
	if (ret)
		fail(ret == -1 ? "rdma_getaddrinfo" : gai_strerror(ret),
		     ret == -1 ? errno : 0);
	return result;
}
