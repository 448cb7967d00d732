// SPDX-License-Identifier: (GPL-2.0 OR Linux-OpenIB)
/*
 * Description: mlx5's direct verbs objects can be unimported after ibv_close_device()
 */
#include <malloc.h>

#include <infiniband/mlx5dv.h>

#include "standin.h"

int main(void)
{
#if T_BASE >= 65
	struct t_device device = t_plug("mlx5", 0);
	struct ibv_context *context = t_open(device.name);
	struct mlx5dv_devx_umem *umem;
	struct mlx5dv_devx_obj *obj;
	struct mlx5dv_var *var;
	uint64_t data[32] = {};

	obj = T_CHECK(mlx5dv_devx_obj_import(context, data));
	umem = T_CHECK(mlx5dv_devx_umem_import(context, data));
	var = T_CHECK(mlx5dv_var_import(context, data));
	mallopt(M_PERTURB, 0xa5);
	T_OK(ibv_close_device(context));
	mlx5dv_devx_obj_unimport(obj);
	mlx5dv_devx_umem_unimport(umem);
	mlx5dv_var_unimport(var);
#else
	t_skip("this release cannot import direct verbs objects");
#endif
	return 0;
}
