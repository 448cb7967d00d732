// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Small tests that share one start of a program, which is slow in the guest. */
#include <sys/wait.h>

#include "cm.h"

#define PART_SECONDS 30

void (*t_before_part)(void);

static void run_part(void *arg)
{
	const struct t_part *part = arg;

	alarm(PART_SECONDS);
	if (t_before_part)
		t_before_part();
	part->function();
}

int t_run_parts(const struct t_part *part, struct t_device *device)
{
	int status, failed = 0, skipped = 0;
	char path[64];

	snprintf(path, sizeof(path), "/sys/class/infiniband/%s", device->name);
	for (; part->name; part++) {
		if (access(path, F_OK))
			t_replug(device);
		T_CHECK(waitpid(t_spawn(run_part, (void *)part), &status, 0) > 0);
		if (WIFEXITED(status) && WEXITSTATUS(status) == T_EXIT_SKIP) {
			skipped++;
			continue;
		}
		if (WIFSIGNALED(status))
			printf("%s: %s\n", part->name, strsignal(WTERMSIG(status)));
		printf("%s: %s\n", part->name, status ? "FAILED" : "ok");
		failed |= !!status;
	}
	if (skipped && !failed)
		t_skip("some parts need another device, as its log says; the others passed");
	return failed;
}
