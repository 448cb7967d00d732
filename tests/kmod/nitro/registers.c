// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Polling BAR 0: register reads, reset, and the admin queue.
 *
 * The driver reads a register by writing a request, and then spins for 50 ms at
 * most until the answer is in its memory. A busy host can stop the guest's other
 * CPU for longer, so no thread would do: each CPU polls from a timer, and the one
 * that spins answers itself.
 */
#include "nitro.h"

#include <linux/bitfield.h>
#include <linux/hrtimer.h>
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/version.h>

#define POLL_PERIOD ms_to_ktime(1)
#define REGISTER(name) (*(u32 *)(bar + EFA_REGS_##name##_OFF))
#define ADDRESS(name) phys_to_virt((u64)REGISTER(name##_HI) << 32 | REGISTER(name##_LO))
#define FIELD(name, field) FIELD_GET(EFA_REGS_##name##_##field##_MASK, REGISTER(name))

static bool dead;
module_param(dead, bool, 0644);
MODULE_PARM_DESC(dead, "Answer no command and no register read");

static DEFINE_RAW_SPINLOCK(lock);
static DEFINE_PER_CPU(struct hrtimer, timers);
/* The commands taken since the reset. Each has its answer at the same index. */
static u16 taken;

static u32 read_register(u16 offset)
{
	switch (offset) {
	case EFA_REGS_VERSION_OFF:
	case EFA_REGS_CONTROLLER_VERSION_OFF:
		/* 0.1, whose admin queue has short entries and no checksums */
		return 1;
	case EFA_REGS_CAPS_OFF:
		/* Both time-outs are in tenths of a second. */
		return FIELD_PREP(EFA_REGS_CAPS_RESET_TIMEOUT_MASK, 10) |
		       FIELD_PREP(EFA_REGS_CAPS_ADMIN_CMD_TO_MASK, 15) |
		       FIELD_PREP(EFA_REGS_CAPS_DMA_ADDR_WIDTH_MASK, 48);
	case EFA_REGS_DEV_STS_OFF:
		return EFA_REGS_DEV_STS_READY_MASK |
		       FIELD_PREP(EFA_REGS_DEV_STS_RESET_IN_PROGRESS_MASK,
				  FIELD(DEV_CTL, DEV_RESET));
	default:
		return 0;
	}
}

static void answer_read(u32 request)
{
	struct efa_admin_mmio_req_read_less_resp *answer = ADDRESS(MMIO_RESP);

	answer->reg_off = FIELD_GET(EFA_REGS_MMIO_REG_READ_REG_OFF_MASK, request);
	answer->reg_val = read_register(answer->reg_off);
	/* The driver reads the rest once it sees its request's id. */
	smp_store_release(&answer->req_id,
			  FIELD_GET(EFA_REGS_MMIO_REG_READ_REQ_ID_MASK, request));
}

/* Finding the irq may sleep, so the timer cannot raise it. */
static void interrupt(struct work_struct *work)
{
	int irq = irq_of_vector(FIELD(ACQ_CAPS, ACQ_MSIX_VECTOR));

	if (irq > 0)
		irq_inject_interrupt(irq);
}
static DECLARE_WORK(interrupt_work, interrupt);

static void answer_command(void)
{
	const struct efa_admin_aq_entry *command = ADDRESS(AQ_BASE);
	struct efa_admin_acq_entry *answer = ADDRESS(ACQ_BASE);
	u16 depth = FIELD(AQ_CAPS, AQ_DEPTH);
	struct efa_admin_acq_common_desc *header;

	command += taken % depth;
	answer += taken % depth;
	header = &answer->acq_common_descriptor;
	memset(answer->response_specific_data, 0, sizeof(answer->response_specific_data));
	header->command = command->aq_common_descriptor.command_id;
	header->status = execute(command, answer);
	/* The driver reads the rest once the phase is that of this lap. */
	smp_store_release(&header->flags, !(taken & depth));
	taken++;
	queue_work(system_highpri_wq, &interrupt_work);
}

static void poll_once(void)
{
	/* Taken first, so that its answer reflects each write before it. */
	u32 request = xchg(&REGISTER(MMIO_REG_READ), 0);

	/* Requests are dropped, since the driver may free where answers would go. */
	if (READ_ONCE(dead)) {
		taken = REGISTER(AQ_PROD_DB);
		return;
	}
	if (FIELD(DEV_CTL, DEV_RESET)) {
		objects_clear();
		REGISTER(AQ_PROD_DB) = 0;
		taken = 0;
	}
	if (request)
		answer_read(request);
	/* The driver writes a command before it rings. */
	while (taken != (u16)smp_load_acquire(&REGISTER(AQ_PROD_DB)))
		answer_command();
}

static enum hrtimer_restart tick(struct hrtimer *timer)
{
	raw_spin_lock(&lock);
	poll_once();
	raw_spin_unlock(&lock);
	hrtimer_forward_now(timer, POLL_PERIOD);
	return HRTIMER_RESTART;
}

static void start_timer(void *unused)
{
	struct hrtimer *timer = this_cpu_ptr(&timers);

#if LINUX_VERSION_MAJOR == 6
	hrtimer_init(timer, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
	timer->function = tick;
#else
	hrtimer_setup(timer, tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL_PINNED);
#endif
	hrtimer_start(timer, POLL_PERIOD, HRTIMER_MODE_REL_PINNED);
}

static int show(struct seq_file *file, void *unused)
{
	raw_spin_lock_irq(&lock);
	objects_show(file);
	raw_spin_unlock_irq(&lock);
	return 0;
}

int firmware_start(void)
{
	if (!proc_create_single("nitro", 0444, NULL, show))
		return -ENOMEM;
	on_each_cpu(start_timer, NULL, true);
	return 0;
}

void firmware_stop(void)
{
	int cpu;

	for_each_online_cpu(cpu)
		hrtimer_cancel(per_cpu_ptr(&timers, cpu));
	cancel_work_sync(&interrupt_work);
	remove_proc_entry("nitro", NULL);
}
