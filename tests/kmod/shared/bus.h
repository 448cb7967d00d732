/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * What the emulated cards share: a PCI root bus with one function on it. Each
 * module links its own copy, and so has its own bus.
 */
#ifndef BUS_H
#define BUS_H

#include <linux/pci.h>

/* BAR 0 has the MSI-X table in this page. */
#define MSIX_OFFSET 0x3000
#define MSIX_VECTORS 16

struct card {
	u16 domain, vendor, device, class;
	/* BARs 0, 2 and so on, which lie one after another in memory */
	unsigned int bars;
	u32 bar_size;
	/* Firmware runs from before a driver probes until after it has gone. */
	int (*start)(void);
	void (*stop)(void);
};

/* The start of BAR 0. It is plain memory, so no access to it traps. */
extern void *bar;

int bus_add(const struct card *card);
void bus_remove(const struct card *card);
/* It may sleep. */
int irq_of_vector(unsigned int vector);
/* Tell the driver of a PCI error and of the slot's reset, as AER would. */
void slot_freeze(void);
void slot_thaw(void);

#endif
