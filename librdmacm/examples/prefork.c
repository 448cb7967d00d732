// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * rdma_prefork: the command line.
 */
#include "prefork.h"

static void __attribute__((noreturn)) usage(const char *problem)
{
	fprintf(stderr,
		"rdma_prefork: %s\n"
		"usage: rdma_prefork [options] -d device server|demo address\n"
		"       rdma_prefork [options] client address\n"
		"  -p port     the port (7471)\n"
		"  -w workers  how many, up to %d (4)\n"
		"  -s MiB      the size of the data (16)\n"
		"  -R command  demo: how to remove the device\n"
		"  -A command  demo: how to add it again\n",
		problem, MAX_WORKERS);
	exit(2);
}

static unsigned long number(const char *text, unsigned long most)
{
	unsigned long value;
	char *end;

	value = strtoul(text, &end, 10);
	if (*end || !value || value > most)
		usage("a value is out of range");
	return value;
}

int main(int argc, char *argv[])
{
	struct options options = {
		.argv = argv, .port = 7471, .workers = 4, .size = 16 << 20
	};
	const char *role = getenv(ROLE_VARIABLE);
	const char *remove_command = NULL, *add_command = NULL, *mode;
	int option;

	while ((option = getopt(argc, argv, "A:R:d:p:s:w:")) != -1) {
		if (option == 'A')
			add_command = optarg;
		else if (option == 'R')
			remove_command = optarg;
		else if (option == 'd')
			options.device = optarg;
		else if (option == 'p')
			options.port = number(optarg, UINT16_MAX);
		else if (option == 's')
			options.size = number(optarg, SIZE_MAX >> 21) << 20;
		else if (option == 'w')
			options.workers = number(optarg, MAX_WORKERS);
		else
			usage("bad option");
	}
	if (argc != optind + 2)
		usage("give a mode and an address");
	if (!remove_command != !add_command)
		usage("-R and -A go together");
	mode = argv[optind];
	options.address = argv[optind + 1];

	/* So that everything of a removed device is freed, on any kernel */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
	setvbuf(stdout, NULL, _IOLBF, 0);

	if (!strcmp(mode, "client"))
		run_client(&options);
	else if (!options.device)
		usage("name the device with -d");
	else if (role && strcmp(role, "master"))
		run_worker(&options, atoi(role));
	else if (!strcmp(mode, "server"))
		run_master(&options, role);
	else if (!strcmp(mode, "demo"))
		run_demo(&options, remove_command, add_command);
	else
		usage("unknown mode");
	return EXIT_SUCCESS;
}
