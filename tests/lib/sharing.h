/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* Other processes to share with, and the kernel's own view of a context. */
#ifndef T_SHARING_H
#define T_SHARING_H

#include <rdma/ib_user_ioctl_cmds.h>

#include "helpers.h"

/* agent.c */

/* A forked process that runs functions on request, on its own globals. */
struct t_agent {
	pid_t pid;
	int socket;
};

struct t_agent t_agent_start(void);
long t_call(struct t_agent *agent, long (*function)(long), long arg);
/* The two halves of t_call(), so that agents can run at the same time. */
void t_send_call(struct t_agent *agent, long (*function)(long), long arg);
long t_result(struct t_agent *agent);
/* Has the agent fork; its child is a new agent. */
struct t_agent t_agent_fork(struct t_agent *agent);
/* The agent must end well, with no leaked memory. */
void t_agent_stop(struct t_agent *agent);
void t_agent_kill(struct t_agent *agent);
/* A copy of one of the agent's fds, by pidfd_getfd(). */
int t_agent_fd(struct t_agent *agent, int fd);
void t_send_fd(int socket, int fd);
int t_receive_fd(int socket);

/* handles.c */

/* How many objects of a type (UVERBS_OBJECT_*) a command fd's context has. */
int t_count_handles(int cmd_fd, int type);
/* The same of the ConnectX's UARs, whose number depends on the kernel. */
int t_count_uars(int cmd_fd);
bool t_has_handle(int cmd_fd, int type, uint32_t handle);

/* transfer.c */

/* Sends length bytes from one address to another in an MR, through new QPs. */
void t_copy_through(const struct t_device *device, struct ibv_mr *mr,
		    void *from, void *to, uint32_t length);

#endif
