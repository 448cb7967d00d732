// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/* The objects of mlx5's direct verbs. */
#include "standin.h"
#include "kernel-headers/rdma/mlx5_user_ioctl_cmds.h"

#define ATTR(name) MLX5_IB_ATTR_##name
#define COMMAND(id)                                                            \
	UVERBS_ATTR_PTR_IN(id, UVERBS_ATTR_MIN_SIZE(16), UA_MANDATORY,         \
			   UA_ALLOC_AND_COPY)
#define ANSWER(id)                                                             \
	UVERBS_ATTR_PTR_OUT(id, UVERBS_ATTR_MIN_SIZE(16), UA_MANDATORY)

static int command(struct uverbs_attr_bundle *attrs, u16 in, u16 out,
		   struct standin_object *object)
{
	int size = uverbs_attr_get_len(attrs, out);
	void *answer = uverbs_zalloc(attrs, size);

	return PTR_ERR_OR_ZERO(answer) ?:
	       standin_mlx5_command(uverbs_attr_get_alloced_ptr(attrs, in),
				    uverbs_attr_get_len(attrs, in), answer, size,
				    object) ?:
	       uverbs_copy_to(attrs, out, answer, size);
}

static int
UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OTHER)(struct uverbs_attr_bundle *attrs)
{
	return command(attrs, ATTR(DEVX_OTHER_CMD_IN), ATTR(DEVX_OTHER_CMD_OUT), NULL);
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OTHER,
	COMMAND(ATTR(DEVX_OTHER_CMD_IN)), ANSWER(ATTR(DEVX_OTHER_CMD_OUT)));
DECLARE_UVERBS_GLOBAL_METHODS(MLX5_IB_OBJECT_DEVX,
			      &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OTHER));

static int
UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OBJ_CREATE)(struct uverbs_attr_bundle *attrs)
{
	struct standin_object *object =
		standin_new(attrs, ATTR(DEVX_OBJ_CREATE_HANDLE));

	return object ? command(attrs, ATTR(DEVX_OBJ_CREATE_CMD_IN),
				ATTR(DEVX_OBJ_CREATE_CMD_OUT), object) :
			-ENOMEM;
}

static int
UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_OBJ_MODIFY)(struct uverbs_attr_bundle *attrs)
{
	return command(attrs, ATTR(DEVX_OBJ_MODIFY_CMD_IN),
		       ATTR(DEVX_OBJ_MODIFY_CMD_OUT), NULL);
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OBJ_CREATE,
	STANDIN_NEW(ATTR(DEVX_OBJ_CREATE_HANDLE), MLX5_IB_OBJECT_DEVX_OBJ),
	COMMAND(ATTR(DEVX_OBJ_CREATE_CMD_IN)),
	ANSWER(ATTR(DEVX_OBJ_CREATE_CMD_OUT)));
DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_OBJ_MODIFY,
	UVERBS_ATTR_IDR(ATTR(DEVX_OBJ_MODIFY_HANDLE), UVERBS_IDR_ANY_OBJECT,
			UVERBS_ACCESS_READ, UA_MANDATORY),
	COMMAND(ATTR(DEVX_OBJ_MODIFY_CMD_IN)),
	ANSWER(ATTR(DEVX_OBJ_MODIFY_CMD_OUT)));
STANDIN_DESTROY(MLX5_IB_METHOD_DEVX_OBJ_DESTROY, ATTR(DEVX_OBJ_DESTROY_HANDLE),
		MLX5_IB_OBJECT_DEVX_OBJ);
STANDIN_OBJECT(MLX5_IB_OBJECT_DEVX_OBJ,
	       &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_CREATE),
	       &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_MODIFY),
	       &UVERBS_METHOD(MLX5_IB_METHOD_DEVX_OBJ_DESTROY));

