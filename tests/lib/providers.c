// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* The list of providers, and what the manual says of each. */
#include <signal.h>
#include <sys/wait.h>

#include "standin.h"

#define HANG_SECONDS 90

/* mthca has a second data path, for its older cards. */
static const char *const providers[] = {
	"mlx5", "bnxt_re", "cxgb4", "efa", "erdma", "hfi1verbs", "hns",
#if T_BASE >= 65
	"ionic",
#endif
	"ipathverbs", "irdma", "mana", "mlx4", "mthca", "mthca-tavor", "ocrdma",
	"qedr", "rxe", "siw", "vmw_pvrdma",
};

bool t_is_software(const char *provider)
{
	return !strncmp(provider, "rxe", 3) || !strncmp(provider, "siw", 3);
}

/* Once for all children: libibverbs loads them when a device has no provider. */
static void load_providers(void)
{
	struct t_device device = t_plug("hfi1verbs", 0);

	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	t_unplug(&device);
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
}

/* A child that failed may have left its device. */
static void remove_leftover(const char *provider)
{
	struct t_device device = { .driver = provider };
	char path[64];

	snprintf(device.name, sizeof(device.name), "%s0", provider);
	snprintf(path, sizeof(path), "/sys/class/infiniband/%s", device.name);
	if (!access(path, F_OK))
		t_unplug(&device);
}

void t_each_provider(void (*test)(const char *provider))
{
	const char *only = getenv("T_PROVIDER");
	int i, status, ran = 0, failed = 0;
	pid_t child;

	t_require_guest();
	load_providers();
	for (i = 0; i < T_COUNT(providers); i++) {
		if (only && strcmp(only, providers[i]))
			continue;
		child = fork();
		T_CHECK(child >= 0);
		if (!child) {
			alarm(HANG_SECONDS);
			test(providers[i]);
			_exit(0);
		}
		T_EQUAL(waitpid(child, &status, 0), child);
		printf("%s: %s\n", providers[i],
		       !status ? "ok" :
		       WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? "HUNG" :
									    "FAILED");
		remove_leftover(providers[i]);
		failed += !!status;
		ran++;
	}
	T_CHECK(ran);
	if (failed)
		T_FAIL("%d of %d failed", failed, ran);
}

/* Cuts the next cell off a row of a Markdown table. */
static char *next_cell(char **row)
{
	char *cell = strsep(row, "|"), *end;

	if (!*row)
		return NULL;
	cell += strspn(cell, " ");
	for (end = cell + strlen(cell); end > cell && end[-1] == ' '; end--)
		end[-1] = 0;
	return cell;
}

const char *t_documented(const char *provider, const char *column)
{
	static char line[1024];
	char *row, *cell, start[32];
	int index = -1, i;
	FILE *manual;

	snprintf(line, sizeof(line), "%s/Documentation/providers.md",
		 T_CHECK(getenv("T_TOP")));
	snprintf(start, sizeof(start), "| %.*s |", (int)strcspn(provider, "-"),
		 provider);
	manual = T_CHECK(fopen(line, "re"));
	while (fgets(line, sizeof(line), manual)) {
		row = line + 1;
		if (index < 0 && !strncmp(line, "| Provider |", 12)) {
			for (index = 0; strcmp(T_CHECK(next_cell(&row)), column); index++)
				;
		} else if (index >= 0 && !strncmp(line, start, strlen(start))) {
			for (i = 0, cell = NULL; i <= index; i++)
				cell = T_CHECK(next_cell(&row));
			fclose(manual);
			return cell;
		}
	}
	T_FAIL("the manual has no row for %s", provider);
}

void t_check_documented(const char *provider, const char *column)
{
	const char *wanted = t_is_software(provider) ? "software" : "stand-in";
	const char *cell = t_documented(provider, column);

	if (strncmp(cell, wanted, strlen(wanted)))
		T_FAIL("the manual's %s for %s is \"%s\", not \"%s\"", column,
		       provider, cell, wanted);
}
