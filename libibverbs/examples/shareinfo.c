// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * ibv_shareinfo: who shares which PD, and which devices come and go.
 */
#define _GNU_SOURCE
#include <config.h>

#include <endian.h>
#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ccan/minmax.h>
#include <infiniband/verbs.h>

#include "shareinfo.h"

static struct locks locks;
static bool json;
/* Whether the JSON list that is being printed has an element yet */
static bool comma;

#define say(text, as_json, ...) printf(json ? as_json : text, ##__VA_ARGS__)

static void begin_list(const char *text, const char *key)
{
	printf(json ? ",\"%s\":[" : "%s", json ? key : text);
	comma = false;
}

static void begin_element(void)
{
	if (json && comma)
		putchar(',');
}

static void end_list(void)
{
	if (json)
		putchar(']');
	comma = true;
}

/* A process chooses its own name, so that can hold any byte. */
static void print_string(const char *string)
{
	const unsigned char *c;

	for (c = (const unsigned char *)string; *c; c++) {
		if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
			say("\\x%02x", "\\u%04x", *c);
		else
			putchar(*c);
	}
}

/* How many bytes of range the lock has, if it is on the node. */
static uint64_t overlap(const struct lock *lock, struct verbs_range range)
{
	uint64_t start = max(lock->range.start, range.start);
	uint64_t end = min(lock->range.end, range.end);

	return lock->on_node && start < end ? end - start : 0;
}

#define for_each_lock(lock) \
	for (lock = locks.list; lock < locks.list + locks.count; lock++)

static uint64_t count_locked(struct verbs_range range)
{
	const struct lock *lock;
	uint64_t count = 0;

	for_each_lock(lock)
		count += lock->pid ? 0 : overlap(lock, range);
	return count;
}

/* The lowest index from "from" on that is locked in range, or UINT64_MAX. */
static uint64_t next_locked(struct verbs_range range, uint64_t from)
{
	struct verbs_range rest = { range.start + from, range.end };
	const struct lock *lock;

	for_each_lock(lock)
		if (overlap(lock, rest))
			return max(lock->range.start, rest.start) - range.start;
	return UINT64_MAX;
}

static void print_processes(struct verbs_range byte)
{
	const struct lock *lock;
	char path[32], name[32];
	pid_t last = 0;
	FILE *file;

	for_each_lock(lock) {
		if (!lock->pid || lock->pid == last || !overlap(lock, byte))
			continue;
		last = lock->pid;
		snprintf(path, sizeof(path), "/proc/%d/comm", last);
		file = fopen(path, "re");
		if (!file || !fgets(name, sizeof(name), file))
			name[0] = '\0';
		if (file)
			fclose(file);
		name[strcspn(name, "\n")] = '\0';

		begin_element();
		say(" %d (", "{\"pid\":%d,\"name\":\"", last);
		print_string(name);
		say(")", "\"}");
		comma = true;
	}
	end_list();
}

static bool is_released(uint32_t id, uint32_t handle)
{
	const struct lock *lock;

	for_each_lock(lock)
		if (!lock->write && overlap(lock, share_released(id, handle)))
			return true;
	return false;
}

static void print_pd(uint32_t id, uint32_t handle)
{
	struct verbs_range hold = share_byte(id, SHARE_IMPORTED, handle);
	bool released = is_released(id, handle);
	uint64_t persistent = handle >> SHARE_PERSISTENT_BITS ? 0 :
			      count_locked(share_persistent(id, handle));

	begin_element();
	say("  PD %u: %s by its creator, %" PRIu64 " persistent MRs, %" PRIu64 " importers",
	    "{\"handle\":%u,\"creator\":\"%s\",\"persistent_mrs\":%" PRIu64 ",\"imports\":%" PRIu64,
	    handle, released ? "released" : "held", persistent, count_locked(hold));
	begin_list(count_locked(hold) ? ":" : "", "importers");
	print_processes(hold);
	say("\n", "}");
}

/* A PD that has never been imported or had a persistent MR leaves no lock. */
static void print_pds(uint32_t id)
{
	struct verbs_range marks = { share_origin(id), share_origin(id) + SHARE_NUM_PDS };
	uint64_t handle, persistent;

	begin_list("\n", "pds");
	for (handle = 0;; handle++) {
		persistent = next_locked(share_area(id, SHARE_PERSISTENT),
					 handle << SHARE_PERSISTENT_BITS);
		handle = min(next_locked(marks, handle),
			     next_locked(share_area(id, SHARE_IMPORTED), handle));
		handle = min(handle, persistent >> SHARE_PERSISTENT_BITS);
		if (handle >= SHARE_NUM_PDS)
			break;
		print_pd(id, handle);
	}
	end_list();
}

