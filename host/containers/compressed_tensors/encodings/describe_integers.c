/* The layouts that pack integers into 32-bit words. */
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/encodings/internal.h"
#include "model/names.h"

static uint64_t words_for(uint64_t count, uint32_t bits)
{
    return clqi_divide_up(clqi_multiply(count, bits), 32);
}

static bool has_words(const clqi_stored_tensor *tensor, uint64_t rows, uint64_t columns)
{
    return tensor->dtype == CLQI_STORED_I32 && clqi_has_shape(tensor, rows, columns);
}

/* Takes the layout if what is left to check, the group index, fits too. */
static void take(clqi_encoding *encoding, clqi_encoding_layout layout, uint64_t group_size)
{
    static const char *const schemes[] = {[2] = "int2", "int3", "int4", "int5", "int6", "int7", "int8"};
    const clqi_stored_tensor *index = encoding->group_index.stored;
    if (index && (index->dtype != CLQI_STORED_I32 || index->count != encoding->shape[1]))
        return;
    encoding->layout = layout;
    encoding->block[0] = 1;
    encoding->block[1] = group_size;
    encoding->format.scheme = schemes[encoding->bits];
    encoding->format.group_size = group_size;
    encoding->format.scale_dtype = clqi_stored_dtype_native(encoding->scales.stored->dtype);
    encoding->format.asymmetric = encoding->zero_points.stored != NULL;
    encoding->format.biased_codes = !encoding->format.asymmetric;
}

/* Packed integers do not show their width. It follows from the number of columns, among those of the config. */
static uint32_t width_of(const clqi_stated_encoding *stated, uint64_t columns, uint64_t words)
{
    static const uint32_t widths[] = {8, 4, 2, 3, 5, 6, 7};
    const uint32_t allowed = stated->widths ? stated->widths : 1U << 4 | 1U << 8;
    for (size_t i = 0; i < CLQI_COUNT(widths); i++) {
        if (allowed >> widths[i] & 1 && words_for(columns, widths[i]) == words)
            return widths[i];
    }
    return 0;
}

clq_status clqi_describe_packed(const clqi_stated_encoding *stated, clqi_stored_part weight_shape,
                                clqi_encoding *encoding, clq_error *error)
{
    const clqi_stored_tensor *codes = encoding->codes.stored, *scales = encoding->scales.stored;
    const clqi_stored_tensor *zero_points = encoding->zero_points.stored;
    uint64_t *shape = encoding->shape;
    CLQI_TRY(clqi_read_weight_shape(weight_shape, shape, error));
    encoding->bits = width_of(stated, shape[1], codes->shape[1]);
    if (shape[0] != codes->shape[0] || !encoding->bits)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its weight_shape does not fit its codes");
    if (!clqi_holds_floats(scales) || !clqi_name_ends_with(scales->name, "weight_scale") ||
        encoding->global_scale.stored)
        return CLQ_OK;
    const bool is_by_row = scales->rank > 0 && scales->rank <= 2 && scales->shape[0] == shape[0];
    const uint64_t groups = is_by_row ? scales->count / shape[0] : 1;
    if ((!is_by_row && scales->count != 1) || shape[1] % groups != 0 ||
        (zero_points && !(is_by_row && has_words(zero_points, words_for(shape[0], encoding->bits), groups))))
        return CLQ_OK;
    take(encoding, CLQI_ENCODING_PACKED, shape[1] / groups);
    encoding->block[0] = is_by_row ? 1 : shape[0];
    return CLQ_OK;
}

/* The group size that the config states, if it gives this many groups; else 0. */
static uint64_t group_size_of(const clqi_stated_encoding *stated, uint64_t columns, uint64_t groups)
{
    const uint64_t size = stated->group_size ? clqi_min(stated->group_size, columns) : columns;
    if (clqi_divide_up(columns, size) == groups)
        return size;
    return stated->has_overrides && columns % groups == 0 ? columns / groups : 0;
}

/* GPTQ's widths of 5 to 7 bits are stored in planes, not as a stream. */
static uint32_t gptq_width(const clqi_stated_encoding *stated, uint64_t outputs, uint64_t words)
{
    const uint32_t streams = 1U << 2 | 1U << 3 | 1U << 4 | 1U << 8;
    const uint32_t stated_width = width_of(stated, outputs, words);
    const clqi_stated_encoding any = {.widths = streams};
    const uint32_t width = stated_width || !stated->has_overrides ? stated_width : width_of(&any, outputs, words);
    return streams >> width & 1 ? width : 0;
}

clq_status clqi_describe_gptq_or_awq(const clqi_stated_encoding *stated, clqi_encoding *encoding, clq_error *error)
{
    const clqi_stored_tensor *codes = encoding->codes.stored, *scales = encoding->scales.stored;
    const clqi_stored_tensor *zero_points = encoding->zero_points.stored, *index = encoding->group_index.stored;
    const bool is_awq = stated->method == CLQI_METHOD_AWQ;
    if (!is_awq && stated->method != CLQI_METHOD_GPTQ)
        return CLQI_FAIL(
            error, CLQ_UNSUPPORTED,
            "it is already quantized, but no config says whether by GPTQ or by AWQ, so clquant cannot decode it");
    if (!zero_points || zero_points->rank != 2 || scales->rank != 2 || !clqi_holds_floats(scales) ||
        encoding->global_scale.stored)
        return CLQ_OK;
    const uint64_t groups = scales->shape[0], outputs = scales->shape[1];
    encoding->bits = is_awq ? 4 : gptq_width(stated, outputs, zero_points->shape[1]);
    if (!encoding->bits || !has_words(zero_points, groups, words_for(outputs, encoding->bits)))
        return CLQ_OK;
    const uint64_t inputs = is_awq ? codes->shape[0] : index ? index->count : codes->shape[0] * 32 / encoding->bits;
    const bool fits = is_awq ? outputs % 8 == 0 && inputs % 8 == 0 && has_words(codes, inputs, outputs / 8)
                             : has_words(codes, words_for(inputs, encoding->bits), outputs);
    if (!fits)
        return CLQ_OK;
    const uint64_t group_size = group_size_of(stated, inputs, groups);
    if (!group_size)
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "it has %" PRIu64 " groups in %" PRIu64 " inputs, which is not the config's group_size",
                         groups, inputs);
    encoding->shape[0] = outputs;
    encoding->shape[1] = inputs;
    encoding->is_gptq_v1 = stated->is_gptq_v1;
    encoding->is_symmetric = stated->is_symmetric && !stated->has_overrides;
    take(encoding, is_awq ? CLQI_ENCODING_AWQ : CLQI_ENCODING_GPTQ, group_size);
    return CLQ_OK;
}
