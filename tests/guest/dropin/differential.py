#!/usr/bin/env python3
# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
# Description: random verbs, CM and rsocket calls give the same results on the
#   base and on ours, but for what Documentation/differences.md lists
# Cases: plain variable
# Needs: unpatched
# Timeout: 400
"""Run tests/differential/ on both builds, and compare what it prints.

T_SEED is the first episode's seed, and T_STEPS the number of calls to compare.
"""
import atexit
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

OURS = Path(os.environ["T_BUILD"])
BASE = OURS / "unpatched"
PAGE = Path(os.environ["T_TOP"]) / "Documentation/differences.md"
CASE = sys.argv[1]
FIRST_SEEDS = {"plain": 1, "variable": 1001}
STEPS = 2000
EPISODE_CALLS = 100
# How often an episode is repeated before a difference is not put down to a
# race with the kernel or with a service thread.
REPEATS = 5


@dataclass(frozen=True)
class Rule:
    """One difference that is allowed."""
    # Words from its row of the page.
    row: str
    # It must match all of "CALL: RESULT ON THE BASE -> RESULT ON OURS".
    pattern: str
    # It must match in the base's earlier lines.
    after: str = ""
    # Whether the two processes are in different states from here on, so that
    # the rest of the episode cannot be compared.
    parts: bool = False
    # The case that it is for, if not for both.
    case: str = ""


LIMITED = r"(?m)^limit\("
NO_DEVICE = r"(?m)^(limit|chroot)\("
REPEATED_CONNECT = r"rconnect\(.* connect(ing|ed).*\) = (0|-1 EINPROGRESS)"
# The base's siw unmaps a CQ whose destroy fails, and reuses the address.
UNMAPPED_CQ = r"(?s)^siw.*ibv_destroy_cq\(\) = 16"
# An id's fields, and the event that it holds.
FIELDS = r"(?: \[\w*\])?(?: RDMA_CM_EVENT_\w+)?"
SAME_FIELDS = rf"(?P<fields>{FIELDS})"
OPENS = (r"(rsocket|rbind|rconnect|rsendto|rdma_create_(id|event_channel)|"
         r"rdma_(bind|resolve)_addr|rdma_get_devices|.*rdma_create_ep)\(.*\)")
FIRST_USE = rf"({OPENS}|rdma_get_(cm_event|request)\(.*\))"
SEND = r"(rsend|rwritev)"
TRANSFER = r"(rsend|rwritev|rrecv)"

# A call that succeeds on the base may fail on ours only by one of these, where
# the kernel's sockets fail too, or the base has a falsely empty list, another
# call's event, an unusable id or a corrupt heap.
FALSE_SUCCESSES = [
    Rule("a send fails with EPIPE",
         rf"{SEND}\(.* shut\): \d+ -> -1 EPIPE", parts=True),
    Rule("a listener refuses connections",
         r"rconnect\(.* stream .*\): 0 -> -1 ECONNREFUSED",
         after=r"how [02], rshutdown\(.* listening", parts=True),
    Rule("fail with ENOTCONN on a socket that was never connected",
         r"rgetpeername\(.* stream \w+ (fresh|bound|listening|ended).*\): "
         r"0 family=\d+ length=\d+ -> -1 ENOTCONN"),
    Rule("fail with ENOTCONN on a socket that was never connected",
         r".*rshutdown\(.* stream \w+ (fresh|bound)\): 0 -> -1 ENOTCONN",
         parts=True),
    Rule("`ibv_get_device_list` fails with EMFILE",
         r"(rdma_get_devices|ibv_get_device_list)\(\): 0( count=0)? -> "
         r"-1 EMFILE( count=0)?", after=LIMITED, parts=True),
    Rule("reports a failed connect as the end of the stream",
         r"rrecv\(.* stream \w+ (ended|connecting)\): 0 hash=0 -> "
         r"-1 ECONNREFUSED hash=0", parts=True),
    Rule("A synchronous call waits for its own event",
         r"(rdma_connect\(.* sync .*\): 0 \[\w*\] RDMA_CM_EVENT_\w+_RESOLVED|"
         r"rdma_disconnect\(.* sync .*\): 0 \[\w*\] RDMA_CM_EVENT_ESTABLISHED)"
         rf" -> -1 E(CONNREFUSED|INTR){FIELDS}", parts=True),
    Rule("A request that has no device is dropped",
         r"rdma_get_cm_event\(.*\): 0 RDMA_CM_EVENT_CONNECT_REQUEST .* \[\] "
         r"-> -1 E(AGAIN|INTR)", parts=True),
    Rule("is not set up while no device can be opened",
         r"rbind\(.* datagram \w+ fresh\): 0 -> -1 (ENODEV|EMFILE)",
         after=NO_DEVICE, parts=True),
]

