# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""
Test module for objects that are closed, collected or inherited.
"""
import errno
import gc
import importlib
import inspect
import multiprocessing
import os
import pkgutil
import sys
from typing import Any, Callable, List

import pyverbs
from pyverbs.cmid import CMID, CMEvent, CMEventChannel
from pyverbs.cq import CQ, CompChannel
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.providers import efa, mlx5
from pyverbs.pyverbs_error import PyverbsError, PyverbsUserError
from pyverbs.qp import QP, QPEx, QPInitAttr
from pyverbs.srq import SRQ, SrqAttr, SrqInitAttr
from tests.test_server_calls import ServerTestCase, qp_attr


class ClosedObjectTest(ServerTestCase):
    def setUp(self) -> None:
        super().setUp()
        self.context = self.keep(Context(name=self.dev_name))
        self.pd = PD(self.context)
        self.channel = CompChannel(self.context)
        self.cq = CQ(self.context, 16, None, self.channel)
        self.attr = qp_attr(scq=self.cq, rcq=self.cq)

    def test_every_member_returns_or_raises(self) -> None:
        events = CMEventChannel()
        cmid = CMID(events)
        objects = [self.context, self.pd, self.channel, self.cq, cmid, events,
                   MR(self.pd, 64, 0), QP(self.pd, self.attr),
                   SRQ(self.pd, SrqInitAttr(SrqAttr())), QPEx.__new__(QPEx),
                   CMEvent.__new__(CMEvent)]
        for resource in cmid, events, self.context:
            resource.close()
        self.assert_members_refuse(objects, 100)

    def test_every_class(self) -> None:
        objects = []
        for package in pyverbs, efa, mlx5:
            for module in pkgutil.iter_modules(package.__path__):
                members = vars(importlib.import_module(
                    f'{package.__name__}.{module.name}'))
                # Such an object has the NULL pointer that close() leaves.
                objects += [cls.__new__(cls) for cls in members.values()
                            if inspect.isclass(cls) and hasattr(cls, 'close')
                            and cls.__module__ == members['__name__']]
        self.assert_members_refuse(objects, 50)

    def assert_members_refuse(self, objects: List[Any], least: int) -> None:
        refused = 0
        for resource in objects:
            for name in dir(resource):
                if name[0] == '_' and name != '__str__':
                    continue
                if name in ('set_log_level', 'receive_id'):
                    continue
                for count in range(5):
                    try:
                        member = getattr(resource, name)
                        if inspect.isroutine(member):
                            member(*[1] * count)
                    except PyverbsError:
                        refused += 1
                    except (TypeError, AttributeError):
                        pass
        self.assertGreater(refused, least)

    def test_as_an_argument(self) -> None:
        other = self.keep(Context(name=self.dev_name))
        self.context.close()
        for function, *args in ((PD, self.context), (CQ, self.context, 16),
                                (CompChannel, self.context),
                                (CQ, other, 16, None, self.channel),
                                (MR, self.pd, 64), (QP, self.pd, QPInitAttr()),
                                (QP, PD(other), self.attr),
                                (SRQ, self.pd, SrqInitAttr(SrqAttr()))):
            self.assertRaises(PyverbsUserError, function, *args)

    def test_unimport_after_close(self) -> None:
        pd = self.shared_pd()
        original = MR(pd, 64, 0)
        for mr in MR(pd, handle=original.handle), original:
            mr.close()
            mr.unimport()
        pd.close()
        pd.unimport()

    def test_unbound_id(self) -> None:
        cmid = self.keep(CMID(self.keep(CMEventChannel())))
        self.assertRaises(PyverbsUserError, getattr, cmid, 'dev_name')
        self.assertRaises(PyverbsUserError, cmid.query_qp, 0)
        self.assertRaises(PyverbsUserError, PD, cmid)
        self.assertRaises(PyverbsError, cmid.create_qp, qp_attr())


class CollectedObjectTest(ServerTestCase):
    def test_cycle_spares_persistent_and_imported_mrs(self) -> None:
        pd = self.shared_pd()
        original = MR(pd, 64, 0)
        with Context(name=self.dev_name) as context:
            imported = PD(context, fd=pd.context.cmd_fd, handle=pd.handle)
            persistent = MR(imported, 64, 0)
            persistent.persist()
            handle = persistent.handle
            cycle: List[Any] = [MR(imported, handle=original.handle),
                                persistent]
            cycle.append(cycle)
            del cycle, persistent
            gc.collect()
        MR(pd, handle=handle).dereg()
        original.close()

    def test_cycle_is_closed_in_order(self) -> None:
        before = len(os.listdir('/proc/self/fd'))
        context = Context(name=self.dev_name)
        pd, cq = PD(context), CQ(context, 16)
        cycle: List[Any] = [QP(pd, qp_attr(scq=cq, rcq=cq)), MR(pd, 64, 0), cq,
                            pd, context]
        cycle.append(cycle)
        del cycle, context, pd, cq
        gc.collect()
        self.assertLessEqual(len(os.listdir('/proc/self/fd')), before)


class InheritedObjectTest(ServerTestCase):
    def setUp(self) -> None:
        super().setUp()
        context = Context(name=self.dev_name)
        pd, cq = PD(context), CQ(context, 16)
        self.objects = [MR(pd, 64, 0), QP(pd, qp_attr(scq=cq, rcq=cq)), cq, pd,
                        context]

    def in_child(self, function: Callable[[], None]) -> None:
        child = multiprocessing.get_context('fork').Process(target=function)
        child.start()
        child.join()
        self.assertEqual(child.exitcode, 0)
        # Each of these fails if the child has destroyed the object.
        for resource in self.objects:
            resource.close()

    def test_child_drops_them(self) -> None:
        self.in_child(self.objects.clear)

    def test_child_leaves_a_with_block(self) -> None:
        def leave() -> None:
            with self.objects[0], self.objects[-1]:
                sys.exit(0)

        self.in_child(leave)

    def test_child_frees_its_own(self) -> None:
        def open_and_drop() -> None:
            Context(name=self.dev_name)
            before = len(os.listdir('/proc/self/fd'))
            Context(name=self.dev_name)
            sys.exit(len(os.listdir('/proc/self/fd')) != before)

        self.in_child(open_and_drop)


class DeadImporterTest(ServerTestCase):
    def test_reclaim(self) -> None:
        pd = self.shared_pd()
        pd.context.reclaim()
        fork = multiprocessing.get_context('fork')
        handles = fork.SimpleQueue()

        def register_and_die() -> None:
            context = Context(name=self.dev_name)
            mr = MR(PD(context, fd=pd.context.cmd_fd, handle=pd.handle), 64, 0)
            handles.put(mr.handle)
            os._exit(0)

        child = fork.Process(target=register_and_die)
        child.start()
        child.join()
        self.assertEqual(child.exitcode, 0)
        handle = handles.get()
        MR(pd, handle=handle).unimport()
        pd.context.reclaim()
        self.assert_fails(errno.ENOENT, MR, pd, handle=handle)
