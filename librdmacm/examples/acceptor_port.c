// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* The listener, which follows its address to whichever device has it. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <linux/rtnetlink.h>

#include "acceptor.h"

static bool is_same_host(const struct sockaddr *a, const struct sockaddr *b)
{
	const struct sockaddr_in6 *a6 = (void *)a, *b6 = (void *)b;
	const struct sockaddr_in *a4 = (void *)a, *b4 = (void *)b;

	if (a->sa_family != b->sa_family)
		return false;
	if (a->sa_family == AF_INET)
		return a4->sin_addr.s_addr == b4->sin_addr.s_addr;
	return a->sa_family == AF_INET6 &&
	       IN6_ARE_ADDR_EQUAL(&a6->sin6_addr, &b6->sin6_addr);
}

/* Returns 0 if no interface has the address, as with a wildcard. */
static unsigned int find_interface(struct port *port)
{
	struct ifaddrs *all, *one;
	unsigned int index = 0;

	if (getifaddrs(&all))
		return port->interface;
	for (one = all; one && !index; one = one->ifa_next)
		if (one->ifa_addr &&
		    is_same_host(one->ifa_addr, (void *)&port->address))
			index = if_nametoindex(one->ifa_name);
	freeifaddrs(all);
	return index;
}

void port_watch_addresses(struct port *port)
{
	struct sockaddr_nl groups = {
		.nl_family = AF_NETLINK,
		.nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR,
	};

	port->address_changes = socket(AF_NETLINK,
				       SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK,
				       NETLINK_ROUTE);
	if (port->address_changes < 0 ||
	    bind(port->address_changes, (void *)&groups, sizeof(groups)))
		err(EXIT_FAILURE, "cannot watch the IP addresses");
}

/*
 * The kernel ties a listener to the interface that had its address, and gives
 * it no event when the address leaves that.
 */
bool port_has_moved(struct port *port)
{
	char byte;

	while (recv(port->address_changes, &byte, 1, 0) >= 0 || errno == ENOBUFS)
		;
	return port->listener && find_interface(port) != port->interface;
}

/* Returns NULL with errno set. */
static struct rdma_cm_id *bind_id(struct port *port, void *address)
{
	struct rdma_cm_id *id;
	int error, reuse = 1;

	if (rdma_create_id(port->channel, &id, NULL, port->space))
		return NULL;
	if (!rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_REUSEADDR, &reuse,
			     sizeof(reuse)) && !rdma_bind_addr(id, address))
		return id;
	error = errno;
	rdma_destroy_id(id);
	errno = error;
	return NULL;
}

/* Returns 0 or an errno. */
int port_listen(struct port *port)
{
	struct sockaddr_storage any_port = port->address;
	struct rdma_cm_id *probe;
	int error = 0;

	/* This fails as long as the machine has had no device. */
	if (!port->channel)
		port->channel = rdma_create_event_channel();
	if (!port->channel || fcntl(port->channel->fd, F_SETFL, O_NONBLOCK))
		return errno;
	/* First, so that port_has_moved() sees a change that races with the bind */
	port->interface = find_interface(port);

	/*
	 * The kernel gives EADDRNOTAVAIL for an absent address, but also if only
	 * one of two ids on a port has a wildcard. A free port tells them apart.
	 * An IPv6 address has its port at the same place.
	 */
	((struct sockaddr_in *)&any_port)->sin_port = 0;
	probe = bind_id(port, &any_port);
	if (!probe)
		return errno;
	rdma_destroy_id(probe);
	port->listener = bind_id(port, &port->address);
	if (!port->listener || rdma_listen(port->listener, MAX_WAITING)) {
		error = errno == EADDRNOTAVAIL ? EADDRINUSE : errno;
		port_close(port);
	}
	return error;
}

void port_close(struct port *port)
{
	if (port->listener)
		rdma_destroy_id(port->listener);
	port->listener = NULL;
}