RULES = [
    Rule("`ibv_get_device_list` fails with EMFILE",
         r"ibv_get_device_list\(\): -1 ENOSYS -> -1 EMFILE", after=LIMITED),
    Rule("return a positive errno, not a negative one",
         r"ibv_post_\w+\(.*\): (-(?P<errno>\d+) -> (?P=errno)|"
         r"-1 ENOTCONN -> 107)", after="^siw"),
    Rule("An object whose destroy failed stays usable",
         r"ibv_(req_notify_cq|poll_cq|post_\w+)\(.*\): crash -> \d.*",
         after=UNMAPPED_CQ),
    Rule("An object whose destroy failed stays usable",
         r"ibv_poll_cq\(\): 0 .* -> [1-9].*", after=UNMAPPED_CQ, parts=True),

    Rule("errno is the true cause",
         rf"{OPENS}: -1 E(NOMEM|NODEV|PERM){SAME_FIELDS} -> "
         r"-1 EMFILE(?P=fields)", after=LIMITED),
    Rule("errno is the true cause",
         rf"{OPENS}: -1 ENOMEM -> -1 ENOENT", after=r"chroot\("),
    Rule("errno is the true cause",
         rf"rdma_connect\(.* sync udp .*\): -1 E(PERM|NOENT){SAME_FIELDS} -> "
         r"-1 ECONNREFUSED(?P=fields)"),
    Rule("errno is the true cause",
         rf"rdma_(resolve_addr|connect)\(.* sync .*\): -1 EPERM{SAME_FIELDS}"
         r"(?<=_ERROR) -> -1 E(NODEV|INVAL)(?P=fields)"),
    Rule("A synchronous call waits for its own event",
         r"rdma_(resolve_route|connect|accept|disconnect)\(.* sync .*\): "
         rf"0{FIELDS}(?<=_RESOLVED) -> 0{FIELDS}",
         after=r"rdma_migrate_id\(.* async .*\) = 0", parts=True),
    Rule("has a negative errno as its status",
         r"rdma_get_cm_event\(.*\): (?P<event>0 RDMA_CM_EVENT_\w+_ERROR) "
         r"status=-1 (?P<rest>.*) -> (?P=event) status=-\d\d (?P=rest)"),
    Rule("does not wait for an event that cannot come",
         rf"rdma_disconnect\(.* sync .*\): -1 EINTR{FIELDS} -> 0{FIELDS}",
         parts=True),
    Rule("does not wait for an event that cannot come",
         r"rdma_get_request\(.* sync \w+ (?!listening)\w+\): "
         rf"-1 E(INTR|INVAL){FIELDS} -> -1 EINVAL{FIELDS}", parts=True),
    Rule("does not wait for an event that cannot come",
         rf"rdma_leave_multicast\(.* sync .*\): hang -> 0{FIELDS}"),
    Rule("rejects a request that it lacks the resources for",
         rf"rdma_get_request\(.*\): -1 EMFILE{FIELDS}(?<=_REQUEST) -> "
         r"-1 EMFILE \[\w*\]", after=LIMITED, parts=True),
    Rule("errno is the true cause",
         r"rlisten\(.*\): -1 ENODEV -> -1 EMFILE", after=LIMITED),
    Rule("is not set up while no device can be opened",
         r"rbind\(.* datagram \w+ fresh\): -1 EMFILE -> -1 ENODEV",
         after=r"chroot\(", parts=True),
    Rule("errno is the true cause",
         r"rdma_get(_devices|addrinfo)\(\): -1 ENODEV( count=0)? -> "
         r"-1 EMFILE( count=0)?", after=LIMITED),
    Rule("that lacked descriptors can be repeated, and `rdma_get_request`",
         rf"(rbind|rconnect|rdma_(bind|resolve)_addr)\(.*\): -1 EINVAL{FIELDS}"
         rf" -> (0|-1 EMFILE|-1 ENODEV){FIELDS}",
         after=r"(?s)limit\(.*(bind|connect|_addr)\([^\n]* = -1 E(NODEV|PERM)",
         parts=True),
    Rule("A device that could not be opened is tried again",
         r"rdma_get_devices\(\): 0 count=1 -> 0 count=2",
         after=LIMITED, parts=True),
    Rule("A device that could not be opened is tried again",
         r"rbind\(.* datagram .*\): descriptors \+2, threads \+0",
         after=LIMITED, parts=True),
    Rule("`ibv_get_device_list` fails with EMFILE",
         rf"{OPENS}: -1 ENODEV.* -> 0.*", after=LIMITED, parts=True),
    Rule("`ibv_get_device_list` fails with EMFILE",
         r"rbind\(.* datagram \w+ fresh\): descriptors \+(4, threads \+0|"
         r"11, threads \+2)", after=r"(?s)limit\(.* = -1 EMFILE", parts=True),
    Rule("A device that could not be opened is tried again",
         rf"rdma_resolve_addr\(.* sync .*\): -1 EPERM{FIELDS} -> 0{FIELDS}",
         after=LIMITED, parts=True),
    Rule("A listener can be destroyed or migrated",
         r"rdma_(migrate_id|destroy_id|destroy_ep)\(.* sync \w+ listening\): "
         rf"hang -> 0?{FIELDS}", after=r"rdma_get_request\(.*\) = 0"),
    Rule("`rdma_destroy_qp` detaches the QP",
         r"rdma_destroy_(qp|ep)\(.* udp .*\): descriptors -[12], threads \+0",
         after=r"rdma_join_multicast\(.*\) = 0", parts=True),
    Rule("repeating it after EINTR resumes it",
         rf"rdma_connect\(.* sync .*\): -1 EINVAL{FIELDS} -> "
         rf"(0|-1 EINTR|-1 ECONNREFUSED){FIELDS}",
         after=r"rdma_connect\(.* sync .*\) = -1 EINTR", parts=True),
    Rule("a thread with its own descriptors",
         rf"{FIRST_USE}: descriptors \+[0-3], threads \+[01]",
         after=LIMITED, parts=True, case="variable"),
    Rule("a thread with its own descriptors",
         rf"{FIRST_USE}: descriptors \+4, threads \+1", case="variable"),

    Rule("A datagram socket notices the removal",
         r"(rbind|rconnect|rsendto)\(.* datagram \w+ fresh\): descriptors "
         r"(\+1, threads \+0|\+[35], threads \+1|\+7, threads \+2)",
         parts=True, case="variable"),
    Rule("A datagram socket notices the removal",
         r"rclose\(.* datagram .*\): descriptors "
         r"(-1, threads \+0|-3, threads -1)", case="variable"),
    Rule("A transfer on a socket that is not connected",
         rf"{TRANSFER}\(.* stream \w+ (?!connected).*\): crash -> "
         r"-1 ENOTCONN.*"),
    Rule("A transfer on a socket that is not connected",
         r"rsend\(.* datagram .*\): crash -> -1 EDESTADDRREQ.*"),
    Rule("a send fails with EPIPE", rf"{SEND}\(.* shut\): -1 \w+ -> -1 EPIPE"),
    Rule("a listener refuses connections",
         r"raccept\(.* listening shut\): -1 (EINTR|EAGAIN) -> -1 EINVAL"),
    Rule("a listener refuses connections",
         r"rpoll\(.* listening shut.*\): (0 -> 1 revents=0x1|"
         r"1 revents=0x4 -> 1 revents=0x5)"),
    Rule("a listener refuses connections",
         r"rconnect\(.* nonblocking fresh\): descriptors -2, threads \+0",
         after=r"how [02], rshutdown\(.* listening", parts=True),
    Rule("does not wait for an event that cannot come",
         rf"rdma_disconnect\(.* sync \w+ listening\): 0{FIELDS}"
         rf"(?<=_REQUEST) -> 0{FIELDS}", parts=True),
    Rule("Any other synchronous call first waits",
         rf"rdma_resolve_\w+\(.* sync .*\): -1 EINVAL{FIELDS} -> "
         rf"-1 E(INVAL|INTR){FIELDS}",
         after=r"rdma_\w+\(.* sync .*\) = -1 EINTR", parts=True),
    Rule("A device that could not be opened is tried again",
         r"rdma_get_cm_event\(.*\): 0 RDMA_CM_EVENT_ADDR_ERROR .* -> "
         r"0 RDMA_CM_EVENT_ADDR_RESOLVED .*", after=LIMITED, parts=True),
    Rule("`raccept` fails with EMFILE",
         r"rpoll\(.* listening.*\): (0 -> 1 revents=0x1|"
         r"1 revents=0x4 -> 1 revents=0x5)", after=LIMITED, parts=True),
    Rule("`rdma_get_request` reports the lack",
         rf"rdma_get_request\(.*\): -1 EINTR{FIELDS} -> -1 EMFILE{FIELDS}",
         after=LIMITED, parts=True),
    Rule("counts as connected until",
         r"rconnect\(.* stream \w+ connect\w+.*\): -1 ENOTCONN -> 0",
         after=r"r(close|shutdown)\(", parts=True),
    Rule("leaves a listener non-blocking",
         r"raccept\(.* nonblocking listening.*\): -1 EINTR -> -1 EAGAIN",
         after=r"rshutdown\(.* nonblocking listening"),
    Rule("where upstream later uses the freed socket",
         r".*(crash|hang) -> .*", after=REPEATED_CONNECT),
    Rule("stalls other sockets' connects",
         r"rconnect\(.* nonblocking fresh\): descriptors \+3, threads \+0",
         after=REPEATED_CONNECT, parts=True),
    Rule("do not fit the socket's type or state",
         r"raccept\(.* (stream \w+ (?!listening).*\): -1 EBADF -> -1 EINVAL|"
         r"datagram .*\): -1 EBADF -> -1 EOPNOTSUPP)"),
    Rule("a repeated `rconnect` tells why the first failed",
         r"rconnect\(.* stream .*\): -1 ENOTCONN -> "
         r"-1 E(CONNREFUSED|MFILE|INVAL|NODEV)",
         after=r"rconnect\(.*\) = -1", parts=True),
    Rule("cannot make a QP gives -1 and the cause",
         r"(rsendto|rconnect)\(.* datagram .*\): -1 ENOENT -> -1 EINVAL"),
    Rule("A call that lacked descriptors can be repeated",
         r"rlisten\(.*\): -1 EINVAL -> (0|-1 EMFILE)",
         after=r"rlisten\(.*\) = -1 EMFILE", parts=True),
    Rule("`rpoll` works without a spare descriptor",
         r"rpoll\(.*\): -1 ENOMEM -> (\d.*|-1 EINTR)", after=LIMITED,
         parts=True),
    Rule("`rclose` returns for a socket with I/O mappings",
         r"rclose\(.*\): hang -> 0", after=r"riomap\(.*\) = \d"),
    Rule("`raccept` fails with EMFILE",
         r"raccept\(.* listening.*\): -1 E(AGAIN|INTR) -> -1 EMFILE",
         after=LIMITED),
    Rule("crashes on a socket without an id or device",
         r"for option 1\.2, rsetsockopt\(.* listening.*\): "
         r"crash -> -1 EINVAL"),
    Rule("SO_KEEPALIVE starts no thread",
         r"for option 1\.9, rsetsockopt\(.* datagram .*\): "
         r"descriptors -2, threads -1", parts=True),
    Rule("A datagram socket notices the removal",
         r".*: descriptors (\+1, threads \+0|\+[35], threads \+1|"
         r"\+7, threads \+2)", after=r"datagram \w+ fresh\) = -1 .*\Z",
         parts=True, case="variable"),
    Rule("where upstream later uses the freed socket",
         r"rclose\(.* stream .*\): descriptors -2, threads -1",
         after=REPEATED_CONNECT, parts=True),
    Rule("A transfer on a socket that is not connected",
         rf"{SEND}\(.* (ended|connecting)\): -1 ECONNRESET -> "
         r"-1 ECONNREFUSED"),
    Rule("errno is the true cause",
         r"rconnect\(.* stream .*\): -1 EPERM -> -1 ENODEV", after=NO_DEVICE),
    Rule("Closing a listener closes the connections",
         r"rclose\(.* listening.*\): descriptors -\d+, threads \+0",
         parts=True),
]


