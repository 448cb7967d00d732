// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#define _GNU_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <netdb.h>
#include <signal.h>
#include <sys/mman.h>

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

struct rdma_addrinfo *resolve(const struct options *options, int flags)
{
	struct rdma_addrinfo hints = {
		.ai_flags = flags,
		.ai_port_space = RDMA_PS_TCP,
	};
	struct rdma_addrinfo *result;
	char port[16];
	int ret;

	snprintf(port, sizeof(port), "%u", options->port);
	ret = rdma_getaddrinfo(options->address, port, &hints, &result);
	if (ret)
		fail(ret == -1 ? "rdma_getaddrinfo" : gai_strerror(ret),
		     ret == -1 ? errno : 0);
	return result;
}

/* Two devices on one link may have one GUID, so the name comes first. */
struct ibv_context *open_device(const char *name, __be64 guid)
{
	struct ibv_device **list = ibv_get_device_list(NULL), *device = NULL;
	struct ibv_context *context;
	int i;

	CHECK(list);
	for (i = 0; list[i]; i++)
		if (!strcmp(ibv_get_device_name(list[i]), name) ||
		    (!device && guid && ibv_get_device_guid(list[i]) == guid))
			device = list[i];
	context = device ? ibv_open_device(device) : NULL;
	ibv_free_device_list(list);
	return context;
}

/* A worker and a new master take up the registration in the same way. */
void import_shared(const struct options *options, struct shared *shared)
{
	struct store *at;

	CHECK(pread(FD_STORE, &at, sizeof(at), 0) == sizeof(at));
	shared->store = mmap(at, store_size(options), PROT_READ | PROT_WRITE,
			     MAP_SHARED, FD_STORE, 0);
	CHECK(shared->store == at);

	shared->opened = open_device(options->device, at->guid);
	CHECK(shared->opened);
	/* This also destroys what killed workers have left. */
	shared->pd = ibv_import_pd(shared->opened, FD_COMMAND, at->pd_handle);
	CHECK(shared->pd);
	close(FD_COMMAND);
	shared->mr = ibv_import_mr(shared->pd, at->mr_handle);
	CHECK(shared->mr);
}

/* The last process to do this destroys the PD and its persistent MR. */
void release_shared(struct shared *shared)
{
	ibv_unimport_mr(shared->mr);
	CHECK_VERB(ibv_dealloc_pd(shared->pd));
	CHECK(!ibv_close_device(shared->opened));
	shared->pd = NULL;
}

/*
 * Runs a program with fds at FD_STORE and the numbers after it. The exec closes
 * every other descriptor, which could keep a port bound or a removal waiting.
 */
pid_t spawn(const char *path, char *argv[], const char *role, int *fds,
	    int count)
{
	pid_t pid = fork();
	sigset_t blocked;
	int i;

	CHECK(pid >= 0);
	if (pid)
		return pid;

	for (i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, FD_STORE + count);
	for (i = 0; i < count; i++)
		CHECK(dup2(fds[i], FD_STORE + i) >= 0);
	/* So that signalling every process of the server upgrades it once */
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	setenv(ROLE_VARIABLE, role, 1);
	execvp(path, argv);
	perror(path);
	_exit(EXIT_FAILURE);
}
