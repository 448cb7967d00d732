// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: under IBV_SHOW_WARNINGS a failed verb prints its cause, and none
 *   for the same errno from another cause
 * Cases: rxe connectx
 * Topic: explain
 * Timeout: 240
 */
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "cm.h"
#include "said.h"

#define MIB (1 << 20)
#define TO_INIT (IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)
#define TO_RTR                                                                 \
	(IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |        \
	 IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)
#define TO_RTS                                                                 \
	(IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |    \
	 IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC)

static struct t_device device;
static struct ibv_device_attr limits;
/* Not static, so that no leak is reported */
struct ibv_context *context;
struct ibv_pd *pd;
struct ibv_cq *cq;
struct ibv_qp *qp;

static void ask(void)
{
	T_OK(setenv("IBV_SHOW_WARNINGS", "1", 1));
	t_catch_stderr();
}

static void make_objects(void)
{
	context = t_open(device.name);
	T_OK(ibv_query_device(context, &limits));
	pd = T_CHECK(ibv_alloc_pd(context));
	cq = T_CHECK(ibv_create_cq(context, 16, NULL, NULL, 0));
	qp = t_create_qp(pd, cq, IBV_QPT_RC);
}

static void begin(void)
{
	ask();
	make_objects();
	T_SILENT();
}

static struct ibv_mr *reg(size_t size)
{
	return ibv_reg_mr(pd, mmap(NULL, size, PROT_READ | PROT_WRITE,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), size, 0);
}

static struct ibv_qp *create_qp(struct ibv_qp_cap cap)
{
	struct ibv_qp_init_attr attr = {
		.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = cap,
	};
	struct ibv_qp *new = ibv_create_qp(pd, &attr);

	T_CHECK(new || !memcmp(&attr.cap, &cap, sizeof(cap)));
	return new;
}

static void limit_memory(void)
{
	T_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ MIB, MIB }));
}

static void locked_memory(void)
{
	struct ibv_mr *mr;

	begin();
	limit_memory();
	t_fail_command(0, ENOMEM);
	T_ERRNO(reg(2 * MIB), NULL, ENOMEM);
	T_SILENT();

	T_OK(setuid(65534));
	t_fail_command(0, ENOMEM);
	T_ERRNO(reg(4096), NULL, ENOMEM);
	T_SILENT();
	T_ERRNO(reg(2 * MIB), NULL, ENOMEM);
	T_SAID("ibv_reg_mr of 2 MiB failed: RLIMIT_MEMLOCK is 1 MiB and ");
	T_ERRNO(reg(8 * MIB + 1), NULL, ENOMEM);
	T_SAID("of 8196 KiB failed");
	mr = T_CHECK(reg(MIB - t_pinned_kib() * 1024));
	T_ERRNO(reg(4096), NULL, ENOMEM);
	T_SAID("of 4 KiB failed: RLIMIT_MEMLOCK is 1 MiB and 1 MiB are pinned");
	t_fail_command(0, ENOMEM);
	T_ERRNO(ibv_alloc_pd(context), NULL, ENOMEM);
	T_SILENT();
	/* rxe's queues are the kernel's memory */
	if (device.connectx) {
		T_ERRNO(ibv_create_cq(context, 1000, NULL, NULL, 0), NULL, ENOMEM);
		T_SAID("ibv_create_cq of 64 KiB failed: RLIMIT_MEMLOCK");
		T_ERRNO(create_qp((struct ibv_qp_cap){ 64, 64, 1, 1, 0 }), NULL, ENOMEM);
		T_SAID("RLIMIT_MEMLOCK");
	}
	T_OK(ibv_dereg_mr(mr));
}

/* A trial that the limit refuses says nothing of what the device takes. */
static void trials_under_a_limit(void)
{
	const char *text;

	begin();
	T_OK(setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 1 << 16, 1 << 16 }));
	T_OK(setuid(65534));
	T_CHECK(!create_qp((struct ibv_qp_cap){ 256, 8, 1, 1, 4096 }));
	text = T_CHECK(strstr(t_take_said(), "takes "));
	T_CHECK(atoi(text + 6) >= 400);
}

static void root_of_a_container(void)
{
	/* The kernel gives no user namespace to a process with two threads. */
	if (T_TSAN)
		return;
	begin();
	limit_memory();
	T_OK(unshare(CLONE_NEWUSER));
	T_ERRNO(reg(2 * MIB), NULL, ENOMEM);
	T_SAID("RLIMIT_MEMLOCK");
}

