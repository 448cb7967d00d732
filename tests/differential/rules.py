# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""The differences that guest/dropin/differential.py allows.

Each allow() belongs to the entry of Documentation/differences.md that it
quotes. Delete the two together.
"""
from dataclasses import dataclass
from typing import Dict, Tuple


@dataclass(frozen=True)
class Rule:
    # It must match all of "CALL: RESULT ON THE BASE -> RESULT ON OURS". If the
    # results agree, it is "CALL: gains KINDS" or "CALL: frees KINDS": what
    # descriptors and threads ours has, or lacks, beside the base.
    pattern: str
    # It must match in the base's earlier lines.
    after: str = ""
    # Whether the two processes are in different states from here on. The rest
    # of the episode is then checked for crashes and hangs alone.
    parts: bool = False
    # The case that it is for, if not for both.
    case: str = ""
    # The base that it is for, if not for all.
    base: str = ""
    # Whether the call may fail on ours although it succeeds on the base: where
    # the kernel's sockets fail too, or the base has a falsely empty list,
    # another call's event, an unusable id or a corrupt heap.
    refuses: bool = False


ROWS: Dict[str, Tuple[Rule, ...]] = {}


def allow(row: str, *rules: Rule) -> None:
    assert row not in ROWS
    ROWS[row] = rules


def gains(*kinds: str) -> str:
    """Any of these kinds. A rule grants a gain only once in an episode."""
    return rf"gains( ({'|'.join(kinds)}))+"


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

FREES = r"frees[ \w]+"
# The kinds that tests/differential/process.c counts, by what holds them.
CONTEXT = ("uverbs", "anonymous")
CM_CHANNEL = ("device",)
MONITOR = ("anonymous", "socket", "directory", "thread")
SERVICE = ("socket", "thread")

allow(
    "a send fails with EPIPE",
    Rule(rf"{SEND}\(.* shut\): \d+ -> -1 EPIPE", parts=True, refuses=True),
    Rule(rf"{SEND}\(.* shut\): -1 \w+ -> -1 EPIPE"))

allow(
    "a listener refuses connections",
    Rule(r"rconnect\(.* stream .*\): 0 -> -1 ECONNREFUSED",
         after=r"how [02], rshutdown\(.* listening", parts=True,
         refuses=True),
    Rule(r"raccept\(.* listening shut\): -1 (EINTR|EAGAIN) -> -1 EINVAL"),
    Rule(r"rpoll\(.* listening shut.*\): (0 -> 1 revents=0x1|"
         r"1 revents=0x4 -> 1 revents=0x5)"),
    Rule(rf"rconnect\(.* nonblocking fresh\): {FREES}",
         after=r"how [02], rshutdown\(.* listening", parts=True))

allow(
    "fail with ENOTCONN on a socket that was never connected",
    Rule(r"rgetpeername\(.* stream \w+ (fresh|bound|listening|ended).*\): "
         r"0 family=\d+ length=\d+ -> -1 ENOTCONN", refuses=True),
    Rule(r".*rshutdown\(.* stream \w+ (fresh|bound)\): 0 -> -1 ENOTCONN",
         parts=True, refuses=True))

allow(
    "`ibv_get_device_list` fails with EMFILE",
    Rule(r"(rdma_get_devices|ibv_get_device_list)\(\): 0( count=0)? -> "
         r"-1 EMFILE( count=0)?", after=LIMITED, parts=True, refuses=True),
    Rule(r"ibv_get_device_list\(\): -1 ENOSYS -> -1 EMFILE", after=LIMITED),
    Rule(rf"{OPENS}: -1 ENODEV.* -> 0.*", after=LIMITED, parts=True),
    Rule(r"rbind\(.* datagram \w+ fresh\): "
         + gains(*CONTEXT, *CM_CHANNEL, *MONITOR),
         after=r"(?s)limit\(.* = -1 EMFILE", parts=True))

allow(
    "whose connect failed",
    Rule(r"rrecv\(.* stream \w+ (ended|connecting)\): 0 hash=0 -> "
         r"-1 ECONNREFUSED hash=0", parts=True, refuses=True))

allow(
    "A synchronous call waits for its own event",
    Rule(r"(rdma_connect\(.* sync .*\): 0 \[\w*\] RDMA_CM_EVENT_\w+_RESOLVED|"
         r"rdma_disconnect\(.* sync .*\): 0 \[\w*\] RDMA_CM_EVENT_ESTABLISHED)"
         rf" -> -1 E(CONNREFUSED|INTR){FIELDS}", parts=True, refuses=True),
    Rule(r"rdma_(resolve_route|connect|accept|disconnect)\(.* sync .*\): "
         rf"0{FIELDS}(?<=_RESOLVED) -> 0{FIELDS}",
         after=r"rdma_migrate_id\(.* async .*\) = 0", parts=True))

allow(
    "A request that has no device is dropped",
    Rule(r"rdma_get_cm_event\(.*\): 0 RDMA_CM_EVENT_CONNECT_REQUEST .* \[\] "
         r"-> -1 E(AGAIN|INTR)", parts=True, refuses=True))

allow(
    "is not set up while no device can be opened",
    Rule(r"rbind\(.* datagram \w+ fresh\): 0 -> -1 (ENODEV|EMFILE)",
         after=NO_DEVICE, parts=True, refuses=True),
    Rule(r"rbind\(.* datagram \w+ fresh\): -1 EMFILE -> -1 ENODEV",
         after=r"chroot\(", parts=True))

allow(
    "return a positive errno, not a negative one",
    Rule(r"ibv_post_\w+\(.*\): (-(?P<errno>\d+) -> (?P=errno)|"
         r"-1 ENOTCONN -> 107)", after="^siw"))

allow(
    "never send a post that they refused",
    Rule(r"ibv_post_send\(.*\): 0 -> 107", parts=True,
         after=r"(?s)^siw.*ibv_post_send\(opcode \d+\) = -1 ENOTCONN"),
    Rule(r"ibv_(poll_cq\(\): [1-9].* -> \d.*|post_send\(.*\): 12 -> (0|22))",
         after=r"(?s)^rxe.*ibv_post_send\(opcode \d+\) = 22", parts=True))

allow(
    "An object whose destroy failed stays usable",
    Rule(r"ibv_(req_notify_cq|poll_cq|post_\w+)\(.*\): crash -> \d.*",
         after=UNMAPPED_CQ),
    Rule(r"ibv_poll_cq\(\): 0 .* -> [1-9].*", after=UNMAPPED_CQ, parts=True))

allow(
    "errno is the true cause",
    Rule(rf"{OPENS}: -1 E(NOMEM|NODEV|PERM){SAME_FIELDS} -> "
         r"-1 EMFILE(?P=fields)", after=LIMITED),
    Rule(rf"{OPENS}: -1 ENOMEM -> -1 ENOENT", after=r"chroot\("),
    Rule(rf"rdma_connect\(.* sync udp .*\): -1 E(PERM|NOENT){SAME_FIELDS} -> "
         r"-1 ECONNREFUSED(?P=fields)"),
    Rule(rf"rdma_(resolve_addr|connect)\(.* sync .*\): -1 EPERM{SAME_FIELDS}"
         r"(?<=_ERROR) -> -1 E(NODEV|INVAL)(?P=fields)"),
    Rule(r"rlisten\(.*\): -1 ENODEV -> -1 EMFILE", after=LIMITED),
    Rule(r"rdma_get(_devices|addrinfo)\(\): -1 ENODEV( count=0)? -> "
         r"-1 EMFILE( count=0)?", after=LIMITED),
    Rule(r"rconnect\(.* stream .*\): -1 EPERM -> -1 ENODEV",
         after=NO_DEVICE))

allow(
    "has a negative errno as its status",
    Rule(r"rdma_get_cm_event\(.*\): (?P<event>0 RDMA_CM_EVENT_\w+_ERROR) "
         r"status=-1 (?P<rest>.*) -> (?P=event) status=-\d\d (?P=rest)"))

allow(
    "does not wait for an event that cannot come",
    Rule(rf"rdma_disconnect\(.* sync .*\): -1 EINTR{FIELDS} -> 0{FIELDS}",
         parts=True),
    Rule(r"rdma_get_request\(.* sync \w+ (?!listening)\w+\): "
         rf"-1 E(INTR|INVAL){FIELDS} -> -1 EINVAL{FIELDS}", parts=True),
    Rule(rf"rdma_leave_multicast\(.* sync .*\): hang -> 0{FIELDS}"),
    Rule(rf"rdma_disconnect\(.* sync \w+ listening\): 0{FIELDS}"
         rf"(?<=_REQUEST) -> 0{FIELDS}", parts=True))

allow(
    "rejects a request that it lacks the resources for",
    Rule(rf"rdma_get_request\(.*\): -1 EMFILE{FIELDS}(?<=_REQUEST) -> "
         r"-1 EMFILE \[\w*\]", after=LIMITED, parts=True))

allow(
    "that lacked descriptors can be repeated, and `rdma_get_request`",
    Rule(rf"(rbind|rconnect|rdma_(bind|resolve)_addr)\(.*\): -1 EINVAL{FIELDS}"
         rf" -> (0|-1 EMFILE|-1 ENODEV){FIELDS}",
         after=r"(?s)limit\(.*(bind|connect|_addr)\([^\n]* = -1 E(NODEV|PERM)",
         parts=True))

allow(
    "A device that could not be opened is tried again",
    Rule(r"rdma_get_devices\(\): 0 count=1 -> 0 count=2",
         after=LIMITED, parts=True),
    Rule(rf"rbind\(.* datagram .*\): {gains(*CONTEXT)}",
         after=LIMITED, parts=True),
    Rule(rf"rdma_resolve_addr\(.* sync .*\): -1 EPERM{FIELDS} -> 0{FIELDS}",
         after=LIMITED, parts=True),
    Rule(r"rdma_get_cm_event\(.*\): 0 RDMA_CM_EVENT_ADDR_ERROR .* -> "
         r"0 RDMA_CM_EVENT_ADDR_RESOLVED .*", after=LIMITED, parts=True))

allow(
    "A listener can be destroyed or migrated",
    Rule(r"rdma_(migrate_id|destroy_id|destroy_ep)\(.* sync \w+ listening\): "
         rf"hang -> 0?{FIELDS}", after=r"rdma_get_request\(.*\) = 0"))

allow(
    "`rdma_destroy_qp` detaches the QP",
    Rule(rf"rdma_destroy_(qp|ep)\(.* udp .*\): {FREES}",
         after=r"rdma_join_multicast\(.*\) = 0", parts=True))

allow(
    "repeating it after EINTR resumes it",
    Rule(rf"rdma_connect\(.* sync .*\): -1 EINVAL{FIELDS} -> "
         rf"(0|-1 EINTR|-1 ECONNREFUSED){FIELDS}",
         after=r"rdma_connect\(.* sync .*\) = -1 EINTR", parts=True))

# The first rule that fits is taken, and the next one's kinds include these.
allow(
    "On 56.1, a blocking `rconnect` that succeeds starts",
    Rule(rf"rconnect\(.* stream blocking .*\): {gains(*SERVICE)}",
         parts=True, base="56.1"))

allow(
    "a thread with its own descriptors",
    Rule(rf"{FIRST_USE}: {gains(*MONITOR)}",
         after=LIMITED, parts=True, case="variable"),
    Rule(rf"{FIRST_USE}: {gains(*MONITOR)}", case="variable"))

allow(
    "A datagram socket notices the removal",
    Rule(r"(rbind|rconnect|rsendto)\(.* datagram \w+ fresh\): "
         + gains(*CM_CHANNEL, *SERVICE, *MONITOR),
         parts=True, case="variable"),
    Rule(rf"rclose\(.* datagram .*\): {FREES}", case="variable"),
    Rule(rf".*: {gains(*CM_CHANNEL, *SERVICE, *MONITOR)}",
         after=r"datagram \w+ fresh\) = -1 .*\Z",
         parts=True, case="variable"))

allow(
    "A transfer on a socket that is not connected",
    Rule(rf"{TRANSFER}\(.* stream \w+ (?!connected).*\): crash -> "
         r"-1 ENOTCONN.*"),
    Rule(r"rsend\(.* datagram .*\): crash -> -1 EDESTADDRREQ.*"),
    Rule(rf"{SEND}\(.* (ended|connecting)\): -1 ECONNRESET -> "
         r"-1 ECONNREFUSED"))

allow(
    "Any other synchronous call first waits",
    Rule(rf"rdma_resolve_\w+\(.* sync .*\): -1 EINVAL{FIELDS} -> "
         rf"-1 E(INVAL|INTR){FIELDS}",
         after=r"rdma_\w+\(.* sync .*\) = -1 EINTR", parts=True))

allow(
    "`raccept` fails with EMFILE",
    Rule(r"rpoll\(.* listening.*\): (0 -> 1 revents=0x1|"
         r"1 revents=0x4 -> 1 revents=0x5)", after=LIMITED, parts=True),
    Rule(r"raccept\(.* listening.*\): -1 E(AGAIN|INTR) -> -1 EMFILE",
         after=LIMITED))

allow(
    "`rdma_get_request` reports the lack",
    Rule(rf"rdma_get_request\(.*\): -1 EINTR{FIELDS} -> -1 EMFILE{FIELDS}",
         after=LIMITED, parts=True))

allow(
    "leaves a listener non-blocking",
    Rule(r"raccept\(.* nonblocking listening.*\): -1 EINTR -> -1 EAGAIN",
         after=r"rshutdown\(.* nonblocking listening"))

allow(
    "where upstream later uses the freed socket",
    Rule(r".*(crash|hang) -> .*", after=REPEATED_CONNECT),
    Rule(rf"rclose\(.* stream .*\): {FREES}",
         after=REPEATED_CONNECT, parts=True))

allow(
    "stalls other sockets' connects",
    Rule(r"rconnect\(.* nonblocking fresh\): "
         + gains(*CONTEXT, *CM_CHANNEL, *SERVICE),
         after=REPEATED_CONNECT, parts=True))

allow(
    "do not fit the socket's type or state",
    Rule(r"raccept\(.* (stream \w+ (?!listening).*\): -1 EBADF -> -1 EINVAL|"
         r"datagram .*\): -1 EBADF -> -1 EOPNOTSUPP)"))

allow(
    "a repeated `rconnect` tells why the first failed",
    Rule(r"rconnect\(.* stream .*\): -1 ENOTCONN -> "
         r"-1 E(CONNREFUSED|MFILE|INVAL|NODEV)",
         after=r"rconnect\(.*\) = -1", parts=True))

allow(
    "Datagram sockets work on RoCE",
    Rule(r"(rsendto|rconnect)\(.* datagram .*\): -1 ENOENT -> \d+",
         parts=True))

allow(
    "A call that lacked descriptors can be repeated",
    Rule(r"rlisten\(.*\): -1 EINVAL -> (0|-1 EMFILE)",
         after=r"rlisten\(.*\) = -1 EMFILE", parts=True))

allow(
    "`rpoll` works without a spare descriptor",
    Rule(r"rpoll\(.*\): -1 ENOMEM -> (\d.*|-1 EINTR)", after=LIMITED,
         parts=True))

allow(
    "`rclose` returns for a socket with I/O mappings",
    Rule(r"rclose\(.*\): hang -> 0", after=r"riomap\(.*\) = \d"))

allow(
    "on a socket without an id or device",
    Rule(r"for option 1\.2, rsetsockopt\(.* listening.*\): "
         r"crash -> -1 EINVAL"))

allow(
    "SO_KEEPALIVE starts no thread",
    Rule(rf"for option 1\.9, rsetsockopt\(.* datagram .*\): {FREES}",
         parts=True))

allow(
    "Closing a listener closes the connections",
    Rule(rf"rclose\(.* listening.*\): {FREES}", parts=True))
