// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: what RDMAV_ALLOW_DISASSOC_DESTROY and its aliases do to every
 *   kind of object, after a real unplug and with an old kernel's EIO
 * Cases: rxe siw
 */
#include "objects.h"

static const struct setting {
	const char *name, *value;
	bool allows;
} settings[] = {
	{ "UNRELATED", "1", false },
	{ "RDMAV_ALLOW_DISASSOC_DESTROY", "0", false },
	{ "RDMAV_ALLOW_DISASSOC_DESTROY", "1", true },
	{ "RDMAV_ALLOW_DISASSOC_DESTROY", "", true },
	{ "MLX4_DEVICE_FATAL_CLEANUP", "1", true },
	{ "MLX5_DEVICE_FATAL_CLEANUP", "1", true },
	{ "MLX5_DEVICE_FATAL_CLEANUP", "0", false },
};

static const union ibv_gid group = { .raw = { 0xff, 0x0e, [15] = 1 } };
static struct t_device device;

/* With EIO refused, each object must still be there for a second try. */
static void tear_down(struct t_objects *objects, bool old_kernel, bool allows)
{
	int kind;

	for (kind = T_KINDS - 1; kind >= 0; kind--) {
		if (!objects->of[kind])
			continue;
		t_inject_eio(old_kernel);
		/* On InfiniBand, mlx5 makes an AH without the kernel. */
		if (old_kernel && !allows && kind != T_CHANNEL && (kind != T_AH || device.ip)) {
			T_EQUAL(t_destroy(objects, kind), EIO);
			t_inject_eio(false);
		}
		T_OK(t_destroy(objects, kind));
	}
	T_OK(ibv_close_device(objects->context));
}

static void try_setting(void *arg)
{
	const struct setting *setting = arg;
	struct t_usage before = t_usage();
	struct t_objects objects[2];
	struct ibv_qp *member;
	int i;

	printf("%s=%s\n", setting->name, setting->value);
	setenv(setting->name, setting->value, 1);
	for (i = 0; i < 2; i++)
		objects[i] = t_create_all(device.driver, device.name);
	member = objects[0].of[T_UD_QP];
	if (member)
		T_OK(ibv_attach_mcast(member, &group, 0xc001));
	t_unplug(&device);

	/* The one destroy that today's kernels answer with EIO too */
	if (member)
		T_EQUAL(ibv_detach_mcast(member, &group, 0xc001),
			setting->allows ? 0 : EIO);
	for (i = 0; i < 2; i++)
		tear_down(&objects[i], i, setting->allows);
	t_check_usage(before);
}

int main(int argc, char *argv[])
{
	int i;

	device = t_plug(argv[1], 0);
	for (i = 0; i < T_COUNT(settings); i++) {
		if (i)
			t_replug(&device);
		t_wait(t_spawn(try_setting, (void *)&settings[i]));
	}
	return 0;
}
