/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/* What differs between the guest's kernels: 6.1, 6.12 and the newest. */
#ifndef STANDIN_COMPAT_H
#define STANDIN_COMPAT_H

#include <linux/version.h>

#if LINUX_VERSION_MAJOR == 6 && LINUX_VERSION_PATCHLEVEL < 12
#define vm_flags_clear(vma, flags) ((vma)->vm_flags &= ~(flags))
#define CQ_ARGUMENT struct ib_udata *argument
#define CQ_UDATA argument
#else
#define CQ_ARGUMENT struct uverbs_attr_bundle *argument
#define CQ_UDATA (&argument->driver_udata)
#endif

#if LINUX_VERSION_MAJOR == 6
/* rdma-core's vendor headers need this, and are newer than the kernel. */
#define UVERBS_ID_DRIVER_NS_WITH_UHW ((1U << UVERBS_ID_NS_SHIFT) + 2)
#define ib_umem_get_va ib_umem_get
#define resize_user_cq resize_cq
#define CQ_ENTRIES int
#define MR_ARGUMENTS struct ib_udata *udata
#else
#define CQ_ENTRIES unsigned int
#define MR_ARGUMENTS struct ib_dmah *dmah, struct ib_udata *udata
#endif

#endif