static void print_leftovers(uint32_t id)
{
	uint64_t slot, dead = 0, objects = 0;

	for (slot = 0;; slot++) {
		slot = next_locked(share_area(id, SHARE_LEDGER),
				   slot << SHARE_LEDGER_BITS) >> SHARE_LEDGER_BITS;
		if (slot >= SHARE_NUM_SLOTS)
			break;
		if (count_locked(share_byte(id, SHARE_ALIVE, slot)))
			continue;
		dead++;
		objects += count_locked(share_entries(id, slot));
	}
	say("  %" PRIu64 " dead importers have left %" PRIu64 " objects\n",
	    ",\"dead_importers\":%" PRIu64 ",\"objects_left\":%" PRIu64, dead, objects);
}

static void print_context(const char *device, const struct lock *tag)
{
	uint32_t id = tag->range.start >> SHARE_TAG_SHIFT;
	uint32_t length = share_origin(id) - tag->range.start;
	uint32_t version = length % (1U << SHARE_VERSION_BITS);

	begin_element();
	if (json)
		fputs("{\"device\":\"", stdout);
	print_string(device);
	say(": kernel context %u, protocol %u", "\",\"id\":%u,\"protocol\":%u",
	    id, version);
	begin_list("\n  open in:", "processes");
	print_processes(verbs_byte(tag->range.start));
	if (version == VERBS_SHARE_VERSION) {
		print_pds(id);
		print_leftovers(id);
	} else if (!json) {
		putchar('\n');
	}
	if (json)
		fputs("}", stdout);
}

static bool is_tag(const struct lock *lock)
{
	uint64_t id = lock->range.start >> SHARE_TAG_SHIFT;

	return !lock->pid && lock->write && id < SHARE_NUM_IDS &&
	       overlap(lock, verbs_byte(share_origin(id) - 1));
}

static void print_device(struct ibv_device *device)
{
	char path[sizeof(RDMA_CDEV_DIR) + sizeof(device->dev_name) + 1];
	const struct lock *lock;
	struct stat node;

	snprintf(path, sizeof(path), RDMA_CDEV_DIR "/%s", device->dev_name);
	if (stat(path, &node)) {
		warn("skipping %s: %s", device->name, path);
		return;
	}
	if (read_locks(&node, &locks))
		err(1, "cannot read /proc/locks");
	for_each_lock(lock)
		if (is_tag(lock))
			print_context(device->name, lock);
	free(locks.list);
}

static void print_devices(const char *name)
{
	struct ibv_device **list = ibv_get_device_list(NULL), **device;

	if (!list)
		err(1, "cannot list the RDMA devices");
	for (device = list; name && *device && strcmp((*device)->name, name); device++)
		;
	if (name && !*device)
		errx(1, "there is no device %s; ibv_devices lists them", name);

	if (json)
		fputs("[", stdout);
	for (device = list; *device; device++)
		if (!name || !strcmp((*device)->name, name))
			print_device(*device);
	if (json)
		puts("]");
	else if (!comma)
		puts("No kernel context is shared.");
	ibv_free_device_list(list);
}

static void print_events(const char *name)
{
	struct ibv_device_monitor *monitor = ibv_create_device_monitor();
	struct ibv_device_event event;

	while (monitor && !ibv_get_device_event(monitor, &event)) {
		if (name && strcmp(event.name, name))
			continue;
		say("%s ", "{\"event\":\"%s\",\"device\":\"",
		    event.event_type == IBV_DEVICE_EVENT_ADDED ? "added" : "removed");
		print_string(event.name);
		say(" index %d guid %016" PRIx64 "\n",
		    "\",\"index\":%d,\"guid\":\"%016" PRIx64 "\"}\n", event.index,
		    (uint64_t)be64toh(event.guid));
		if (fflush(stdout))
			err(1, "cannot write");
	}
	err(1, "cannot monitor the RDMA devices");
}

static int usage(FILE *out)
{
	fputs("Usage: ibv_shareinfo [-j] [-e] [-d DEVICE]\n"
	      "Show who shares which PD, and what dead processes have left.\n"
	      "  -d, --ib-dev=DEVICE  only this device\n"
	      "  -e, --events         print devices as they come and go instead\n"
	      "  -j, --json           print JSON\n", out);
	return out == stderr;
}

int main(int argc, char *argv[])
{
	static const struct option options[] = {
		{ .name = "ib-dev", .has_arg = required_argument, .val = 'd' },
		{ .name = "events", .val = 'e' },
		{ .name = "json", .val = 'j' },
		{ .name = "help", .val = 'h' },
		{}
	};
	const char *name = NULL;
	bool events = false;
	int option;

	while ((option = getopt_long(argc, argv, "d:ejh", options, NULL)) != -1) {
		if (option == 'd')
			name = optarg;
		else if (option == 'e')
			events = true;
		else if (option == 'j')
			json = true;
		else
			return usage(option == 'h' ? stdout : stderr);
	}
	if (optind < argc)
		return usage(stderr);

	if (events)
		print_events(name);
	else
		print_devices(name);
	if (fflush(stdout))
		err(1, "cannot write");
	return 0;
}
