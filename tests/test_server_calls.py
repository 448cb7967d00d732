# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""
Test module for the calls of a server that stays up.
"""
import asyncio
import errno
import os
import select
import signal
import socket
import sys
import threading
import time
import unittest

from pyverbs.cmid import CMID, AddrInfo, CMEvent, CMEventChannel, ConnParam
from pyverbs.cq import CQ
from pyverbs.device import Context, DeviceEventType, DeviceMonitor, \
    get_device_list
from pyverbs.libibverbs_enums import ibv_qp_attr_mask, ibv_qp_state, \
    ibv_qp_type
from pyverbs.librdmacm_enums import RAI_PASSIVE, rdma_cm_event_type, \
    rdma_port_space
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsRDMAError, PyverbsUserError
from pyverbs.qp import QP, QPAttr, QPCap, QPInitAttr
from tests.base import RDMATestCase

TCP = rdma_port_space.RDMA_PS_TCP


def qp_attr(**cqs):
    return QPInitAttr(qp_type=ibv_qp_type.IBV_QPT_RC, cap=QPCap(), **cqs)


class ServerTestCase(RDMATestCase):
    def keep(self, resource):
        self.addCleanup(resource.close)
        return resource

    def assert_fails(self, error_code, function, *args, **kwargs):
        with self.assertRaises(PyverbsRDMAError) as ex:
            function(*args, **kwargs)
        self.assertEqual(ex.exception.error_code, error_code)

    def shared_pd(self):
        ctx = self.keep(Context(name=self.dev_name))
        if not ctx.is_pd_import_supported:
            raise unittest.SkipTest('Importing a PD is not supported')
        # So that its handle is not the one that any first PD has
        self.keep(PD(ctx))
        return self.keep(PD(ctx))

    def assert_outlasts_signals(self, function, *args):
        """
        The call must go on waiting until a handler raises.
        """
        signals = []

        def handler(number, frame):
            signals.append(number)
            if len(signals) == 3:
                raise InterruptedError

        self.addCleanup(signal.signal, signal.SIGALRM,
                        signal.signal(signal.SIGALRM, handler))
        self.addCleanup(signal.setitimer, signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_REAL, 0.1, 0.1)
        self.assertRaises(InterruptedError, function, *args)


class DeviceMonitorTest(ServerTestCase):
    def test_starts_with_each_device(self):
        monitor = self.keep(DeviceMonitor())
        devices = {(dev.name.decode(), dev.guid, dev.index)
                   for dev in get_device_list()}
        os.set_blocking(monitor.fd, False)
        while devices:
            self.assertTrue(select.select([monitor], [], [], 20)[0])
            event = monitor.get_event()
            self.assertEqual(event.event_type,
                             DeviceEventType.IBV_DEVICE_EVENT_ADDED)
            devices.remove((event.name, event.guid, event.index))
        self.assert_fails(errno.EAGAIN, monitor.get_event)

    def test_signals(self):
        monitor = self.keep(DeviceMonitor())
        for _ in get_device_list():
            monitor.get_event()
        self.assert_outlasts_signals(monitor.get_event)

    def test_closed(self):
        with DeviceMonitor() as monitor:
            pass
        self.assert_fails(errno.EINVAL, monitor.get_event)
        self.assertRaises(PyverbsUserError, monitor.fileno)


class PersistentMRTest(ServerTestCase):
    def setUp(self):
        super().setUp()
        self.pd = self.shared_pd()

    def persist_as_importer(self):
        with Context(name=self.dev_name) as ctx:
            pd = PD(ctx, fd=self.pd.context.cmd_fd, handle=self.pd.handle)
            mr = MR(pd, 64, 0)
            mr.persist()
            return mr.handle, mr.lkey

    def test_outlives_its_maker(self):
        handle, lkey = self.persist_as_importer()
        mr = MR(self.pd, handle=handle)
        self.assertEqual(mr.lkey, lkey)
        mr.dereg()
        self.assert_fails(errno.ENOENT, MR, self.pd, handle=handle)

    def test_ends_with_the_pd(self):
        other = self.keep(PD(self.pd.context))
        mr = MR(self.pd, 64, 0)
        mr.persist()
        handle = mr.handle
        mr.unimport()
        MR(self.pd, handle=handle).unimport()
        self.pd.close()
        self.assert_fails(errno.ENOENT, MR, other, handle=handle)
        self.assert_fails(errno.EINVAL, mr.persist)


class HandOverTest(ServerTestCase):
    port = 7500

    def setUp(self):
        super().setUp()
        if self.ip_addr is None:
            raise unittest.SkipTest('The device has no IP address')
        # iWARP cannot listen on a port that has just had a connection.
        HandOverTest.port += 1
        self.sender, self.receiver = map(self.keep, socket.socketpair(
            socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.server_events = self.keep(CMEventChannel())
        self.client_events = self.keep(CMEventChannel())
        self.listener = self.keep(CMID(AddrInfo(
            src=self.ip_addr, src_service=str(self.port), port_space=TCP,
            flags=RAI_PASSIVE)))
        self.listener.listen(4)

    def test_cqs_outlive_the_qp(self):
        for close_first in False, True:
            cmid = self.keep(CMID(self.client_events))
            cmid.bind_addr(AddrInfo(src=self.ip_addr, port_space=TCP,
                                    flags=RAI_PASSIVE))
            cq = CQ(cmid.context, 16)
            cmid.create_qp(qp_attr(scq=cq, rcq=cq))
            holders = sys.getrefcount(cq)
            if close_first:
                cq.close()
            else:
                cmid.close()
            self.assertLess(sys.getrefcount(cq), holders)
            self.assertRaises(PyverbsUserError, getattr, cmid, 'qpn')

    def expect(self, channel, event_type):
        event = CMEvent(channel)
        self.addCleanup(event.close)
        self.assertEqual(event.event_type, event_type)
        event.ack_cm_event()

    def call(self):
        client = self.keep(CMID(self.client_events))
        client.bind_addr(AddrInfo(src=self.ip_addr, port_space=TCP,
                                  flags=RAI_PASSIVE))
        client.resolve_addr(AddrInfo(dst=self.ip_addr, port_space=TCP,
                                     dst_service=str(self.port)))
        self.expect(self.client_events,
                    rdma_cm_event_type.RDMA_CM_EVENT_ADDR_RESOLVED)
        client.resolve_route()
        self.expect(self.client_events,
                    rdma_cm_event_type.RDMA_CM_EVENT_ROUTE_RESOLVED)
        client.create_qp(qp_attr())
        client.connect()
        return client

    def pass_request(self, data=b''):
        self.keep(self.listener.get_request()).send_id(self.sender, data)
        request, received = CMID.receive_id(self.receiver, self.server_events)
        self.assertEqual(received, data)
        return self.keep(request)

    def expect_established(self):
        for channel in (self.client_events, self.server_events):
            self.expect(channel, rdma_cm_event_type.RDMA_CM_EVENT_ESTABLISHED)

    def test_request_moves_and_listener_does_not(self):
        self.call()
        self.assert_fails(errno.EOPNOTSUPP, self.listener.send_id,
                          self.sender.fileno())
        request = self.pass_request(bytes(range(256)))
        self.assertEqual(request.dev_name, self.dev_name)
        request.create_qp(qp_attr())
        request.accept()
        self.expect_established()

    def test_errors(self):
        self.assert_fails(errno.EMSGSIZE, self.listener.send_id, self.sender,
                          bytes(257))
        self.assertRaises(TypeError, self.listener.send_id, self.sender, 5)
        self.sender.send(b'foreign')
        self.assert_fails(errno.EBADMSG, CMID.receive_id, self.receiver)
        self.receiver.setblocking(False)
        self.assert_fails(errno.EAGAIN, CMID.receive_id, self.receiver)

    def test_signals(self):
        self.assert_outlasts_signals(CMID.receive_id, self.receiver)

    def test_timeouts(self):
        self.receiver.settimeout(0.3)
        start = time.monotonic()
        self.assertRaises(socket.timeout, CMID.receive_id, self.receiver)
        self.assertGreaterEqual(time.monotonic() - start, 0.3)

        self.call()
        request = self.keep(self.listener.get_request())
        self.sender.settimeout(0.3)
        with self.assertRaises(BlockingIOError):
            while True:
                os.write(self.sender.fileno(), bytes(4096))
        self.assertRaises(socket.timeout, request.send_id, self.sender)
        with self.assertRaises(socket.timeout):
            while True:
                self.receiver.recv(4096)

        self.receiver.settimeout(60)
        threading.Timer(0.3, request.send_id, [self.sender]).start()
        self.keep(CMID.receive_id(self.receiver)[0])

    def test_channel_stays_open_under_a_receiver(self):
        reader = threading.Thread(target=self.assert_fails, args=[
            errno.ECONNRESET, CMID.receive_id, self.receiver,
            self.server_events])
        reader.start()
        time.sleep(0.5)
        self.assertRaises(PyverbsUserError, self.server_events.close)
        self.sender.close()
        reader.join()

    def test_asyncio(self):
        loop = self.keep(asyncio.new_event_loop())

        def await_input(source):
            ready = loop.create_future()
            loop.add_reader(source,
                            lambda: ready.done() or ready.set_result(0))
            loop.run_until_complete(asyncio.wait_for(ready, 20))
            loop.remove_reader(source)

        self.call()
        self.keep(self.listener.get_request()).send_id(self.sender)
        await_input(self.receiver)
        request, _ = CMID.receive_id(self.receiver, self.server_events)
        self.keep(request).create_qp(qp_attr())
        request.accept()
        await_input(self.client_events)
        self.expect_established()

    def test_requests_of_a_wildcard_listener(self):
        self.listener.close()
        listener = self.keep(CMID(self.server_events))
        listener.bind_addr(AddrInfo(src_service=str(self.port), port_space=TCP,
                                    flags=RAI_PASSIVE))
        listener.listen(4)
        requests = []
        for _ in range(2):
            self.call()
            event = CMEvent(self.server_events)
            requests.append(self.keep(CMID(event, listen_id=listener)))
            event.ack_cm_event()
        requests[0].send_id(self.sender)
        # These belong to librdmacm, which must go on using them.
        MR(requests[1].pd, 64, 0).close()
        requests[1].pd.close()
        requests[1].context.close()
        requests[1].create_qp(qp_attr())

    def test_imported_pd_serves_the_id(self):
        original = self.shared_pd()
        fd, handle = original.context.cmd_fd, original.handle
        client = self.call()
        request = self.pass_request()
        self.assert_fails(errno.ENOENT, PD, request, fd=fd, handle=handle + 1)
        pd = self.keep(PD(request, fd=fd, handle=handle))
        self.assertEqual(pd.handle, handle)
        self.assertIs(request.pd, pd)
        original.close()
        request.create_qp(qp_attr())
        request.accept()
        self.expect_established()

        received, sent = request.reg_msgs(8), client.reg_msgs(8)
        sent.write(b'imported', 8)
        request.post_recv(received)
        client.post_send(sent)
        self.assertEqual(request.get_recv_comp().byte_len, 8)
        self.assertEqual(received.read(8, 0), b'imported')

        # The reference outlives the id, and is the PD's last.
        request.close()
        self.assertEqual(pd.handle, handle)
        pd.close()
        self.assert_fails(errno.ENOENT, PD, client, fd=fd, handle=handle)

    def test_requests_inherit_an_imported_pd(self):
        original = self.shared_pd()
        pd = self.keep(PD(self.listener, fd=original.context.cmd_fd,
                          handle=original.handle))
        self.call()
        request = self.keep(self.listener.get_request())
        self.assertIs(request.pd, pd)
        request.close()
        self.assertIs(self.listener.pd, pd)
        self.assertEqual(pd.handle, original.handle)

    def test_mr_before_the_qp_is_on_the_imported_pd(self):
        original = self.shared_pd()
        client = self.call()
        request = self.pass_request()
        # The PD is closed first, with the request's QP still on it.
        with request, PD(request, fd=original.context.cmd_fd,
                         handle=original.handle):
            received, sent = request.reg_msgs(8), client.reg_msgs(8)
            request.create_qp(qp_attr())
            request.post_recv(received)
            request.accept()
            self.expect_established()
            sent.write(b'imported', 8)
            client.post_send(sent)
            self.assertEqual(request.get_recv_comp().status, 0)
            self.assertEqual(received.read(8, 0), b'imported')

    def test_request_outlives_its_listener(self):
        wildcard = self.keep(CMID(AddrInfo(
            src_service=str(self.port + 1000), port_space=TCP,
            flags=RAI_PASSIVE)))
        wildcard.listen(4)
        for listener in (self.listener, wildcard):
            self.call()
            request = self.keep(listener.get_request())
            MR(listener.pd, 8, 0).close()
            listener.close()
            MR(request.pd, 8, 0).close()
            CQ(request.context, 4).close()
            self.port += 1000

    def test_channel_closes_its_ids(self):
        self.call()
        request = self.pass_request()
        request.create_qp(qp_attr())
        request.accept()
        unacknowledged = CMEvent(self.client_events)
        self.client_events.close()
        self.server_events.close()
        self.assertEqual(unacknowledged.event_str(), '')
        self.assertRaises(PyverbsUserError, request.disconnect)

    def test_import_needs_a_device_and_a_handle(self):
        unbound = self.keep(CMID(self.client_events))
        self.assertRaises(PyverbsUserError, PD, unbound, fd=0, handle=0)
        self.assertRaises(PyverbsUserError, PD, self.listener, fd=0)

    def test_move_qp(self):
        ctx = self.keep(Context(name=self.dev_name))
        cq = CQ(ctx, 16)
        qp = QP(PD(ctx), qp_attr(scq=cq, rcq=cq))
        self.call()
        request = self.pass_request()
        self.assert_fails(errno.EINVAL, request.move_qp, qp,
                          ibv_qp_state.IBV_QPS_SQD)
        request.move_qp(qp, ibv_qp_state.IBV_QPS_INIT)
        self.assertEqual(qp.qp_state, ibv_qp_state.IBV_QPS_INIT)
        attr = QPAttr()
        attr.min_rnr_timer = 9
        mask = ibv_qp_attr_mask.IBV_QP_MIN_RNR_TIMER
        request.move_qp(qp, ibv_qp_state.IBV_QPS_RTS, attr, mask)
        request.accept(ConnParam(qp_num=qp.qp_num))
        self.expect_established()
        if ctx.query_port(self.ib_port).gid_tbl_len > 1:
            # iWARP, which has one GID, has no such timer.
            self.assertEqual(qp.query(mask)[0].min_rnr_timer, 9)
