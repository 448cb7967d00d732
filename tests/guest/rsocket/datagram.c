// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a removal ends every call on a datagram rsocket with ENODEV,
 *    and leaves nothing behind (siw has no UD)
 * Cases: rxe rxe-wait
 */
#include "rsockets.h"

static int bound(const struct t_device *device, int port)
{
	struct sockaddr_in address = t_address(device, port);
	int socket = rsocket(AF_INET, SOCK_DGRAM, 0);

	T_CHECK(socket >= 0);
	T_OK(rbind(socket, (void *)&address, sizeof(address)));
	return socket;
}

static long send_to(int from, int to, size_t size)
{
	struct sockaddr_in address = t_rs_name(to);
	static char data[4096] = "datagram";

	return rsendto(from, data, size, 0, (void *)&address, sizeof(address));
}

/* The first datagram goes by UDP, and later ones over the QPs. */
static void exchange(int a, int b)
{
	char got[16];
	int i;

	for (i = 0; i < 6; i++) {
		T_EQUAL(send_to(i % 2 ? b : a, i % 2 ? a : b, 9), 9);
		T_EQUAL(t_rs_poll(i % 2 ? a : b), POLLIN);
		T_EQUAL(rrecv(i % 2 ? a : b, got, sizeof(got), 0), 9);
		T_OK(strcmp(got, "datagram"));
	}
}

/* Gives the socket its QP, so that waiting on it has something to wait for. */
static int connected(const struct t_device *device, int port, int peer_port)
{
	int socket = bound(device, port);

	T_OK(t_rs_connect(socket, t_address(device, peer_port)));
	return socket;
}

static void vectors(int a, int b)
{
	struct sockaddr_storage to = {}, from = {};
	char head[4], tail[3];
	struct iovec out[] = { { "data", 4 }, { "gram", 4 } };
	struct iovec in[] = { { head, 4 }, { tail, 3 } };
	struct msghdr msg = { &to, sizeof(to), out, 2 };

	*(struct sockaddr_in *)&to = t_rs_name(b);
	T_EQUAL(rsendmsg(a, &msg, 0), 8);
	msg = (struct msghdr){ &from, sizeof(from), in, 2 };
	T_EQUAL(rrecvmsg(b, &msg, 0), 7);
	T_OK(memcmp(head, "data", 4) || memcmp(tail, "gra", 3));
	T_EQUAL(msg.msg_flags, MSG_TRUNC);
	T_EQUAL(((struct sockaddr_in *)&from)->sin_port, t_rs_name(a).sin_port);
}

static void close_ends_wait(const struct t_device *device)
{
	int socket = connected(device, 7005, 7005);
	struct t_rs_call *reader = T_RS_START(t_rs_recv, socket);

	T_OK(rclose(socket));
	t_rs_finish(reader, 0, 0);
}

static void use_and_remove(struct t_device *device)
{
	int a = connected(device, 7001, 7002), b = connected(device, 7002, 7001);
	int idle = connected(device, 7003, 7003), fresh = bound(device, 7004);
	struct t_rs_call *reader, *poller;
	char byte;

	T_ERRNO(rsend(fresh, "", 1, 0), -1, EDESTADDRREQ);
	exchange(a, b);
	vectors(a, b);
	close_ends_wait(device);
	T_ERRNO(send_to(idle, idle, 4096), -1, EMSGSIZE);
	/* This fits a buffer, but not the port's MTU. */
	T_ERRNO(send_to(idle, idle, 1500), -1, EMSGSIZE);
	/* rxe posts with a write(); rclose must not wait for this one. */
	if (!device->connectx) {
		t_fail_command(0, ENOMEM);
		T_ERRNO(send_to(idle, idle, 9), -1, ENOMEM);
	}
	T_OK(rclose(idle));
	idle = connected(device, 7003, 7003);

	reader = T_RS_START(t_rs_recv, a);
	poller = T_RS_START(t_rs_poll, b);
	t_unplug(device);
	t_rs_finish(reader, -1, ENODEV);
	t_rs_finish(poller, POLLIN | POLLERR, 0);

	while (rrecv(idle, &byte, 1, MSG_DONTWAIT) == -1 && errno == EAGAIN)
		usleep(1000);
	T_EQUAL(errno, ENODEV);
	T_ERRNO(rsend(a, "", 1, 0), -1, ENODEV);
	T_ERRNO(send_to(a, idle, 9), -1, ENODEV);
	T_EQUAL(t_rs_select(a), POLLIN | POLLERR);

	T_OK(rclose(a));
	T_OK(rclose(b));
	T_OK(rclose(idle));
	t_await_unplug(device);
	/* A ConnectX takes its address along. */
	T_ERRNO(send_to(fresh, fresh, 9), -1, device->connectx ? EADDRNOTAVAIL : ENODEV);
	T_OK(rclose(fresh));
}

int main(int argc, char *argv[])
{
	struct t_device device = t_plug(argv[1], 0);
	struct sockaddr_in address = t_address(&device, 7001);
	struct t_usage before;
	int socket;

	T_OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	before = t_rs_usage();
	use_and_remove(&device);
	t_replug(&device);
	use_and_remove(&device);

	socket = rsocket(AF_INET, SOCK_DGRAM, 0);
	T_ERRNO(rbind(socket, (void *)&address, sizeof(address)), -1, ENODEV);
	T_OK(rclose(socket));
	t_check_usage(before);
	return 0;
}
