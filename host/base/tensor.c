#include "base/tensor.h"

#include "base/size.h"

static const char *const dtype_names[] = {
    [CLQ_F32] = "f32", [CLQ_F16] = "f16", [CLQ_BF16] = "bf16", [CLQ_U8] = "u8", [CLQ_I8] = "i8", [CLQ_I32] = "i32",
};

static const uint8_t dtype_sizes[] = {
    [CLQ_F32] = 4, [CLQ_F16] = 2, [CLQ_BF16] = 2, [CLQ_U8] = 1, [CLQ_I8] = 1, [CLQ_I32] = 4,
};

/* This is far above any memory, yet low enough that padding a size or counting its bits cannot overflow. */
static const uint64_t max_elements = (uint64_t)1 << 52;

const char *clq_dtype_name(clq_dtype dtype)
{
    return (size_t)dtype < CLQI_COUNT(dtype_names) ? dtype_names[dtype] : NULL;
}

clq_status clq_dtype_parse(const char *name, clq_dtype *dtype, clq_error *error)
{
    size_t index;
    CLQI_TRY(clqi_parse_name("dtype", name, dtype_names, CLQI_COUNT(dtype_names), &index, error));
    *dtype = (clq_dtype)index;
    return CLQ_OK;
}

size_t clq_dtype_size(clq_dtype dtype)
{
    return (size_t)dtype < CLQI_COUNT(dtype_sizes) ? dtype_sizes[dtype] : 0;
}

bool clqi_dtype_is_float(clq_dtype dtype)
{
    return dtype == CLQ_F32 || dtype == CLQ_F16 || dtype == CLQ_BF16;
}

uint64_t clqi_tensor_count(const clq_tensor *tensor)
{
    uint64_t count = 1;
    for (uint32_t axis = 0; axis < tensor->rank && axis < CLQ_MAX_RANK; axis++)
        count = clqi_multiply(count, tensor->shape[axis]);
    return count;
}

uint64_t clq_tensor_bytes(const clq_tensor *tensor)
{
    return clqi_multiply(clqi_tensor_count(tensor), clq_dtype_size(tensor->dtype));
}

bool clqi_tensor_is_dense(const clq_tensor *tensor)
{
    bool has_strides = false;
    bool strides_are_dense = true;
    uint64_t dense_stride = 1;
    for (uint32_t axis = tensor->rank; axis-- > 0;) {
        has_strides |= tensor->strides[axis] != 0;
        strides_are_dense &= tensor->shape[axis] == 1 || tensor->strides[axis] == dense_stride;
        dense_stride *= tensor->shape[axis];
    }
    return !has_strides || strides_are_dense || dense_stride == 0;
}

clq_status clqi_tensor_check_shape(const clq_tensor *tensor, const char *role, clq_error *error)
{
    if (!tensor)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is NULL", role);
    if (tensor->rank > CLQ_MAX_RANK)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s has rank %u; the most is %d", role, tensor->rank,
                         CLQ_MAX_RANK);
    uint64_t extent = 1;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        extent = clqi_multiply(extent, clqi_max(tensor->shape[axis], 1));
    if (extent > max_elements)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the size of %s overflows", role);
    return CLQ_OK;
}

clq_status clqi_tensor_check(const clq_tensor *tensor, const char *role, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_shape(tensor, role, error));
    const size_t element_bytes = clq_dtype_size(tensor->dtype);
    if (element_bytes == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is no dtype for %s", role);
    if (tensor->data && tensor->buffer)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is both host memory and a buffer for %s", role);
    if (!tensor->data && !tensor->buffer && clqi_tensor_count(tensor) > 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is no memory for %s", role);
    if ((uintptr_t)tensor->data % element_bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s must be aligned to %zu bytes", role, element_bytes);
    return CLQ_OK;
}

clq_status clqi_tensor_check_dense(const clq_tensor *tensor, const char *role, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check(tensor, role, error));
    if (!clqi_tensor_is_dense(tensor))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s must be row-major and dense", role);
    return CLQ_OK;
}

clq_status clqi_tensor_check_floats(const clq_tensor *tensor, const char *role, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_dense(tensor, role, error));
    if (!clqi_dtype_is_float(tensor->dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s is %s; it must be f32, f16 or bf16", role,
                         clq_dtype_name(tensor->dtype));
    return CLQ_OK;
}

void clqi_text_append_position(clqi_text *text, const uint64_t *shape, uint32_t rank, uint64_t index)
{
    uint64_t position[CLQ_MAX_RANK] = {0};
    for (uint32_t axis = rank; axis-- > 0;) {
        position[axis] = index % shape[axis];
        index /= shape[axis];
    }
    clqi_text_append_list(text, position, rank);
}
