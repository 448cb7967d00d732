// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* What all objects share: a number, a place in the count, and mappings. */
#include <linux/seq_file.h>

#include "standin.h"

/* Ends each doorbell mapping, with the number of its context below it. */
#define STAMP (0x57a9d1ULL << 32)

struct region {
	struct rdma_user_mmap_entry entry;
	struct list_head list;
	void *memory;
	size_t size;
	unsigned int flags;
	atomic_t mapped;
};

static DEFINE_XARRAY_ALLOC(objects);
static DEFINE_MUTEX(events_lock);
static atomic_t live[STANDIN_KINDS], contexts;

int standin_add(struct standin_object *object, enum standin_kind kind,
		struct ib_udata *udata)
{
	struct standin_context *context =
		rdma_udata_to_drv_context(udata, struct standin_context, ib);
	int ret;

	if (!context)
		return -EOPNOTSUPP;
	object->kind = kind;
	object->ucontext = &context->ib;
	object->process = task_tgid_nr(current);
	INIT_LIST_HEAD(&object->regions);
	ret = xa_alloc(&objects, &object->id, object,
		       kind < STANDIN_CONTEXT ?
			       XA_LIMIT(2, STANDIN_MAX_QUEUES - 1) :
			       XA_LIMIT(STANDIN_MAX_QUEUES, STANDIN_MAX_ID - 1),
		       GFP_KERNEL);
	if (ret)
		return -ENOMEM;
	if (kind == STANDIN_CONTEXT)
		context->number = atomic_inc_return(&contexts);
	atomic_inc(&live[kind]);
	return 0;
}

int standin_remove(struct standin_object *object)
{
	struct region *region, *next;

	mutex_lock(&events_lock);
	xa_erase(&objects, object->id);
	mutex_unlock(&events_lock);
	list_for_each_entry_safe(region, next, &object->regions, list)
		rdma_user_mmap_entry_remove(&region->entry);
	atomic_dec(&live[object->kind]);
	return 0;
}

int standin_destroy(struct standin_object *object)
{
	const struct standin_personality *rules =
		standin_personality(object->ucontext->device);

	if (!rules->in_use_error || !standin_in_use(object))
		return standin_remove(object);
	if (rules->in_use_is_fault)
		atomic_inc(&standin_faults);
	return -rules->in_use_error;
}

bool standin_any(bool (*test)(struct standin_object *object, void *arg), void *arg)
{
	struct standin_object *object;
	unsigned long id;

	mutex_lock(&events_lock);
	xa_for_each(&objects, id, object)
		if (test(object, arg))
			break;
	mutex_unlock(&events_lock);
	return object;
}

int standin_finish(struct standin_object *object, void *queue, int error)
{
	if (error)
		standin_remove(object);
	else
		object->queue = queue;
	return error;
}

void standin_show(struct seq_file *file)
{
	static const char *const names[STANDIN_KINDS] = {
		"cq", "qp", "srq", "wq", "context", "pd", "mr", "mw", "ah",
		"xrcd", "other",
	};
	int kind, all = 0;

	for (kind = 0; kind < STANDIN_KINDS; kind++) {
		seq_printf(file, "%s %d\n", names[kind], atomic_read(&live[kind]));
		all += atomic_read(&live[kind]);
	}
	seq_printf(file, "all %d\nopened %d\n", all, atomic_read(&contexts));
	seq_printf(file, "faults %d\n", atomic_read(&standin_faults));
}

static void raise_on(struct standin_object *object, int type)
{
	struct ib_event event = { object->ucontext->device, .event = type };
	struct ib_srq *srq = object->queue;
	struct ib_cq *cq = object->queue;
	struct ib_qp *qp = object->queue;

	if (object->kind == STANDIN_QP) {
		event.element.qp = qp;
		qp->event_handler(&event, qp->qp_context);
	} else if (object->kind == STANDIN_SRQ) {
		event.element.srq = srq;
		srq->event_handler(&event, srq->srq_context);
	} else if (type < 0) {
		cq->comp_handler(cq, cq->cq_context);
	} else {
		event.element.cq = cq;
		cq->event_handler(&event, cq->cq_context);
	}
}

void standin_raise(enum standin_kind kind, int event)
{
	struct standin_object *object;
	unsigned long id;

	mutex_lock(&events_lock);
	xa_for_each(&objects, id, object)
		if (object->kind == kind && object->queue)
			raise_on(object, event);
	mutex_unlock(&events_lock);
}

