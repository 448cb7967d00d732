/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Devices that pose as each vendor's, so that the hardware providers run on the
 * real ib_uverbs. They make objects and mappings, and move no data.
 */
#ifndef STANDIN_H
#define STANDIN_H

#define UVERBS_MODULE_NAME standin
#include <rdma/ib_verbs.h>
#include <rdma/uverbs_named_ioctl.h>
#include <rdma/uverbs_std_types.h>

#include "compat.h"

/* Linux 6.1 has neither. */
#define STANDIN_DRIVER_MANA (RDMA_DRIVER_ERDMA + 1)
#define STANDIN_DRIVER_IONIC (RDMA_DRIVER_ERDMA + 2)

/* Providers index tables by queue number, and ocrdma's is this small. */
#define STANDIN_MAX_QUEUES 2048
#define STANDIN_MAX_ID 65536
#define STANDIN_MAX_WR 4096
#define STANDIN_MAX_SGE 6

enum standin_kind {
	STANDIN_CQ,
	STANDIN_QP,
	STANDIN_SRQ,
	STANDIN_WQ,
	STANDIN_CONTEXT,
	STANDIN_PD,
	STANDIN_MR,
	STANDIN_MW,
	STANDIN_AH,
	STANDIN_XRCD,
	STANDIN_OTHER,
	STANDIN_KINDS,
};

enum standin_mapping {
	/* Device registers: a disassociation takes them away. */
	STANDIN_DOORBELL = 0,
	/* Host memory: it stays mapped, and frozen, after a disassociation. */
	STANDIN_MEMORY = 1 << 0,
	/* The key is good for one mmap(). */
	STANDIN_ONCE = 1 << 1,
	/* A writable mapping gives EPERM. */
	STANDIN_READ_ONLY = 1 << 2,
};

struct standin_object {
	enum standin_kind kind;
	u32 id;
	struct ib_ucontext *ucontext;
	/* The ib_cq, ib_qp or ib_srq, once it can take events. */
	void *queue;
	struct list_head regions;
	/* The first failure of standin_map(), for standin_reply() to return. */
	int error;
	/* The process that made it. */
	pid_t process;
	/* The ids of the objects that the device will not free before this one. */
	u32 uses[6];
	/* The addresses of the pages that hold its doorbell records. */
	u64 record_pages[2];
	/* For an irdma ring that no queue has taken yet. */
	u64 ring_key;
	/* ib_uverbs lets it be destroyed while in use, and the device keeps it. */
	bool leaks_if_used;
};

struct standin_context {
	struct ib_ucontext ib;
	struct standin_object object;
	u32 number;
	/* For the personality. */
	void *page;
	u64 key;
};

struct standin_pd {
	struct ib_pd ib;
	struct standin_object object;
};

/* Each hook writes the vendor's part of the reply to a create; all optional. */
struct standin_personality {
	const char *name;
	u32 driver_id;
	u32 abi_version;
	/* For providers that match by PCI id alone. */
	u16 pci_vendor;
	u16 pci_device;
	u32 hw_version;
	bool ethernet;
	/* The errno for destroying an object that another uses. */
	int in_use_error;
	/* Some kernel would have destroyed that object */
	bool in_use_is_fault;
	const struct ib_device_ops *ops;
	const struct uapi_definition *methods;

	int (*device)(struct ib_udata *udata);
	int (*context)(struct standin_object *object, struct ib_udata *udata);
	int (*pd)(struct standin_object *object, struct ib_udata *udata);
	int (*mr)(struct standin_object *object, struct ib_udata *udata, u64 iova);
	/* Only for providers that do not wait for ever for the device's answer. */
	int (*resize)(struct standin_object *object, struct ib_udata *udata);
	int (*cq)(struct standin_object *object, struct ib_udata *udata,
		  u32 entries);
	int (*qp)(struct standin_object *object, struct ib_udata *udata,
		  struct ib_qp_cap *cap);
	int (*srq)(struct standin_object *object, struct ib_udata *udata,
		   struct ib_srq_attr *attr);
	int (*ah)(struct standin_object *object, struct ib_udata *udata,
		  struct rdma_ah_attr *attr);
};

struct standin_device {
	struct ib_device ib;
	const struct standin_personality *personality;
	struct device *parent;
	struct list_head entry;
};

static inline const struct standin_personality *
standin_personality(struct ib_device *device)
{
	return container_of(device, struct standin_device, ib)->personality;
}

static inline struct standin_context *
standin_context(struct standin_object *object)
{
	return container_of(object->ucontext, struct standin_context, ib);
}

/* object.c */

int standin_add(struct standin_object *object, enum standin_kind kind,
		struct ib_udata *udata);
