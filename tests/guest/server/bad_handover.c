// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: rdma_send_id and rdma_receive_id give a clear errno for each bad
 *   input, leak nothing, and leave an id that was not sent as it was
 * Cases: rxe siw
 * Needs: series
 * Timeout: 300
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>

#include "handover.h"

/* Where the members of a message of version 1 are, in 32-bit words */
enum { MAGIC, VERSION, IS_LISTENER, LENGTH, HANDLE = 6 };

static struct rdma_cm_id *listener, *request, *client, *queued_client, *id;
static struct t_usage before;

/* Makes a request that has been read, and a listener with another queued. */
static void start(int socket_type)
{
	before = usage_when_idle();
	open_sockets(socket_type);
	listener = new_listener(new_channel());
	client = call(port_of(listener), 0);
	request = next_request(listener, NULL);
	queued_client = call(port_of(listener), 0);
	t_await_input(listener->channel->fd);
}

/* Requires the ids to work still. */
static void finish(void)
{
	if (request)
		serve_here(request, client);
	serve_here(next_request(listener, NULL), queued_client);
	hang_up(listener);
	close(ends[0]);
	close(ends[1]);
	t_check_usage(before);
}

static void sends_fail(int fd, int error)
{
	T_ERRNO(rdma_send_id(fd, request, NULL, 0), -1, error);
	T_ERRNO(rdma_send_id(fd, listener, NULL, 0), -1, EOPNOTSUPP);
}

static void receive_fails(int fd, int error)
{
	int fds = t_usage().fds;

	id = NULL;
	T_ERRNO(rdma_receive_id(fd, NULL, &id, NULL, NULL), -1, error);
	T_CHECK(!id);
	T_EQUAL(t_usage().fds, fds);
}

static void bad_arguments(void)
{
	char data[RDMA_MAX_ID_DATA + 1] = {};
	size_t length = 1;

	start(SOCK_SEQPACKET);
	T_ERRNO(rdma_send_id(ends[0], NULL, NULL, 0), -1, EINVAL);
	T_ERRNO(rdma_send_id(ends[0], request, NULL, 1), -1, EINVAL);
	T_ERRNO(rdma_send_id(ends[0], request, data, sizeof(data)), -1, EMSGSIZE);
	T_ERRNO(rdma_send_id(ends[0], request, data, SIZE_MAX), -1, EMSGSIZE);
	T_CHECK(!is_readable(ends[1]));

	T_OK(rdma_send_id(ends[0], request, "hello", 6));
	T_ERRNO(rdma_receive_id(ends[1], NULL, NULL, data, &length), -1, EINVAL);
	T_ERRNO(rdma_receive_id(ends[1], NULL, &id, NULL, &length), -1, EINVAL);
	receive_fails(ends[1], EMSGSIZE);
	T_ERRNO(rdma_receive_id(ends[1], NULL, &id, data, &length), -1, EMSGSIZE);
	T_EQUAL(length, 6);
	T_OK(rdma_receive_id(ends[1], listener->channel, &request, data, &length));
	T_OK(strcmp(data, "hello"));
	finish();
}

static void bad_sockets(void)
{
	int file, internet, unconnected;

	start(SOCK_SEQPACKET);
	file = open("/dev/null", O_RDWR);
	internet = socket(AF_INET, SOCK_DGRAM, 0);
	unconnected = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	sends_fail(-1, EBADF);
	receive_fails(-1, EBADF);
	sends_fail(file, ENOTSOCK);
	receive_fails(file, ENOTSOCK);
	sends_fail(internet, EAFNOSUPPORT);
	receive_fails(internet, EAFNOSUPPORT);
	sends_fail(unconnected, ENOTCONN);
	receive_fails(unconnected, ENOTCONN);
	close(file);
	close(internet);
	close(unconnected);

	t_set_nonblocking(ends[1]);
	receive_fails(ends[1], EAGAIN);
	T_OK(shutdown(ends[0], SHUT_WR));
	receive_fails(ends[1], ECONNRESET);
	sends_fail(ends[0], EPIPE);
	finish();
}

