// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* Processes that run functions on request. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "sharing.h"

struct request {
	long (*function)(long arg);
	long arg;
};

/* In an agent, the socket that requests come from. */
static int requests = -1;

static void __attribute__((noreturn)) serve(int socket)
{
	struct request request;
	long result;

	requests = socket;
	while (read(socket, &request, sizeof(request)) == sizeof(request) &&
	       request.function) {
		result = request.function(request.arg);
		T_EQUAL(write(socket, &result, sizeof(result)), sizeof(result));
	}
	exit(0);
}

struct t_agent t_agent_start(void)
{
	struct t_agent agent;
	int pair[2];

	/* So that an agent's orphans can be waited for */
	if (requests < 0)
		T_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
	T_OK(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair));
	agent.pid = fork();
	T_CHECK(agent.pid >= 0);
	close(pair[!!agent.pid]);
	if (!agent.pid) {
		if (requests >= 0)
			close(requests);
		serve(pair[1]);
	}
	agent.socket = pair[0];
	return agent;
}

void t_send_call(struct t_agent *agent, long (*function)(long), long arg)
{
	struct request request = { function, arg };

	T_EQUAL(write(agent->socket, &request, sizeof(request)),
		sizeof(request));
}

long t_result(struct t_agent *agent)
{
	long result;

	if (read(agent->socket, &result, sizeof(result)) != sizeof(result))
		T_FAIL("agent %d died", agent->pid);
	return result;
}

long t_call(struct t_agent *agent, long (*function)(long), long arg)
{
	t_send_call(agent, function, arg);
	return t_result(agent);
}

/* The process in between ends, which makes the new agent the test's child. */
static void start_orphan(void *unused)
{
	int parent = requests;
	struct t_agent agent = t_agent_start();
	long pid = agent.pid;

	t_send_fd(parent, agent.socket);
	T_EQUAL(write(parent, &pid, sizeof(pid)), sizeof(pid));
}

static long fork_agent(long unused)
{
	t_wait(t_spawn(start_orphan, NULL));
	return 0;
}

struct t_agent t_agent_fork(struct t_agent *agent)
{
	struct t_agent child;

	t_send_call(agent, fork_agent, 0);
	child.socket = t_receive_fd(agent->socket);
	child.pid = t_result(agent);
	T_OK(t_result(agent));
	return child;
}

void t_agent_stop(struct t_agent *agent)
{
	t_send_call(agent, NULL, 0);
	t_wait(agent->pid);
	close(agent->socket);
}

void t_agent_kill(struct t_agent *agent)
{
	int status;

	T_OK(kill(agent->pid, SIGKILL));
	T_EQUAL(waitpid(agent->pid, &status, 0), agent->pid);
	T_EQUAL(status, SIGKILL);
	close(agent->socket);
}

int t_agent_fd(struct t_agent *agent, int fd)
{
	int process = syscall(SYS_pidfd_open, agent->pid, 0);

	fd = syscall(SYS_pidfd_getfd, process, fd, 0);
	T_CHECK(fd >= 0);
	close(process);
	return fd;
}

/* Sends *fd, or receives it. */
static void pass_fd(int socket, int *fd, bool sending)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} control = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	char byte = 0;
	struct iovec data = { &byte, 1 };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};

	memcpy(CMSG_DATA(&control.header), fd, sizeof(*fd));
	T_EQUAL(sending ? sendmsg(socket, &message, 0) :
			  recvmsg(socket, &message, MSG_CMSG_CLOEXEC), 1);
	memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
}

void t_send_fd(int socket, int fd)
{
	pass_fd(socket, &fd, true);
}

int t_receive_fd(int socket)
{
	int fd = -1;

	pass_fd(socket, &fd, false);
	T_CHECK(fd >= 0);
	return fd;
}
