// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * With the argument "peer" this is the other end of connections. Without, it
 * reads lines of "SEED CALLS" and prints each episode, then an empty line.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "calls.h"

/* A call hangs if it sleeps through this many signals, spins, or takes this long. */
#define MAX_SIGNALS 15
#define MAX_CPU_SECONDS 3
#define MAX_SECONDS 15
#define IDLE_SAMPLES 3
#define SIGNAL_SECONDS 5

struct t_device rxe = { .driver = "rxe" };
const struct t_device siw = { "siw1", "siw", "net1", "198.51.100.1" };
struct t_device device;
static unsigned short random_state[3];

/* Shared with the parent, so that it outlives a crash. */
static struct {
	atomic_uint calls;
	atomic_bool in_call;
	size_t length;
	char text[1 << 20];
} *transcript;

unsigned int pick(unsigned int count)
{
	return nrand48(random_state) / 16 % count;
}

bool chance(unsigned int percent)
{
	return pick(100) < percent;
}

void note(const char *format, ...)
{
	size_t room = sizeof(transcript->text) - transcript->length;
	int error = errno, length;
	va_list args;

	va_start(args, format);
	length = vsnprintf(transcript->text + transcript->length, room, format,
			   args);
	va_end(args);
	T_CHECK(length < room);
	transcript->length += length;
	transcript->in_call = true;
	errno = error;
}

long note_result(long result)
{
	if (result == -1)
		note(" = -1 %s", errno ? strerrorname_np(errno) ?: "bad" : "0");
	else
		note(" = %ld", result);
	return result;
}

void *note_object(void *object)
{
	note_result(object ? 0 : -1);
	return object;
}

static void act(const struct action *actions)
{
	const struct action *action;
	unsigned int total = 0;

	for (action = actions; action->function; action++)
		total += action->weight;
	total = pick(total);
	for (action = actions; total >= action->weight; action++)
		total -= action->weight;
	action->function();
}

static void interrupt(int signal)
{
}

/* Upstream can follow a freed channel, and write its commands to any number. */
static void hide_output(void)
{
	int fd = open("/dev/null", O_WRONLY);

	T_EQUAL(dup2(fd, STDOUT_FILENO), STDOUT_FILENO);
	close(fd);
}

static void end_call(void)
{
	settle();
	note_usage();
	note("\n");
	transcript->calls++;
	age_limit();
}

static void run_episode(unsigned int seed, unsigned int calls)
{
	/* Percentages of verbs and of CM calls; the rest is rsockets. */
	static const unsigned int mixes[][2] = {
		{ 100, 0 }, { 0, 100 }, { 0, 100 }, { 30, 70 },
		{ 0, 0 },   { 0, 0 },	{ 25, 40 },
	};
	const unsigned int *mix = mixes[seed % T_COUNT(mixes)];
	struct sigaction action = { .sa_handler = interrupt };
	unsigned int share;

	memcpy(random_state + 1, &seed, sizeof(seed));
	pick(1);
	device = chance(60) ? rxe : siw;
	T_OK(sigaction(SIGUSR1, &action, NULL));
	signal(SIGPIPE, SIG_IGN);
	hide_output();
	watch_process();
	note("%s\n", device.driver);

	while (transcript->calls < calls) {
		transcript->in_call = false;
		share = pick(100);
		act(chance(2)		    ? process_actions :
		    share < mix[0]	    ? verbs_actions :
		    share < mix[0] + mix[1] ? cm_actions :
					      rsocket_actions);
		if (transcript->in_call)
			end_call();
	}
	while (destroy_passive_id())
		end_call();
}

static double cpu_seconds(pid_t process)
{
	struct timespec used;
	clockid_t clock;

	T_OK(clock_getcpuclockid(process, &clock));
	T_OK(clock_gettime(clock, &used));
	return used.tv_sec + used.tv_nsec / 1e9;
}

/*
 * A call that sleeps while the whole guest is idle waits for something that will
 * not come. A signal interrupts it at that point, however slow the machine is.
 * On a busy host the ConnectX's polling keeps the guest from ever being idle, so
 * a long sleep gets the signal too.
 */
static void supervise(pid_t child)
{
	unsigned int calls = 0, idle = 0, signals = 0;
	double since = t_now(), signalled = since, cpu = 0;
	int status;

	while (!waitpid(child, &status, WNOHANG)) {
		usleep(10000);
		if (calls != transcript->calls) {
			calls = transcript->calls;
			idle = signals = 0;
			since = t_now();
			signalled = since;
			cpu = cpu_seconds(child);
			continue;
		}
		idle = guest_is_idle() && is_waiting(child) ? idle + 1 : 0;
		if (idle == IDLE_SAMPLES ||
		    (t_now() > signalled + SIGNAL_SECONDS && is_waiting(child))) {
			tgkill(child, child, SIGUSR1);
			signalled = t_now();
			signals++;
			idle = 0;
		}
		if (signals > MAX_SIGNALS || t_now() > since + MAX_SECONDS ||
		    cpu_seconds(child) > cpu + MAX_CPU_SECONDS)
			kill(child, SIGKILL);
		if (t_now() > since + 2 * MAX_SECONDS)
			T_FAIL("the kernel hangs after:\n%s", transcript->text);
	}
	if (WIFSIGNALED(status))
		note(" = %s\n", WTERMSIG(status) == SIGKILL ? "hang" : "crash");
	else
		T_OK(status);
}

int main(int argc, char **argv)
{
	unsigned int seed, calls;
	char line[64];
	pid_t child;

	t_require_guest();
	snprintf(rxe.name, sizeof(rxe.name), "%s", T_CHECK(getenv("T_NAME")));
	rxe.ip = t_own_address();
	if (argc > 1)
		run_peer();

	transcript = mmap(NULL, sizeof(*transcript), PROT_READ | PROT_WRITE,
			  MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	T_CHECK(transcript != MAP_FAILED);
	/* This loads the providers, which is too slow to do in each episode. */
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	watch_process();

	while (fgets(line, sizeof(line), stdin)) {
		if (sscanf(line, "%u %u", &seed, &calls) != 2)
			T_FAIL("not SEED CALLS: %s", line);
		transcript->calls = transcript->length = 0;
		child = fork();
		T_CHECK(child >= 0);
		if (!child) {
			run_episode(seed, calls);
			_exit(0);
		}
		supervise(child);
		settle();
		T_CHECK(fwrite(transcript->text, transcript->length, 1, stdout));
		puts("");
	}
	return 0;
}
