// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Adding and removing stand-ins. /proc/standin takes these lines:
 *
 *   plug PERSONALITY NAME     a NAME with "wait" in it cannot disassociate
 *   unplug NAME
 *   raise cq|qp|srq EVENT     on every such queue; a CQ's -1 is a completion
 *   dead ERRNO                destroys of QPs and MRs fail with it; 0 cancels
 *   kill before|after         the next process to create a CQ dies in that call
 *
 * Reading it gives the number of live objects of each kind, and of faults.
 */
#include <linux/module.h>
#include <linux/proc_fs.h>
#include <linux/seq_file.h>

#include "standin.h"

static const struct standin_personality *const vendors[] = {
	standin_bnxt_re, standin_cxgb4, standin_efa, standin_erdma, standin_hns,
	standin_irdma, standin_mana, standin_mlx4, standin_mlx5, standin_mthca,
	standin_ocrdma, standin_qedr, standin_rdmavt, standin_vmw_pvrdma,
#ifdef HAVE_IONIC
	standin_ionic,
#endif
};

static LIST_HEAD(devices);
static DEFINE_MUTEX(devices_lock);

static const struct standin_personality *find_personality(const char *name)
{
	const struct standin_personality *personality;
	int i;

	for (i = 0; i < ARRAY_SIZE(vendors); i++)
		for (personality = vendors[i]; personality->name; personality++)
			if (!strcmp(personality->name, name))
				return personality;
	return NULL;
}

static ssize_t modalias_show(struct device *parent,
			     struct device_attribute *attr, char *text)
{
	const struct standin_personality *personality = dev_get_drvdata(parent);

	return sysfs_emit(text, "pci:v%08Xd%08Xsv00000000sd00000000bc02sc00i00\n",
			  personality->pci_vendor, personality->pci_device);
}
static DEVICE_ATTR_RO(modalias);

static void disassociate(struct ib_ucontext *ucontext)
{
}

static int plug(const char *kind, const char *name)
{
	const struct standin_personality *personality = find_personality(kind);
	struct standin_device *device;
	struct ib_device *ib;
	int ret;

	if (!personality)
		return -ENODEV;
	device = ib_alloc_device(standin_device, ib);
	if (!device)
		return -ENOMEM;
	device->personality = personality;
	device->parent = root_device_register(name);
	ret = PTR_ERR_OR_ZERO(device->parent);
	if (ret)
		goto err_device;
	dev_set_drvdata(device->parent, (void *)personality);
	ret = device_create_file(device->parent, &dev_attr_modalias);
	if (ret)
		goto err_parent;

	ib = &device->ib;
	ib->dev.parent = device->parent;
	ib->node_type = RDMA_NODE_IB_CA;
	/* A device that returns has its old GUID, as hardware does. */
	ib->node_guid = cpu_to_be64(0x02ULL << 56 | full_name_hash(NULL, name, strlen(name)));
	ib->phys_port_cnt = 1;
	ib->num_comp_vectors = 1;
	ib->driver_def = personality->methods;
	ib->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
			       BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
	ib_set_device_ops(ib, &standin_ops);
	if (personality->resize)
		ib_set_device_ops(ib, &standin_resize_ops);
	if (personality->ops)
		ib_set_device_ops(ib, personality->ops);
	ib->ops.driver_id = personality->driver_id;
	ib->ops.uverbs_abi_ver = personality->abi_version;
	if (!strstr(name, "wait"))
		ib->ops.disassociate_ucontext = disassociate;
	ret = ib_register_device(ib, name, NULL);
	if (ret)
		goto err_parent;

	mutex_lock(&devices_lock);
	list_add(&device->entry, &devices);
	mutex_unlock(&devices_lock);
	return 0;

err_parent:
	root_device_unregister(device->parent);
err_device:
	ib_dealloc_device(&device->ib);
	return ret;
}

/* Any device if name is NULL. */
static int unplug(const char *name)
{
	struct standin_device *device, *found = NULL;

	mutex_lock(&devices_lock);
	list_for_each_entry(device, &devices, entry) {
		if (!name || !strcmp(dev_name(&device->ib.dev), name)) {
			found = device;
			list_del(&found->entry);
			break;
		}
	}
	mutex_unlock(&devices_lock);
	if (!found)
		return -ENODEV;

	ib_unregister_device(&found->ib);
	root_device_unregister(found->parent);
	ib_dealloc_device(&found->ib);
	return 0;
}

static int raise(const char *queue, int event)
{
	static const char *const queues[] = {
		[STANDIN_CQ] = "cq", [STANDIN_QP] = "qp", [STANDIN_SRQ] = "srq",
	};
	int kind = match_string(queues, ARRAY_SIZE(queues), queue);

	if (kind < 0)
		return kind;
	standin_raise(kind, event);
	return 0;
}

static int arm_kill(const char *when)
{
	if (!strcmp(when, "before"))
		standin_kill = STANDIN_KILL_BEFORE;
	else if (!strcmp(when, "after"))
		standin_kill = STANDIN_KILL_AFTER;
	else
		return -EINVAL;
	return 0;
}

static ssize_t control_write(struct file *file, const char __user *text,
			     size_t size, loff_t *position)
{
	char line[80] = {}, word[32], name[32];
	int event, ret = -EINVAL;

	if (size >= sizeof(line))
		return -EINVAL;
	if (copy_from_user(line, text, size))
		return -EFAULT;

	if (sscanf(line, "plug %31s %31s", word, name) == 2)
		ret = plug(word, name);
	else if (sscanf(line, "unplug %31s", name) == 1)
		ret = unplug(name);
	else if (sscanf(line, "raise %31s %d", word, &event) == 2)
		ret = raise(word, event);
	else if (sscanf(line, "dead %d", &standin_dead) == 1)
		ret = 0;
	else if (sscanf(line, "kill %31s", word) == 1)
		ret = arm_kill(word);
	return ret ?: size;
}

static int control_show(struct seq_file *file, void *unused)
{
	standin_show(file);
	return 0;
}

static int control_open(struct inode *inode, struct file *file)
{
	return single_open(file, control_show, NULL);
}

static const struct proc_ops control_ops = {
	.proc_open = control_open,
	.proc_read = seq_read,
	.proc_write = control_write,
	.proc_lseek = seq_lseek,
	.proc_release = single_release,
};

static int __init standin_init(void)
{
	return proc_create("standin", 0644, NULL, &control_ops) ? 0 : -ENOMEM;
}
module_init(standin_init);

static void __exit standin_exit(void)
{
	remove_proc_entry("standin", NULL);
	while (!unplug(NULL))
		;
}
module_exit(standin_exit);

MODULE_DESCRIPTION("Stand-ins for RDMA hardware, for tests");
MODULE_LICENSE("Dual BSD/GPL");
