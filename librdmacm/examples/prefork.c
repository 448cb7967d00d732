// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * rdma_prefork: the command line.
 */
#include <fcntl.h>

#include "prefork.h"

#ifdef WITH_DEMO
#include "demo_prefork.h"
#endif

static void __attribute__((noreturn)) usage(const char *problem)
{
	fprintf(stderr,
		"rdma_prefork: %s\n"
		"usage: rdma_prefork [options] -d device server address\n"
		"       rdma_prefork [options] client address\n"
		"  -a socket   use this rdma_acceptor, instead of starting one\n"
		"  -p port     the port (7471)\n"
		"  -w workers  how many, up to %d (4)\n"
		"  -s MiB      the size of the data (16)\n",
		problem, MAX_WORKERS);
#ifdef WITH_DEMO
	fputs(DEMO_USAGE, stderr);
#endif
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

void parse_options(struct options *options, int argc, char *argv[])
{
	int option;

	*options = (struct options){
		.argv = argv, .port = 7471, .workers = 4, .size = 16 << 20
	};
	while ((option = getopt(argc, argv, "a:d:p:s:w:")) != -1) {
		if (option == 'a')
			options->acceptor = optarg;
		else if (option == 'd')
			options->device = optarg;
		else if (option == 'p')
			options->port = number(optarg, UINT16_MAX);
		else if (option == 's')
			options->size = number(optarg, SIZE_MAX >> 21) << 20;
		else if (option == 'w')
			options->workers = number(optarg, MAX_WORKERS);
		else
			usage("bad option");
	}
	if (argc != optind + 2)
		usage("give a mode and an address");
	options->mode = argv[optind];
	options->address = argv[optind + 1];
	if (strcmp(options->mode, "client") && strcmp(options->mode, "server"))
		usage("unknown mode");
	if (!strcmp(options->mode, "server") && !options->device)
		usage("name the device with -d");
}

int main(int argc, char *argv[])
{
	const char *role = getenv(ROLE_VARIABLE);
	struct options options;
	int fd;

	/* A device or a socket that got one of these numbers would get our messages. */
	for (fd = 0; fd <= STDERR_FILENO; fd++)
		CHECK(fcntl(fd, F_GETFD) >= 0 || open("/dev/null", O_RDWR) == fd);

	/* So that everything of a removed device is freed, on any kernel */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
#ifdef WITH_DEMO
	run_demo_if_asked(argc, argv);
#endif
	parse_options(&options, argc, argv);

	if (!strcmp(options.mode, "client"))
		run_client(&options);
	else if (!role || !strcmp(role, "successor"))
		run_master(&options, role);
	else if (role[0] >= '0' && role[0] <= '9')
		run_worker(&options, atoi(role));
	else
		fail("the running master has another protocol; restart it instead", 0);
	return EXIT_SUCCESS;
}
