// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#define _GNU_SOURCE
#include <config.h>

#include <errno.h>
#include <glob.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/syscall.h>

#include <infiniband/driver.h>
#include <infiniband/explain.h>

#include "explain.h"

/* Reasons of an InfiniBand REJ */
enum { REJ_INVALID_SERVICE_ID = 8, REJ_CONSUMER = 28 };
/* The same, in the answer to a datagram id */
enum { SIDR_UNSUPPORTED = 1, SIDR_REJECT = 2 };

struct address {
	const struct sockaddr *addr;
	socklen_t length;
	char host[INET6_ADDRSTRLEN + IF_NAMESIZE], port[8];
};

#define failed(call, address, format, ...)                                     \
	verbs_explain("librdmacm: %s to %s port %s failed: " format, call,     \
		      (address)->host, (address)->port, ##__VA_ARGS__)

static bool parse(const struct sockaddr *addr, struct address *address)
{
	if (!addr || (addr->sa_family != AF_INET && addr->sa_family != AF_INET6))
		return false;
	address->addr = addr;
	address->length = addr->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
						       sizeof(struct sockaddr_in6);
	return !getnameinfo(addr, address->length, address->host, sizeof(address->host),
			    address->port, sizeof(address->port),
			    NI_NUMERICHOST | NI_NUMERICSERV);
}

/* Returns 0, ENOENT if no interface has the address, or another errno. */
static int find_interface(const struct address *address, char name[IF_NAMESIZE])
{
	struct ifaddrs *list, *entry;
	struct address other;

	if (getifaddrs(&list))
		return EIO;
	for (entry = list; entry; entry = entry->ifa_next)
		if (parse(entry->ifa_addr, &other) && !strcmp(other.host, address->host))
			break;
	/* An address's label is the interface's name, a colon and more */
	if (entry)
		snprintf(name, IF_NAMESIZE, "%.*s", (int)strcspn(entry->ifa_name, ":"),
			 entry->ifa_name);
	freeifaddrs(list);
	return entry ? 0 : ENOENT;
}

/* Whether any RDMA port has such a file, whose first size bytes are those. */
static bool any_port_has(const char *pattern, const char *wanted, size_t size)
{
	char path[IBV_SYSFS_PATH_MAX], value[64];
	glob_t files = {};
	bool found = false;
	size_t i;

	snprintf(path, sizeof(path), "%s/class/infiniband/*/ports/*/%s",
		 ibv_get_sysfs_path(), pattern);
	glob(path, GLOB_NOSORT, NULL, &files);
	for (i = 0; !found && i < files.gl_pathc; i++)
		found = ibv_read_sysfs_file("/", files.gl_pathv[i], value, sizeof(value)) > 0 &&
			!strncmp(value, wanted, size);
	globfree(&files);
	return found;
}

/* False also if sysfs cannot tell. */
static bool lacks_rdma(const char *interface)
{
	char path[IBV_SYSFS_PATH_MAX], type[8], mac[64] = {}, gid[16];

	snprintf(path, sizeof(path), "%s/class/net/%s", ibv_get_sysfs_path(), interface);
	if (ibv_read_sysfs_file(path, "type", type, sizeof(type)) <= 0 ||
	    atoi(type) == ARPHRD_INFINIBAND)
		return false;
	/* A RoCE port names its interfaces. An iWARP port's GID starts with the MAC. */
	ibv_read_sysfs_file(path, "address", mac, sizeof(mac));
	snprintf(gid, sizeof(gid), "%.2s%.5s%.5s%.2s", mac, mac + 3, mac + 9, mac + 15);
	return !any_port_has("gid_attrs/ndevs/*", interface, IF_NAMESIZE) &&
	       !(*gid && any_port_has("gids/0", gid, strlen(gid)));
}

static void explain_bind(const char *call, const struct address *address, int error)
{
	char interface[IF_NAMESIZE];
	int found;

	if (error == EADDRINUSE) {
		failed(call, address,
			"another RDMA id has that port; end its owner (rdma resource show cm_id), or take another");
	} else if (error == EACCES && atoi(address->port) && atoi(address->port) < 1024) {
		failed(call, address,
			"a port below 1024 needs CAP_NET_BIND_SERVICE; grant it, or take a higher one");
	} else if (error == EADDRNOTAVAIL || error == ENODEV) {
		found = find_interface(address, interface);
		if (found == ENOENT && strcmp(address->host, "0.0.0.0") &&
		    strcmp(address->host, "::"))
			failed(call, address,
				"no interface has that address; take one that ip address shows");
		else if (!found && lacks_rdma(interface))
			failed(call, address,
				"that address is on %s, which has no RDMA device; take one of an interface that rdma link shows",
				interface);
	}
}

/* Routing a datagram socket sends nothing. Returns 0 or an errno. */
static int find_route(const struct address *to, char interface[IF_NAMESIZE])
{
	/* librspreload's socket() would call this library again. */
	int fd = syscall(SYS_socket, to->addr->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0), ret;
	struct sockaddr_storage source;
	socklen_t length = sizeof(source);
	struct address from;

	if (fd < 0)
		return errno;
	if (connect(fd, to->addr, to->length) || getsockname(fd, (void *)&source, &length))
		ret = errno;
	else
		ret = parse((void *)&source, &from) ? find_interface(&from, interface) : EINVAL;
	close(fd);
	return ret;
}

static void explain_resolve(const struct address *to, int error)
{
	const char *call = "rdma_resolve_addr";
	char interface[IF_NAMESIZE];
	int ret = find_route(to, interface);

	if (ret == ENETUNREACH && error == ENETUNREACH)
		failed(call, to, "there is no route; add one (ip route)");
	else if (!ret && error == ENODEV && lacks_rdma(interface))
		failed(call, to,
			"the route is by %s, which has no RDMA device; take the peer's address on an RDMA network",
			interface);
	else if (!ret && error == ETIMEDOUT)
		failed(call, to,
			"the next hop's link address was not found in time; check that it answers (ping, ip neighbour)");
}

static void explain_connect(const struct address *to, enum rdma_cm_event_type type,
			    int status)
{
	const char *call = "rdma_connect";

	if ((type == RDMA_CM_EVENT_REJECTED && status == REJ_INVALID_SERVICE_ID) ||
	    (type == RDMA_CM_EVENT_UNREACHABLE && status == SIDR_UNSUPPORTED))
		failed(call, to, "nothing listens there; start the server, or check the port");
	else if ((type == RDMA_CM_EVENT_REJECTED && status == REJ_CONSUMER) ||
		 (type == RDMA_CM_EVENT_UNREACHABLE && status == SIDR_REJECT))
		failed(call, to, "the server rejected or dropped the request; see its log");
	/* iWARP drivers differ in which of these a reject gives */
	else if (type == RDMA_CM_EVENT_REJECTED &&
		 (status == -ECONNREFUSED || status == -ECONNRESET))
		failed(call, to,
			"the peer refused; check that a server listens there, and its log");
	else if (type == RDMA_CM_EVENT_UNREACHABLE && status == -ETIMEDOUT)
		failed(call, to,
			"no answer came in time; check that RDMA traffic passes, and that the server accepts");
}

void ucma_explain_bind(const char *call, const struct sockaddr *addr)
{
	int error = errno, cancel_state;
	struct address address;

	if (!verbs_may_explain())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (parse(addr, &address))
		explain_bind(call, &address, error);
	pthread_setcancelstate(cancel_state, NULL);
	errno = error;
}

void ucma_explain_peer(const struct sockaddr *peer, enum rdma_cm_event_type type,
		       int status)
{
	int saved_errno = errno, cancel_state;
	struct address to;

	if (!verbs_may_explain())
		return;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (parse(peer, &to)) {
		if (type == RDMA_CM_EVENT_ADDR_ERROR)
			explain_resolve(&to, -status);
		else
			explain_connect(&to, type, status);
	}
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

void ucma_explain_wait(const char *call, pthread_cond_t *cond,
		       pthread_mutex_t *mutex, const int *acked, int taken)
{
	char name[64];

	if (!verbs_may_explain())
		return;
	snprintf(name, sizeof(name), "librdmacm: %s", call);
	verbs_explain_wait(name, "rdma_ack_cm_event", cond, mutex,
			   (const uint32_t *)acked, taken);
}
