# SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
"""
Test module for importing a PD by its creator's command FD.
"""
import errno
import unittest

from pyverbs.cq import CQ
from pyverbs.device import Context
from pyverbs.mr import MR
from pyverbs.pd import PD
from pyverbs.pyverbs_error import PyverbsRDMAError
from pyverbs.qp import QP, QPInitAttr
from tests.base import PyverbsAPITestCase


class ImportPDTest(PyverbsAPITestCase):
    def setUp(self):
        super().setUp()
        if not self.ctx.is_pd_import_supported:
            raise unittest.SkipTest('Importing a PD is not supported')
        self.pd = PD(self.ctx)
        self.handle = self.pd.handle
        self.importer = Context(name=self.dev_name)
        self.addCleanup(self.importer.close)

    def import_pd(self):
        return PD(self.importer, fd=self.ctx.cmd_fd, handle=self.handle)

    def assert_fails(self, error_code, function, *args):
        with self.assertRaises(PyverbsRDMAError) as ex:
            function(*args)
        self.assertEqual(ex.exception.error_code, error_code)

    @staticmethod
    def create_qp(pd, cq):
        return QP(pd, QPInitAttr(scq=cq, rcq=cq))

    def test_empty_context_joins(self):
        pd = self.import_pd()
        self.assertIs(pd.context, self.importer)
        self.create_qp(pd, CQ(self.importer, 16)).close()

    def test_used_context_is_left_alone(self):
        own_cq = CQ(self.importer, 16)
        pd = self.import_pd()
        self.assertIsNot(pd.context, self.importer)
        self.assertIs(self.import_pd().context, pd.context)
        self.assert_fails(errno.EINVAL, self.create_qp, pd, own_cq)
        self.create_qp(pd, CQ(pd.context, 16)).close()

    def test_last_holder_deallocates(self):
        pd = self.import_pd()
        self.pd.close()
        MR(pd, 64, 0).close()
        pd.close()
        self.assert_fails(errno.ENOENT, self.import_pd)
