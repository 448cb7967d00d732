// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: ibv_shareinfo shows holders, leftovers and device events, and
 *   the library logs reclaims and refusals
 * Needs: series
 * Topic: server
 */
#include <signal.h>
#include <sys/prctl.h>

#include "holder.h"
#include "shareinfo.h"

static long work(long unused)
{
	return prctl(PR_SET_NAME, "a\"b") ?: t_import(0) ?: t_make_objects(0);
}

static long show_as_another_user(long unused)
{
	T_OK(setuid(1000));
	run("ibv_shareinfo");
	EXPECT("1 persistent MRs, 1 importers:\n");
	return 0;
}

static void events(struct t_device *device)
{
	FILE *pipe = T_CHECK(popen("echo $$; exec ibv_shareinfo -ej", "r"));
	pid_t tool = atoi(T_CHECK(fgets(output, sizeof(output), pipe)));

	T_CHECK(fgets(output, sizeof(output), pipe));
	EXPECT("{\"event\":\"added\",\"device\":\"%s\",", device->name);
	t_unplug(device);
	T_CHECK(fgets(output, sizeof(output), pipe));
	EXPECT("{\"event\":\"removed\",\"device\":\"%s\",", device->name);
	T_OK(kill(tool, SIGTERM));
	pclose(pipe);
}

int main(void)
{
	struct t_agent living, dying, other;
	struct t_device device;

	t_require_guest();
	setenv("VERBS_LOG_LEVEL", "3", 1);
	setenv("VERBS_LOG_FILE", "log", 1);
	device = t_plug("rxe", 0);
	strcpy(t_me.device, device.name);
	other = t_agent_start();
	t_export(0);
	run("ibv_shareinfo; ! ibv_shareinfo -d none 2>&1");
	EXPECT("No kernel context is shared.\n");
	EXPECT("there is no device none");

	t_make_objects(0);
	T_OK(ibv_persist_mr(t_me.mr));
	living = t_agent_start();
	dying = t_agent_start();
	T_OK(t_call(&living, work, 0));
	T_OK(t_call(&dying, work, 0));
	t_agent_kill(&dying);
	run("ibv_shareinfo");
	EXPECT(" %d (shareinfo)", getpid());
	EXPECT("PD %u: held by its creator, 1 persistent MRs, 1 importers: %d (a\\x22b)\n",
	       t_me.handle, living.pid);
	/* On mlx5 the three processes have as many UARs each. */
	EXPECT("1 dead importers have left %d objects\n", 3 + t_count_uars(t_me.fd) / 3);
	t_call(&other, show_as_another_user, 0);

	T_OK(ibv_destroy_qp(t_me.qp));
	T_OK(ibv_destroy_cq(t_me.cq));
	ibv_unimport_mr(t_me.mr);
	T_OK(t_dealloc(0));
	T_CHECK(!ibv_import_pd(t_me.context, t_me.fd, 99));
	t_me.pd = T_CHECK(ibv_import_pd(t_me.context, t_me.fd, t_me.handle));
	run("ibv_shareinfo --json");
	EXPECT("[{\"device\":\"%s\",\"id\":", device.name);
	EXPECT("}],\"pds\":[{\"handle\":%u,\"creator\":\"released\",\"persistent_mrs\":1,",
	       t_me.handle);
	EXPECT("\"imports\":2,\"importers\":[{\"pid\":%d,\"name\":\"shareinfo\"},", getpid());
	EXPECT("{\"pid\":%d,\"name\":\"a\\u0022b\"}]}],", living.pid);
	EXPECT("],\"dead_importers\":0,\"objects_left\":0}]\n");
	fflush(NULL);
	run("cat log");
	EXPECT("cannot import PD 99: No such file");
	EXPECT(": reclaimed\n");

	t_agent_kill(&living);
	t_agent_kill(&other);
	T_OK(t_dealloc(0) ?: t_close(0) ?: close(t_me.fd));
	events(&device);
	return 0;
}