static void not_asked(void)
{
	t_catch_stderr();
	make_objects();
	limit_memory();
	T_OK(setuid(65534));
	T_ERRNO(reg(2 * MIB), NULL, ENOMEM);
	T_EQUAL(ibv_destroy_cq(cq), EBUSY);
	T_SILENT();
}

static void repeats(void)
{
	const char *text;
	int i, lines = 0;

	begin();
	for (i = 0; i < 3; i++)
		T_CHECK(!ibv_create_cq(context, 1, NULL, NULL, 1000));
	T_SAID("comp_vector is 1000");
	for (i = 1; i < 50; i++)
		T_CHECK(!ibv_create_cq(context, 1, NULL, NULL, 1000 + i));
	for (text = t_take_said(); *text; text++)
		lines += *text == '\n';
	T_EQUAL(lines, 4);
}

static void steps(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_RTS, .port_num = 1 };
	int ret;

	begin();
	T_EQUAL(ibv_modify_qp(qp, &attr, IBV_QP_STATE), EINVAL);
	T_SAID("is in RESET, from which no step leads to RTS");
	attr.qp_state = IBV_QPS_INIT;
	T_EQUAL(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PORT), EINVAL);
	T_SAID("needs IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX;");
	/* Linux 6.12's rxe checks no mask that lacks the state */
	ret = ibv_modify_qp(qp, &attr, TO_INIT & ~IBV_QP_STATE);
	if (ret) {
		T_EQUAL(ret, EINVAL);
		T_SAID("add IBV_QP_STATE");
	}
	T_SILENT();
	T_EQUAL(ibv_modify_qp(qp, &attr, TO_INIT | IBV_QP_QKEY), EINVAL);
	T_SAID("does not take IBV_QP_QKEY;");
	t_fail_command(0, EINVAL);
	T_EQUAL(ibv_modify_qp(qp, &attr, TO_INIT), EINVAL);
	T_SILENT();
	attr.port_num = 0;
	T_EQUAL(ibv_modify_qp(qp, &attr, TO_INIT), EINVAL);
	T_SAID("port_num is 0");
}

/* The table must agree with the kernel on every step that it has a word for. */
static void random_steps(void)
{
	static const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UD };
	static const int valid[][3] = {
		{ TO_INIT, TO_RTR, TO_RTS },
		{ IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY,
		  IBV_QP_STATE, IBV_QP_STATE | IBV_QP_SQ_PSN },
	};
	struct ibv_qp_attr attr = {
		.port_num = 1, .path_mtu = IBV_MTU_1024,
		.ah_attr = { .is_global = 1, .port_num = 1, .grh.sgid_index = 1 },
	};
	int type = t_seed() % 2, step, bit, mask;
	bool blamed;

	begin();
	T_OK(ibv_destroy_qp(qp));
	qp = t_create_qp(pd, cq, types[type]);
	T_OK(ibv_query_gid(context, 1, 1, &attr.ah_attr.grh.dgid));
	for (step = 0; step < 3; step++) {
		attr.qp_state = IBV_QPS_INIT + step;
		bit = 1 << (3 + random() % 11);
		mask = valid[type][step] ^ bit;
		t_fail_command(0, EINVAL);
		T_EQUAL(ibv_modify_qp(qp, &attr, mask), EINVAL);
		blamed = *t_take_said();
		T_EQUAL(ibv_modify_qp(qp, &attr, mask), blamed ? EINVAL : 0);
		if (blamed)
			T_OK(ibv_modify_qp(qp, &attr, valid[type][step]));
		T_SILENT();
	}
}

