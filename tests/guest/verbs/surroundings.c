// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: the libraries cope with a denied node, a stale driver file, an
 *   unloaded provider, huge pages, a killed logger and an ibacm that restarts
 * Needs: tools
 * Topic: fixes
 */
#include <config.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <infiniband/driver.h>

#include "cm.h"
#include "said.h"

static struct t_device device;
/* Not static, so that no leak is reported */
struct ibv_context *context;

/* As on a kernel that does not copy pinned pages at a fork. */
enum ibv_fork_status ibv_is_fork_initialized(void)
{
	return IBV_FORK_DISABLED;
}

static void cover(const char *directory)
{
	T_OK(unshare(CLONE_NEWNS) ?: mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
	T_OK(mount("none", directory, "tmpfs", 0, NULL));
}

static void denied_node(void)
{
	char path[100];

	context = t_open(device.name);
	sprintf(path, "/dev/infiniband/%s", context->device->dev_name);
	T_OK(chmod(path, 0600) ?: seteuid(65534));
	T_ERRNO(ibv_open_device(context->device), NULL, EACCES);
	T_OK(seteuid(0) ?: chmod(path, 0666));
}

static void stale_driver(void)
{
	T_OK(setenv("RDMAV_DRIVERS", "retired", 1));
	t_catch_stderr();
	context = t_open(device.name);
	T_SILENT();
}

static void needed_driver(void)
{
	T_OK(setenv("RDMAV_DRIVERS", "retired", 1));
	cover(IBV_CONFIG_DIR);
	t_catch_stderr();
	ibv_free_device_list(T_CHECK(ibv_get_device_list(NULL)));
	T_SAID("couldn't load driver 'libretired");
}

static void unloaded_provider(void)
{
	char path[PATH_MAX];
	Dl_info library;

	T_CHECK(dladdr(dlsym(RTLD_DEFAULT, "ibv_alloc_pd"), &library));
	snprintf(path, sizeof(path), "%s/libefa.so.1",
		 dirname(strdupa(library.dli_fname)));
	T_OK(dlclose(T_CHECK(dlopen(path, RTLD_NOW))));
	context = t_open(device.name);
}

static bool child_has(char *page)
{
	pid_t child = fork();
	unsigned char resident;
	int status;

	if (!child)
		_exit(!mincore(page, 1, &resident));
	T_EQUAL(waitpid(child, &status, 0), child);
	return status;
}

static void part_of_a_huge_page(void)
{
	struct ibv_mr *first, *second;
	struct ibv_pd *pd;
	char *huge;

	T_OK(system("echo 2 >/proc/sys/vm/nr_hugepages"));
	huge = mmap(NULL, 2 << 20, PROT_READ | PROT_WRITE,
		    MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	T_CHECK(huge != MAP_FAILED);
	T_OK(ibv_fork_init());
	context = t_open(device.name);
	pd = T_CHECK(ibv_alloc_pd(context));
	first = T_CHECK(ibv_reg_mr(pd, huge + 4096, 8192, 0));
	second = T_CHECK(ibv_reg_mr(pd, huge + (1 << 20), 8192, 0));
	T_OK(ibv_dereg_mr(first));
	T_CHECK(!child_has(huge));
	T_OK(ibv_dereg_mr(second));
	/* Linux 7, which needs no such protection, cannot lift it from a huge page. */
	T_CHECK(child_has(huge) || madvise(huge, 2 << 20, MADV_DOFORK));
	T_OK(ibv_dealloc_pd(pd));
}

static void roomy_gid_table(void)
{
	static struct ibv_gid_entry entries[5000];

	context = t_open(device.name);
	T_EQUAL(ibv_query_gid_table(context, entries, T_COUNT(entries), 0),
		ibv_query_gid_table(context, entries, 100, 0));
}

static void flushed_log(void)
{
	struct stat log;

	cover("/tmp");
	T_OK(setenv("VERBS_LOG_LEVEL", "4", 1) ?: setenv("VERBS_LOG_FILE", "/tmp/log", 1));
	context = t_open(device.name);
	verbs_err(verbs_get_ctx(context), "last words\n");
	T_OK(stat("/tmp/log", &log));
	T_CHECK(log.st_size);
}

/* Answers one request with "no data", and goes. */
static void *be_ibacm(void *listener)
{
	int fd = accept((long)listener, NULL, NULL);
	char message[2048];
	ssize_t length = read(fd, message, sizeof(message));

	message[2] = 3;
	T_EQUAL(write(fd, message, length), length);
	close(fd);
	return NULL;
}

static void resolve_route(void)
{
	struct t_pair pair = { .from = &device, .to = &device };

	t_advance(&pair, T_ROUTE_RESOLVED);
	t_close_pair(&pair);
}

static void restarted_ibacm(void)
{
	struct sockaddr_un address = { AF_UNIX, IBACM_SERVER_PATH };
	long fd = socket(AF_UNIX, SOCK_STREAM, 0);
	pthread_t thread;

	T_OK(system("mkdir -p \"$(dirname '" IBACM_SERVER_PATH "')\""));
	cover(dirname(strdupa(IBACM_SERVER_PATH)));
	T_OK(bind(fd, (void *)&address, sizeof(address)) ?: listen(fd, 1));
	T_OK(pthread_create(&thread, NULL, be_ibacm, (void *)fd));
	resolve_route();
	T_OK(pthread_join(thread, NULL));
	resolve_route();
}

int main(void)
{
	static const struct t_part parts[] = {
		T_PART(denied_node),
		T_PART(stale_driver),
		T_PART(needed_driver),
		T_PART(unloaded_provider),
		T_PART(part_of_a_huge_page),
		T_PART(roomy_gid_table),
		T_PART(flushed_log),
		T_PART(restarted_ibacm),
		{},
	};

	device = t_plug("rxe", 0);
	return t_run_parts(parts, &device);
}
