// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
#include <fcntl.h>
#include <sys/syscall.h>

#include "rsockets.h"

#define PATIENCE 20

int t_rs_socket(void)
{
	int socket = rsocket(AF_INET, SOCK_STREAM, 0);
	int size = 128;

	T_CHECK(socket >= 0);
	T_OK(rsetsockopt(socket, SOL_RDMA, RDMA_SQSIZE, &size, sizeof(size)));
	T_OK(rsetsockopt(socket, SOL_RDMA, RDMA_RQSIZE, &size, sizeof(size)));
	T_OK(rsetsockopt(socket, SOL_RDMA, RDMA_IOMAPSIZE, &size,
			 sizeof(size)));
	return socket;
}

int t_rs_bound(const struct t_device *device)
{
	struct sockaddr_in address = t_address(device, 0);
	int socket = t_rs_socket();

	T_OK(rbind(socket, (void *)&address, sizeof(address)));
	return socket;
}

int t_rs_listener(const struct t_device *device)
{
	int socket = t_rs_bound(device);

	T_OK(rlisten(socket, 8));
	return socket;
}

struct sockaddr_in t_rs_name(int socket)
{
	struct sockaddr_in address;
	socklen_t size = sizeof(address);

	T_OK(rgetsockname(socket, (void *)&address, &size));
	return address;
}

int t_rs_connect(int socket, struct sockaddr_in address)
{
	return rconnect(socket, (void *)&address, sizeof(address));
}

struct t_rs_pair t_rs_pair(const struct t_device *device, int listener)
{
	int port = ntohs(t_rs_name(listener).sin_port);
	struct t_rs_pair pair = { .client = t_rs_socket() };

	T_OK(t_rs_connect(pair.client, t_address(device, port)));
	pair.server = raccept(listener, NULL, NULL);
	T_CHECK(pair.server >= 0);
	return pair;
}

void t_rs_echo(struct t_rs_pair pair)
{
	char sent[1000], relayed[sizeof(sent)], got[sizeof(sent)];
	int i;

	for (i = 0; i < sizeof(sent); i++)
		sent[i] = random();
	T_EQUAL(rsend(pair.client, sent, sizeof(sent), 0), sizeof(sent));
	T_EQUAL(rrecv(pair.server, relayed, sizeof(sent), MSG_WAITALL),
		sizeof(sent));
	T_EQUAL(rsend(pair.server, relayed, sizeof(sent), 0), sizeof(sent));
	T_EQUAL(rrecv(pair.client, got, sizeof(sent), MSG_WAITALL),
		sizeof(sent));
	T_OK(memcmp(sent, got, sizeof(sent)));
}

void t_rs_close(struct t_rs_pair pair)
{
	T_OK(rclose(pair.client));
	T_OK(rclose(pair.server));
}

static int idle_pipe[2];

static void *poll_idle_pipe(void *unused)
{
	struct pollfd fd = { .fd = idle_pipe[0], .events = POLLIN };

	T_OK(rpoll(&fd, 1, 100));
	return NULL;
}

struct t_usage t_rs_usage(void)
{
	pthread_t thread;

	T_OK(pipe(idle_pipe));
	T_OK(pthread_create(&thread, NULL, poll_idle_pipe, NULL));
	T_OK(pthread_join(thread, NULL));
	close(idle_pipe[0]);
	close(idle_pipe[1]);
	return t_usage();
}

static void *run_call(void *arg)
{
	struct t_rs_call *call = arg;

	call->tid = syscall(SYS_gettid);
	call->result = call->function(call->socket);
	call->error = errno;
	return NULL;
}

static bool sleeps(const struct t_rs_call *call)
{
	char path[64], stat[256] = {};
	int fd;

	if (!call->tid)
		return false;
	snprintf(path, sizeof(path), "/proc/self/task/%d/stat", call->tid);
	fd = open(path, O_RDONLY);
	if (fd < 0 || read(fd, stat, sizeof(stat) - 1) <= 0)
		T_FAIL("%s did not block: %ld (%s)", call->name, call->result,
		       strerror(call->error));
	close(fd);
	return strstr(stat, ") S ");
}

struct t_rs_call *t_rs_start(const char *name, long (*function)(int),
			     int socket)
{
	struct t_rs_call *call = T_CHECK(calloc(1, sizeof(*call)));
	int seen = 0;

	call->name = name;
	call->function = function;
	call->socket = socket;
	T_OK(pthread_create(&call->thread, NULL, run_call, call));
	while (seen < 3) {
		usleep(5000);
		seen = sleeps(call) ? seen + 1 : 0;
	}
	return call;
}

void t_rs_finish(struct t_rs_call *call, long result, int error)
{
	struct timespec limit = { .tv_sec = time(NULL) + PATIENCE };

	if (pthread_timedjoin_np(call->thread, NULL, &limit))
		T_FAIL("%s is still blocked", call->name);
	if (call->result != result || (result == -1 && call->error != error))
		T_FAIL("%s gave %ld (%s), not %ld (%s)", call->name,
		       call->result, strerror(call->error), result,
		       strerror(error));
	free(call);
}

long t_rs_recv(int socket)
{
	char byte;

	return rrecv(socket, &byte, 1, 0);
}

long t_rs_poll(int socket)
{
	struct pollfd fd = { .fd = socket, .events = POLLIN };

	return rpoll(&fd, 1, -1) == 1 ? fd.revents : -1;
}

long t_rs_select(int socket)
{
	fd_set in, errors;

	FD_ZERO(&in);
	FD_SET(socket, &in);
	errors = in;
	if (rselect(socket + 1, &in, NULL, &errors, NULL) < 0)
		return -1;
	return (FD_ISSET(socket, &in) ? POLLIN : 0) |
	       (FD_ISSET(socket, &errors) ? POLLERR : 0);
}
