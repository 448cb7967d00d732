// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a destroy that comes after ibv_close_device(), as destructors
 *   often have it, fails and writes nothing to the freed memory
 * Needs: unsanitized
 */
#include "objects.h"

static struct t_device device;
static enum t_kind kind;

static void destroy_late(void *unused)
{
	struct t_objects objects = t_create_all("rxe", device.name);
	char *blocks[64], pattern[2048];
	size_t i;

	T_OK(ibv_close_device(objects.context));
	/* Big blocks are cut from whatever memory the allocator has merged */
	memset(pattern, 0x5a, sizeof(pattern));
	for (i = 0; i < T_COUNT(blocks); i++)
		blocks[i] = memcpy(malloc(sizeof(pattern)), pattern, sizeof(pattern));

	T_EQUAL(t_destroy(&objects, kind), EBADF);
	for (i = 0; i < T_COUNT(blocks); i++)
		T_OK(memcmp(blocks[i], pattern, sizeof(pattern)));
}

int main(void)
{
	static const enum t_kind kinds[] = { T_PD, T_CQ, T_MR, T_QP, T_MW, T_SRQ, T_AH };
	size_t i;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
	t_skip("upstream reads freed memory here too, which a sanitizer reports");
#endif
	device = t_plug("rxe", 0);
	if (device.connectx)
		t_skip("on mlx5 upstream itself may crash, as the freed context is reused");
	for (i = 0; i < T_COUNT(kinds); i++) {
		kind = kinds[i];
		puts(t_kind_names[kind]);
		fflush(stdout);
		t_wait(t_spawn(destroy_late, NULL));
	}
	return 0;
}
