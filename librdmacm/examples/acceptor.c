// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * rdma_acceptor holds a port and passes its connection requests on, so that the
 * server behind it can be replaced, or crash, while the port stays open.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <sys/signalfd.h>

#include "acceptor.h"

/* Nothing announces that a device which has returned can be bound to again. */
#define RETRY_MS 100

struct acceptor {
	const char *address, *service, *socket_name;
	mode_t mode;
	/* siw's clients give up after 10 seconds, with a less telling error. */
	int patience_ms;

	struct port port;
	struct queue queue;
	int socket, signals;
	/* Why the last listen failed, and when to try again */
	int error;
	int64_t retry_ms;
};

static void __attribute__((noreturn)) usage(const char *problem)
{
	fprintf(stderr,
		"rdma_acceptor: %s\n"
		"usage: rdma_acceptor [options] address port socket\n"
		"  -m mode     of the socket's file (600)\n"
		"  -t seconds  how long a request may wait for a worker (8)\n"
		"  -u          a port of RDMA_PS_UDP, not of RDMA_PS_TCP\n",
		problem);
	exit(2);
}

static unsigned long number(const char *text, int base, unsigned long most)
{
	unsigned long value;
	char *end;

	value = strtoul(text, &end, base);
	if (*end || !value || value > most)
		usage("a value is out of range");
	return value;
}

static void parse_options(struct acceptor *acceptor, int argc, char *argv[])
{
	int option;

	acceptor->patience_ms = 8000;
	acceptor->port.space = RDMA_PS_TCP;
	while ((option = getopt(argc, argv, "m:t:u")) != -1) {
		if (option == 'm')
			acceptor->mode = number(optarg, 8, 0777);
		else if (option == 't')
			acceptor->patience_ms = number(optarg, 10, 86400) * 1000;
		else if (option == 'u')
			acceptor->port.space = RDMA_PS_UDP;
		else
			usage("bad option");
	}
	if (argc != optind + 3)
		usage("give an address, a port and a socket");
	acceptor->address = argv[optind];
	acceptor->service = argv[optind + 1];
	acceptor->socket_name = argv[optind + 2];
	number(acceptor->service, 10, UINT16_MAX);
	if (acceptor->mode && acceptor->socket_name[0] == '@')
		usage("an abstract socket has no mode");
}

/* Not rdma_getaddrinfo(), which fails while the machine has no device */
static void resolve(struct acceptor *acceptor)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found;
	int ret = getaddrinfo(acceptor->address, acceptor->service, &hints, &found);

	if (ret)
		errx(EXIT_FAILURE, "%s: %s", acceptor->address, gai_strerror(ret));
	memcpy(&acceptor->port.address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
}

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000LL + now.tv_nsec / 1000000;
}

static void try_to_listen(struct acceptor *acceptor, bool is_first)
{
	int error = port_listen(&acceptor->port);

	/* Any other error may come from a device that is going or coming. */
	if (is_first && (error == EADDRINUSE || error == EACCES || error == EPERM))
		errx(EXIT_FAILURE, "cannot listen on %s port %s: %s",
		     acceptor->address, acceptor->service, strerror(error));
	if (!error)
		warnx("listening on %s port %s", acceptor->address,
		      acceptor->service);
	else if (error != acceptor->error)
		warnx("waiting to listen on %s port %s: %s", acceptor->address,
		      acceptor->service, strerror(error));
	acceptor->error = error;
	acceptor->retry_ms = now_ms() + RETRY_MS;
}

/* Our ids keep the device open, and its removal may be waiting for that. */
static void stop_listening(struct acceptor *acceptor)
{
	queue_reject_unsent(&acceptor->queue);
	port_close(&acceptor->port);
}

static void take_event(struct acceptor *acceptor)
{
	struct rdma_cm_event *event;
	bool is_lost;

	if (rdma_get_cm_event(acceptor->port.channel, &event))
		return;
	is_lost = event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ||
		  event->event == RDMA_CM_EVENT_ADDR_CHANGE;
	if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
		queue_add(&acceptor->queue, event, now_ms() + acceptor->patience_ms);
	rdma_ack_cm_event(event);
	if (is_lost)
		stop_listening(acceptor);
}

/* Sleeps until something happens, and deals with it. Returns false to end. */
static bool step(struct acceptor *acceptor)
{
	enum { SIGNALS, WORKERS, ADDRESSES, QUEUE, EVENTS, COUNT };
	struct queue *queue = &acceptor->queue;
	struct port *port = &acceptor->port;
	int timeout = queue_expire(queue, now_ms());
	struct pollfd fds[COUNT] = {
		[SIGNALS] = { .fd = acceptor->signals, .events = POLLIN },
		[WORKERS] = { .fd = acceptor->socket, .events = POLLIN },
		[ADDRESSES] = { .fd = port->address_changes, .events = POLLIN },
		[QUEUE] = { .fd = queue->writer,
			    .events = queue->sent == queue->end ? 0 : POLLOUT },
		[EVENTS] = { .fd = port->listener ? port->channel->fd : -1,
			     .events = POLLIN },
	};

	if (!port->listener && (timeout < 0 || timeout > RETRY_MS))
		timeout = RETRY_MS;
	if (poll(fds, COUNT, timeout) < 0 && errno != EINTR)
		err(EXIT_FAILURE, "poll");

	if (fds[QUEUE].revents & POLLHUP) {
		warnx("a worker has shut the queue down; making another");
		queue_close(queue);
		queue_open(queue);
	} else if (fds[QUEUE].revents) {
		queue_send(queue);
	}
	if (fds[EVENTS].revents)
		take_event(acceptor);
	if (fds[WORKERS].revents)
		socket_hand_out(acceptor->socket, acceptor->socket_name,
				queue->reader);
	if (fds[ADDRESSES].revents && port_has_moved(port))
		stop_listening(acceptor);
	if (!port->listener && now_ms() >= acceptor->retry_ms)
		try_to_listen(acceptor, false);
	return !fds[SIGNALS].revents;
}

int main(int argc, char *argv[])
{
	static struct acceptor acceptor;
	sigset_t signals;
	int fd;

	/* If stderr were closed, the queue could get its number, and our messages. */
	for (fd = 0; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			err(EXIT_FAILURE, "/dev/null");

	parse_options(&acceptor, argc, argv);
	resolve(&acceptor);
	/* So that librdmacm closes a removed device, whose removal may wait for it */
	setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1);

	/* Whoever reads our messages may end before we do. */
	signal(SIGPIPE, SIG_IGN);
	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	acceptor.signals = signalfd(-1, &signals, SFD_CLOEXEC);
	if (acceptor.signals < 0)
		err(EXIT_FAILURE, "signalfd");

	/* The socket comes last, so that whoever can connect finds the port open. */
	queue_open(&acceptor.queue);
	port_watch_addresses(&acceptor.port);
	try_to_listen(&acceptor, true);
	acceptor.socket = socket_open(acceptor.socket_name, acceptor.mode ?: 0600);
	while (step(&acceptor))
		;

	/* The queue goes last, so that its end tells that the port is free. */
	socket_close(acceptor.socket, acceptor.socket_name);
	stop_listening(&acceptor);
	queue_close(&acceptor.queue);
	return EXIT_SUCCESS;
}