static void addresses(void)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .path_mtu = IBV_MTU_1024,
		.ah_attr = { .port_num = 1, .grh = { .sgid_index = 7, .hop_limit = 1 } },
	};

	if (!device.ip)
		t_skip("these faults are RoCE's");
	begin();
	T_OK(ibv_modify_qp(qp, &attr, TO_INIT));
	attr.qp_state = IBV_QPS_RTR;
	T_EQUAL(ibv_modify_qp(qp, &attr, TO_RTR), EINVAL);
	T_SAID("needs a GRH");
	T_CHECK(!ibv_create_ah(pd, &attr.ah_attr));
	T_SAID("ibv_create_ah failed: port 1");
	attr.ah_attr.is_global = 1;
	T_OK(ibv_query_gid(context, 1, 1, &attr.ah_attr.grh.dgid));
	T_CHECK(ibv_modify_qp(qp, &attr, TO_RTR));
	T_SAID("no GID at sgid_index 7");
	attr.ah_attr.grh.sgid_index = 1;
	t_fail_command(0, ENODATA);
	T_EQUAL(ibv_modify_qp(qp, &attr, TO_RTR), ENODATA);
	T_SILENT();
	T_OK(ibv_modify_qp(qp, &attr, TO_RTR));
	attr.qp_state = IBV_QPS_RTS;
	attr.max_rd_atomic = 255;
	T_EQUAL(ibv_modify_qp(qp, &attr, TO_RTS), EINVAL);
	T_SAID("max_rd_atomic is 255");
}

static void beyond_limits(void)
{
	struct ibv_srq_init_attr srq = { .attr = { 1 << 30, 1, 0 } };
	struct ibv_qp_cap cap = { 8, 8, 1, 1, 4096 };
	const char *text;
	int receives;

	begin();
	T_ERRNO(create_qp(cap), NULL, EINVAL);
	text = T_CHECK(strstr(t_take_said(), "max_inline_data is 4096"));
	cap.max_inline_data = atoi(T_CHECK(strstr(text, "takes ")) + 6);
	T_OK(ibv_destroy_qp(T_CHECK(create_qp(cap))));
	t_fail_command(0, EINVAL);
	T_ERRNO(create_qp(cap), NULL, EINVAL);
	T_SILENT();
	cap.max_inline_data++;
	T_ERRNO(create_qp(cap), NULL, EINVAL);
	T_SAID("max_inline_data");

	/* Linux 6.12's mlx5 reports the send queue's limit, and takes more receives. */
	receives = device.connectx ? limits.max_qp_wr * 16 : limits.max_qp_wr + 1;
	T_CHECK(!create_qp((struct ibv_qp_cap){ 8, receives, 1, 1, 0 }));
	T_SAID("max_recv_wr is");
	T_CHECK(!create_qp((struct ibv_qp_cap){ 8, 8, 100, 1, 0 }));
	T_SAID("max_send_sge is 100");
	/* A trial of this size would take all of the guest's memory */
	T_CHECK(!create_qp((struct ibv_qp_cap){ limits.max_qp_wr + 2, limits.max_qp_wr + 2,
						limits.max_sge, limits.max_sge, 0 }));
	T_SAID("max_send_wr is");
	/* mlx5 fills the ring first, and with that sanitizer's shadow it fits no guest. */
	if (!T_TSAN || !device.connectx) {
		T_CHECK(!ibv_create_cq(context, limits.max_cqe + 1, NULL, NULL, 0));
		T_SAID("max_cqe");
	}
	T_CHECK(!ibv_create_srq(pd, &srq));
	T_SAID("max_srq_wr");
	T_ERRNO(ibv_reg_mr(pd, &cap, 4, IBV_ACCESS_REMOTE_WRITE), NULL, EINVAL);
	T_SAID("IBV_ACCESS_LOCAL_WRITE");
	t_fail_command(0, EINVAL);
	T_ERRNO(ibv_create_cq(context, 1, NULL, NULL, 0), NULL, EINVAL);
	T_SILENT();
}

static void shared_queue(void)
{
	struct ibv_srq_init_attr init = { .attr = { 8, 1, 0 } };
	struct ibv_qp_init_attr attr = { .qp_type = IBV_QPT_RC, .cap = { 8, 8, 100, 1000 } };

	begin();
	attr.send_cq = cq;
	attr.recv_cq = cq;
	attr.srq = T_CHECK(ibv_create_srq(pd, &init));
	T_CHECK(!ibv_create_qp(pd, &attr));
	T_SAID("max_send_sge is 100");
	init.attr.max_wr = 1 << 30;
	T_CHECK(ibv_modify_srq(attr.srq, &init.attr, IBV_SRQ_MAX_WR));
	T_SAID("ibv_modify_srq failed: max_wr is");
	T_OK(ibv_destroy_srq(attr.srq));
}