/* A UAR or a VAR: one doorbell page. */
#define PAGE_OBJECT(name, ...)                                                 \
	static int UVERBS_HANDLER(MLX5_IB_METHOD_##name##_OBJ_ALLOC)(          \
		struct uverbs_attr_bundle *attrs)                              \
	{                                                                      \
		return new_page(attrs, ATTR(name##_OBJ_ALLOC_HANDLE),          \
				ATTR(name##_OBJ_ALLOC_MMAP_OFFSET),            \
				ATTR(name##_OBJ_ALLOC_MMAP_LENGTH),            \
				ATTR(name##_OBJ_ALLOC_PAGE_ID));               \
	}                                                                      \
	DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_##name##_OBJ_ALLOC,         \
		STANDIN_NEW(ATTR(name##_OBJ_ALLOC_HANDLE), MLX5_IB_OBJECT_##name),\
		STANDIN_OUT(ATTR(name##_OBJ_ALLOC_MMAP_OFFSET)),               \
		STANDIN_OUT(ATTR(name##_OBJ_ALLOC_MMAP_LENGTH)),               \
		STANDIN_OUT(ATTR(name##_OBJ_ALLOC_PAGE_ID)), __VA_ARGS__);     \
	STANDIN_DESTROY(MLX5_IB_METHOD_##name##_OBJ_DESTROY,                   \
			ATTR(name##_OBJ_DESTROY_HANDLE), MLX5_IB_OBJECT_##name);\
	STANDIN_OBJECT(MLX5_IB_OBJECT_##name,                                  \
		       &UVERBS_METHOD(MLX5_IB_METHOD_##name##_OBJ_ALLOC),      \
		       &UVERBS_METHOD(MLX5_IB_METHOD_##name##_OBJ_DESTROY))

static int new_page(struct uverbs_attr_bundle *attrs, u16 handle, u16 offset,
		    u16 length, u16 id)
{
	struct standin_object *object = standin_new(attrs, handle);
	u64 key;

	if (!object)
		return -ENOMEM;
	/* mmap_obj_cleanup() succeeds, whatever firmware says to the dealloc. */
	object->leaks_if_used = true;
	key = standin_map(object, PAGE_SIZE, STANDIN_DOORBELL);
	return object->error ?:
	       standin_out(attrs, offset, u64, key) ?:
	       standin_out(attrs, length, u32, PAGE_SIZE) ?:
	       standin_out(attrs, id, u32, object->id);
}

PAGE_OBJECT(UAR, STANDIN_IN(ATTR(UAR_OBJ_ALLOC_TYPE)));
PAGE_OBJECT(VAR);

/* An object that is only a number, which it returns in id if that is not 0. */
#define PLAIN_OBJECT(name, create, destroy, id, ...)                           \
	static int UVERBS_HANDLER(MLX5_IB_METHOD_##create)(                    \
		struct uverbs_attr_bundle *attrs)                              \
	{                                                                      \
		return new_number(attrs, ATTR(create##_HANDLE), id);           \
	}                                                                      \
	DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_##create,                   \
		STANDIN_NEW(ATTR(create##_HANDLE), MLX5_IB_OBJECT_##name),     \
		__VA_ARGS__);                                                  \
	STANDIN_DESTROY(MLX5_IB_METHOD_##destroy, ATTR(destroy##_HANDLE),      \
			MLX5_IB_OBJECT_##name);                                \
	STANDIN_OBJECT(MLX5_IB_OBJECT_##name,                                  \
		       &UVERBS_METHOD(MLX5_IB_METHOD_##create),                \
		       &UVERBS_METHOD(MLX5_IB_METHOD_##destroy))

static int new_number(struct uverbs_attr_bundle *attrs, u16 handle, u16 id)
{
	struct standin_object *object = standin_new(attrs, handle);

	if (!object)
		return -ENOMEM;
	return id ? standin_out(attrs, id, u32, object->id) : 0;
}

PLAIN_OBJECT(DEVX_UMEM, DEVX_UMEM_REG, DEVX_UMEM_DEREG,
	     ATTR(DEVX_UMEM_REG_OUT_ID), STANDIN_OUT(ATTR(DEVX_UMEM_REG_OUT_ID)),
	     STANDIN_IN(ATTR(DEVX_UMEM_REG_ADDR)),
	     STANDIN_IN(ATTR(DEVX_UMEM_REG_LEN)),
	     STANDIN_IN(ATTR(DEVX_UMEM_REG_ACCESS)),
	     STANDIN_IN(ATTR(DEVX_UMEM_REG_PGSZ_BITMAP)));
PLAIN_OBJECT(PP, PP_OBJ_ALLOC, PP_OBJ_DESTROY,
	     ATTR(PP_OBJ_ALLOC_INDEX), STANDIN_OUT(ATTR(PP_OBJ_ALLOC_INDEX)),
	     STANDIN_IN(ATTR(PP_OBJ_ALLOC_CTX)),
	     STANDIN_IN(ATTR(PP_OBJ_ALLOC_FLAGS)));
PLAIN_OBJECT(STEERING_ANCHOR, STEERING_ANCHOR_CREATE, STEERING_ANCHOR_DESTROY,
	     ATTR(STEERING_ANCHOR_FT_ID), STANDIN_OUT(ATTR(STEERING_ANCHOR_FT_ID)),
	     STANDIN_IN(ATTR(STEERING_ANCHOR_FT_TYPE)),
	     STANDIN_IN(ATTR(STEERING_ANCHOR_PRIORITY)));

static const struct uverbs_attr_spec flow_types[] = {
	{ .type = UVERBS_ATTR_TYPE_PTR_IN, UVERBS_ATTR_TYPE(u16) },
};

PLAIN_OBJECT(FLOW_MATCHER, FLOW_MATCHER_CREATE, FLOW_MATCHER_DESTROY, 0,
	     STANDIN_IN(ATTR(FLOW_MATCHER_MATCH_MASK)),
	     STANDIN_IN(ATTR(FLOW_MATCHER_MATCH_CRITERIA)),
	     UVERBS_ATTR_ENUM_IN(ATTR(FLOW_MATCHER_FLOW_TYPE), flow_types,
				 UA_MANDATORY));

/* An event channel, on which nothing ever arrives. */
static const struct file_operations channel_fops = {
	.owner = THIS_MODULE,
	.release = uverbs_uobject_fd_release,
};

static void destroy_channel(struct ib_uobject *uobject, enum rdma_remove_reason why)
{
}

static int
UVERBS_HANDLER(MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC)(struct uverbs_attr_bundle *attrs)
{
	return 0;
}

DECLARE_UVERBS_NAMED_METHOD(MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC,
	UVERBS_ATTR_FD(ATTR(DEVX_ASYNC_EVENT_FD_ALLOC_HANDLE),
		       MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD, UVERBS_ACCESS_NEW,
		       UA_MANDATORY),
	STANDIN_IN(ATTR(DEVX_ASYNC_EVENT_FD_ALLOC_FLAGS)));
DECLARE_UVERBS_NAMED_OBJECT(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD,
	UVERBS_TYPE_ALLOC_FD(sizeof(struct ib_uobject), destroy_channel,
			     &channel_fops, "[devx_async_event]", O_RDONLY),
	&UVERBS_METHOD(MLX5_IB_METHOD_DEVX_ASYNC_EVENT_FD_ALLOC));

const struct uapi_definition standin_devx_methods[] = {
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX_ASYNC_EVENT_FD),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX_OBJ),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_DEVX_UMEM),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_FLOW_MATCHER),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_PP),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_STEERING_ANCHOR),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_UAR),
	UAPI_DEF_CHAIN_OBJ_TREE_NAMED(MLX5_IB_OBJECT_VAR),
	{},
};