class Program:
    """The base's binary, on one build's libraries."""

    def __init__(self, build, *arguments):
        self.build = build
        self.process = subprocess.Popen(
            [BASE / "tests/differential", *arguments], errors="replace",
            bufsize=1,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "LD_LIBRARY_PATH": f"{build}/lib"})
        atexit.register(self.process.kill)

    def read_line(self):
        line = self.process.stdout.readline()
        if not line:
            sys.exit(f"the program ended on {self.build}")
        return line.rstrip("\n")

    def episode(self, seed, calls=EPISODE_CALLS):
        print(seed, calls, file=self.process.stdin)
        return list(iter(self.read_line, ""))

    def check_libraries(self):
        self.episode(0, calls=0)
        maps = Path(f"/proc/{self.process.pid}/maps").read_text()
        folders = set(re.findall(r"(/.*)/lib(?:ibverbs|rdmacm|rxe|siw)", maps))
        if folders != {str((self.build / "lib").resolve())}:
            sys.exit(f"{self.build} has the libraries of {folders}")


@dataclass
class Comparison:
    calls: int = 0
    rules: list = field(default_factory=list)
    # The first difference that no rule allows, and the number of its line.
    fault: str = ""
    line: int = 0


def split_results(base, ours):
    """Returns what two lines have in common as a call, and their results."""
    common = os.path.commonprefix([base, ours])
    end = common.rfind(")", 0, common.rfind(" = ") % (len(common) + 1)) + 1
    return common[:end], *(line[end:].removeprefix(" =").strip()
                           for line in (base, ours))