int standin_remove(struct standin_object *object);
/* Removes the object, unless the device refuses. */
int standin_destroy(struct standin_object *object);
bool standin_any(bool (*test)(struct standin_object *object, void *arg), void *arg);
/* Ends a create: removes the object on error, else lets queue take events. */
int standin_finish(struct standin_object *object, void *queue, int error);
void standin_show(struct seq_file *file);
void standin_raise(enum standin_kind kind, int event);

/* Gives the object zeroed memory, and returns its key for mmap(). */
u64 standin_map(struct standin_object *object, size_t size, unsigned int flags);
/* The same, for a page whose offset the provider knows without being told. */
void standin_map_at(struct standin_object *object, u32 page, unsigned int flags);
/* The memory of the object's latest standin_map(), which must have worked. */
void *standin_memory(struct standin_object *object);
int standin_mmap(struct ib_ucontext *ucontext, struct vm_area_struct *vma);
void standin_mmap_free(struct rdma_user_mmap_entry *entry);

#define standin_reply(object, udata, resp)                                     \
	((object)->error ?:                                                    \
	 ib_copy_to_udata(udata, (void *)(resp),                               \
			  min(sizeof(*(resp)), (udata)->outlen)))
#define standin_request(udata, req)                                            \
	ib_copy_from_udata(req, udata, min(sizeof(*(req)), (udata)->inlen))
/* For the many replies that are only the object's number. */
int standin_reply_id(struct standin_object *object, struct ib_udata *udata);
int standin_cq_id(struct standin_object *object, struct ib_udata *udata,
		  u32 entries);
int standin_srq_id(struct standin_object *object, struct ib_udata *udata,
		   struct ib_srq_attr *attr);

/* Objects of a vendor's own methods. */
struct standin_object *standin_new(struct uverbs_attr_bundle *attrs, u16 handle);
int standin_delete(struct ib_uobject *uobject, enum rdma_remove_reason why,
		   struct uverbs_attr_bundle *attrs);

#define standin_out(attrs, id, type, value)                                    \
	({                                                                     \
		type out = value;                                              \
		uverbs_copy_to(attrs, id, &out, sizeof(out));                  \
	})
#define STANDIN_NEW(id, object)                                                \
	UVERBS_ATTR_IDR(id, object, UVERBS_ACCESS_NEW, UA_MANDATORY)
#define STANDIN_DESTROY(method, id, object)                                    \
	DECLARE_UVERBS_NAMED_METHOD_DESTROY(method,                            \
		UVERBS_ATTR_IDR(id, object, UVERBS_ACCESS_DESTROY, UA_MANDATORY))
#define STANDIN_IN(id)                                                         \
	UVERBS_ATTR_PTR_IN(id, UVERBS_ATTR_MIN_SIZE(0), UA_OPTIONAL)
#define STANDIN_OUT(id)                                                        \
	UVERBS_ATTR_PTR_OUT(id, UVERBS_ATTR_MIN_SIZE(0), UA_OPTIONAL)
#define STANDIN_OBJECT(object, ...)                                            \
	DECLARE_UVERBS_NAMED_OBJECT(object,                                    \
		UVERBS_TYPE_ALLOC_IDR(standin_delete), __VA_ARGS__)

/* rules.c */

extern atomic_t standin_faults;
/* Gives EINVAL unless the id is 0, or that of an object in the same context. */
int standin_use(struct standin_object *object, u32 id);
bool standin_in_use(struct standin_object *object);
void standin_doorbell_record(struct standin_object *object, u64 address);

/* verbs.c */

/* The errno of a device that has stopped answering, or 0. */
extern int standin_dead;
enum standin_kill { STANDIN_SPARE, STANDIN_KILL_BEFORE, STANDIN_KILL_AFTER };
/* What happens to the next process that creates a CQ. */
extern enum standin_kill standin_kill;

extern const struct ib_device_ops standin_ops, standin_resize_ops;
struct ib_dm *standin_alloc_dm(struct uverbs_attr_bundle *attrs);

/* mlx5_devx.c and mlx5_firmware.c */

extern const struct uapi_definition standin_devx_methods[];
int standin_mlx5_command(const void *in, size_t in_size, void *out, size_t size,
			 struct standin_object *object);

/* One file for each vendor. Each list ends with an empty entry. */

extern const struct standin_personality standin_bnxt_re[], standin_cxgb4[],
	standin_efa[], standin_erdma[], standin_hns[], standin_ionic[],
	standin_irdma[], standin_mana[], standin_mlx4[], standin_mlx5[],
	standin_mthca[], standin_ocrdma[], standin_qedr[], standin_rdmavt[],
	standin_vmw_pvrdma[];

#endif
