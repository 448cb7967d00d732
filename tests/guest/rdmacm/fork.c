// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a child, or a process that has dropped its privileges, makes new
 *    ids and sends, and what a child makes ends with it
 * Cases: rxe siw
 */
#include <sys/stat.h>

#include "cm.h"
#include "rsockets.h"

#define NOBODY 65534

static struct t_device device;
static struct ibv_context *parents_context;

/* The objects of any type that user space has in the kernel */
static int count_objects(void)
{
	const char *command =
		"for t in pd cq qp mr; do rdma resource show $t; done | grep -vc 'comm \\['";
	FILE *list = T_CHECK(popen(command, "re"));
	int count;

	T_EQUAL(fscanf(list, "%d", &count), 1);
	pclose(list);
	return count;
}

static struct t_pair connect_and_send(struct ibv_pd *pd)
{
	struct t_pair pair = { .from = &device, .pd = pd };

	t_advance(&pair, T_ESTABLISHED);
	t_exchange(pair.client, pair.server);
	return pair;
}

static void *send_on_own_context(void *unused)
{
	struct t_pair pair = connect_and_send(NULL);
	struct ibv_context **list = T_CHECK(rdma_get_devices(NULL));

	T_CHECK(pair.client->verbs == parents_context);
	T_CHECK(list[0] == pair.client->verbs && !list[1]);
	return NULL;
}

static void leave_everything(void *unused)
{
	send_on_own_context(NULL);
	_exit(0);
}

/* The child's first call comes from a thread that the parent never had. */
static void leave_from_thread(void *unused)
{
	pthread_t thread;

	T_OK(pthread_create(&thread, NULL, send_on_own_context, NULL));
	T_OK(pthread_join(thread, NULL));
	_exit(0);
}

static void fork_again(void *unused)
{
	T_OK(rdma_destroy_id(t_bound_id(NULL, &device, RDMA_PS_TCP)));
	t_wait(t_spawn(leave_everything, NULL));
	_exit(0);
}

/* The numbers of the context's descriptors are other files by now. */
static void close_everything(void *open_device)
{
	struct ibv_context *own = NULL;
	struct ibv_pd *pd = NULL;
	int fd;

	for (fd = 3; fd < 256; fd++)
		close(fd);
	for (fd = 3; fd < parents_context->cmd_fd + (open_device ? 0 : 2); fd++)
		T_EQUAL(dup(STDOUT_FILENO), fd);
	if (open_device) {
		own = t_open(device.name);
		T_EQUAL(own->cmd_fd, parents_context->cmd_fd);
		pd = T_CHECK(ibv_alloc_pd(own));
	}
	send_on_own_context(NULL);
	T_CHECK(parents_context->cmd_fd >= fd + (own ? 2 : 0));
	_exit(pd ? ibv_dealloc_pd(pd) : 0);
}

static void child_ends(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	int before = count_objects();

	parents_context = id->verbs;
	T_OK(rdma_destroy_id(id));
	t_wait(t_spawn(leave_everything, NULL));
	t_wait(t_spawn(fork_again, NULL));
	t_wait(t_spawn(leave_from_thread, NULL));
	t_wait(t_spawn(close_everything, NULL));
	t_wait(t_spawn(close_everything, &device));
	T_EQUAL(count_objects(), before - 1);
}

static void send_with_parents_pd(void *arg)
{
	struct ibv_pd *pd = arg;
	struct t_pair pair = connect_and_send(pd);

	T_CHECK(pair.client->verbs == pd->context);
	t_close_pair(&pair);
}

static void parents_objects(void)
{
	struct t_pair pair = connect_and_send(NULL);
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(pair.client->verbs));

	t_wait(t_spawn(send_with_parents_pd, pd));
	t_exchange(pair.server, pair.client);
	T_OK(ibv_dealloc_pd(pd));
	t_close_pair(&pair);
}

static void leave_rsockets(void *close_all)
{
	int fd;

	for (fd = 3; close_all && fd < 256; fd++)
		close(fd);
	t_rs_echo(t_rs_pair(&device, t_rs_listener(&device)));
	_exit(0);
}

/* The parent's objects would keep other ids on its context. */
static void childs_rsockets(void)
{
	int listener = t_rs_listener(&device);
	struct t_rs_pair pair = t_rs_pair(&device, listener);
	int before = count_objects();

	t_wait(t_spawn(leave_rsockets, NULL));
	t_wait(t_spawn(leave_rsockets, &pair));
	T_EQUAL(count_objects(), before);
	t_rs_echo(pair);
	t_rs_close(pair);
	T_OK(rclose(listener));
}

static void send_as_nobody(void *unused)
{
	T_OK(setuid(NOBODY));
	connect_and_send(NULL);
	_exit(0);
}

/* Only root can open the device, so both stay on the first context. */
static void drop_privileges(void)
{
	struct rdma_cm_id *id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	char node[sizeof("/dev/infiniband/") + IBV_SYSFS_NAME_MAX];

	snprintf(node, sizeof(node), "/dev/infiniband/%s",
		 id->verbs->device->dev_name);
	T_OK(rdma_destroy_id(id));
	T_OK(chmod(node, 0600));
	T_OK(chmod("/dev/infiniband/rdma_cm", 0666));
	t_wait(t_spawn(send_as_nobody, NULL));
	send_as_nobody(NULL);
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(child_ends),
		T_PART(parents_objects),
		T_PART(childs_rsockets),
		T_PART(drop_privileges),
		{},
	};

	t_require_guest();
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
