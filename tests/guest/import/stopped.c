// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a sharer that stays stopped in its turn hangs nobody and delays
 *   no other context, and version 3 has its locks where the layout says
 * Needs: series
 * Topic: sharing
 */
#include <fcntl.h>
#include <pthread.h>

#include "holder.h"

/* These repeat share/layout.h, so that a change there fails here. */
#define AREA(number) (base + ((off_t)(number) << 40))
#define TURN AREA(0)
#define IMPORTED AREA(1)
#define LEDGER AREA(5)
#define ALIVE AREA(4)
#define FLAGS (O_SYNC | O_APPEND | O_NONBLOCK)
#define RELEASED ((id << 28) + (1 << 27))

static off_t id, base;
static int node;

static struct flock lock_in(off_t start, off_t length)
{
	struct flock lock = { F_WRLCK, SEEK_SET, start, length };

	T_OK(fcntl(node, F_OFD_GETLK, &lock));
	return lock;
}

static void check_layout(void)
{
	struct flock tag = lock_in(0, 1LL << 44);
	off_t slot;

	id = tag.l_start >> 28;
	base = (id + 1) << 44;
	T_EQUAL(fcntl(t_me.fd, F_GETFL) & FLAGS, FLAGS);
	T_EQUAL(fcntl(t_me.fd, F_GETSIG), id / 1024 + 1);
	T_EQUAL(tag.l_type, F_WRLCK);
	T_EQUAL(tag.l_len, 3);
	T_EQUAL(tag.l_start + tag.l_len, RELEASED);
	T_EQUAL(lock_in(IMPORTED + t_me.handle, 1).l_type, F_RDLCK);
	slot = lock_in(ALIVE, 1 << 16).l_start - ALIVE;
	/* The importer's three objects, and on mlx5 every UAR but the creator's */
	T_EQUAL(lock_in(LEDGER + (slot << 24) + t_me.handle + 1, 1).l_len,
		3 + (t_count_uars(t_me.fd) ?: 1) - 1);
}

static void *import_in_vain(void *context)
{
	T_ERRNO(ibv_import_pd(context, t_me.fd, t_me.handle), NULL, ETIMEDOUT);
	return NULL;
}

static void share_elsewhere(void)
{
	struct ibv_context *context = t_open(t_me.device);
	struct ibv_pd *pd = T_CHECK(ibv_alloc_pd(context));

	T_OK(ibv_dealloc_pd(T_CHECK(ibv_import_pd(context, context->cmd_fd,
						  pd->handle))));
	T_OK(ibv_dealloc_pd(pd));
	T_OK(ibv_close_device(context));
}

int main(void)
{
	struct ibv_context *late;
	struct t_agent holder;
	struct flock turn;
	pthread_t thread;
	char path[64];

	t_require_guest();
	strcpy(t_me.device, t_plug("rxe", 0).name);
	t_export(0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", t_me.fd);
	holder = t_agent_start();
	node = open(path, O_RDWR);
	T_EQUAL(lock_in(0, 0).l_type, F_UNLCK);
	T_OK(t_call(&holder, t_import, 0));
	t_call(&holder, t_make_objects, 0);
	check_layout();
	t_call(&holder, t_destroy_objects, 0);

	turn = (struct flock){ F_WRLCK, SEEK_SET, TURN, 1 };
	T_OK(fcntl(node, F_OFD_SETLK, &turn));
	late = t_open(t_me.device);
	T_OK(pthread_create(&thread, NULL, import_in_vain, late));
	usleep(200000);
	share_elsewhere();
	T_OK(t_dealloc(0));
	T_EQUAL(pthread_tryjoin_np(thread, NULL), EBUSY);
	T_OK(pthread_join(thread, NULL));
	T_CHECK(t_pd_lives());
	T_EQUAL(lock_in(RELEASED + t_me.handle, 1).l_type, F_RDLCK);

	T_OK(close(node));
	T_OK(t_call(&holder, t_dealloc, 0));
	T_CHECK(!t_pd_lives());
	t_agent_kill(&holder);
	return ibv_close_device(late) ?: t_close(0);
}
