// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a sharer that stays stopped in the protocol hangs nobody, and
 *   version 1 of the protocol has its locks where they were released
 * Needs: series
 */
#include <fcntl.h>

#include "holder.h"

static int node;

static struct flock lock_at(off_t start, off_t length)
{
	struct flock lock = { F_WRLCK, SEEK_SET, start, length };

	T_OK(fcntl(node, F_OFD_GETLK, &lock));
	return lock;
}

/* Of the founder, and of the importer in slot 1. */
static void check_presence(off_t start)
{
	int slot;

	for (slot = 0; slot < 3; slot++) {
		struct flock lock = { F_WRLCK, SEEK_SET, start + slot, 1 };

		T_OK(fcntl(t_me.context->async_fd, F_OFD_GETLK, &lock));
		T_EQUAL(lock.l_type, slot < 2 ? F_RDLCK : F_UNLCK);
	}
}

int main(void)
{
	struct t_agent holder, late;
	struct flock tag, mutex;
	char path[64];
	off_t id, base;

	t_require_guest();
	strcpy(t_me.device, t_plug("rxe", 0).name);
	t_export(0);
	holder = t_agent_start();
	late = t_agent_start();
	T_OK(t_call(&holder, t_import, 0));
	t_call(&holder, t_make_objects, 0);

	snprintf(path, sizeof(path), "/proc/self/fd/%d", t_me.fd);
	node = open(path, O_RDWR);
	tag = lock_at(0, 1LL << 44);
	id = tag.l_start >> 28;
	/* The tag runs on into the mark of the founder's PD */
	T_EQUAL(t_me.handle, 0);
	T_EQUAL(tag.l_type, F_WRLCK);
	T_EQUAL(tag.l_start + tag.l_len, (id << 28) + (1 << 27) + 1);
	T_EQUAL((tag.l_len - 1) % 256, 1);
	T_EQUAL(fcntl(t_me.fd, F_GETSIG), (id >> 10) + 1);
	check_presence(((tag.l_len - 1) >> 8 << 16 | id) << 16);
	base = (id + 1) << 44;
	/* Importer, census, slot 1, and its three objects */
	T_EQUAL(lock_at(base + (2LL << 40), 1).l_type, F_RDLCK);
	T_EQUAL(lock_at(base + (3LL << 40), 1).l_len, 4);
	T_EQUAL(lock_at(base + (4LL << 40) + 1, 1).l_type, F_WRLCK);
	T_EQUAL(lock_at(base + (5LL << 40) + (1 << 24) + 1, 1).l_len, 3);
	t_call(&holder, t_destroy_objects, 0);

	mutex = (struct flock){ F_WRLCK, SEEK_SET, base, 1 };
	T_OK(fcntl(node, F_OFD_SETLK, &mutex));
	t_send_call(&late, t_import, 0);
	T_OK(t_dealloc(0));
	T_EQUAL(t_result(&late), ETIMEDOUT);
	T_CHECK(t_pd_lives());
	T_EQUAL(lock_at((id << 28) + (1 << 27), 1).l_type, F_RDLCK);

	T_OK(close(node));
	T_OK(t_call(&holder, t_dealloc, 0));
	T_CHECK(!t_pd_lives());
	t_agent_kill(&holder);
	t_agent_kill(&late);
	return t_close(0);
}
