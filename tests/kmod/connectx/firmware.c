// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * The polling thread: the command queue, health, and reset.
 *
 * Reading /proc/connectx counts objects and faults. Writing to it:
 *   fault      firmware asserts, stops, and asks the driver for a reset
 *   crash      the same, but after the reset it does not finish booting
 *   freeze     a PCI error cuts the device off
 *   revive     ends a crash or a freeze
 *   up, down   the port's link changes
 */
#include "connectx.h"

#include <linux/bitfield.h>
#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/proc_fs.h>

/*
 * Two slots of 64 bytes, one of them for MANAGE_PAGES. With more, one doorbell
 * could overwrite another. Ownership bits are no substitute: the driver sets
 * them before it is ready for the completion.
 */
#define QUEUE_SHAPE (1 << 4 | 6)
#define OWNED_BY_DEVICE 1

#define NIC_STATE GENMASK(10, 8)
#define NIC_DISABLED 1
#define NIC_SW_RESET 7
#define INITIALIZING BIT(31)
#define SYNDROME_FIRMWARE_ERROR 1

bool ethernet = true, blueflame = true, verbose;
static uint reset_ms = 100, command_ms;
module_param(ethernet, bool, 0444);
MODULE_PARM_DESC(ethernet, "RoCE v2, or else InfiniBand with no subnet manager");
module_param(blueflame, bool, 0644);
MODULE_PARM_DESC(blueflame, "Offer BlueFlame, as on bare metal");
module_param(verbose, bool, 0644);
MODULE_PARM_DESC(verbose, "Log every command");
module_param(reset_ms, uint, 0644);
MODULE_PARM_DESC(reset_ms, "How long a reset takes; the driver waits 2000 at most");
module_param(command_ms, uint, 0644);
MODULE_PARM_DESC(command_ms, "How long each command takes");

static DEFINE_MUTEX(lock);
static struct task_struct *thread;
static struct mlx5_init_seg *segment;
static unsigned int faults, commands;
static bool crashed, held, frozen;

void fault(const char *format, ...)
{
	va_list args;
	struct va_format text = { format, &args };

	va_start(args, format);
	pr_err_ratelimited("%s: %pV\n", __func__, &text);
	va_end(args);
	faults++;
}

/* A message is 16 bytes in the slot, and then a chain of blocks. */
static void copy_message(void *first, __be64 next, void *flat, size_t size,
			 bool to_host)
{
	size_t done, part = min_t(size_t, size, 16);
	struct mlx5_cmd_prot_block *block;
	void *host = first;

	for (done = 0;; host = block->data, next = block->next) {
		memcpy(to_host ? host : flat + done, to_host ? flat + done : host, part);
		done += part;
		if (done == size)
			return;
		block = host_memory(be64_to_cpu(next));
		part = min(size - done, sizeof(block->data));
	}
}

static void run_slot(struct mlx5_cmd_layout *slot)
{
	struct command command = {
		.in_size = be32_to_cpu(slot->inlen),
		.out_size = be32_to_cpu(slot->outlen),
		.opcode = be32_to_cpu(slot->in[0]) >> 16,
		.uid = be32_to_cpu(slot->in[0]),
		.op_mod = be32_to_cpu(slot->in[1]),
	};
	u8 status;

	/* The spare room saves every handler from checking lengths. */
	command.in = kvzalloc(command.in_size + SZ_8K, GFP_KERNEL | __GFP_NOFAIL);
	command.out = kvzalloc(command.out_size + SZ_8K, GFP_KERNEL | __GFP_NOFAIL);
	copy_message(slot->in, slot->in_ptr, command.in, command.in_size, false);
	status = execute(&command);
	*(u8 *)command.out = status;
	if (verbose)
		pr_info("command %#x/%#x uid %u in %#x: status %#x out %#x\n",
			command.opcode, command.op_mod, command.uid,
			be32_to_cpu(slot->in[2]), status,
			be32_to_cpup(command.out + 8));
	copy_message(slot->out, slot->out_ptr, command.out, command.out_size, true);
	kvfree(command.in);
	kvfree(command.out);
	commands++;
}

static bool run_command(void)
{
	u32 rung = be32_to_cpu(xchg(&segment->cmd_dbell, 0));
	union ev_data data = { .cmd.vector = cpu_to_be32(rung) };
	struct mlx5_cmd_layout *slot;
	bool had_eq = eq_for(MLX5_EVENT_TYPE_CMD);

	if (!rung)
		return false;
	slot = host_memory((u64)be32_to_cpu(segment->cmdq_addr_h) << 32 |
			   (be32_to_cpu(segment->cmdq_addr_l_sz) & PAGE_MASK));
	slot += __ffs(rung);
	if (!(slot->status_own & OWNED_BY_DEVICE))
		return false;
	if (command_ms)
		msleep(command_ms);
	run_slot(slot);
	/* The driver reads the answer once it owns the slot. */
	smp_store_release(&slot->status_own, 0);
	/* The driver polls for the commands that create and destroy this EQ. */
	if (had_eq)
		post_event(eq_for(MLX5_EVENT_TYPE_CMD), MLX5_EVENT_TYPE_CMD, 0, &data);
	return true;
}

