// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: a connect that does not block outlives a changed neighbour entry,
 *    and rpoll reports a killed peer after raccept lacked descriptors
 */
#include <sys/resource.h>
#include <sys/wait.h>

#include "oracle.h"

static void stop_then_listen(void *address)
{
	int listener = new_socket(SOCK_STREAM);

	T_OK(rbind(listener, address, sizeof(struct sockaddr_in)));
	T_OK(rlisten(listener, 1));
	raise(SIGSTOP);
	pause();
}

static void end(pid_t peer)
{
	T_OK(kill(peer, SIGKILL));
	T_EQUAL(waitpid(peer, NULL, 0), peer);
}

static void stray_event(void)
{
	struct sockaddr_in address = t_address(&device, 7001);
	pid_t peer = t_spawn(stop_then_listen, &address);
	int fd = new_socket(SOCK_STREAM | SOCK_NONBLOCK);

	T_EQUAL(waitpid(peer, NULL, WUNTRACED), peer);
	T_ERRNO(connect_to(fd, address), -1, EINPROGRESS);
	sleep(1);
	t_change_neighbour(&device);
	usleep(200000);
	T_OK(kill(peer, SIGCONT));
	T_EQUAL(await(fd, POLLOUT), POLLOUT);
	T_OK(rclose(fd));
	end(peer);
}

static void connect_and_sleep(void *address)
{
	T_OK(connect_to(new_socket(SOCK_STREAM), *(struct sockaddr_in *)address));
	pause();
}

static void accept_without_fds(void)
{
	int fd, listener = new_listener();
	struct sockaddr_in address = name_of(listener);
	pid_t peer = t_spawn(connect_and_sleep, &address);
	struct rlimit limit, none;

	await(listener, POLLIN);
	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	none = (struct rlimit){ .rlim_cur = 3, .rlim_max = limit.rlim_max };
	T_OK(setrlimit(RLIMIT_NOFILE, &none));
	fd = accept_one(listener);
	T_OK(setrlimit(RLIMIT_NOFILE, &limit));
	T_CHECK(fd >= 0);
	end(peer);
	await(fd, POLLIN);
	T_OK(rclose(fd));
	T_OK(rclose(listener));
}

int main(void)
{
	t_require_guest();
	device = t_plug("rxe", 0);
	stray_event();
	accept_without_fds();
	return 0;
}
