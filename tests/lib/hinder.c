// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * What hardened or busy servers do to themselves.
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>
#include <stddef.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "holder.h"

#ifdef SYS_fcntl64
#define FCNTL SYS_fcntl64
#else
#define FCNTL SYS_fcntl
#endif

long t_deny_fds(long deny)
{
	struct rlimit limit;

	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = deny ? 0 : 1024;
	return setrlimit(RLIMIT_NOFILE, &limit);
}

long t_chroot(long unused)
{
	mkdir("/run/empty", 0755);
	return chroot("/run/empty") ?: chdir("/");
}

/* Every fcntl() command from @first on gives EPERM. */
long t_deny_fcntl(long first)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ, FCNTL, 0, 2),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[1])),
		BPF_JUMP(BPF_JMP | BPF_JGE, first, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
	};
	struct sock_fprog filter = { T_COUNT(rules), rules };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ?:
	       prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

long t_deny_locks(long unused)
{
	return t_deny_fcntl(F_SETFL + 1);
}
