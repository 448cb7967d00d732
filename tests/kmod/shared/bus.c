// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* A PCI root bus of its own, with one function on it. */
#include "bus.h"

#include <linux/module.h>

#define CAP_EXPRESS 0x40
#define CAP_MSIX 0x80

static ulong base;
module_param(base, ulong, 0444);
MODULE_PARM_DESC(base, "Where memmap= has reserved memory for the BARs");

void *bar;
static struct pci_bus *root;
static u8 config[PCI_CFG_SPACE_SIZE], writable[PCI_CFG_SPACE_SIZE];

static void define(int where, u32 value, u32 write_mask)
{
	memcpy(config + where, &value, sizeof(value));
	memcpy(writable + where, &write_mask, sizeof(write_mask));
}

static void define_function(const struct card *card)
{
	unsigned int i;

	define(PCI_VENDOR_ID, card->device << 16 | card->vendor, 0);
	define(PCI_COMMAND, PCI_STATUS_CAP_LIST << 16, 0xffff);
	define(PCI_CLASS_REVISION, card->class << 16, 0);
	for (i = 0; i < card->bars; i++)
		define(PCI_BASE_ADDRESS_0 + 8 * i, base + i * card->bar_size,
		       ~(card->bar_size - 1));
	define(PCI_CAPABILITY_LIST, CAP_EXPRESS, 0);

	/* An integrated endpoint, so that nobody looks for a port above it. */
	define(CAP_EXPRESS, (PCI_EXP_TYPE_RC_END << 4 | 2) << 16 |
	       CAP_MSIX << 8 | PCI_CAP_ID_EXP, 0);
	define(CAP_EXPRESS + PCI_EXP_DEVCTL, 0, 0x7fff);

	define(CAP_MSIX, (MSIX_VECTORS - 1) << 16 | PCI_CAP_ID_MSIX,
	       (PCI_MSIX_FLAGS_ENABLE | PCI_MSIX_FLAGS_MASKALL) << 16);
	define(CAP_MSIX + PCI_MSIX_TABLE, MSIX_OFFSET, 0);
	define(CAP_MSIX + PCI_MSIX_PBA, MSIX_OFFSET + 0x800, 0);
}

static int config_read(struct pci_bus *bus, unsigned int devfn, int where,
		       int size, u32 *value)
{
	*value = devfn ? ~0U : 0;
	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	if (where + size <= sizeof(config))
		memcpy(value, config + where, size);
	return PCIBIOS_SUCCESSFUL;
}

static int config_write(struct pci_bus *bus, unsigned int devfn, int where,
			int size, u32 value)
{
	if (devfn)
		return PCIBIOS_DEVICE_NOT_FOUND;
	for (; size && where < sizeof(config); size--, where++, value >>= 8)
		config[where] ^= (config[where] ^ value) & writable[where];
	return PCIBIOS_SUCCESSFUL;
}

/* The kernel sets MSI-X up as for any device; we inject the resulting irqs. */
int irq_of_vector(unsigned int vector)
{
	struct pci_dev *function = pci_get_slot(root, 0);
	int irq = function ? pci_irq_vector(function, vector) : -ENODEV;

	pci_dev_put(function);
	return irq;
}

static void tell_driver(pci_channel_state_t state)
{
	struct pci_dev *function = pci_get_slot(root, 0);
	const struct pci_error_handlers *handlers;

	device_lock(&function->dev);
	function->error_state = state;
	handlers = function->driver ? function->driver->err_handler : NULL;
	if (handlers && state == pci_channel_io_frozen)
		handlers->error_detected(function, state);
	else if (handlers && handlers->slot_reset(function) == PCI_ERS_RESULT_RECOVERED)
		handlers->resume(function);
	device_unlock(&function->dev);
	pci_dev_put(function);
}

void slot_freeze(void)
{
	tell_driver(pci_channel_io_frozen);
}

void slot_thaw(void)
{
	tell_driver(pci_channel_io_normal);
}

static int scan(const struct card *card)
{
	static struct pci_ops ops = { .read = config_read, .write = config_write };
	static struct pci_sysdata sysdata = { .node = NUMA_NO_NODE };
	static struct resource numbers = { .flags = IORESOURCE_BUS }, window;
	LIST_HEAD(resources);

	sysdata.domain = card->domain;
	window = (struct resource)DEFINE_RES_MEM_NAMED(base, card->bars * card->bar_size,
						       KBUILD_MODNAME);
	pci_add_resource(&resources, &window);
	pci_add_resource(&resources, &numbers);
	pci_lock_rescan_remove();
	root = pci_scan_root_bus(NULL, 0, &ops, &sysdata, &resources);
	if (root) {
		pci_bus_claim_resources(root);
		pci_bus_add_devices(root);
	}
	pci_unlock_rescan_remove();
	pci_free_resource_list(&resources);
	return root ? 0 : -ENOMEM;
}

int bus_add(const struct card *card)
{
	int ret;

	if (!base || base >= SZ_4G || !IS_ALIGNED(base, card->bar_size))
		return -EINVAL;
	/* Uncached, or PAT would refuse the driver's own mappings. */
	bar = (void __force *)ioremap(base, card->bars * card->bar_size);
	if (!bar)
		return -ENXIO;
	memset(bar, 0, MSIX_OFFSET + PAGE_SIZE);
	define_function(card);

	ret = card->start();
	if (!ret) {
		ret = scan(card);
		if (ret)
			card->stop();
	}
	if (ret)
		iounmap((void __iomem __force *)bar);
	return ret;
}

void bus_remove(const struct card *card)
{
	pci_lock_rescan_remove();
	pci_stop_root_bus(root);
	pci_remove_root_bus(root);
	pci_unlock_rescan_remove();
	card->stop();
	iounmap((void __iomem __force *)bar);
}
