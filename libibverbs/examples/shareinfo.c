// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * ibv_shareinfo: who holds which device or PD, and which devices come and go.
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
#include <unistd.h>

#include <ccan/minmax.h>
#include <infiniband/verbs.h>

#include "shareinfo.h"

static struct holds holds;
static struct devices devices;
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

static uint64_t count_locked(struct verbs_range range)
{
	const struct lock *lock;
	uint64_t count = 0;

	for_each(lock, &locks)
		count += lock->pid ? 0 : overlap(lock, range);
	return count;
}

/* The lowest index from "from" on that is locked in range, or UINT64_MAX. */
static uint64_t next_locked(struct verbs_range range, uint64_t from)
{
	struct verbs_range rest = { range.start + from, range.end };
	const struct lock *lock;

	for_each(lock, &locks)
		if (overlap(lock, rest))
			return max(lock->range.start, rest.start) - range.start;
	return UINT64_MAX;
}

static void print_process(pid_t pid)
{
	char path[32], name[32];
	FILE *file;

	snprintf(path, sizeof(path), "/proc/%d/comm", pid);
	file = fopen(path, "re");
	if (!file || !fgets(name, sizeof(name), file))
		name[0] = '\0';
	if (file)
		fclose(file);
	name[strcspn(name, "\n")] = '\0';

	begin_element();
	say(" %d (", "{\"pid\":%d,\"name\":\"", pid);
	print_string(name);
	say(")", "\"}");
	comma = true;
}

static void print_processes(struct verbs_range byte)
{
	const struct lock *lock;
	pid_t last = 0;

	for_each(lock, &locks) {
		if (!lock->pid || lock->pid == last || !overlap(lock, byte))
			continue;
		last = lock->pid;
		print_process(last);
	}
	end_list();
}

