/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* rdma_prefork's demo mode. A copy of the server builds without it. */
#ifndef DEMO_PREFORK_H
#define DEMO_PREFORK_H

#define DEMO_USAGE                                                             \
	"   or: rdma_prefork [options] -d device demo address\n"               \
	"  -R command  how to remove the device\n"                             \
	"  -A command  how to add it again\n"

/* Returns only if the mode is not "demo". */
void run_demo_if_asked(int argc, char *argv[]);

#endif
