/* Adding a batch of activations to a stage's moments. */
#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"
#include "ops/rounding/moments.h"

enum {
    /* Tokens are widened to f32 this many at a time. */
    CHUNK_TOKENS = 1024,
};

/* Host memory moves on by itself, so that a discrete device gets only the part that it needs. */
static clqi_data data_from(const clq_tensor *tensor, int64_t element, int64_t *first)
{
    *first = tensor && tensor->buffer ? element : 0;
    if (!tensor || tensor->buffer)
        return tensor ? clqi_data_of(tensor) : (clqi_data){0};
    return (clqi_data){.host = (char *)tensor->data + (size_t)element * clq_dtype_size(tensor->dtype)};
}

/* One batch on its way in. */
typedef struct intake {
    clq_moments *moments;
    clq_activation_batch batch;
    clqi_matrix inputs, others;
    int64_t first_token, tokens; /* of the present chunk */
    uint32_t not_finite;
} intake;

/* Adds to `sum` the chunk's inputs times (values - less), each with its token's weight, by way of `widened`. */
static clq_status add_product(intake *work, const clq_tensor *values, const clq_tensor *less,
                              const clqi_matrix *widened, const clqi_matrix *sum, clq_error *error)
{
    const clq_tensor *weights = work->batch.token_weights;
    clqi_combination widening = {
        .lines = work->tokens,
        .lanes = sum->lanes,
        .left.stride = sum->lanes,
        .right.stride = sum->lanes,
        .target = clqi_lines_from(widened, 0, 0),
        .left_factor = 1,
        .right_factor = -1,
        .left_dtype = values->dtype,
        .right_dtype = less ? less->dtype : 0,
        .line_factor_dtype = weights ? weights->dtype : 0,
    };
    const clqi_data sources[] = {data_from(values, work->first_token * sum->lanes, &widening.left.first),
                                 data_from(less, work->first_token * sum->lanes, &widening.right.first),
                                 data_from(weights, work->first_token, &widening.first_line_factor),
                                 clqi_matrix_data(widened),
                                 {.host = &work->not_finite}};
    CLQI_TRY(clqi_dispatch(work->moments->context, &clqi_combine_operation, &widening, sources, error));
    const clqi_product product = {
        .rows = sum->lines,
        .columns = sum->lanes,
        .depth = work->tokens,
        .a = clqi_lines_from(&work->inputs, 0, 0),
        .b = widening.target,
        .c = clqi_lines_from(sum, 0, 0),
        .a_is_transposed = true,
        .is_upper = widened == &work->inputs,
    };
    const clqi_data data[] = {clqi_matrix_data(&work->inputs), clqi_matrix_data(widened), clqi_matrix_data(sum)};
    return clqi_dispatch(work->moments->context, &clqi_matmul_operation, &product, data, error);
}

static clq_status add_batch(intake *work, clqi_miss_form form, int64_t tokens, clq_error *error)
{
    clq_moments *moments = work->moments;
    const clq_activation_batch *batch = &work->batch;
    const clq_tensor *outputs = batch->targets ? batch->targets : batch->misses;
    const int64_t chunk = (int64_t)clqi_min((uint64_t)tokens, CHUNK_TOKENS);
    const int64_t widest = (int64_t)clqi_max(batch->original_inputs ? (uint64_t)moments->inputs : 0,
                                             outputs ? (uint64_t)clqi_stacked_rows(moments) : 0);
    CLQI_TRY(clqi_moments_adopt_form(moments, form, error));
    CLQI_TRY(clqi_matrix_create(moments->context, chunk, moments->inputs, &work->inputs, error));
    CLQI_TRY(clqi_matrix_create(moments->context, chunk, widest, &work->others, error));
    for (; work->first_token < tokens && !work->not_finite; work->first_token += chunk) {
        work->tokens = (int64_t)clqi_min((uint64_t)(tokens - work->first_token), CHUNK_TOKENS);
        CLQI_TRY(add_product(work, batch->inputs, NULL, &work->inputs, &moments->hessian, error));
        if (batch->original_inputs)
            CLQI_TRY(
                add_product(work, batch->original_inputs, batch->inputs, &work->others, &moments->input_misses, error));
        if (outputs)
            CLQI_TRY(add_product(work, outputs, NULL, &work->others, &moments->outputs, error));
    }
    const clqi_named_tensor suspects[] = {
        {"the inputs", batch->inputs},   {"the original inputs", batch->original_inputs}, {"the misses", batch->misses},
        {"the targets", batch->targets}, {"the token weights", batch->token_weights},     {0}};
    return work->not_finite ? clqi_moments_blame(moments->context, suspects, error) : CLQ_OK;
}

clq_status clq_moments_add(clq_moments *moments, const clq_activation_batch *given, clq_error *error)
{
    intake work = {.moments = moments};
    const clq_activation_batch *batch = &work.batch;
    CLQI_TRY(clqi_moments_check(moments, error));
    CLQI_TRY(clqi_options_read(given, &work.batch, sizeof work.batch, error));
    CLQI_TRY(clqi_tensor_check_floats(batch->inputs, "the inputs", error));
    const uint64_t last = batch->inputs->rank ? batch->inputs->shape[batch->inputs->rank - 1] : 1;
    const uint64_t tokens = clqi_tensor_count(batch->inputs) / clqi_max(last, 1);
    const clqi_miss_form form = {batch->original_inputs, batch->misses, batch->targets};
    CLQI_TRY(clqi_moments_check_form(moments, form, error));
    CLQI_TRY(clqi_moments_check_tensor(moments, batch->inputs, "the inputs", tokens, moments->inputs, error));
    CLQI_TRY(clqi_moments_check_tensor(moments, batch->original_inputs, "the original inputs", tokens, moments->inputs,
                                       error));
    CLQI_TRY(
        clqi_moments_check_tensor(moments, batch->misses, "the misses", tokens, clqi_stacked_rows(moments), error));
    CLQI_TRY(
        clqi_moments_check_tensor(moments, batch->targets, "the targets", tokens, clqi_stacked_rows(moments), error));
    CLQI_TRY(clqi_moments_check_tensor(moments, batch->token_weights, "the token weights", tokens, 0, error));
    if (tokens == 0)
        return CLQ_OK;
    const clq_status status = add_batch(&work, form, (int64_t)tokens, error);
    clqi_matrix_destroy(&work.inputs);
    clqi_matrix_destroy(&work.others);
    moments->is_spoiled = status != CLQ_OK;
    moments->tokens += tokens;
    return status;
}