def excess(base, ours):
    """How many more descriptors and threads ours has after a call."""
    old, new = (line.partition(" # ")[2].split() for line in (base, ours))
    return [int(more) - int(less) for less, more in zip(old, new)]


def find_difference(base, ours, known_excess):
    """Returns a text for the rules, if any, and those that may allow it."""
    now_excess = excess(base, ours)
    base, ours = (line.partition(" # ")[0] for line in (base, ours))
    if base == ours:
        if now_excess in ([], known_excess):
            return "", []
        fds, threads = (now - known for now, known in
                        zip(now_excess, known_excess))
        known_excess[:] = now_excess
        return (f"{base[:base.rindex(')') + 1]}: descriptors {fds:+}, "
                f"threads {threads:+}"), RULES
    call, before, now = split_results(base, ours)
    text = f"{call}: {before} -> {now}"
    if now.endswith(("crash", "hang")):
        return text, []
    if re.match(r"\d", before) and now.startswith("-1"):
        return text, FALSE_SUCCESSES
    return text, RULES


def compare(base, ours):
    result, known_excess = Comparison(), [0, 0]
    for result.line, (old, new) in enumerate(zip(base, ours)):
        result.calls += " # " in new
        text, rules = find_difference(old, new, known_excess)
        if not text:
            continue
        earlier = "\n".join(base[:result.line])
        rule = next((rule for rule in rules if re.fullmatch(rule.pattern, text)
                     and re.search(rule.after, earlier)
                     and rule.case in ("", CASE)), None)
        if not rule:
            result.fault = text
            return result
        result.rules.append(rule)
        if rule.parts or old.endswith(("crash", "hang")):
            # The rest has nothing to be compared with, but must not crash.
            if ours[-1].endswith("crash"):
                result.fault, result.line = ours[-1], len(ours) - 1
            return result
    if len(base) != len(ours):
        result.fault = f"{len(base)} lines -> {len(ours)} lines"
    return result


