// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * bystander DEVICE: a program that asks for nothing. It makes one object of
 * every kind, forks and tears down, and prints all that a library could have
 * added to it meanwhile.
 * Topic: sharing
 */
#include <dirent.h>
#include <dlfcn.h>

#include "objects.h"

static int fork_handlers;

/* What glibc's pthread_atfork() calls. */
int __register_atfork(void *prepare, void *parent, void *child, void *library)
{
	typeof(__register_atfork) *next = dlsym(RTLD_NEXT, "__register_atfork");

	fork_handlers++;
	return next(prepare, parent, child, library);
}

static int count_entries(const char *path)
{
	DIR *folder = T_CHECK(opendir(path));
	int count = 0;

	while (readdir(folder))
		count++;
	closedir(folder);
	return count - 2;
}

static void report(void *when)
{
	FILE *file = T_CHECK(fopen("/proc/locks", "r"));
	int locks = 0, c;

	while ((c = getc(file)) != EOF)
		locks += c == '\n';
	fclose(file);
	printf("%s: %d descriptors, %d threads, %d fork handlers, %d locks\n",
	       (char *)when, count_entries("/proc/self/fd") - 1,
	       count_entries("/proc/self/task"), fork_handlers, locks);
	fflush(stdout);
}

int main(int argc, char *argv[])
{
	struct t_objects objects = { "rxe" };
	int kind;

	/* This marks the place in a trace */
	T_CHECK(access("begin", F_OK));
	objects.context = t_open(argv[1]);
	for (kind = T_PD; kind < T_KINDS; kind++)
		T_CHECK(t_create(&objects, kind) || kind > T_QP);
	report("in use");
	t_wait(t_spawn(report, "in a child"));
	report("after the fork");
	t_destroy_all(&objects);
	T_OK(ibv_close_device(objects.context));
	report("closed");
	return 0;
}
