// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: libibverbs still works in the ways that Ceph, NCCL and DPDK use it
 */
#include <dirent.h>
#include <dlfcn.h>
#include <sys/epoll.h>

#include "cm.h"
#include "objects.h"

static struct t_device device;

/*
 * Ceph pairs the two lists by index. At exit it closes librdmacm's context
 * itself, and only then frees the lists.
 */
static void ceph_device_list(void)
{
	struct ibv_device **devices = T_CHECK(ibv_get_device_list(NULL));
	struct ibv_context **contexts = T_CHECK(rdma_get_devices(NULL));

	T_CHECK(contexts[0]->device == devices[0]);
	t_set_nonblocking(contexts[0]->async_fd);
	T_OK(ibv_dealloc_pd(T_CHECK(ibv_alloc_pd(contexts[0]))));
	T_OK(ibv_close_device(contexts[0]));
	ibv_free_device_list(devices);
	rdma_free_devices(contexts);
}

static void *load(void *library, const char *name)
{
	return T_CHECK(dlvsym(library, name, "IBVERBS_1.1"));
}

#define LOAD(library, name) ((typeof(&name))load(library, #name))

static void *nccl_read_events(void *context)
{
	t_await_event(context, IBV_EVENT_DEVICE_FATAL);
	return NULL;
}

/*
 * NCCL looks up each function by its version, and leaves a thread reading each
 * context's events. That thread must not hold up the others' verbs, and must
 * hear when the device goes.
 */
static void nccl_event_thread(void)
{
	void *library = T_CHECK(dlopen("libibverbs.so.1", RTLD_NOW));
	struct ibv_context *context;
	struct ibv_device **list;
	pthread_t reader;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	T_OK(LOAD(library, ibv_fork_init)());
	list = T_CHECK(LOAD(library, ibv_get_device_list)(NULL));
	context = T_CHECK(LOAD(library, ibv_open_device)(list[0]));
	LOAD(library, ibv_free_device_list)(list);
	T_OK(pthread_create(&reader, NULL, nccl_read_events, context));

	pd = T_CHECK(LOAD(library, ibv_alloc_pd)(context));
	cq = T_CHECK(LOAD(library, ibv_create_cq)(context, 8, NULL, NULL, 0));
	qp = t_create_qp(pd, cq, IBV_QPT_RC);
	T_OK(LOAD(library, ibv_destroy_qp)(qp));
	T_OK(LOAD(library, ibv_destroy_cq)(cq));
	T_OK(LOAD(library, ibv_dealloc_pd)(pd));

	t_unplug(&device);
	T_OK(pthread_join(reader, NULL));
}

static int count_threads(void)
{
	DIR *tasks = T_CHECK(opendir("/proc/self/task"));
	struct dirent *entry;
	int count = 0;

	while ((entry = readdir(tasks)))
		count += entry->d_name[0] != '.';
	closedir(tasks);
	return count;
}

/*
 * DPDK sets these variables in every program that links it, and owns all the
 * cores. It reads events from an epoll loop, and frees a removed port's objects.
 */
static void dpdk_hot_unplug(void)
{
	struct epoll_event ready = { .events = EPOLLIN };
	int poller = epoll_create1(0);
	struct ibv_async_event event;
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;

	T_OK(setenv("RDMAV_HUGEPAGES_SAFE", "1", 1));
	T_OK(setenv("MLX5_DEVICE_FATAL_CLEANUP", "1", 1));
	T_OK(ibv_fork_init());
	context = t_open(device.name);
	t_set_nonblocking(context->async_fd);
	T_OK(epoll_ctl(poller, EPOLL_CTL_ADD, context->async_fd, &ready));
	pd = T_CHECK(ibv_alloc_pd(context));
	cq = T_CHECK(ibv_create_cq(context, 8, NULL, NULL, 0));
	qp = t_create_qp(pd, cq, IBV_QPT_UD);
	T_ERRNO(ibv_get_async_event(context, &event), -1, EAGAIN);
	T_CHECK(T_TSAN || count_threads() == 1);

	t_unplug(&device);
	T_EQUAL(epoll_wait(poller, &ready, 1, T_PATIENCE_MS), 1);
	T_OK(ibv_get_async_event(context, &event));
	T_EQUAL(event.event_type, IBV_EVENT_DEVICE_FATAL);
	ibv_ack_async_event(&event);
	T_OK(ibv_destroy_qp(qp));
	T_OK(ibv_destroy_cq(cq));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(ceph_device_list), T_PART(nccl_event_thread),
		T_PART(dpdk_hot_unplug),  {}
	};

	device = t_plug("rxe", 0);
	t_require_guest();
	return t_run_parts(parts, &device);
}
