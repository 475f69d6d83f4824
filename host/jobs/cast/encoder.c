#include "jobs/cast/encoder.h"

#include <math.h>
#include <stdlib.h>

#include "base/float_mode.h"
#include "base/tensor.h"
#include "ops/context.h"
#include "reference/floats.h"
#include "reference/minifloat.h"
#include "reference/quantization.h"

static clq_status load_tile(clqi_encoder *encoder, uint64_t tile, clq_error *error)
{
    clqi_cast_input *input = encoder->input;
    clqi_tiles *tiles = &encoder->tiles;
    CLQI_TRY(clqi_report_progress(clqi_context_notifier(input->context), encoder->tensor->name, input->done,
                                  input->total, error));
    clqi_tiles_select(tiles, tile);
    const uint64_t count = clqi_tensor_count(&tiles->values);
    if (!input->options.generate)
        return clqi_tensor_file_read_floats(&input->file, encoder->tensor, tiles->first_value, tiles->values.data,
                                            count, error);
    clqi_generate(&encoder->generator, tiles->first_value, count, tiles->values.data);
    return CLQ_OK;
}

/* Names the file and the tensor, and puts a position in the tensor in place of one in the tile. */
static clq_status explain(const clqi_encoder *encoder, clq_status status, clq_error *error)
{
    const clqi_stored_tensor *tensor = encoder->tensor;
    const clq_tensor *values = &encoder->tiles.values;
    const uint64_t count = clqi_tensor_count(values);
    const uint64_t first = status == CLQ_NOT_FINITE ? clqi_first_not_finite(values->data, values->dtype, count) : count;
    if (first < count) {
        clqi_text position = {0};
        clqi_text_append_position(&position, tensor->shape, tensor->rank, encoder->tiles.first_value + first);
        clqi_error_set(error, status, "it has %s at %s, which %s cannot hold",
                       isnan(clqi_load_float(values->data, values->dtype, first)) ? "a NaN" : "an infinity",
                       position.chars, encoder->tiles.whole.options.scheme);
    }
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s: tensor '%s'", encoder->input->path, tensor->name);
    return status;
}

static clq_status find_extremes(clqi_encoder *encoder, float *extremes, clq_error *error)
{
    uint32_t magnitudes[2] = {0};
    for (uint64_t tile = 0; tile < encoder->tiles.count; tile++) {
        CLQI_TRY(load_tile(encoder, tile, error));
        const clq_status status =
            clq_tensor_extremes(encoder->input->context, &encoder->tiles.values, &extremes[0], &extremes[1], error);
        CLQI_TRY(explain(encoder, status, error));
        /* As integers, which a caller's flush-to-zero mode cannot affect. */
        for (int side = 0; side < 2; side++)
            if ((clqi_f32_bits(extremes[side]) & ~CLQI_F32_SIGN) > magnitudes[side])
                magnitudes[side] = clqi_f32_bits(extremes[side]) & ~CLQI_F32_SIGN;
    }
    extremes[0] = clqi_f32_from_bits(magnitudes[0] | CLQI_F32_SIGN);
    extremes[1] = clqi_f32_from_bits(magnitudes[1]);
    extremes[2] = clqi_f32_from_bits(magnitudes[magnitudes[1] > magnitudes[0]]);
    return CLQ_OK;
}

/* Under the plain rule, the two extremes alone have the same scale as the whole tensor. */
static clq_status make_first_pass(clqi_encoder *encoder, clq_error *error)
{
    float extremes[3]; /* the least, the greatest, and the largest magnitude */
    CLQI_TRY(find_extremes(encoder, extremes, error));
    if (clqi_part_of(&encoder->tiles.whole, CLQI_PART_GLOBAL_SCALE)) {
        encoder->global_scale = clq_nvfp4_global_scale(extremes[2]);
        return CLQ_OK;
    }
    const clq_tensor pair = {.dtype = CLQ_F32, .rank = 1, .shape = {2}, .data = extremes};
    clq_quantized quantized;
    CLQI_TRY(clq_quantized_describe(&pair, &encoder->tiles.whole.options, &quantized, error));
    CLQI_TRY(clq_quantized_allocate(&quantized, error));
    const clq_status status = clq_quantize(encoder->input->context, &pair, NULL, &quantized, error);
    if (status == CLQ_OK) {
        encoder->scale = clqi_load_float(quantized.scales.data, quantized.scales.dtype, 0);
        encoder->zero_point = quantized.zero_points.data ? *(const int32_t *)quantized.zero_points.data : 0;
    }
    clq_quantized_free(&quantized);
    return explain(encoder, status, error);
}

