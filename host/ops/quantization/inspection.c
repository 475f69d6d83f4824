#include "ops/quantization/inspection.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/size.h"
#include "base/tensor.h"
#include "reference/floats.h"

enum {
    PIECE = 4096,
};

clq_status clqi_tensor_read(const clq_tensor *tensor, uint64_t offset, void *target, uint64_t bytes, clq_error *error)
{
    if (tensor->buffer)
        return clq_buffer_read(tensor->buffer, offset, target, bytes, error);
    memcpy(target, (const char *)tensor->data + offset, bytes);
    return CLQ_OK;
}

clq_status clqi_tensor_write(const clq_tensor *tensor, const void *source, clq_error *error)
{
    if (tensor->buffer)
        return clq_buffer_write(tensor->buffer, 0, source, clq_tensor_bytes(tensor), error);
    memcpy(tensor->data, source, clq_tensor_bytes(tensor));
    return CLQ_OK;
}

/* The first element outside low..high, or NaN. `index` is the count of elements if there is none. */
static clq_status find_outside(const clq_tensor *tensor, float low, float high, uint64_t *index, float *value,
                               clq_error *error)
{
    const uint64_t count = clqi_tensor_count(tensor);
    const size_t size = clq_dtype_size(tensor->dtype);
    int32_t piece[PIECE];
    for (*index = 0; *index < count; ++*index) {
        const uint64_t at = *index % PIECE;
        if (at == 0)
            CLQI_TRY(clqi_tensor_read(tensor, *index * size, piece, clqi_min(count - *index, PIECE) * size, error));
        *value = tensor->dtype == CLQ_I32 ? (float)piece[at] : clqi_load_float(piece, tensor->dtype, at);
        if (!(*value >= low && *value <= high))
            break;
    }
    return CLQ_OK;
}

clq_status clqi_refuse_not_finite(const clq_tensor *values, clq_error *error)
{
    return clqi_refuse_beyond(values, FLT_MAX, "f32", error);
}

clq_status clqi_refuse_beyond(const clq_tensor *values, float limit, const char *scheme, clq_error *error)
{
    uint64_t index;
    float value = 0;
    CLQI_TRY(find_outside(values, -limit, limit, &index, &value, error));
    if (index == clqi_tensor_count(values))
        return CLQI_FAIL(error, CLQ_MISMATCH, "the device reported a NaN or an infinity where there is none");
    clqi_text position = {0};
    clqi_text_append_position(&position, values->shape, values->rank, index);
    if (isfinite(value))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the value at %s is %g, and %s holds magnitudes up to %g",
                         position.chars, value, scheme, limit);
    return CLQI_FAIL(error, CLQ_NOT_FINITE, "the value at %s is %s", position.chars, isnan(value) ? "NaN" : "infinite");
}

clq_status clqi_check_given_scales(const clq_quantized *parts, const clqi_element *element, clq_error *error)
{
    const uint64_t count = clqi_tensor_count(&parts->scales);
    uint64_t index;
    float value = 0;
    CLQI_TRY(find_outside(&parts->scales, FLT_MIN, FLT_MAX, &index, &value, error));
    if (index < count)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "scale %" PRIu64 " is %g; it must be finite and at least 2^-126",
                         index, value);
    if (!clqi_has_zero_points(element))
        return CLQ_OK;
    CLQI_TRY(find_outside(&parts->zero_points, 0, (float)element->high, &index, &value, error));
    if (index < count)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "zero point %" PRIu64 " is %.0f; it must be from 0 to %d", index,
                         value, element->high);
    return CLQ_OK;
}
