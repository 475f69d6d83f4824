#include "encode/feedback.h"

static clq_status round_with_feedback(const clqi_encoder *base, clq_context *context, clqi_tile tile,
                                      const clq_tensor *values, const clq_quantized *out, clq_error *error)
{
    const clqi_feedback_encoder *self = (const clqi_feedback_encoder *)base;
    size_t matrix = 0;
    while (self->stage[matrix] != tile.tensor)
        matrix++;
    return clq_quantize_rounded(context, self->rounding, matrix, tile.first / values->shape[1], values, NULL, out,
                                error);
}

clqi_feedback_encoder clqi_feedback_encoder_of(const clq_rounding *rounding, const size_t *stage)
{
    return (clqi_feedback_encoder){{.encode = round_with_feedback, .needs_whole_rows = true}, rounding, stage};
}