static bool is_released(uint32_t id, uint32_t handle)
{
	const struct lock *lock;

	for_each(lock, &locks)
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

static void print_node(const struct device *device, const struct stat *node)
{
	const struct lock *lock;
	char uverbs[32];

	snprintf(uverbs, sizeof(uverbs), "uverbs%u", device->number);
	read_locks(node, &holds, &locks);
	for_each(lock, &locks)
		if (is_tag(lock))
			print_context(device->name[0] ? device->name : uverbs, lock);
	free(locks.list);
}

static bool is_of(const struct hold *hold, const struct device *device)
{
	return hold->device == (device ? device - devices.list : -1);
}

/* Locks belong to a node, and a container may have its own for the device. */
static void print_contexts(const struct device *device)
{
	const struct hold *hold, *first;

	print_node(device, &device->node);
	for_each(hold, &holds) {
		if (!is_of(hold, device) || same_node(&hold->node, &device->node))
			continue;
		for (first = holds.list; !is_of(first, device) ||
		     !same_node(&first->node, &hold->node); first++)
			;
		if (first == hold)
			print_node(device, &hold->node);
	}
}

static bool is_complete(void)
{
	return !holds.unreadable && !holds.pid_namespace && !holds.hidepid && !devices.no_sysfs;
}

static size_t count_removed(void)
{
	const struct device *device;
	size_t count = 0;

	for_each(device, &devices)
		count += device->removed;
	return count;
}

/* How many removals have got to where the kernel may wait for holders. */
static size_t count_late_removals(void)
{
	const struct removal *removal;
	size_t count = 0;

	for_each(removal, &devices.removals)
		count += removal->reached_holders;
	return count;
}

/*
 * Whether this is an event file that no node explains: its process holds none,
 * or a removal lacks any other holder.
 */
static bool is_stray(const struct hold *hold)
{
	const struct hold *other;

	if (hold->kind != HOLD_EVENTS)
		return false;
	if (count_late_removals() > count_removed())
		return true;
	for_each(other, &holds)
		if (other->pid == hold->pid && other->kind != HOLD_EVENTS)
			return false;
	return true;
}

/* Whether the device, or NULL for stray event files, has such holds. */
static bool is_held(const struct device *device, unsigned int kinds)
{
	const struct hold *hold;

	for_each(hold, &holds)
		if (is_of(hold, device) && hold->kind & kinds && (device || is_stray(hold)))
			return true;
	return false;
}

/*
 * The kernel does not tell which device a removed node was. That follows only
 * if there is one removal, and nothing else that it could be waiting for.
 */
static void name_removed_device(void)
{
	const struct removal *removal;
	struct device *device;

	if (holds.waiters != 1 || count_late_removals() != 1 || count_removed() != 1 ||
	    !is_complete() || is_held(NULL, HOLD_EVENTS))
		return;
	for_each(removal, &devices.removals)
		for_each(device, &devices)
			if (removal->reached_holders && device->removed)
				strcpy(device->name, removal->name);
}

static const struct device *find_device(const char *name)
{
	const struct device *device;

	for_each(device, &devices)
		if (!strcmp(device->name, name))
			return device;
	return NULL;
}

/* A device that has lost its name may be the wanted one, unless another is. */
static bool is_wanted(const char *name, const char *wanted)
{
	return !wanted || !strcmp(name, wanted) || (!name[0] && !find_device(wanted));
}

static void print_holders(const struct device *device, enum hold_kind kind,
			  const char *text, const char *key)
{
	const struct hold *hold;
	pid_t last = 0;

	begin_list(is_held(device, kind) ? text : "", key);
	for_each(hold, &holds) {
		if (!is_of(hold, device) || hold->kind != kind || hold->pid == last ||
		    (!device && !is_stray(hold)))
			continue;
		last = hold->pid;
		print_process(last);
	}
	end_list();
	if (!json && last)
		putchar('\n');
}

static void print_name(const char *name, const char *unknown)
{
	if (json)
		fputs(name[0] ? "{\"device\":\"" : "{\"device\":null", stdout);
	print_string(name[0] || json ? name : unknown);
	if (json && name[0])
		putchar('"');
}

static void print_held_device(const struct device *device)
{
	begin_element();
	print_name(device->name, "A device of unknown name");
	say(": uverbs%u%s\n", ",\"node\":\"uverbs%u\",\"removed\":%s", device->number,
	    device->removed ? (json ? "true" : ", removed") : (json ? "false" : ""));
	print_holders(device, HOLD_OPEN, "  open in:", "open");
	print_holders(device, HOLD_MAPPED, "  mapped in:", "mapped");
	if (json)
		putchar('}');
}

static void print_removal(const struct removal *removal)
{
	const struct device *device = removal->name[0] ? find_device(removal->name) : NULL;
	bool waits = removal->reached_holders && holds.waiters >= count_late_removals();
	const struct hold *hold;
	pid_t last = 0;

	begin_element();
	if (!json)
		fputs("The removal of ", stdout);
	print_name(removal->name, "a device");
	if (json)
		printf(",\"waits\":%s", waits ? "true" : "false");
	else if (waits)
		fputs(" waits for its holders", stdout);
	else if (removal->reached_holders)
		fputs(" is unfinished; unless the driver disassociates, it waits for its holders",
		      stdout);
	else
		fputs(" has begun, and has not reached its holders yet", stdout);

	begin_list("", "processes");
	for_each(hold, &holds) {
		if (!removal->reached_holders || hold->pid == last ||
		    !(hold->device < 0 ? is_stray(hold) : devices.list[hold->device].removed))
			continue;
		if (!json && !last)
			fputs(device ? ":" : ", which may be:", stdout);
		last = hold->pid;
		print_process(last);
	}
	end_list();
	if (!json && !last && removal->reached_holders)
		fputs(", but none was found", stdout);
	say("\n", "}");
}

static void print_gap(FILE *out, bool gap, const char *key, const char *text)
{
	if (!gap)
		return;
	if (json && out == stdout) {
		begin_element();
		printf("\"%s\"", key);
		comma = true;
	} else {
		fprintf(out, "This list may be incomplete: %s.\n", text);
	}
}

static void print_gaps(FILE *out)
{
	char text[80];

	snprintf(text, sizeof(text), "%u of the processes could not be inspected%s",
		 holds.unreadable, geteuid() ? "; run as root" : "");
	print_gap(out, holds.unreadable, "permission", text);
	print_gap(out, holds.hidepid, "hidepid",
		  "/proc hides other users' processes (hidepid); run as root");
	print_gap(out, holds.pid_namespace, "pid_namespace",
		  "/proc shows one PID namespace only; run on the host");
	print_gap(out, devices.no_sysfs, "sysfs", "sysfs does not show the devices");
}

static void print_all_holders(const char *wanted)
{
	const struct removal *removal, unnamed = { .reached_holders = true };
	const struct device *device;

	if (json)
		fputs("{\"devices\":[", stdout);
	comma = false;
	for_each(device, &devices)
		if (is_wanted(device->name, wanted) && is_held(device, HOLD_OPEN | HOLD_MAPPED))
			print_held_device(device);
	end_list();
	print_holders(NULL, HOLD_EVENTS, "Event files of an unknown device are open in:",
		      "event_files");

	begin_list("", "removals");
	for_each(removal, &devices.removals)
		if (is_wanted(removal->name, wanted))
			print_removal(removal);
	/* Its device is in another network namespace, or netlink is out of reach. */
	if (holds.waiters > count_late_removals() && is_wanted("", wanted))
		print_removal(&unnamed);
	end_list();

	begin_list("", "incomplete");
	print_gaps(stdout);
	end_list();
	if (json)
		puts("}");
}

static void print_all_contexts(const char *wanted)
{
	const struct device *device;

	if (json)
		fputs("[", stdout);
	for_each(device, &devices)
		if (is_wanted(device->name, wanted))
			print_contexts(device);
	if (json)
		puts("]");
	else if (!comma)
		puts("No kernel context is shared.");
}

static bool may_exist(const char *wanted)
{
	const struct removal *removal;
	const struct device *device;

	for_each(device, &devices)
		if (is_wanted(device->name, wanted))
			return true;
	for_each(removal, &devices.removals)
		if (is_wanted(removal->name, wanted))
			return true;
	return holds.waiters > count_late_removals();
}

static void print_devices(const char *wanted, bool holders_only)
{
	find_holds(&holds);
	find_devices(&holds, &devices);
	name_removed_device();
	if (wanted && !may_exist(wanted)) {
		print_gaps(stderr);
		errx(1, "there is no device %s; ibv_devices lists them", wanted);
	}

	if (!holders_only)
		print_all_contexts(wanted);
	if (holders_only || !json)
		print_all_holders(wanted);
	else
		print_gaps(stderr);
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
	fputs("Usage: ibv_shareinfo [-j] [-e | -H] [-d DEVICE]\n"
	      "Show who shares which PD, who holds which device, and whom a removal waits for.\n"
	      "  -d, --ib-dev=DEVICE  only this device\n"
	      "  -e, --events         print devices as they come and go instead\n"
	      "  -H, --holders        only the holders of devices, and removals\n"
	      "  -j, --json           print JSON\n", out);
	return out == stderr;
}

int main(int argc, char *argv[])
{
	static const struct option options[] = {
		{ .name = "ib-dev", .has_arg = required_argument, .val = 'd' },
		{ .name = "events", .val = 'e' },
		{ .name = "holders", .val = 'H' },
		{ .name = "json", .val = 'j' },
		{ .name = "help", .val = 'h' },
		{}
	};
	const char *name = NULL;
	bool events = false, holders_only = false;
	int option;

	while ((option = getopt_long(argc, argv, "d:eHjh", options, NULL)) != -1) {
		if (option == 'd')
			name = optarg;
		else if (option == 'e')
			events = true;
		else if (option == 'H')
			holders_only = true;
		else if (option == 'j')
			json = true;
		else
			return usage(option == 'h' ? stdout : stderr);
	}
	if (optind < argc || (events && holders_only))
		return usage(stderr);

	if (events)
		print_events(name);
	else
		print_devices(name, holders_only);
	if (fflush(stdout))
		err(1, "cannot write");
	return 0;
}