static u64 map_between(struct standin_object *object, size_t size,
		       unsigned int flags, u32 first_page, u32 last_page)
{
	struct region *region = kzalloc(sizeof(*region), GFP_KERNEL);

	if (!region)
		goto err;
	region->size = PAGE_ALIGN(size ?: 1);
	region->flags = flags;
	region->memory = alloc_pages_exact(region->size,
					   GFP_KERNEL | __GFP_ZERO | __GFP_NOWARN);
	if (!region->memory)
		goto err;
	if (rdma_user_mmap_entry_insert_range(object->ucontext, &region->entry,
					      region->size, first_page, last_page)) {
		free_pages_exact(region->memory, region->size);
		goto err;
	}
	if (!(flags & STANDIN_MEMORY))
		((u64 *)(region->memory + region->size))[-1] =
			STAMP | standin_context(object)->number;
	list_add(&region->list, &object->regions);
	return rdma_user_mmap_get_offset(&region->entry);

err:
	kfree(region);
	object->error = -ENOMEM;
	return 0;
}

u64 standin_map(struct standin_object *object, size_t size, unsigned int flags)
{
	return map_between(object, size, flags, 0, U32_MAX);
}

void standin_map_at(struct standin_object *object, u32 page, unsigned int flags)
{
	map_between(object, PAGE_SIZE, flags, page, page + 1);
}

void *standin_memory(struct standin_object *object)
{
	return list_first_entry(&object->regions, struct region, list)->memory;
}

static int map_region(struct region *region, struct vm_area_struct *vma)
{
	size_t offset, size = vma->vm_end - vma->vm_start;
	int ret = 0;

	if (size > region->size || !(vma->vm_flags & VM_SHARED))
		return -EINVAL;
	if (atomic_xchg(&region->mapped, 1) && region->flags & STANDIN_ONCE)
		return -EINVAL;
	if (!(vma->vm_flags & VM_WRITE))
		vm_flags_clear(vma, VM_MAYWRITE);
	else if (region->flags & STANDIN_READ_ONLY)
		return -EPERM;

	if (!(region->flags & STANDIN_MEMORY))
		return rdma_user_mmap_io(region->entry.ucontext, vma,
					 PHYS_PFN(virt_to_phys(region->memory)),
					 size, vma->vm_page_prot, &region->entry);
	for (offset = 0; !ret && offset < size; offset += PAGE_SIZE)
		ret = vm_insert_page(vma, vma->vm_start + offset,
				     virt_to_page(region->memory + offset));
	return ret;
}

int standin_mmap(struct ib_ucontext *ucontext, struct vm_area_struct *vma)
{
	struct rdma_user_mmap_entry *entry =
		rdma_user_mmap_entry_get_pgoff(ucontext, vma->vm_pgoff);
	int ret;

	if (!entry)
		return -EINVAL;
	ret = map_region(container_of(entry, struct region, entry), vma);
	rdma_user_mmap_entry_put(entry);
	return ret;
}

void standin_mmap_free(struct rdma_user_mmap_entry *entry)
{
	struct region *region = container_of(entry, struct region, entry);

	free_pages_exact(region->memory, region->size);
	kfree(region);
}

int standin_reply_id(struct standin_object *object, struct ib_udata *udata)
{
	u32 resp[2] = { object->id };

	return standin_reply(object, udata, &resp);
}

int standin_cq_id(struct standin_object *object, struct ib_udata *udata,
		  u32 entries)
{
	return standin_reply_id(object, udata);
}

int standin_srq_id(struct standin_object *object, struct ib_udata *udata,
		   struct ib_srq_attr *attr)
{
	return standin_reply_id(object, udata);
}

/* If the method fails after this, ib_uverbs calls standin_delete(). */
struct standin_object *standin_new(struct uverbs_attr_bundle *attrs, u16 handle)
{
	struct standin_object *object = kzalloc(sizeof(*object), GFP_KERNEL);

	if (!object || standin_add(object, STANDIN_OTHER, &attrs->driver_udata)) {
		kfree(object);
		return NULL;
	}
	uverbs_attr_get_uobject(attrs, handle)->object = object;
	uverbs_finalize_uobj_create(attrs, handle);
	return object;
}

int standin_delete(struct ib_uobject *uobject, enum rdma_remove_reason why,
		   struct uverbs_attr_bundle *attrs)
{
	struct standin_object *object = uobject->object;
	int ret;

	if (!object->leaks_if_used) {
		ret = standin_destroy(object);
	} else {
		if (why == RDMA_REMOVE_DESTROY && standin_in_use(object))
			atomic_inc(&standin_faults);
		ret = standin_remove(object);
	}
	if (!ret)
		kfree(object);
	return ret;
}
