/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * What every test shares. A test exits 0 to pass, 77 to skip and otherwise
 * fails; see Documentation/testing.md.
 */
#ifndef T_HELPERS_H
#define T_HELPERS_H

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <netinet/in.h>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#define T_EXIT_SKIP 77
/* That sanitizer runs threads of its own. */
#ifdef __SANITIZE_THREAD__
#define T_TSAN true
#else
#define T_TSAN false
#endif
#define T_COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* check.c */

void t_fail(const char *file, int line, const char *format, ...)
	__attribute__((noreturn, format(printf, 3, 4)));
void t_skip(const char *reason) __attribute__((noreturn));

#define T_FAIL(...) t_fail(__FILE__, __LINE__, __VA_ARGS__)

/* Yields its argument, which must be true or not NULL. */
#define T_CHECK(expr)                                                          \
	({                                                                     \
		typeof(expr) t_value = (expr);                                 \
		if (!t_value)                                                  \
			T_FAIL("%s (errno: %s)", #expr, strerror(errno));      \
		t_value;                                                       \
	})

#define T_EQUAL(expr, wanted)                                                  \
	do {                                                                   \
		long long t_got = (expr), t_wanted = (wanted);                 \
		if (t_got != t_wanted)                                         \
			T_FAIL("%s is %lld, not %lld (errno: %s)", #expr,      \
			       t_got, t_wanted, strerror(errno));              \
	} while (0)

#define T_OK(expr) T_EQUAL(expr, 0)

/* The call must return failure (-1 or NULL) and set this errno. */
#define T_ERRNO(expr, failure, wanted)                                         \
	do {                                                                   \
		errno = 0;                                                     \
		if ((expr) != (failure))                                       \
			T_FAIL("%s did not fail", #expr);                      \
		if (errno != (wanted))                                         \
			T_FAIL("%s set errno %d, not %s", #expr, errno,        \
			       #wanted);                                       \
	} while (0)

/* Seconds on a monotonic clock. */
double t_now(void);
/* Seeds random() from $T_SEED or the clock, and prints the seed. */
unsigned int t_seed(void);
/* Runs a function in a child process; t_wait() requires it to pass. */
pid_t t_spawn(void (*function)(void *), void *arg);
void t_wait(pid_t child);

/* usage.c */

struct t_usage {
	int fds;
	int device_mappings;
};

struct t_usage t_usage(void);
/*
 * Requires that as many fds and device mappings are open as before and, under
 * AddressSanitizer, that no heap block is unreachable.
 */
void t_check_usage(struct t_usage before);
/* The memory that this process has pinned or locked, in KiB. */
long t_pinned_kib(void);

/* device.c */

/* Skips the test anywhere but in the guest. */
void t_require_guest(void);
/* Loads a module of tests/kmod, unless it is loaded. */
void t_load_module(const char *name);

struct t_device {
	char name[32];
	const char *driver;
	const char *netdev;
	const char *ip;
	/* Removal waits until every user has closed the device. */
	bool waits;
	/* Its kind if it is the emulated ConnectX, whose driver field says "rxe" */
	const char *connectx;
	pid_t unplugger;
};

/*
 * Adds a device: "rxe", "siw", "rxe-wait" or "siw-wait". slot is 0 or 1, for
 * two devices with different addresses. standin.h has the stand-ins.
 *
 * "connectx" is the real mlx5 driver on emulated firmware, as RoCE. With "-ib"
 * it is InfiniBand, which has no address. t_unplug() unbinds it; with "-crash"
 * it fails the firmware instead, and with "-freeze" the PCI slot. One of these
 * kinds in $T_FOR_RXE takes the place of "rxe" in slot 0.
 *
 * "nitro" is the real efa driver on emulated firmware. Its removal waits.
 */
struct t_device t_plug(const char *kind, int slot);
/* Returns once the device is gone, or at once if its removal waits. */
void t_unplug(struct t_device *device);
/* Requires the removal to end, which it does when all users have gone. */
void t_await_unplug(struct t_device *device);
void t_replug(struct t_device *device);
/* For tests that add a link themselves: call it first. */
void t_help_removal(const struct t_device *device);
/* Changes the neighbour entry of its own address, which the CM reports to ids. */
void t_change_neighbour(const struct t_device *device);
void t_rename(const char *from, const char *to);
/* A line of /proc/connectx: a kind of object, or "faults". */
int t_firmware_count(const char *kind);
struct ibv_context *t_open(const char *name);
/* That of the device in slot 0, also if a script has added it. */
const char *t_own_address(void);
struct sockaddr_in t_address(const struct t_device *device, int port);

/* inject.c */

/* Fail all commands on a disassociated device with EIO, as old kernels do. */
void t_inject_eio(bool on);
/* Fail the command after the next skip ones with this errno; 0 cancels. */
void t_fail_command(int skip, int error);
/* Runs before each ioctl() command, and fails it by returning -1 with errno. */
extern int (*t_before_command)(int object, int method);
typedef void (*t_hook)(void);
/* Runs once, when this thread's next write() has returned. */
extern __thread t_hook t_after_write;

/* connect.c */

struct ibv_qp *t_create_qp(struct ibv_pd *pd, struct ibv_cq *cq,
			   enum ibv_qp_type type);
/* mlx5 keeps a QP's UAR mapped for later ones; this maps all that it ever will. */
void t_fill_uar_pool(struct ibv_context *context);
/* Waits for an event of this type. The caller acknowledges it. */
struct rdma_cm_event *t_cm_event(struct rdma_event_channel *channel,
				 enum rdma_cm_event_type type);
void t_cm_expect(struct rdma_event_channel *channel,
		 enum rdma_cm_event_type type);

/* A connection between two RC QPs of this process, which the caller owns. */
struct t_link {
	struct rdma_event_channel *channel[2];
	struct rdma_cm_id *id[2];
};

struct t_link t_connect(const struct t_device *device, struct ibv_qp *active,
			struct ibv_qp *passive);
void t_disconnect(struct t_link *link);
/* Waits for one completion, which must be a success. */
struct ibv_wc t_complete(struct ibv_cq *cq);

#endif