def judge(seed, base, ours):
    """Returns the comparison for a seed, and whether it took a repeat.

    A difference was a race if some run of ours agrees with some run of the
    base. That is no excuse for a crash or a hang that the base never shows.
    """
    olds, news = [], []
    for _ in range(1 + REPEATS):
        olds.append(base.episode(seed))
        news.append(ours.episode(seed))
        fatal = [new for new in news if new[-1].endswith(("crash", "hang"))
                 and all(compare(old, new).fault for old in olds)]
        runs = [(compare(old, new), old, new)
                for old in olds for new in fatal or news]
        result, old, new = max(runs, key=lambda run: (not run[0].fault,
                                                      run[0].line))
        if not result.fault:
            return result, len(olds) > 1
    print(f"Seed {seed}, on {old[0]}: {result.fault}")
    for number in range(max(result.line - 8, 1), result.line + 1):
        lines = old[number:number + 1], new[number:number + 1]
        if lines[0] == lines[1]:
            print("      ", *lines[0])
        else:
            print("  base", *lines[0], "\n  ours", *lines[1])
    return result, False


def check_rows():
    rows = re.findall(r"(?m)^\|.*", PAGE.read_text())
    for rule in FALSE_SUCCESSES + RULES:
        if sum(rule.row in row for row in rows) != 1:
            sys.exit(f"{PAGE} needs exactly one row with: {rule.row}")


