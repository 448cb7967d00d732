// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* The earliest sign of a removal, before any event, flush or change in sysfs. */
#include <config.h>

#include <unistd.h>
#include <sys/socket.h>
#include <linux/netlink.h>

#include <rdma/rdma_netlink.h>

#include "cma.h"

/* The kernel starts each device's message with its index. */
struct device_message {
	struct nlmsghdr header;
	struct nlattr attr;
	int index;
};

/* Reads the dump. It must be whole, and understood, to show an absence. */
static bool dump_lacks(int fd, int index)
{
	struct device_message buf[4096 / sizeof(struct device_message)], *msg;
	struct nlmsghdr *header;
	ssize_t len;

	while ((len = recv(fd, buf, sizeof(buf), MSG_DONTWAIT | MSG_TRUNC)) > 0 &&
	       len <= sizeof(buf)) {
		for (header = &buf->header; NLMSG_OK(header, len);
		     header = NLMSG_NEXT(header, len)) {
			msg = (struct device_message *)header;
			if (header->nlmsg_type == NLMSG_DONE)
				return true;
			if (header->nlmsg_type == NLMSG_ERROR ||
			    header->nlmsg_len < sizeof(*msg) ||
			    msg->attr.nla_type != RDMA_NLDEV_ATTR_DEV_INDEX ||
			    msg->index == index)
				return false;
		}
	}
	return false;
}

/*
 * False if the kernel cannot be asked. Unlike ibv_get_device_list(), this needs
 * no file, so a process in a chroot does not take its devices for removed.
 */
bool ucma_is_unregistered(struct ibv_device *device)
{
	struct nlmsghdr request = {
		.nlmsg_len = sizeof(request),
		.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET),
		.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP,
	};
	int fd, index = ibv_get_device_index(device);
	bool gone;

	if (index < 0)
		return false;
	fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	if (fd < 0)
		return false;
	gone = send(fd, &request, sizeof(request), 0) > 0 && dump_lacks(fd, index);
	close(fd);
	return gone;
}
