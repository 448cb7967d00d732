// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a datagram rsocket takes one thread, and goes with a fork
 */
#include <fcntl.h>
#include <sys/stat.h>

#include "rsockets.h"

static struct t_device device;
static int datagram;

static int thread_count(void)
{
	struct stat st;

	T_OK(stat("/proc/self/task", &st));
	return st.st_nlink - 2;
}

static void bind_to(int socket, int port)
{
	struct sockaddr_in address = t_address(&device, port);

	T_OK(rbind(socket, (void *)&address, sizeof(address)));
}

static void bind_inherited(void *unused)
{
	bind_to(datagram, 0);
	T_OK(rclose(datagram));
}

static void bind_in_chroot(void *unused)
{
	char jail[] = "/tmp/jailXXXXXX";

	rdma_free_devices(T_CHECK(rdma_get_devices(NULL)));
	T_OK(chroot(T_CHECK(mkdtemp(jail))));
	bind_to(rsocket(AF_INET, SOCK_DGRAM, 0), 0);
}

/* Before a peer has answered, datagrams go by UDP, with a header. */
static void send_inherited(void *port)
{
	struct sockaddr_in address = t_address(&device, *(int *)port);

	T_EQUAL(rsendto(datagram, "child", 5, 0, (void *)&address, sizeof(address)), 5);
}

/* It may fail, but must not be handed to a thread of the parent's. */
static void connect_stream(void *unused)
{
	int i, socket;

	for (i = 0; i < 4000; i++)
		T_CHECK(malloc(500));
	socket = t_rs_socket();
	T_OK(rfcntl(socket, F_SETFL, O_NONBLOCK));
	t_rs_connect(socket, t_address(&device, 9));
	usleep(200000);
}

int main(void)
{
	struct sockaddr_in address;
	int port = 7002, udp, fds;
	char got[64];

	device = t_plug("rxe", 0);
	t_wait(t_spawn(bind_in_chroot, NULL));
	datagram = rsocket(AF_INET, SOCK_DGRAM, 0);
	t_wait(t_spawn(bind_inherited, NULL));

	datagram = rsocket(AF_INET, SOCK_DGRAM, 0);
	T_OK(rsetsockopt(datagram, SOL_SOCKET, SO_BINDTODEVICE, NULL, 0));
	fds = t_usage().fds;
	bind_to(datagram, 7001);
	if (!getenv("RDMAV_ALLOW_DISASSOC_DESTROY")) {
		T_EQUAL(thread_count(), 2);
		/* The service's socket pair, and the device's two */
		T_EQUAL(t_usage().fds, fds + 4);
	}

	udp = socket(AF_INET, SOCK_DGRAM, 0);
	address = t_address(&device, port);
	T_OK(bind(udp, (void *)&address, sizeof(address)));
	/* Upstream's datagram sockets cannot send on RoCE. */
	if (dlsym(RTLD_DEFAULT, "rdma_move_qp")) {
		t_wait(t_spawn(send_inherited, &port));
		T_EQUAL(recv(udp, got, sizeof(got), 0), 16 + 5);
		T_OK(memcmp(got + 16, "child", 5));
	}

	t_wait(t_spawn(connect_stream, NULL));
	T_OK(rclose(datagram));
	_exit(0);
}
