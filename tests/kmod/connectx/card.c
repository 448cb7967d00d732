// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Loading the module plugs the card in. */
#include "connectx.h"

#include <linux/module.h>

static struct card connectx = {
	.domain = 0xc5,
	.vendor = PCI_VENDOR_ID_MELLANOX,
	.device = 0x1017,
	.bars = 1,
	.bar_size = BAR_SIZE,
	.start = firmware_start,
	.stop = firmware_stop,
};

static int __init connectx_init(void)
{
	connectx.class = ethernet ? 0x0200 : 0x0207;
	return bus_add(&connectx);
}

static void __exit connectx_exit(void)
{
	bus_remove(&connectx);
}

module_init(connectx_init);
module_exit(connectx_exit);
MODULE_DESCRIPTION("An emulated ConnectX-5, for tests in a guest");
MODULE_LICENSE("Dual BSD/GPL");
