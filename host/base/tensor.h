/* Checks on a caller's tensors. `role` names the tensor in messages: "the input", "the scales". */
#ifndef CLQI_BASE_TENSOR_H
#define CLQI_BASE_TENSOR_H

#include "base/text.h"
#include "clquant/tensor.h"

bool clqi_dtype_is_float(clq_dtype dtype);

/* Returns CLQI_TOO_LARGE on overflow. */
uint64_t clqi_tensor_count(const clq_tensor *tensor);

bool clqi_tensor_is_dense(const clq_tensor *tensor);

/* Checks that the rank and the size are within the limits. */
clq_status clqi_tensor_check_shape(const clq_tensor *tensor, const char *role, clq_error *error);

/* Also checks that it has a dtype and, unless it is empty, aligned host memory or a buffer. */
clq_status clqi_tensor_check(const clq_tensor *tensor, const char *role, clq_error *error);

/* Also checks that it is dense. */
clq_status clqi_tensor_check_dense(const clq_tensor *tensor, const char *role, clq_error *error);

/* Also checks that it is f32, f16 or bf16. */
clq_status clqi_tensor_check_floats(const clq_tensor *tensor, const char *role, clq_error *error);

/* Appends the coordinates of the row-major `index`, as "[3, 17]". */
void clqi_text_append_position(clqi_text *text, const uint64_t *shape, uint32_t rank, uint64_t index);

#endif
