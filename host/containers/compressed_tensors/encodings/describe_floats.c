/* The layouts whose codes are bytes: FP8, FP4 and unpacked int8. */
#include <string.h>

#include "base/size.h"
#include "containers/compressed_tensors/encodings/internal.h"
#include "model/names.h"

enum {
    FP8_BLOCK = 128,
    MX_GROUP = 32,
    NVFP4_GROUP = 16,
};

static bool holds_exponents(const clqi_stored_tensor *scales)
{
    return scales->dtype == CLQI_STORED_U8 || scales->dtype == CLQI_STORED_F8_E8M0;
}

static bool has_blocks_of(const clqi_encoding *encoding, uint64_t rows, uint64_t columns)
{
    return clqi_has_shape(encoding->scales.stored, clqi_divide_up(encoding->shape[0], rows),
                          clqi_divide_up(encoding->shape[1], columns));
}

static void take_native(clqi_encoding *encoding, const char *scheme)
{
    encoding->layout = CLQI_ENCODING_NATIVE;
    encoding->format.scheme = scheme;
}

static void describe_fp4(const clqi_stated_encoding *stated, clqi_encoding *encoding)
{
    const clqi_stored_tensor *codes = encoding->codes.stored, *scales = encoding->scales.stored;
    const clqi_stored_tensor *global = encoding->global_scale.stored;
    const bool is_packed = clqi_name_ends_with(codes->name, "_packed") && codes->dtype == CLQI_STORED_U8;
    encoding->shape[1] *= 2;
    if (!global) {
        /* DeepSeek keeps the FP4 experts of an FP8 model in I8. */
        if ((is_packed || stated->method == CLQI_METHOD_FP8) && holds_exponents(scales) &&
            has_blocks_of(encoding, 1, MX_GROUP))
            take_native(encoding, "mxfp4");
        return;
    }
    const bool is_modelopt = clqi_name_ends_with(global->name, "weight_scale_2");
    if (codes->dtype != CLQI_STORED_U8 || is_packed == is_modelopt || scales->dtype != CLQI_STORED_F8_E4M3 ||
        !has_blocks_of(encoding, 1, NVFP4_GROUP) || global->count != 1 || !clqi_holds_floats(global))
        return;
    encoding->layout = is_modelopt ? CLQI_ENCODING_MODELOPT : CLQI_ENCODING_NATIVE;
    encoding->format.scheme = "nvfp4";
    encoding->block[0] = 1;
    encoding->block[1] = NVFP4_GROUP;
}

static void describe_fp8_blocks(const uint64_t block[2], clqi_encoding *encoding)
{
    const bool is_native = clqi_holds_floats(encoding->scales.stored) && block[0] == FP8_BLOCK && block[1] == FP8_BLOCK;
    encoding->layout = is_native ? CLQI_ENCODING_NATIVE : CLQI_ENCODING_FP8_BLOCKS;
    encoding->format.scheme = "fp8-block";
    encoding->block[0] = clqi_min(block[0], encoding->shape[0]);
    encoding->block[1] = clqi_min(block[1], encoding->shape[1]);
}

/* One float scale for the tensor, for each row, for equal groups or for blocks. */
static void describe_bytes(const clqi_stated_encoding *stated, clqi_encoding *encoding)
{
    const clqi_stored_tensor *scales = encoding->scales.stored;
    const uint64_t *shape = encoding->shape, groups = scales->count / shape[0];
    const uint64_t *block = stated->block[0] ? stated->block : (const uint64_t[]){FP8_BLOCK, FP8_BLOCK};
    const bool is_fp8 = encoding->codes.stored->dtype == CLQI_STORED_F8_E4M3, are_floats = clqi_holds_floats(scales);
    const bool is_by_row = are_floats && clqi_name_ends_with(scales->name, "weight_scale") && scales->rank > 0 &&
                           scales->rank <= 2 && scales->shape[0] == shape[0];
    if (are_floats)
        encoding->format.scale_dtype = clqi_stored_dtype_native(scales->dtype);
    if (is_fp8 && holds_exponents(scales) && has_blocks_of(encoding, 1, MX_GROUP)) {
        take_native(encoding, "mxfp8");
    } else if (is_fp8 && !is_by_row && (are_floats || holds_exponents(scales)) &&
               has_blocks_of(encoding, block[0], block[1])) {
        describe_fp8_blocks(block, encoding);
    } else if (are_floats && scales->count == 1) {
        take_native(encoding, is_fp8 ? "fp8" : "int8");
        encoding->format.grouping = CLQ_GROUPING_TENSOR;
    } else if (is_by_row && shape[1] % groups == 0) {
        take_native(encoding, is_fp8 ? "fp8" : "int8");
        encoding->format.group_size = shape[1] / groups;
    }
}

void clqi_describe_floats(const clqi_stated_encoding *stated, clqi_encoding *encoding)
{
    const clqi_stored_tensor *codes = encoding->codes.stored;
    if (encoding->zero_points.stored || encoding->group_index.stored)
        return;
    if (codes->dtype == CLQI_STORED_U8 || (codes->dtype == CLQI_STORED_I8 && stated->method == CLQI_METHOD_FP8))
        describe_fp4(stated, encoding);
    else if ((codes->dtype == CLQI_STORED_I8 || codes->dtype == CLQI_STORED_F8_E4M3) &&
             !clqi_name_ends_with(codes->name, "_packed") && !encoding->global_scale.stored)
        describe_bytes(stated, encoding);
}

/* Blocks [experts, outputs, groups, 16] and scales [experts, outputs, groups]. */
void clqi_describe_stack(clqi_encoding *encoding)
{
    const clqi_stored_tensor *blocks = encoding->codes.stored, *scales = encoding->scales.stored;
    if (blocks->dtype != CLQI_STORED_U8 || blocks->rank != 4 || blocks->shape[3] != MX_GROUP / 2 || !blocks->count ||
        !holds_exponents(scales) || scales->rank != 3 ||
        memcmp(scales->shape, blocks->shape, 3 * sizeof(uint64_t)) != 0)
        return;
    take_native(encoding, "mxfp4");
    encoding->experts = blocks->shape[0];
    encoding->shape[0] = blocks->shape[0] * blocks->shape[1];
    encoding->shape[1] = blocks->shape[2] * MX_GROUP;
}
