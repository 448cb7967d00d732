// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * sharer DEVICE: does what each line of its input says, and answers with a
 * number. It is compiled in the last release's tree, with that tree's helpers.
 */
#include "holder.h"

static struct t_device device = { .ip = "192.0.2.1" };

static long transfer(void)
{
	char buffer[16] = "payload";
	struct ibv_mr *mr = T_CHECK(ibv_reg_mr(t_me.pd, buffer, sizeof(buffer),
					       IBV_ACCESS_LOCAL_WRITE));

	t_copy_through(&device, mr, buffer, buffer + 8, 8);
	return strcmp(buffer + 8, "payload") ?: ibv_dereg_mr(mr);
}

static long obey(const char *word, int a, int b)
{
	struct t_agent creator = { .pid = a };

	if (!strcmp(word, "export"))
		return t_export(0) ?: t_me.fd;
	if (!strcmp(word, "import")) {
		t_me.fd = t_agent_fd(&creator, b);
		return t_import(0);
	}
	if (!strcmp(word, "transfer"))
		return transfer();
	if (!strcmp(word, "dealloc"))
		return t_dealloc(0);
	T_OK(strcmp(word, "pds"));
	return t_count_handles(t_me.fd, UVERBS_OBJECT_PD);
}

int main(int argc, char *argv[])
{
	char word[32];
	int a, b;

	strcpy(t_me.device, argv[1]);
	while (scanf("%31s %d %d", word, &a, &b) == 3) {
		printf("%ld\n", obey(word, a, b));
		fflush(stdout);
	}
	return 0;
}