static void fill_socket(void)
{
	while (send(ends[0], "", 1, MSG_DONTWAIT) == 1)
		;
}

static void ignore(int signal)
{
}

static void full_socket(void)
{
	struct itimerspec often = { { 0, 50000000 }, { 0, 50000000 } };
	struct sigevent how = { .sigev_notify = SIGEV_SIGNAL,
				.sigev_signo = SIGUSR1 };
	timer_t timer;
	int i, fds;

	start(SOCK_DGRAM);
	T_OK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = ignore },
		       NULL));
	T_OK(timer_create(CLOCK_MONOTONIC, &how, &timer));
	T_OK(timer_settime(timer, 0, &often, NULL));
	receive_fails(ends[1], EINTR);
	fill_socket();
	sends_fail(ends[0], EINTR);
	T_OK(timer_delete(timer));

	t_set_nonblocking(ends[0]);
	fds = t_usage().fds;
	for (i = 0; i < 100; i++)
		sends_fail(ends[0], EAGAIN);
	T_EQUAL(t_usage().fds, fds);
	finish();
}

static void wrong_states(void)
{
	struct ibv_qp_init_attr attr = t_qp_attr(IBV_QPT_RC);
	struct rdma_cm_event *event;

	start(SOCK_SEQPACKET);
	T_OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	T_ERRNO(rdma_send_id(ends[0], id, NULL, 0), -1, EINVAL);
	T_OK(rdma_destroy_id(id));
	id = t_bound_id(NULL, &device, RDMA_PS_TCP);
	T_ERRNO(rdma_send_id(ends[0], id, NULL, 0), -1, EINVAL);
	T_OK(rdma_destroy_id(id));
	T_ERRNO(rdma_send_id(ends[0], client, NULL, 0), -1, EINVAL);

	T_OK(rdma_create_qp(request, NULL, &attr));
	T_ERRNO(rdma_send_id(ends[0], request, NULL, 0), -1, EBUSY);
	rdma_destroy_qp(request);
	T_OK(rdma_reject(request, NULL, 0));
	T_ERRNO(rdma_send_id(ends[0], request, NULL, 0), -1, EINVAL);
	T_OK(rdma_destroy_id(request));
	expect_refused(client);

	event = t_cm_event(listener->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	request = event->id;
	T_OK(rdma_ack_cm_event(event));
	accept_with(request, 0);
	T_ERRNO(rdma_send_id(ends[0], request, NULL, 0), -1, EINVAL);
	expect_accepted(queued_client, 0);
	rdma_destroy_ep(request);
	hang_up(queued_client);

	T_CHECK(!is_readable(ends[1]));
	request = NULL;
	queued_client = call(port_of(listener), 0);
	finish();
}

static void send_raw(const void *bytes, size_t length, int fd, int copies)
{
	char control[CMSG_SPACE(200 * sizeof(int))] __attribute__((aligned(8)));
	struct msghdr header = {
		.msg_iov = &(struct iovec){ (void *)bytes, length },
		.msg_iovlen = 1,
		.msg_control = control,
		.msg_controllen = copies ? CMSG_SPACE(copies * sizeof(int)) : 0,
	};
	struct cmsghdr *part = (void *)control;

	*part = (struct cmsghdr){ CMSG_LEN(copies * sizeof(int)), SOL_SOCKET,
				  SCM_RIGHTS };
	while (copies--)
		memcpy(CMSG_DATA(part) + copies * sizeof(fd), &fd, sizeof(fd));
	T_EQUAL(sendmsg(ends[0], &header, 0), length);
}

static uint32_t message[256];
static size_t message_size;
static int parcel;

static void refuses(size_t size, int fd, int copies, int error)
{
	send_raw(message, size, fd, copies);
	receive_fails(ends[1], error);
	T_CHECK(!is_readable(ends[1]));
}

static void refuses_word(int index, uint32_t value, size_t size, int error)
{
	uint32_t right = message[index];

	message[index] = value;
	refuses(size, parcel, 1, error);
	message[index] = right;
}

/* Takes a true message off the socket, and sends spoilt copies of it. */
static void bad_messages(void)
{
	struct rdma_event_channel *other;
	size_t size;

	start(SOCK_SEQPACKET);
	T_OK(rdma_send_id(ends[0], request, NULL, 0));
	message_size = recv(ends[1], message, sizeof(message), MSG_PEEK);
	parcel = t_receive_fd(ends[1]);

	for (size = 0; size < message_size; size += size < 32 ? 1 : 37)
		refuses(size, parcel, 1, EBADMSG);
	refuses(message_size - 1, parcel, 1, EBADMSG);
	refuses(message_size + 1, parcel, 1, EBADMSG);
	refuses_word(MAGIC, 0, message_size, EBADMSG);
	refuses_word(VERSION, 0, message_size, EPROTO);
	refuses_word(VERSION, 2, 8, EPROTO);
	refuses_word(VERSION, 2, sizeof(message), EPROTO);
	refuses_word(IS_LISTENER, 1, message_size, EPROTO);
	refuses_word(IS_LISTENER, 2, message_size, EBADMSG);
	refuses_word(LENGTH, RDMA_MAX_ID_DATA + 1, message_size, EBADMSG);
	refuses_word(HANDLE, message[HANDLE] + 1, message_size, EBADMSG);
	refuses_word(HANDLE, UINT32_MAX, message_size, EBADMSG);

	refuses(message_size, parcel, 0, EBADMSG);
	refuses(message_size, parcel, 2, EBADMSG);
	refuses(message_size, parcel, 200, EBADMSG);
	refuses(message_size, STDOUT_FILENO, 1, EBADMSG);
	other = new_channel();
	refuses(message_size, other->fd, 1, EBADMSG);
	rdma_destroy_event_channel(other);

	send_raw(message, message_size, parcel, 1);
	request = receive(listener->channel);
	refuses(message_size, parcel, 1, EBADMSG);
	close(parcel);
	finish();
}

static void allow_fds(int more)
{
	struct rlimit limit;
	int fd;

	T_OK(getrlimit(RLIMIT_NOFILE, &limit));
	for (fd = 0; fd < limit.rlim_max; fd++)
		if (fcntl(fd, F_GETFD) < 0 && !more--)
			break;
	limit.rlim_cur = fd;
	T_OK(setrlimit(RLIMIT_NOFILE, &limit));
}

static void no_descriptors(void)
{
	struct rdma_event_channel *channel;

	start(SOCK_SEQPACKET);
	channel = listener->channel;
	allow_fds(0);
	sends_fail(ends[0], EMFILE);
	allow_fds(1);
	T_OK(rdma_send_id(ends[0], request, NULL, 0));
	T_ERRNO(rdma_receive_id(ends[1], NULL, &id, NULL, NULL), -1, EMFILE);
	allow_fds(0);
	T_ERRNO(rdma_receive_id(ends[1], channel, &id, NULL, NULL), -1, EMFILE);
	allow_fds(1);
	request = receive(channel);
	allow_fds(100);
	serve_here(request, client);
	request = NULL;
	finish();
}

static void no_command(void)
{
	T_FAIL("the kernel was given a command");
}

static void listener_stays(void)
{
	start(SOCK_SEQPACKET);
	t_after_write = no_command;
	T_ERRNO(rdma_send_id(ends[0], listener, NULL, 0), -1, EOPNOTSUPP);
	t_after_write = NULL;
	T_CHECK(!is_readable(ends[1]));
	finish();
}

static int ticks;

static void send_late(int signal)
{
	if (++ticks == 3)
		send(ends[0], "", 1, 0);
}

/* With little room for data, the call waits in another way. */
static void waits_as_recvmsg(void)
{
	struct sigaction action = { .sa_handler = send_late, .sa_flags = SA_RESTART };
	struct itimerval often = { { 0, 50000 }, { 0, 50000 } };
	char data[RDMA_MAX_ID_DATA];
	size_t room, length;

	/* That sanitizer runs no handler until the call has returned. */
	if (T_TSAN)
		return;
	T_OK(sigaction(SIGALRM, &action, NULL));
	for (room = 0; room <= sizeof(data); room += sizeof(data)) {
		length = room;
		open_sockets(SOCK_DGRAM);
		ticks = 0;
		T_OK(setitimer(ITIMER_REAL, &often, NULL));
		T_ERRNO(rdma_receive_id(ends[1], NULL, &id, data, &length), -1, EBADMSG);
		T_OK(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));

		T_OK(setsockopt(ends[1], SOL_SOCKET, SO_RCVTIMEO, &often.it_value,
				sizeof(often.it_value)));
		T_ERRNO(rdma_receive_id(ends[1], NULL, &id, data, &length), -1, EAGAIN);
		T_OK(shutdown(ends[0], SHUT_RDWR));
		T_OK(shutdown(ends[1], SHUT_RD));
		T_ERRNO(rdma_receive_id(ends[1], NULL, &id, data, &length), -1,
			ECONNRESET);
	}
}

