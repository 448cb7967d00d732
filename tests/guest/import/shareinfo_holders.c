// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: ibv_shareinfo names every holder of a device that is being
 *   removed, says whether the removal waits, and admits what it cannot see
 * Cases: waiting others unseen
 * Needs: series
 * Topic: server
 */
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "cm.h"
#include "holder.h"
#include "shareinfo.h"

#define USER 1000
#define AS_USER "setpriv --reuid=1000 --regid=1000 --clear-groups "

static long become_user(long unused)
{
	return setgid(USER) ?: setuid(USER) ?: prctl(PR_SET_DUMPABLE, 1);
}

static long open_device(long unused)
{
	t_me.context = t_open(t_me.device);
	return 0;
}

static long keep_mapping(long unused)
{
	open_device(0);
	T_CHECK(ibv_create_cq(t_me.context, 1, NULL, NULL, 0));
	return close(t_me.context->async_fd) ?: close(t_me.context->cmd_fd);
}

static long keep_event_file(long unused)
{
	open_device(0);
	return close(t_me.context->cmd_fd);
}

static long open_own_node(long unused)
{
	struct stat node;

	T_OK(stat("/dev/infiniband/uverbs0", &node));
	T_OK(unshare(CLONE_NEWNS));
	T_OK(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	T_OK(mount("none", "/mnt", "tmpfs", 0, NULL));
	T_OK(mknod("/mnt/card", S_IFCHR | 0600, node.st_rdev));
	return open("/mnt/card", O_RDWR) < 0;
}

static pthread_barrier_t opened;

static void *hold_alone(void *unused)
{
	T_OK(unshare(CLONE_FILES));
	T_CHECK(open("/dev/infiniband/uverbs0", O_RDWR) >= 0);
	pthread_barrier_wait(&opened);
	pause();
	return NULL;
}

static long open_in_thread(long unused)
{
	pthread_t thread;

	T_OK(pthread_barrier_init(&opened, NULL, 2));
	T_OK(pthread_create(&thread, NULL, hold_alone, NULL));
	pthread_barrier_wait(&opened);
	return 0;
}

static long rename_self(long name)
{
	return prctl(PR_SET_NAME, name);
}

static struct t_agent start(const char *name, bool as_user, long (*hold)(long))
{
	struct t_agent agent = t_agent_start();

	T_OK(t_call(&agent, rename_self, (long)name));
	if (as_user)
		T_OK(t_call(&agent, become_user, 0));
	T_OK(t_call(&agent, hold, 0));
	return agent;
}

static struct t_device plug(const char *kind, int slot)
{
	struct t_device device = t_plug(kind, slot);

	strcpy(t_me.device, device.name);
	return device;
}

/* Returns once the kernel sleeps. */
static void begin_removal(struct t_device *device)
{
	char command[128];

	t_remove(device);
	snprintf(command, sizeof(command),
		 "until grep -q uverbs_remove /proc/%d/wchan; do sleep 0.1; done",
		 device->unplugger);
	T_OK(system(command));
}

/* Each kind of holder is listed, and the last two are enough to keep it waiting. */
static void waiting(void)
{
	struct t_device device = plug("rxe-wait", 0);
	struct t_agent plain = start("a\"b", true, open_device);
	struct t_agent mapper = start("mapper", true, keep_mapping);
	struct t_agent boxed = start("boxed", false, open_own_node);
	struct t_agent thread = start("thread", false, open_in_thread);
	struct t_agent events = start("events", false, keep_event_file);

	run("ibv_shareinfo");
	EXPECT("rxe-wait0: uverbs0\n  open in: %d (a\\x22b) %d (boxed) %d (thread)\n",
	       plain.pid, boxed.pid, thread.pid);
	EXPECT("  mapped in: %d (mapper)\n", mapper.pid);
	EXPECT("unknown device are open in: %d (events)\n", events.pid);
	T_CHECK(!strstr(output, "remov") && !strstr(output, "incomplete"));

	begin_removal(&device);
	run("ibv_shareinfo -d rxe-wait0");
	EXPECT("uverbs0, removed\n  open in: %d (a\\x22b) %d (boxed) %d (thread)\n",
	       plain.pid, boxed.pid, thread.pid);
	EXPECT("The removal of rxe-wait0 waits for its holders, which may be: %d ", plain.pid);
	EXPECT("%d (mapper) %d (boxed) %d (thread) %d (events)\n",
	       mapper.pid, boxed.pid, thread.pid, events.pid);

	run(AS_USER "ibv_shareinfo -d rxe-wait0");
	EXPECT("removed\n  open in: %d (a\\x22b)\n  mapped in: %d (mapper)\n",
	       plain.pid, mapper.pid);
	EXPECT("The removal of rxe-wait0 is unfinished;");
	EXPECT("processes could not be inspected; run as root");

	t_agent_kill(&plain);
	t_agent_kill(&boxed);
	t_agent_kill(&thread);
	t_agent_kill(&mapper);
	run("ibv_shareinfo -Hj");
	EXPECT("{\"devices\":[],\"event_files\":[{\"pid\":%d,\"name\":\"events\"}],", events.pid);
	EXPECT("\"removals\":[{\"device\":\"rxe-wait0\",\"waits\":true,\"processes\":[{\"pid\":%d,",
	       events.pid);
	EXPECT("}]}],\"incomplete\":[]}\n");
	t_agent_kill(&events);
	t_await_unplug(&device);
	run("ibv_shareinfo");
	T_OK(strcmp(output, "No kernel context is shared.\n"));
}

/* A removed device's holders are not those of the next device with its number. */
static void others(void)
{
	struct t_device device = plug("rxe-wait", 0), next;
	struct t_agent creator = start("creator", false, t_export), importer, late;

	t_meet(&creator);
	importer = start("importer", false, t_import);
	T_OK(close(t_me.fd));
	begin_removal(&device);
	next = plug("rxe", 1);
	late = start("late", false, open_device);

	run("ibv_shareinfo");
	EXPECT("rxe-wait0: kernel context ");
	EXPECT("1 importers: %d (importer)\n", importer.pid);
	EXPECT("rxe1: uverbs0\n  open in: %d (late)\n", late.pid);
	EXPECT("rxe-wait0: uverbs0, removed\n");
	EXPECT("The removal of rxe-wait0 waits for its holders: %d (creator) %d (importer)\n",
	       creator.pid, importer.pid);
	run("ibv_shareinfo -j -d rxe-wait0");
	EXPECT("[{\"device\":\"rxe-wait0\",\"id\":");
	EXPECT("\"objects_left\":0}]\n");
	run("ibv_shareinfo -Hj -d rxe1");
	EXPECT("{\"devices\":[{\"device\":\"rxe1\",\"node\":\"uverbs0\",\"removed\":false,");
	EXPECT("\"open\":[{\"pid\":%d,\"name\":\"late\"}],\"mapped\":[]}],", late.pid);
	EXPECT("\"removals\":[],");

	/* This one disassociates, so two removed nodes are held and one is waited for. */
	t_unplug(&next);
	run("ibv_shareinfo -H");
	EXPECT("unknown name: uverbs0, removed\n  open in: %d (late)\n", late.pid);
	EXPECT("The removal of rxe-wait0 waits for its holders, which may be:");

	t_agent_kill(&importer);
	t_agent_kill(&creator);
	t_await_unplug(&device);
	run("ibv_shareinfo -d rxe1");
	EXPECT("uverbs0, removed\n  open in: %d (late)\n", late.pid);
	T_CHECK(!strstr(output, "wait"));
	t_agent_kill(&late);
}

static void unseen(void)
{
	struct t_device device = plug("rxe-wait", 0);
	struct t_agent holder = start("holder", false, open_device);

	begin_removal(&device);
	run("unshare --pid --fork --mount-proc ibv_shareinfo");
	EXPECT("The removal of rxe-wait0 is unfinished;");
	EXPECT("but none was found\nThis list may be incomplete: /proc shows one PID namespace");
	run("unshare --mount sh -c 'mount -t proc -o hidepid=2 proc /proc && "
	    AS_USER "ibv_shareinfo -Hj'");
	EXPECT("\"waits\":false,\"processes\":[]}],\"incomplete\":[\"hidepid\"]}\n");
	run(AS_USER "ibv_shareinfo -j 2>/dev/null");
	T_OK(strcmp(output, "[]\n"));
	run(AS_USER "ibv_shareinfo -j 2>&1 >/dev/null");
	EXPECT("could not be inspected");
	t_agent_kill(&holder);
	t_await_unplug(&device);
}

int main(int argc, char *argv[])
{
	t_require_guest();
	T_EQUAL(argc, 2);
	if (!strcmp(argv[1], "waiting"))
		waiting();
	else if (!strcmp(argv[1], "others"))
		others();
	else
		unseen();
	return 0;
}
