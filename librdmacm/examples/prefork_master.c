// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The master registers the memory, and keeps the workers going. It does not
 * use librdmacm, whose state a child could not take over.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "prefork.h"

static size_t store_size(const struct master *master)
{
	return sizeof(struct store) + master->options->size;
}

void master_init(struct master *master, const struct options *options)
{
	size_t i;

	*master = (struct master){ .options = options };
	master->store = mmap(NULL, store_size(master), PROT_READ | PROT_WRITE,
			     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	CHECK(master->store != MAP_FAILED);
	for (i = 0; i < options->size / sizeof(uint64_t); i++)
		master->store->data[i] = word_at(i);
}

static struct ibv_context *open_device(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = NULL;
	int i;

	CHECK(list);
	for (i = 0; list[i]; i++)
		if (!strcmp(ibv_get_device_name(list[i]), name))
			context = ibv_open_device(list[i]);
	ibv_free_device_list(list);
	return context;
}

/* Returns when the worker is listening, or has ended. */
static void start_worker(struct master *master, unsigned int index)
{
	struct export export = {
		.cmd_fd = master->context->cmd_fd,
		.pd_handle = master->pd->handle,
		.mr_handle = master->mr->handle,
		.store = master->store,
	};
	int ready[2];
	char byte;

	CHECK(!pipe(ready));
	master->workers[index] = fork();
	CHECK(master->workers[index] >= 0);
	if (!master->workers[index]) {
		close(master->lifeline[1]);
		close(ready[0]);
		exit(run_worker(master->options, &export, index, ready[1],
				master->lifeline[0]));
	}
	close(ready[1]);
	CHECK(read(ready[0], &byte, 1) >= 0);
	close(ready[0]);
}

/* Returns false if the device is not there. */
bool master_start(struct master *master)
{
	unsigned int i;

	master->context = open_device(master->options->device);
	if (!master->context)
		return false;
	if (!ibv_is_pd_import_supported(master->context))
		fail("this device's PDs cannot be imported", 0);

	master->pd = ibv_alloc_pd(master->context);
	CHECK(master->pd);
	master->mr = ibv_reg_mr(master->pd, master->store, store_size(master),
				IBV_ACCESS_LOCAL_WRITE);
	CHECK(master->mr);
	printf("master: registered %zu MiB on %s, and has %ld KiB pinned\n",
	       master->options->size >> 20, master->options->device,
	       pinned_kib());

	CHECK(!pipe2(master->lifeline, O_CLOEXEC));
	for (i = 0; i < master->options->workers; i++)
		start_worker(master, i);
	return true;
}

/*
 * Waits for a worker to end, and replaces it. Returns false if it ended
 * because the device was removed.
 */
bool master_tend(struct master *master)
{
	unsigned int i;
	int status;
	pid_t pid;

	do {
		pid = wait(&status);
		CHECK(pid > 0);
		for (i = 0; i < master->options->workers; i++)
			if (master->workers[i] == pid)
				break;
	} while (i == master->options->workers);

	master->workers[i] = 0;
	if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_REMOVED)
		return false;
	if (WIFEXITED(status))
		fail("a worker gave up", 0);

	/* The new worker's import destroys what the old one left */
	printf("master: worker %u died of signal %d; replacing it\n", i,
	       WTERMSIG(status));
	start_worker(master, i);
	return true;
}

/* This is the same whether or not the device is still there. */
void master_stop(struct master *master)
{
	unsigned int i;
	int status;

	close(master->lifeline[0]);
	close(master->lifeline[1]);
	for (i = 0; i < master->options->workers; i++) {
		if (!master->workers[i])
			continue;
		CHECK(waitpid(master->workers[i], &status, 0) > 0);
		if (WIFEXITED(status) && WEXITSTATUS(status) == EXIT_FAILURE)
			fail("a worker could not stop cleanly", 0);
	}
	CHECK_VERB(ibv_dereg_mr(master->mr));
	CHECK_VERB(ibv_dealloc_pd(master->pd));
	CHECK(!ibv_close_device(master->context));
}