static void boot(void)
{
	objects_clear();
	crashed = false;
	segment->fw_rev = cpu_to_be32(35 << 16 | 16);
	segment->cmdif_rev_fw_sub = cpu_to_be32(5 << 16 | 1);
	segment->cmd_dbell = 0;
	segment->health = (struct health_buffer){};
	segment->initializing = cpu_to_be32(BIT(MLX5_FW_RESET_SUPPORTED_OFFSET) |
					    (held ? INITIALIZING : 0));
	WRITE_ONCE(segment->cmdq_addr_l_sz,
		   cpu_to_be32(FIELD_PREP(NIC_STATE, NIC_DISABLED) | QUEUE_SHAPE));
}

static void crash(bool hold)
{
	held = hold;
	crashed = true;
	segment->health.rfr_severity = BIT(MLX5_RFR_BIT_OFFSET);
	segment->health.synd = SYNDROME_FIRMWARE_ERROR;
}

/* Every read of a device that is cut off gives ones. */
static void freeze(void)
{
	crashed = frozen = true;
	memset(segment, 0xff, sizeof(*segment));
}

static void revive(void)
{
	held = false;
	if (frozen) {
		memset(segment, 0, sizeof(*segment));
		boot();
	}
	frozen = false;
	segment->initializing &= ~cpu_to_be32(INITIALIZING);
}

static bool run_once(void)
{
	__be32 old = READ_ONCE(segment->cmdq_addr_l_sz);
	u64 now = ktime_get_ns();
	bool busy;

	if (frozen)
		return false;
	if (FIELD_GET(NIC_STATE, be32_to_cpu(old)) == NIC_SW_RESET) {
		segment->initializing |= cpu_to_be32(INITIALIZING);
		msleep(reset_ms);
		boot();
		return true;
	}
	/* These bits are read-only in hardware, so the driver writes zeros there. */
	if (!(be32_to_cpu(old) & QUEUE_SHAPE))
		cmpxchg(&segment->cmdq_addr_l_sz, old, old | cpu_to_be32(QUEUE_SHAPE));
	if (crashed)
		return false;

	segment->health_counter = cpu_to_be32((jiffies & 0xffffff) + 1);
	WRITE_ONCE(*(__be64 *)&segment->internal_timer_h, cpu_to_be64(now));
	/* Work that was posted before a command was given comes before it. */
	busy = run_queues();
	return run_command() || busy;
}

/* An emulated wake-up outlasts the first sleep, so later ones must be longer. */
static int run(void *unused)
{
	unsigned int sleep_us = 0;

	while (!kthread_should_stop()) {
		mutex_lock(&lock);
		sleep_us = run_once() ? 0 : clamp(sleep_us * 3 / 2, 50U, 1000U);
		mutex_unlock(&lock);
		if (sleep_us)
			usleep_range(sleep_us, 2 * sleep_us);
		else
			cond_resched();
	}
	return 0;
}

static int control_show(struct seq_file *file, void *unused)
{
	mutex_lock(&lock);
	objects_show(file);
	seq_printf(file, "commands %u\nrequests %u\nfaults %u\n", commands, work_requests,
		   faults);
	mutex_unlock(&lock);
	return 0;
}

static int control_open(struct inode *inode, struct file *file)
{
	return single_open(file, control_show, NULL);
}

static ssize_t control_write(struct file *file, const char __user *text,
			     size_t size, loff_t *offset)
{
	bool was_frozen, is_frozen;
	char word[16] = {};
	ssize_t ret = size;

	if (size >= sizeof(word) || copy_from_user(word, text, size))
		return -EINVAL;
	mutex_lock(&lock);
	was_frozen = frozen;
	if (sysfs_streq(word, "fault") || sysfs_streq(word, "crash"))
		crash(word[0] == 'c');
	else if (sysfs_streq(word, "freeze"))
		freeze();
	else if (sysfs_streq(word, "revive"))
		revive();
	else if (!crashed && (sysfs_streq(word, "up") || sysfs_streq(word, "down")))
		port_set_state(word[0] == 'u');
	else
		ret = -EINVAL;
	is_frozen = frozen;
	mutex_unlock(&lock);

	/* The driver's handlers send commands, so the thread must be free to run. */
	if (is_frozen != was_frozen)
		(is_frozen ? slot_freeze : slot_thaw)();
	return ret;
}

int firmware_start(void)
{
	static const struct proc_ops ops = {
		.proc_open = control_open,
		.proc_read = seq_read,
		.proc_write = control_write,
		.proc_lseek = seq_lseek,
		.proc_release = single_release,
	};

	segment = bar;
	objects_init();
	boot();
	thread = kthread_run(run, NULL, "connectx");
	if (IS_ERR(thread))
		return PTR_ERR(thread);
	/* Programs spin on their CQs, and must not keep the device from running. */
	set_user_nice(thread, MIN_NICE);
	proc_create("connectx", 0644, NULL, &ops);
	return 0;
}

void firmware_stop(void)
{
	remove_proc_entry("connectx", NULL);
	kthread_stop(thread);
	objects_clear();
}
