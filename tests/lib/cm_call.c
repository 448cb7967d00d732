// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A call that is known to be blocked before the test goes on. */
#include <sys/syscall.h>

#include "cm.h"

static void *run(void *arg)
{
	struct t_call *call = arg;

	call->tid = gettid();
	call->result = call->function(call->id);
	call->error = errno;
	call->done = true;
	return NULL;
}

static bool read_task_file(int tid, const char *name, char *line, int size)
{
	char path[64];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/self/task/%d/%s", tid, name);
	file = fopen(path, "re");
	if (!file)
		return false;
	line = fgets(line, size, file);
	fclose(file);
	return line;
}

/* CM events are read with write(), and completion events with read(). */
static bool waits_for_event(int tid)
{
	char line[256];
	int number;

	return read_task_file(tid, "syscall", line, sizeof(line)) &&
	       sscanf(line, "%d", &number) == 1 &&
	       (number == SYS_read || number == SYS_write) &&
	       read_task_file(tid, "stat", line, sizeof(line)) &&
	       strstr(line, ") S ");
}

void t_block(struct t_call *call, int (*function)(struct rdma_cm_id *id),
	     struct rdma_cm_id *id)
{
	*call = (struct t_call){ .function = function, .id = id };
	T_OK(pthread_create(&call->thread, NULL, run, call));
	while (!waits_for_event(call->tid)) {
		if (call->done)
			T_FAIL("the call returned %d (%s) and did not block",
			       call->result, strerror(call->error));
		usleep(1000);
	}
}

int t_finish(struct t_call *call, double seconds)
{
	double deadline = t_now() + seconds;

	while (!call->done && t_now() < deadline)
		usleep(1000);
	if (!call->done)
		T_FAIL("the call is still blocked after %g s", seconds);
	T_OK(pthread_join(call->thread, NULL));
	errno = call->error;
	return call->result;
}
