// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Loading the module plugs the card in. */
#include "nitro.h"

#include <linux/module.h>

static const struct card nitro = {
	.domain = 0xef,
	.vendor = PCI_VENDOR_ID_AMAZON,
	.device = 0xefa1,
	.class = PCI_CLASS_NETWORK_ETHERNET,
	.bars = 3,
	.bar_size = BAR_SIZE,
	.start = firmware_start,
	.stop = firmware_stop,
};

static int __init nitro_init(void)
{
	return bus_add(&nitro);
}

static void __exit nitro_exit(void)
{
	bus_remove(&nitro);
}

module_init(nitro_init);
module_exit(nitro_exit);
MODULE_DESCRIPTION("An emulated EFA, for tests in a guest");
MODULE_LICENSE("Dual BSD/GPL");