clq_status clqi_encoder_open(clqi_cast_input *input, size_t index, const clq_quantize_options *format,
                             clqi_encoder *encoder, clq_error *error)
{
    const clq_cast_options *options = &input->options;
    *encoder = (clqi_encoder){
        .input = input,
        .tensor = clqi_cast_input_tensor(input, index),
        .global_scale = format->global_scale,
        .scale = options->scale,
        .zero_point = options->zero_point,
    };
    const clq_dtype dtype = clqi_stored_float_dtype(encoder->tensor);
    clq_quantized whole;
    CLQI_TRY(clqi_cast_describe(input, index, format, &whole, error));
    if (options->generate)
        CLQI_TRY(clqi_generator_open(options->generate, options->seed, dtype, &whole, &encoder->generator, error));
    for (clqi_part part = CLQI_PART_SCALES; part <= CLQI_PART_ZERO_POINTS; part++)
        CLQI_TRY(clqi_cast_find_given(input, index, &whole, part, &encoder->given[part], error));
    const bool can_know_scales = format->given_scales || whole.options.scale_rule == CLQ_RULE_MAX;
    const clq_status status =
        clqi_tiles_open(&encoder->tiles, &whole, dtype, can_know_scales, options->tile_bytes, error);
    CLQI_TRY(explain(encoder, status, error));
    const bool spans_tiles = clqi_part_of(&whole, CLQI_PART_GLOBAL_SCALE)
                                 ? format->global_scale == 0
                                 : format->grouping == CLQ_GROUPING_TENSOR && !format->given_scales;
    return spans_tiles && encoder->tiles.count > 1 ? make_first_pass(encoder, error) : CLQ_OK;
}

void clqi_encoder_close(clqi_encoder *encoder)
{
    clqi_tiles_close(&encoder->tiles);
}

static clq_status load_scales(const clqi_encoder *encoder, clq_error *error)
{
    const clqi_tiles *tiles = &encoder->tiles;
    const clq_quantized *tile = &tiles->tile;
    const uint64_t count = encoder->scale > 0 ? clqi_tensor_count(&tile->scales) : 0;
    for (uint64_t i = 0; i < count; i++) {
        clqi_store_float(tile->scales.data, tile->scales.dtype, i, encoder->scale);
        if (tile->zero_points.data)
            ((int32_t *)tile->zero_points.data)[i] = encoder->zero_point;
    }
    for (clqi_part part = CLQI_PART_SCALES; part <= CLQI_PART_ZERO_POINTS; part++)
        CLQI_TRY(clqi_tiles_read(tiles, part, encoder->given[part], tiles->memory[part], error));
    return CLQ_OK;
}

clq_status clqi_encoder_run(clqi_encoder *encoder, uint64_t tile, clq_error *error)
{
    clqi_tiles *tiles = &encoder->tiles;
    CLQI_TRY(load_tile(encoder, tile, error));
    CLQI_TRY(load_scales(encoder, error));
    tiles->tile.options.global_scale = encoder->global_scale;
    tiles->tile.options.given_scales |= encoder->scale > 0;
    encoder->input->done += clqi_tensor_count(&tiles->values) * clqi_stored_dtype_bits(encoder->tensor->dtype) / 8;
    return explain(encoder, clq_quantize(encoder->input->context, &tiles->values, NULL, &tiles->tile, error), error);
}

static float multiplier_at(const clq_quantized *tile, uint64_t index)
{
    if (tile->scales.dtype != CLQ_U8)
        return 1 / clqi_load_float(tile->scales.data, tile->scales.dtype, index);
    const uint8_t byte = ((const uint8_t *)tile->scales.data)[index];
    if (!tile->global_scale.data)
        return byte == CLQI_E8M0_NAN ? clqi_f32_from_bits(CLQI_F32_NAN) : ldexpf(1, 127 - byte);
    /* Only padding has a zero scale. */
    return byte ? 1 / (clqi_minifloat_decode(&clqi_e4m3, byte) / *(const float *)tile->global_scale.data) : 0;
}

clq_status clqi_encoder_multipliers(const clqi_encoder *encoder, float **multipliers, clq_error *error)
{
    const uint64_t count = clqi_tensor_count(&encoder->tiles.tile.scales);
    *multipliers = calloc(count + 1, sizeof **multipliers);
    if (!*multipliers)
        return CLQI_OUT_OF_MEMORY(error);
    const fenv_t callers = clqi_float_mode_reset();
    for (uint64_t i = 0; i < count; i++)
        (*multipliers)[i] = multiplier_at(&encoder->tiles.tile, i);
    clqi_float_mode_restore(&callers);
    return CLQ_OK;
}
