/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* For tests that run themselves again under librspreload. */
#ifndef T_PRELOAD_H
#define T_PRELOAD_H

#include <arpa/inet.h>
#include <dlfcn.h>
#include <libgen.h>
#include <sys/syscall.h>

#include "helpers.h"

/* Takes the librspreload that lies beside the librdmacm in use. */
static inline void t_exec_preloaded(void *argv)
{
	char *library;
	Dl_info info;

	T_CHECK(dladdr(rdma_create_id, &info));
	T_CHECK(asprintf(&library, "%s/librspreload.so",
			 dirname(strdupa(info.dli_fname))) > 0);
	T_OK(access(library, R_OK));
	T_OK(setenv("LD_PRELOAD", library, 1));
	T_OK(setenv("ASAN_OPTIONS", "verify_asan_link_order=0:detect_leaks=0", 1));
	T_OK(execv("/proc/self/exe", argv));
}

/* The program gets the address and the port as its arguments, and must pass. */
static inline void t_run_preloaded(const struct t_device *device, const char *port)
{
	const char *argv[] = { "preloaded", device->ip, port, NULL };

	t_wait(t_spawn(t_exec_preloaded, argv));
}

static inline struct sockaddr_in t_preloaded_address(char *argv[])
{
	return (struct sockaddr_in){ .sin_family = AF_INET,
				     .sin_port = htons(atoi(argv[2])),
				     .sin_addr.s_addr = inet_addr(argv[1]) };
}

/* A TCP listener that librspreload does not know */
static inline int t_kernel_listener(struct sockaddr_in address)
{
	int fd = syscall(SYS_socket, AF_INET, SOCK_STREAM, 0);

	T_OK(bind(fd, (void *)&address, sizeof(address)));
	T_OK(listen(fd, 1));
	return fd;
}

#endif