static void *send_one(void *arg)
{
	T_ERRNO(rdma_send_id(ends[0], arg, NULL, 0), -1, ENODEV);
	return NULL;
}

static void removed_during_send(void)
{
	pthread_t sender;
	int fds;

	start(SOCK_SEQPACKET);
	fill_socket();
	fds = t_usage().fds;
	T_OK(pthread_create(&sender, NULL, send_one, request));
	/* It opens a descriptor, and then moves the id there. */
	while (t_usage().fds == fds)
		usleep(1000);
	usleep(200000);
	t_remove(&device);
	close(ends[1]);
	T_OK(pthread_join(sender, NULL));
	T_OK(rdma_destroy_id(request));
	T_OK(rdma_destroy_id(listener));
}

static void removed_on_the_way(void)
{
	start(SOCK_SEQPACKET);
	T_OK(rdma_send_id(ends[0], request, NULL, 0));
	t_remove(&device);
	receive_fails(ends[1], ENODEV);
}

static void send_parents_ids(void *unused)
{
	sends_fail(ends[0], EACCES);
}

static void from_a_child(void)
{
	start(SOCK_SEQPACKET);
	T_OK(shutdown(ends[0], SHUT_WR));
	t_wait(t_spawn(send_parents_ids, NULL));
	finish();
}

static void *receive_one(void *unused)
{
	return receive(NULL);
}

static void cancelled(void)
{
	pthread_t reader;
	void *result;

	start(SOCK_SEQPACKET);
	T_OK(pthread_create(&reader, NULL, receive_one, NULL));
	T_OK(pthread_cancel(reader));
	T_OK(pthread_join(reader, &result));
	T_CHECK(result == PTHREAD_CANCELED);
	finish();
}

int main(int argc, char *argv[])
{
	static const struct t_part parts[] = {
		T_PART(bad_arguments),
		T_PART(bad_sockets),
		T_PART(full_socket),
		T_PART(wrong_states),
		T_PART(bad_messages),
		T_PART(no_descriptors),
		T_PART(listener_stays),
		T_PART(waits_as_recvmsg),
		T_PART(from_a_child),
		T_PART(cancelled),
		T_PART(removed_during_send),
		T_PART(removed_on_the_way),
		{},
	};

	t_require_guest();
	device = t_plug(argv[1], 0);
	return t_run_parts(parts, &device);
}
