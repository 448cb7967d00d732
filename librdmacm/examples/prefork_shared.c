// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The memory, the PD and the MR that the master makes and the others import.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "prefork.h"

/* Far from where a new process has anything, so that each can map it there */
#define STORE_ADDRESS ((void *)(1UL << (sizeof(long) == 8 ? 45 : 30)))

/* Returns the memory's descriptor. */
int create_store(const struct options *options, struct shared *shared)
{
	/* glibc has memfd_create() only since 2.27. */
	int fd = syscall(__NR_memfd_create, "rdma_prefork", 0);
	size_t i, size = store_size(options);

	CHECK(fd >= 0 && !fcntl(fd, F_SETFD, FD_CLOEXEC) && !ftruncate(fd, size));
	shared->store = mmap(STORE_ADDRESS, size, PROT_READ | PROT_WRITE,
			     MAP_SHARED, fd, 0);
	CHECK(shared->store != MAP_FAILED);
	shared->store->address = shared->store;
	for (i = 0; i < options->size / sizeof(uint64_t); i++)
		shared->store->data[i] = word_at(i);
	return fd;
}

/*
 * Opens the device with this name, or else the one with this index. Returns 0,
 * ESRCH if there is neither, or another errno.
 */
static int open_device(struct shared *shared, const char *name, int index)
{
	struct ibv_device **list = ibv_get_device_list(NULL), *device = NULL;
	int i, error = ESRCH;

	if (!list)
		return errno;
	for (i = 0; list[i]; i++)
		if ((name && !strcmp(ibv_get_device_name(list[i]), name)) ||
		    (!device && index >= 0 && ibv_get_device_index(list[i]) == index))
			device = list[i];
	if (device) {
		shared->opened = ibv_open_device(device);
		error = shared->opened ? 0 : errno;
	}
	ibv_free_device_list(list);
	return error;
}

/* Opens the device that the user named, or else the one with this index. */
int open_wanted_device(const struct options *options, struct shared *shared,
		       int index)
{
	int error = open_device(shared, options->device, index);

	if (error)
		return error;
	if (!ibv_is_pd_import_supported(shared->opened))
		fail("this device's PDs cannot be imported", 0);
	shared->store->guid = ibv_get_device_guid(shared->opened->device);
	shared->store->device_index = ibv_get_device_index(shared->opened->device);
	return 0;
}

/* Returns 0 or an errno. Either way, release_shared() undoes it. */
int register_store(const struct options *options, struct shared *shared)
{
	int error;

	shared->pd = ibv_alloc_pd(shared->opened);
	if (!shared->pd)
		return errno;
	shared->mr = ibv_reg_mr(shared->pd, shared->store, store_size(options),
				IBV_ACCESS_LOCAL_WRITE);
	if (!shared->mr)
		return errno;
	/* So that it outlives this master */
	error = ibv_persist_mr(shared->mr);
	if (error) {
		ibv_dereg_mr(shared->mr);
		shared->mr = NULL;
		return error;
	}
	shared->store->pd_handle = shared->pd->handle;
	shared->store->mr_handle = shared->mr->handle;
	return 0;
}

/* A worker and a new master take up the registration in the same way. */
void import_shared(const struct options *options, struct shared *shared)
{
	struct store *at;

	CHECK(pread(FD_STORE, &at, sizeof(at), 0) == sizeof(at));
	shared->store = mmap(at, store_size(options), PROT_READ | PROT_WRITE,
			     MAP_SHARED, FD_STORE, 0);
	CHECK(shared->store == at);

	/* Old kernels have no index, and no renames either. */
	CHECK_VERB(open_device(shared, at->device_index < 0 ? options->device : NULL,
			       at->device_index));
	shared->pd = ibv_import_pd(shared->opened, FD_COMMAND, at->pd_handle);
	CHECK(shared->pd);
	close(FD_COMMAND);
	shared->mr = ibv_import_mr(shared->pd, at->mr_handle);
	CHECK(shared->mr);
}

/*
 * The last process to do this destroys the PD and its persistent MR. A device
 * that is being reset may refuse; the kernel then frees them at the close.
 */
void release_shared(struct shared *shared)
{
	if (shared->mr)
		ibv_unimport_mr(shared->mr);
	if (shared->pd && ibv_dealloc_pd(shared->pd))
		perror("rdma_prefork: ibv_dealloc_pd");
	if (shared->opened)
		ibv_close_device(shared->opened);
	*shared = (struct shared){ .store = shared->store };
}
