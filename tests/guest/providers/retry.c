// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: on every provider, a destroy that fails leaves the object as it was
 * Timeout: 400
 */
#include "ledger.h"

static void use(struct t_objects *objects)
{
	struct ibv_wc wc;

	if (!objects->of[T_CQ])
		return;
	T_CHECK(ibv_poll_cq(objects->of[T_CQ], 1, &wc) >= 0);
	ibv_req_notify_cq(objects->of[T_CQ], 0);
	if (objects->of[T_SRQ])
		T_OK(t_post_srq_recv(objects, 1));
}

/* Returns false if the destroy needed no command, and so worked. */
static bool refused(struct t_objects *objects, enum t_kind kind, int error)
{
	int live = t_standin_count("all"), ret;
	struct ledger before = ledger;

	errno = 0;
	ret = t_destroy(objects, kind);
	if (!ret && (kind == T_AH || kind == T_CHANNEL))
		return false;
	if (ret != error || errno != error)
		T_FAIL("destroying the %s gave %d and errno %d, not %d",
		       t_kind_names[kind], ret, errno, error);
	check_ledger(before);
	T_EQUAL(ledger.destroyed_locks, before.destroyed_locks);
	T_EQUAL(t_standin_count("all"), live);
	return true;
}

static void refuse_while_busy(struct t_objects *objects)
{
	int kind;

	/* irdma now has an old ring, which must outlive the refusal too. */
	if (!strcmp(objects->provider, "irdma"))
		T_OK(ibv_resize_cq(objects->of[T_CQ], 2048));
	refused(objects, T_CQ, EBUSY);
	refused(objects, T_PD, EBUSY);
	T_OK(t_post_recv(objects, 1));

	for (kind = T_KINDS - 1; kind >= 0; kind--) {
		if (!objects->of[kind])
			continue;
		t_fail_command(0, EBUSY);
		refused(objects, kind, EBUSY);
		t_fail_command(0, 0);
		use(objects);
		/* cxgb4 has to flush a QP before the kernel takes its memory. */
		if (kind == T_QP && strcmp(objects->provider, "cxgb4"))
			T_OK(t_post_recv(objects, 1));
		if (objects->of[kind])
			T_OK(t_destroy(objects, kind));
	}
}

/* Without the variable, EIO is an error like any other. */
static void after_removal(struct t_objects *objects)
{
	int kind;

	for (kind = T_KINDS - 1; kind >= 0; kind--) {
		t_inject_eio(true);
		if (objects->of[kind] && refused(objects, kind, EIO)) {
			t_inject_eio(false);
			T_OK(t_destroy(objects, kind));
		}
	}
	t_inject_eio(false);
}

static void test(const char *provider)
{
	struct t_usage before = open_ledger();
	struct t_device device = t_plug(provider, 0);
	struct t_objects busy = t_create_all(provider, device.name);
	struct t_objects removed = t_create_all(provider, device.name);

	/* Tavor's AH is no kernel object: the command that it sends is a page's. */
	if (!strcmp(provider, "mthca-tavor")) {
		T_OK(t_destroy(&busy, T_AH));
		T_OK(t_destroy(&removed, T_AH));
	}
	refuse_while_busy(&busy);
	T_OK(ibv_close_device(busy.context));
	t_unplug(&device);
	after_removal(&removed);
	T_OK(ibv_close_device(removed.context));
	check_nothing_left(before);
}

int main(void)
{
	unsetenv("RDMAV_ALLOW_DISASSOC_DESTROY");
	t_each_provider(test);
	return 0;
}
