/* SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB) */
/*
 * Lets ibv_import_pd() take two arguments or three. Included by verbs.h.
 *
 * With two arguments the macro expands to its own name, so declarations,
 * function pointers and struct members of that name are as they were. Define
 * IBV_NO_IMPORT_PD_MACRO to do without it, and call ibv_import_pd_fd(). A
 * program's own macro of that name is left alone if it was defined first.
 */
#ifndef INFINIBAND_VERBS_IMPORT_H
#define INFINIBAND_VERBS_IMPORT_H

/* Variadic macros are not C89 or C++98, but every compiler here has them */
#if defined(__GNUC__) && defined(INFINIBAND_VERBS_H)
#pragma GCC system_header
#endif

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ibv_context;
struct ibv_pd;

/**
 * ibv_import_pd_fd - Take a reference on a PD that another context created
 * @fd: The cmd_fd of that context, which the caller keeps
 */
struct ibv_pd *ibv_import_pd_fd(struct ibv_context *context, int fd,
				uint32_t pd_handle);

/**
 * ibv_is_pd_import_supported - Return 1 if the device's PDs can be imported
 */
int ibv_is_pd_import_supported(struct ibv_context *context);

/**
 * ibv_reclaim - Destroy what dead importers have left
 */
int ibv_reclaim(struct ibv_context *context);

#ifdef __cplusplus
}
#endif

#if defined(INFINIBAND_VERBS_H) && !defined(IBV_NO_IMPORT_PD_MACRO) &&         \
	!defined(ibv_import_pd)

#ifdef __cplusplus
/* The commas of a template's arguments count too, so let the compiler choose */
extern "C++" {
static inline struct ibv_pd *__ibv_import_pd_n(struct ibv_context *context,
					       uint32_t pd_handle)
{
	return ibv_import_pd(context, pd_handle);
}

static inline struct ibv_pd *__ibv_import_pd_n(struct ibv_context *context,
					       int fd, uint32_t pd_handle)
{
	return ibv_import_pd_fd(context, fd, pd_handle);
}
}
#else
#define __ibv_import_pd_n ibv_import_pd_fd
#endif

#define __ibv_ninth(a1, a2, a3, a4, a5, a6, a7, a8, a9, ...) a9
#define ibv_import_pd(...)                                                     \
	__ibv_ninth(__VA_ARGS__, __ibv_import_pd_n, __ibv_import_pd_n,         \
		    __ibv_import_pd_n, __ibv_import_pd_n, __ibv_import_pd_n,   \
		    __ibv_import_pd_n, ibv_import_pd, ibv_import_pd,           \
		    ~)(__VA_ARGS__)

#endif
#endif
