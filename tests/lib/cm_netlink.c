// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Adding and removing devices without starting rdma(8), for doing it often. */
#include <linux/netlink.h>
#include <sys/socket.h>

#include <rdma/rdma_netlink.h>

#include "cm.h"

struct message {
	struct nlmsghdr header;
	char body[256];
};

static void put(struct message *message, int type, const void *data, int size)
{
	struct nlattr *attr = (void *)((char *)message + message->header.nlmsg_len);

	*attr = (struct nlattr){ NLA_HDRLEN + size, type };
	memcpy((char *)attr + NLA_HDRLEN, data, size);
	message->header.nlmsg_len += NLA_ALIGN(attr->nla_len);
}

static void put_string(struct message *message, int type, const char *string)
{
	put(message, type, string, strlen(string) + 1);
}

static void request(struct message *message, int command)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA);
	struct nlmsgerr *answer = NLMSG_DATA(&message->header);

	if (access("/run/modules/unplug.ko", F_OK))
		t_skip("it adds and removes devices, so runs in the guest only");
	message->header.nlmsg_type = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command);
	message->header.nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK;
	T_CHECK(send(fd, message, message->header.nlmsg_len, 0) > 0);
	T_CHECK(recv(fd, message, sizeof(*message), 0) > 0);
	T_EQUAL(message->header.nlmsg_type, NLMSG_ERROR);
	T_OK(answer->error);
	close(fd);
}

void t_add_link(const struct t_device *device)
{
	struct message message = { .header.nlmsg_len = NLMSG_HDRLEN };
	struct t_device copy = *device;

	if (device->connectx) {
		t_replug(&copy);
		return;
	}
	t_help_removal(device);
	put_string(&message, RDMA_NLDEV_ATTR_DEV_NAME, device->name);
	put_string(&message, RDMA_NLDEV_ATTR_LINK_TYPE, device->driver);
	put_string(&message, RDMA_NLDEV_ATTR_NDEV_NAME, device->netdev);
	request(&message, RDMA_NLDEV_CMD_NEWLINK);
}

void t_delete_link(const struct t_device *device)
{
	struct ibv_device **list = T_CHECK(ibv_get_device_list(NULL));
	struct message message = { .header.nlmsg_len = NLMSG_HDRLEN };
	struct t_device copy = *device;
	int i, index = -1;

	for (i = 0; list[i]; i++)
		if (!strcmp(list[i]->name, device->name))
			index = ibv_get_device_index(list[i]);
	ibv_free_device_list(list);
	if (device->connectx) {
		t_unplug(&copy);
		return;
	}
	put(&message, RDMA_NLDEV_ATTR_DEV_INDEX, &index, sizeof(index));
	request(&message, RDMA_NLDEV_CMD_DELLINK);
}