static void busy(void)
{
	union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };

	begin();
	T_EQUAL(ibv_destroy_cq(cq), EBUSY);
	T_SAID("ibv_destroy_cq failed: it is used by 1 of the program's objects, such as a QP");
	T_EQUAL(ibv_dealloc_pd(pd), EBUSY);
	T_SAID("ibv_dealloc_pd failed");
	t_fail_command(0, EBUSY);
	T_EQUAL(ibv_destroy_qp(qp), EBUSY);
	T_SILENT();
	T_OK(ibv_destroy_qp(qp));
	qp = t_create_qp(pd, cq, IBV_QPT_UD);
	T_OK(ibv_attach_mcast(qp, &group, 0xc001));
	T_EQUAL(ibv_destroy_qp(qp), EBUSY);
	T_SAID("ibv_detach_mcast");
}

static void *destroy_cq(void *unused)
{
	T_OK(ibv_destroy_cq(cq));
	return NULL;
}

static void unacknowledged(void)
{
	struct ibv_send_wr *bad, wr = {
		.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
	};
	struct ibv_comp_channel *channel;
	struct ibv_qp *peer;
	struct t_link link;
	pthread_t thread;
	void *unused;

	begin();
	peer = qp;
	channel = T_CHECK(ibv_create_comp_channel(context));
	cq = T_CHECK(ibv_create_cq(context, 16, NULL, channel, 0));
	qp = t_create_qp(pd, cq, IBV_QPT_RC);
	link = t_connect(&device, qp, peer);
	T_OK(ibv_req_notify_cq(cq, 0) ?: ibv_post_send(qp, &wr, &bad));
	T_OK(ibv_get_cq_event(channel, &cq, &unused));
	t_disconnect(&link);
	T_OK(ibv_destroy_qp(qp));
	T_EQUAL(ibv_destroy_comp_channel(channel), EBUSY);
	T_SAID("used by 1 CQs");
	T_OK(pthread_create(&thread, NULL, destroy_cq, NULL));
	T_SAID("ibv_destroy_cq waits: the program has taken 1 events and acknowledged 0");
	ibv_ack_cq_events(cq, 1);
	T_OK(pthread_join(thread, NULL));
	T_OK(ibv_destroy_comp_channel(channel));
}

static void no_node(void)
{
	int count;

	ask();
	T_OK(unshare(CLONE_NEWNS) ?: mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	T_OK(mount("none", "/dev/infiniband", "tmpfs", 0, "mode=700"));
	ibv_free_device_list(T_CHECK(ibv_get_device_list(&count)));
	T_EQUAL(count, 0);
	T_SAID("is missing; pass it into the container");
	T_OK(seteuid(65534));
	ibv_free_device_list(T_CHECK(ibv_get_device_list(&count)));
	T_SAID("user 65534 may not search /dev/infiniband");
	T_OK(seteuid(0));
}

static void no_access(void)
{
	char path[100];

	begin();
	sprintf(path, "/dev/infiniband/%s", context->device->dev_name);
	T_OK(chmod(path, 0600) ?: seteuid(65534));
	T_ERRNO(ibv_open_device(context->device), NULL, EACCES);
	T_SAID("has mode 600 and owner 0:0; let user 65534");
	T_OK(seteuid(0) ?: chmod(path, 0666));

	T_OK(unshare(CLONE_NEWNS) ?: mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	T_OK(mount(NULL, "/dev", NULL, MS_REMOUNT | MS_BIND | MS_NODEV, NULL));
	T_ERRNO(ibv_open_device(context->device), NULL, EACCES);
	T_SAID("though not by its mode");
}

static void kept_open(void)
{
	begin();
	t_fail_command(0, EIO);
	T_ERRNO(ibv_alloc_pd(context), NULL, EIO);
	T_SILENT();
	t_unplug(&device);
	T_ERRNO(ibv_alloc_pd(context), NULL, EIO);
	T_SAID("was removed while this context was open");
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	T_SAID("a context on it is still open");
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(locked_memory),
		T_PART(trials_under_a_limit),
		T_PART(root_of_a_container),
		T_PART(not_asked),
		T_PART(repeats),
		T_PART(steps),
		T_PART(random_steps),
		T_PART(addresses),
		T_PART(beyond_limits),
		T_PART(shared_queue),
		T_PART(busy),
		T_PART(unacknowledged),
		T_PART(no_node),
		T_PART(no_access),
		T_PART(kept_open),
		{},
	};

	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