def run(seed, steps):
    for name, driver, link in ("rxe0", "rxe", "net0"), ("siw1", "siw", "net1"):
        subprocess.run(["rdma", "link", "add", name, "type", driver,
                        "netdev", link], check=True)
    peer, base, ours = Program(BASE, "peer"), Program(BASE), Program(OURS)
    peer.read_line()
    base.check_libraries()
    ours.check_libraries()

    print(f"T_SEED={seed}")
    first, calls, races, faults, rows = seed, 0, 0, 0, Counter()
    while calls < steps and faults < 1 + steps // 1000:
        result, raced = judge(seed, base, ours)
        if peer.process.poll() is not None:
            sys.exit(f"the peer ended at seed {seed}")
        calls += result.calls
        races += raced
        faults += bool(result.fault)
        rows.update(rule.row for rule in result.rules)
        seed += 1
    for row, count in rows.most_common():
        print(f"{count:6} allowed: {row}")
    print(f"{calls} calls compared in {seed - first} episodes, of which "
          f"{races} were repeated after a race and {faults} failed")
    return 1 if faults else 0


def main():
    if CASE == "variable":
        os.environ["RDMAV_ALLOW_DISASSOC_DESTROY"] = "1"
    sys.stdout.reconfigure(line_buffering=True)
    check_rows()
    # The program waits after each call until nothing else is runnable. Linux
    # does not count a task that is on its way to another CPU.
    second_cpu = Path("/sys/devices/system/cpu/cpu1/online")
    second_cpu.write_text("0")
    try:
        return run(int(os.environ.get("T_SEED", FIRST_SEEDS[CASE])),
                   int(os.environ.get("T_STEPS", STEPS)))
    finally:
        second_cpu.write_text("1")


if __name__ == "__main__":
    sys.exit(main())
