// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * rs_peer serve|call ADDRESS PORT BYTES: one end of a stream rsocket, for
 * running two builds against each other. The caller sends BYTES in pieces of
 * many sizes and writes into a mapping, and the server echoes.
 *
 * Topic: fixes
 */
#include <arpa/inet.h>

#include "rsockets.h"

static char window[4096], sent[50000], got[sizeof(sent)];

static void serve(int socket)
{
	ssize_t size;

	/* riomap() sends, and siw fails a connect whose server speaks too soon. */
	T_EQUAL(rrecv(socket, got, 1, MSG_PEEK), 1);
	T_OK(riomap(socket, window, sizeof(window), PROT_WRITE, 0, 0));
	while ((size = rrecv(socket, got, sizeof(got), 0)) > 0)
		T_EQUAL(rsend(socket, got, size, 0), size);
	T_OK(size);
	T_OK(riounmap(socket, window, sizeof(window)));
	T_EQUAL(rsend(socket, window, sizeof(window), 0), sizeof(window));
	T_OK(rclose(socket));
}

static void call(int socket, long left)
{
	size_t i, size;

	for (; left > 0; left -= size) {
		size = 1 + random() % (random() % 16 ? 100 : sizeof(sent));
		for (i = 0; i < size; i++)
			sent[i] = left + i;
		T_EQUAL(rsend(socket, sent, size, 0), size);
		T_EQUAL(rrecv(socket, got, size, MSG_WAITALL), size);
		T_OK(memcmp(sent, got, size));
	}
	T_EQUAL(riowrite(socket, sent, sizeof(window), 0, 0), sizeof(window));
	T_OK(rshutdown(socket, SHUT_WR));
	T_EQUAL(rrecv(socket, got, sizeof(got), MSG_WAITALL), sizeof(window));
	T_OK(memcmp(sent, got, sizeof(window)));
	T_OK(rclose(socket));
}

int main(int argc, char *argv[])
{
	struct sockaddr_in address = { AF_INET, htons(atoi(argv[3])),
				       { inet_addr(argv[2]) } };
	int socket = t_rs_socket();

	if (!strcmp(argv[1], "serve")) {
		T_OK(rbind(socket, (void *)&address, sizeof(address)));
		T_OK(rlisten(socket, 1));
		puts("listening");
		serve(raccept(socket, NULL, NULL));
		T_OK(rclose(socket));
	} else {
		T_OK(t_rs_connect(socket, address));
		call(socket, atol(argv[4]));
	}
	return 0;
}
