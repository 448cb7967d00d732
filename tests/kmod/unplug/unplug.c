// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Lets rxe and siw devices be removed while they are in use, as mlx5 can be.
 *
 * ib_uverbs disassociates a driver's users only if the driver has
 * disassociate_ucontext; otherwise the removal waits for them. A device with
 * "wait" in its name is made to wait. A driver that can disassociate by itself,
 * as rxe in Linux 7.3, is otherwise left alone.
 */
#include <linux/module.h>
#include <rdma/ib_verbs.h>

static int (*rxe_mmap)(struct ib_ucontext *context, struct vm_area_struct *vma);
static const struct vm_operations_struct no_vm_ops;

static void disassociate(struct ib_ucontext *context)
{
}

/*
 * rxe's vm_ops use the ucontext, which a disassociation frees. The mapping
 * holds its pages without them.
 */
static int detached_mmap(struct ib_ucontext *context,
			 struct vm_area_struct *vma)
{
	int ret = rxe_mmap(context, vma);

	if (ret)
		return ret;
	vma->vm_ops->close(vma);
	vma->vm_ops = &no_vm_ops;
	vma->vm_private_data = NULL;
	return 0;
}

static int add_device(struct ib_device *device)
{
	struct ib_device_ops *ops = &device->ops;
	bool waits = strstr(dev_name(&device->dev), "wait");

	if (ops->driver_id != RDMA_DRIVER_RXE &&
	    ops->driver_id != RDMA_DRIVER_SIW)
		return -EOPNOTSUPP;
	if (ops->disassociate_ucontext && !waits)
		return -EOPNOTSUPP;

	/*
	 * Never put: a GID that is released late queues free_gid_work(), which
	 * oopses if the device's memory has gone by then.
	 */
	get_device(&device->dev);

	if (waits) {
		ops->disassociate_ucontext = NULL;
		return -EOPNOTSUPP;
	}

	if (ops->driver_id == RDMA_DRIVER_RXE) {
		rxe_mmap = ops->mmap;
		ops->mmap = detached_mmap;
	}
	ops->disassociate_ucontext = disassociate;
	return 0;
}

static struct ib_client client = {
	.name = "unplug",
	.add = add_device,
};

/* There is no exit: devices keep pointers into this module. */
static int __init unplug_init(void)
{
	return ib_register_client(&client);
}
module_init(unplug_init);

MODULE_DESCRIPTION("Disassociation for software RDMA devices, for tests");
MODULE_LICENSE("Dual BSD/GPL");
