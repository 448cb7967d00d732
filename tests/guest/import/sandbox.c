// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: sharing between users and without /proc, and where it cannot
 *   work a program that never shares is none the worse
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>
#include <grp.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "holder.h"

static char node[IBV_SYSFS_NAME_MAX + 32];

static long become(long user)
{
	T_OK(setgroups(0, NULL));
	T_OK(setresgid(user, user, user));
	T_OK(setresuid(user, user, user));
	return 0;
}

static long hide(long path)
{
	T_OK(unshare(CLONE_NEWNS));
	T_OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	return mount("none", (const char *)path, "tmpfs", 0, NULL);
}

/* As a container has it: the same device, but another inode. */
static long use_own_node(long unused)
{
	struct stat file;

	T_OK(stat(node, &file));
	T_OK(hide((long)"/dev/infiniband"));
	umask(0);
	return mknod(node, file.st_mode, file.st_rdev);
}

static long open_only(long unused)
{
	t_me.context = t_open(t_me.device);
	return 0;
}

static long import_only(long unused)
{
	return ibv_import_pd(t_me.context, t_me.fd, t_me.handle) ? 0 : errno;
}

static long never_share(long unused)
{
	double start = t_now();

	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	t_make_objects(0);
	T_EQUAL(t_dealloc(0), EBUSY);
	t_destroy_objects(0);
	T_OK(t_dealloc(0));
	T_EQUAL(t_count_handles(t_me.context->cmd_fd, UVERBS_OBJECT_PD), 0);
	/* Half of the shortest wait that the library has */
	T_CHECK(t_now() - start < 5);
	return 0;
}

/* Each step is made in a creator and in two importers, as different users. */
static void share_between(long (*step)(long), long arg)
{
	struct t_agent agents[3];
	int i;

	for (i = 0; i < 3; i++) {
		agents[i] = t_agent_start();
		if (step)
			T_OK(t_call(&agents[i], step, arg));
		t_call(&agents[i], become, 1000 + i);
		if (!i) {
			t_meet(agents);
			continue;
		}
		T_OK(t_call(&agents[i], t_import, 0));
		t_call(&agents[i], t_make_objects, 0);
	}
	t_agent_kill(&agents[1]);
	T_OK(t_call(&agents[0], t_dealloc, 0));
	t_call(&agents[2], t_destroy_objects, 0);
	T_CHECK(t_pd_lives());
	T_OK(t_call(&agents[2], t_dealloc, 0));
	t_check_objects(0);
	T_CHECK(!t_pd_lives());
	t_agent_kill(&agents[0]);
	t_agent_kill(&agents[2]);
	T_OK(close(t_me.fd));
}

static void cannot_share(void)
{
	struct flock everything = { .l_type = F_WRLCK };
	struct t_agent agent;
	int fd;

	t_export(0);
	agent = t_agent_start();
	T_OK(t_call(&agent, use_own_node, 0));
	T_OK(t_call(&agent, hide, (long)"/proc"));
	T_EQUAL(t_call(&agent, t_import, 0), EXDEV);
	t_call(&agent, never_share, 0);
	t_agent_kill(&agent);

	/* It opens the device, and then gives up the right to */
	T_OK(chmod(node, 0600));
	agent = t_agent_start();
	t_call(&agent, open_only, 0);
	t_call(&agent, become, 1000);
	T_EQUAL(t_call(&agent, import_only, 0), EACCES);
	t_call(&agent, never_share, 0);
	t_agent_kill(&agent);
	T_OK(t_dealloc(0));
	T_OK(t_close(0));
	T_OK(close(t_me.fd));

	/* Some other program has locked the whole node */
	fd = open(node, O_RDWR);
	T_OK(fcntl(fd, F_OFD_SETLK, &everything));
	open_only(0);
	never_share(0);
	t_me.pd = T_CHECK(ibv_alloc_pd(t_me.context));
	T_ERRNO(ibv_import_pd(t_me.context, t_me.context->cmd_fd, t_me.pd->handle),
		NULL, ENOLCK);
	T_CHECK(!ibv_is_pd_import_supported(t_me.context));
	T_OK(t_dealloc(0));
	T_OK(t_close(0));
}

int main(int argc, char *argv[])
{
	t_require_guest();
	strcpy(t_me.device, t_plug("rxe", 0).name);
	/* This also loads the provider while its files are within reach */
	open_only(0);
	snprintf(node, sizeof(node), "/dev/infiniband/%s",
		 t_me.context->device->dev_name);
	T_OK(t_close(0));
	T_OK(chmod(node, 0666));

	share_between(NULL, 0);
	share_between(hide, (long)"/proc");
	share_between(use_own_node, 0);
	cannot_share();
	return 0;
}
