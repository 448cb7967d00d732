// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Devices for the two sides of a connection, and their removal. */
#include <glob.h>

#include "cm.h"

/*
 * Both ends are in one network namespace, so each must accept packets from a
 * local address. They know each other, since the kernel's CM misses an ARP
 * reply that comes at once; any other neighbour is asked for a long time.
 */
static const char make_link[] =
	"set -e\n"
	"modprobe -d /run/kernel -C /dev/null veth\n"
	"ip link add link0 address 02:00:00:00:00:00 type veth \\\n"
	"  peer name link1 address 02:00:00:00:00:01\n"
	"for end in 0 1; do\n"
	"  echo 1 >/proc/sys/net/ipv4/conf/link$end/accept_local\n"
	"  echo 1000 >/proc/sys/net/ipv4/neigh/link$end/mcast_solicit\n"
	"  ip address add 203.0.113.$((end + 1))/24 dev link$end\n"
	"  ip link set link$end up\n"
	"  ip neighbour add 203.0.113.$((2 - end)) dev link$end \\\n"
	"    lladdr 02:00:00:00:00:0$((1 - end))\n"
	"done\n";

struct t_device t_plug_linked(const char *kind, int slot)
{
	struct t_device device = {
		.driver = strncmp(kind, "siw", 3) ? "rxe" : "siw",
		.netdev = slot ? "link1" : "link0",
		.ip = slot ? "203.0.113.2" : "203.0.113.1",
		.waits = strstr(kind, "wait"),
	};

	t_require_guest();
	if (access("/sys/class/net/link0", F_OK))
		T_OK(system(make_link));
	snprintf(device.name, sizeof(device.name), "%s%d", kind, slot);
	t_replug(&device);
	return device;
}

static bool has_uverbs(const struct t_device *device)
{
	char name[64];
	bool has = false;
	glob_t found;
	FILE *file;
	size_t i;

	if (glob("/sys/class/infiniband_verbs/*/ibdev", 0, NULL, &found))
		return false;
	for (i = 0; i < found.gl_pathc; i++) {
		file = fopen(found.gl_pathv[i], "re");
		if (!file)
			continue;
		/* An entry that cannot be read is on its way out. */
		has |= fscanf(file, "%63s", name) != 1 ||
		       !strcmp(name, device->name);
		fclose(file);
	}
	globfree(&found);
	return has;
}

void t_remove(struct t_device *device)
{
	t_unplug(device);
	while (has_uverbs(device))
		usleep(5000);
}

bool t_means_removal(int error)
{
	return error == ENODEV || error == ENXIO || error == EIO;
}
