// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a second process moves data through the creator's PD and MR
 *   and pins nothing, however it got the fd, with either form of the import
 * Cases: rxe siw
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "holder.h"

#define HALF (32 * 1024)

static struct job {
	struct t_device device;
	char *buffer;
	uint32_t pd, mr;
} job;

static int pair[2];

static void copy_with(struct ibv_pd *pd)
{
	struct ibv_mr *mr = T_CHECK(ibv_import_mr(pd, job.mr));

	T_EQUAL(mr->length, 2 * HALF);
	t_copy_through(&job.device, mr, job.buffer, job.buffer + HALF, HALF);
	T_EQUAL(t_pinned_kib(), 0);
	ibv_unimport_mr(mr);
}

static long with_three_arguments(long fd)
{
	struct ibv_context *context = t_open(job.device.name);
	struct ibv_pd *pd = T_CHECK(ibv_import_pd(context, fd, job.pd));

	T_CHECK(pd->context == context);
	T_OK(close(fd));
	copy_with(pd);
	T_OK(ibv_dealloc_pd(pd));
	return ibv_close_device(context);
}

static long with_two_arguments(long fd)
{
	struct ibv_context *context = T_CHECK(ibv_import_device(fd));
	struct ibv_pd *pd = T_CHECK(ibv_import_pd(context, job.pd));

	T_EQUAL(context->cmd_fd, fd);
	T_CHECK(context->num_comp_vectors > 0);
	T_ERRNO(ibv_import_pd(context, job.mr), NULL, ENOENT);
	copy_with(pd);
	ibv_unimport_pd(pd);
	T_OK(ibv_close_device(context));
	T_ERRNO(fcntl(fd, F_GETFD), -1, EBADF);
	return 0;
}

static long on_the_inherited_context(long unused)
{
	struct ibv_pd *pd = T_CHECK(ibv_import_pd(t_me.context,
						  t_me.context->cmd_fd, job.pd));

	T_CHECK(pd->context == t_me.context);
	copy_with(pd);
	return ibv_dealloc_pd(pd);
}

static long from_socket(long unused)
{
	T_EQUAL(read(pair[1], &job, sizeof(job)), sizeof(job));
	return with_three_arguments(t_receive_fd(pair[1]));
}

static void send_job(void)
{
	T_EQUAL(write(pair[0], &job, sizeof(job)), sizeof(job));
	t_send_fd(pair[0], t_me.fd);
}

static long from_parent(long unused)
{
	struct t_agent parent = { getppid() };

	return with_three_arguments(t_agent_fd(&parent, t_me.fd));
}

static void exec_self(void *unused)
{
	T_EQUAL(dup2(pair[1], 0), 0);
	T_EQUAL(dup2(t_me.fd, 100), 100);
	if (job.device.ip)
		setenv("DEVICE_IP", job.device.ip, 1);
	execl("/proc/self/exe", "transfer", NULL);
	T_FAIL("exec: %s", strerror(errno));
}

static void refill(void)
{
	int i;

	for (i = 0; i < 2 * HALF; i++)
		job.buffer[i] = random();
}

static void check_copy(void)
{
	T_OK(memcmp(job.buffer, job.buffer + HALF, HALF));
	T_CHECK(t_pd_lives());
	refill();
}

static void run_in(struct t_agent agent, long (*function)(long), long arg)
{
	T_OK(t_call(&agent, function, arg));
	t_agent_stop(&agent);
	check_copy();
}

int main(int argc, char *argv[])
{
	struct t_agent stranger;

	if (argc == 1) {
		T_EQUAL(read(0, &job, sizeof(job)), sizeof(job));
		job.device.ip = getenv("DEVICE_IP");
		return with_three_arguments(100);
	}

	T_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
	stranger = t_agent_start();
	job.device = t_plug(argv[1], 0);
	strcpy(t_me.device, job.device.name);
	t_export(0);
	T_CHECK(ibv_is_pd_import_supported(t_me.context));
	job.buffer = mmap(NULL, 2 * HALF, PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	t_me.mr = T_CHECK(ibv_reg_mr(t_me.pd, job.buffer, 2 * HALF,
				     IBV_ACCESS_LOCAL_WRITE));
	T_CHECK(t_pinned_kib() >= 2 * HALF / 1024);
	job.pd = t_me.pd->handle;
	job.mr = t_me.mr->handle;
	refill();

	send_job();
	run_in(stranger, from_socket, 0);
	run_in(t_agent_start(), with_three_arguments, t_me.fd);
	run_in(t_agent_start(), from_parent, 0);
	run_in(t_agent_start(), with_two_arguments, t_me.fd);
	run_in(t_agent_start(), on_the_inherited_context, 0);
	T_EQUAL(write(pair[0], &job, sizeof(job)), sizeof(job));
	t_wait(t_spawn(exec_self, NULL));
	check_copy();

	T_OK(ibv_dereg_mr(t_me.mr));
	T_OK(t_dealloc(0));
	T_CHECK(!t_pd_lives());
	return t_close(0);
}
