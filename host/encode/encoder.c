#include "encode/encoder.h"

#include "reference/floats.h"

static clq_status round_to_nearest(const clqi_encoder *self, clq_context *context, clqi_tile tile,
                                   const clq_tensor *values, const clq_quantized *out, clq_error *error)
{
    (void)self, (void)tile;
    return clq_quantize(context, values, NULL, out, error);
}

const clqi_encoder clqi_round_to_nearest = {.encode = round_to_nearest};

float clqi_global_scale(const clqi_format *format, float amax)
{
    const uint32_t kept_bits = format->has_bf16_global_scale ? 0xFFFF0000U : UINT32_MAX;
    return clqi_f32_from_bits(clqi_f32_bits(clq_nvfp4_global_scale(amax)) & kept_bits);
}

/* Under the plain rule, the two extremes alone have the same scale as all the values. */
clq_status clqi_fix_scale(clq_context *context, const float extremes[2], clq_quantized *out, clq_error *error)
{
    const clq_tensor pair = {.dtype = CLQ_F32, .rank = 1, .shape = {2}, .data = (void *)extremes};
    clq_quantized quantized;
    CLQI_TRY(clq_quantized_describe(&pair, &out->options, &quantized, error));
    quantized.codes.data = out->codes.data;
    quantized.scales.data = out->scales.data;
    quantized.zero_points.data = out->zero_points.data;
    out->options.given_scales = true;
    return clq_quantize(context, &pair, NULL, &quantized, error);
}
