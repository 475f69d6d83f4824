/* Summing a stage's moments. */
#include "ops/rounding/moments.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"

#define REFUSE(...) CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, __VA_ARGS__)

enum {
    MOST_INPUTS = 1 << 20,
    MOST_ROWS = 1 << 30,
    /* Tokens are widened to f32 this many at a time. */
    CHUNK_TOKENS = 1024,
};

static clq_status lay_out(clq_moments *moments, const clq_moments_options *options, clq_error *error)
{
    moments->first_rows = calloc(options->matrix_count + 1, sizeof *moments->first_rows);
    if (!moments->first_rows)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < options->matrix_count; i++) {
        const uint64_t end = clqi_add((uint64_t)moments->first_rows[i], options->matrix_rows[i]);
        if (end > MOST_ROWS)
            return REFUSE("a stage's matrices can have at most %d rows in all", MOST_ROWS);
        moments->first_rows[i + 1] = (int64_t)end;
    }
    return clqi_matrix_create_zeros(moments->context, moments->inputs, moments->inputs, &moments->hessian, error);
}

clq_status clq_moments_create(clq_context *context, const clq_moments_options *given, clq_moments **created,
                              clq_error *error)
{
    if (!context || !created)
        return REFUSE("clq_moments_create() needs a context and a place for the moments");
    clq_moments_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    if (options.inputs == 0 || options.inputs > MOST_INPUTS)
        return REFUSE("a stage has from 1 to %d inputs, not %" PRIu64, MOST_INPUTS, options.inputs);
    if (options.matrix_count > MOST_ROWS || (options.matrix_count && !options.matrix_rows))
        return REFUSE("matrix_rows must list the rows of %zu matrices", options.matrix_count);
    clq_moments *moments = malloc(sizeof *moments);
    if (!moments)
        return CLQI_OUT_OF_MEMORY(error);
    *moments = (clq_moments){context, (int64_t)options.inputs, .matrix_count = options.matrix_count};
    const clq_status status = lay_out(moments, &options, error);
    if (status == CLQ_OK)
        *created = moments;
    else
        clq_moments_destroy(moments);
    return status;
}

void clq_moments_destroy(clq_moments *moments)
{
    if (!moments)
        return;
    clqi_matrix_destroy(&moments->hessian);
    clqi_matrix_destroy(&moments->input_misses);
    clqi_matrix_destroy(&moments->outputs);
    free(moments->first_rows);
    free(moments);
}

clq_status clqi_moments_check(const clq_moments *moments, clq_error *error)
{
    if (!moments)
        return REFUSE("the moments are NULL");
    return moments->is_spoiled ? REFUSE("these moments are incomplete, since an earlier call failed") : CLQ_OK;
}

static int64_t stacked_rows(const clq_moments *moments)
{
    return moments->first_rows[moments->matrix_count];
}

/* An absent tensor passes. With `lanes` 0, any shape of `lines` values does. */
static clq_status check_tensor(const clq_moments *moments, const clq_tensor *tensor, const char *role, uint64_t lines,
                               int64_t lanes, clq_error *error)
{
    if (!tensor)
        return CLQ_OK;
    CLQI_TRY(clqi_tensor_check_floats(tensor, role, error));
    if (tensor->buffer)
        CLQI_TRY(clqi_buffer_check(moments->context, tensor->buffer, role, clq_tensor_bytes(tensor), error));
    const bool has_lanes = !lanes || (tensor->rank && tensor->shape[tensor->rank - 1] == (uint64_t)lanes);
    if (has_lanes && clqi_tensor_count(tensor) == clqi_multiply(lines, lanes ? (uint64_t)lanes : 1))
        return CLQ_OK;
    clqi_text shape = {0}, needed = {0};
    clqi_text_append_list(&shape, tensor->shape, tensor->rank);
    clqi_text_append_list(&needed, (uint64_t[]){lines, (uint64_t)lanes}, lanes ? 2 : 1);
    return REFUSE("%s must be %s, not %s", role, needed.chars, shape.chars);
}

static clq_status check_form(const clq_moments *moments, clqi_miss_form form, clq_error *error)
{
    if (form.has_targets && (form.has_misses || form.has_original_inputs))
        return REFUSE("targets say what the whole miss is, so they cannot come with misses or original inputs");
    if ((form.has_targets || form.has_misses) && stacked_rows(moments) == 0)
        return REFUSE("misses and targets need moments that were made with matrix_rows");
    if (moments->has_form &&
        (form.has_original_inputs != moments->form.has_original_inputs || form.has_misses != moments->form.has_misses ||
         form.has_targets != moments->form.has_targets))
        return REFUSE("every batch must have the first one's choice of original inputs, misses and targets");
    return CLQ_OK;
}

static clq_status ensure(clq_moments *moments, clqi_matrix *sum, int64_t lanes, clq_error *error)
{
    return sum->buffer ? CLQ_OK : clqi_matrix_create_zeros(moments->context, moments->inputs, lanes, sum, error);
}

static clq_status adopt_form(clq_moments *moments, clqi_miss_form form, clq_error *error)
{
    moments->has_form = true;
    moments->form = form;
    if (form.has_original_inputs)
        CLQI_TRY(ensure(moments, &moments->input_misses, moments->inputs, error));
    return form.has_misses || form.has_targets ? ensure(moments, &moments->outputs, stacked_rows(moments), error)
                                               : CLQ_OK;
}

typedef struct named_tensor {
    const char *role;
    const clq_tensor *tensor;
} named_tensor;

/* Says which of the caller's values made a result not finite. The list ends with a NULL role. */
static clq_status blame(clq_context *context, const named_tensor *suspects, clq_error *error)
{
    for (; suspects->role; suspects++) {
        float least, greatest;
        const clq_status status =
            suspects->tensor ? clq_tensor_extremes(context, suspects->tensor, &least, &greatest, error) : CLQ_OK;
        if (status != CLQ_OK) {
            clqi_error_prefix(error, "%s", suspects->role);
            return status;
        }
    }
    return CLQI_FAIL(error, CLQ_NOT_FINITE, "the activations are so large that their moments overflow f32");
}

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
                                             outputs ? (uint64_t)stacked_rows(moments) : 0);
    CLQI_TRY(adopt_form(moments, form, error));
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
    const named_tensor suspects[] = {
        {"the inputs", batch->inputs},   {"the original inputs", batch->original_inputs}, {"the misses", batch->misses},
        {"the targets", batch->targets}, {"the token weights", batch->token_weights},     {0}};
    return work->not_finite ? blame(moments->context, suspects, error) : CLQ_OK;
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
    CLQI_TRY(check_form(moments, form, error));
    CLQI_TRY(check_tensor(moments, batch->inputs, "the inputs", tokens, moments->inputs, error));
    CLQI_TRY(check_tensor(moments, batch->original_inputs, "the original inputs", tokens, moments->inputs, error));
    CLQI_TRY(check_tensor(moments, batch->misses, "the misses", tokens, stacked_rows(moments), error));
    CLQI_TRY(check_tensor(moments, batch->targets, "the targets", tokens, stacked_rows(moments), error));
    CLQI_TRY(check_tensor(moments, batch->token_weights, "the token weights", tokens, 0, error));
    if (tokens == 0)
        return CLQ_OK;
    const clq_status status = add_batch(&work, form, (int64_t)tokens, error);
    clqi_matrix_destroy(&work.inputs);
    clqi_matrix_destroy(&work.others);
    moments->is_spoiled = status != CLQ_OK;
    moments->tokens += tokens;
    return status;
}

/* Adds `weight` times a matrix that has to be gathered first. */
static clq_status add_gathered(clq_context *context, clqi_gathering gathering, clqi_data source, float weight,
                               const clqi_matrix *sum, bool *is_finite, clq_error *error)
{
    clqi_matrix gathered;
    gathering.source_lanes = sum->lanes;
    clq_status status = clqi_matrix_create(context, sum->lines, sum->lanes, &gathered, error);
    if (status == CLQ_OK)
        status = clqi_matrix_gather(context, gathering, source, NULL, &gathered, error);
    if (status == CLQ_OK)
        status = clqi_matrix_combine(context, sum, weight, &gathered, NULL, sum, is_finite, error);
    clqi_matrix_destroy(&gathered);
    return status;
}

static clq_status add_transposed(clq_moments *moments, const clq_tensor *given, const clqi_matrix *sum, bool *is_finite,
                                 clq_error *error)
{
    if (!given)
        return CLQ_OK;
    const clqi_gathering gathering = {.source = {0, moments->inputs}, .dtype = given->dtype, .transposes = true};
    return add_gathered(moments->context, gathering, clqi_data_of(given), 1, sum, is_finite, error);
}

static clq_status add_sums(clq_moments *moments, const clq_moment_sums *sums, clqi_miss_form form, clq_error *error)
{
    CLQI_TRY(adopt_form(moments, form, error));
    const clqi_lines whole = clqi_lines_from(&moments->hessian, 0, 0);
    const clqi_combination sum = {
        moments->inputs,
        moments->inputs,
        whole,
        {0, moments->inputs},
        whole,
        .left_factor = 1,
        .right_factor = 1,
        .left_dtype = CLQ_F32,
        .right_dtype = sums->hessian->dtype,
    };
    uint32_t not_finite = 0;
    const clqi_data hessian = clqi_matrix_data(&moments->hessian);
    const clqi_data data[] = {hessian, clqi_data_of(sums->hessian), {0}, hessian, {.host = &not_finite}};
    CLQI_TRY(clqi_dispatch(moments->context, &clqi_combine_operation, &sum, data, error));
    bool is_finite = !not_finite;
    CLQI_TRY(add_transposed(moments, sums->input_misses, &moments->input_misses, &is_finite, error));
    CLQI_TRY(
        add_transposed(moments, sums->targets ? sums->targets : sums->misses, &moments->outputs, &is_finite, error));
    const named_tensor suspects[] = {{"the Hessian", sums->hessian},
                                     {"the input misses", sums->input_misses},
                                     {"the misses", sums->misses},
                                     {"the targets", sums->targets},
                                     {0}};
    return is_finite ? CLQ_OK : blame(moments->context, suspects, error);
}

clq_status clq_moments_add_sums(clq_moments *moments, const clq_moment_sums *given, clq_error *error)
{
    clq_moment_sums sums;
    CLQI_TRY(clqi_moments_check(moments, error));
    CLQI_TRY(clqi_options_read(given, &sums, sizeof sums, error));
    if (!sums.hessian)
        return REFUSE("the sums have no Hessian");
    const clqi_miss_form form = {sums.input_misses, sums.misses, sums.targets};
    const int64_t inputs = moments->inputs;
    CLQI_TRY(check_form(moments, form, error));
    CLQI_TRY(check_tensor(moments, sums.hessian, "the Hessian", (uint64_t)inputs, inputs, error));
    CLQI_TRY(check_tensor(moments, sums.input_misses, "the input misses", (uint64_t)inputs, inputs, error));
    CLQI_TRY(check_tensor(moments, sums.misses, "the misses", (uint64_t)stacked_rows(moments), inputs, error));
    CLQI_TRY(check_tensor(moments, sums.targets, "the targets", (uint64_t)stacked_rows(moments), inputs, error));
    const clq_status status = add_sums(moments, &sums, form, error);
    moments->is_spoiled = status != CLQ_OK;
    moments->tokens += sums.tokens;
    return status;
}

/* A miss that comes from targets has the whole Hessian taken off it, so the blended share is given back. */
static clq_status blend(clq_moments *moments, const clqi_matrix *hessian, float weight, clq_error *error)
{
    clq_context *context = moments->context;
    bool is_finite = true;
    CLQI_TRY(
        clqi_matrix_combine(context, &moments->hessian, weight, hessian, NULL, &moments->hessian, &is_finite, error));
    if (moments->form.has_targets) {
        const clqi_gathering mirror = {
            .source = clqi_lines_from(hessian, 0, 0), .dtype = CLQ_F32, .is_symmetric = true};
        CLQI_TRY(ensure(moments, &moments->input_misses, moments->inputs, error));
        CLQI_TRY(add_gathered(context, mirror, clqi_matrix_data(hessian), weight, &moments->input_misses, NULL, error));
    }
    return is_finite ? CLQ_OK : blame(context, &(named_tensor){0}, error);
}

clq_status clq_moments_blend(clq_moments *moments, const clq_moments *other, float weight, clq_error *error)
{
    CLQI_TRY(clqi_moments_check(moments, error));
    CLQI_TRY(clqi_moments_check(other, error));
    if (other == moments || other->context != moments->context || other->inputs != moments->inputs)
        return REFUSE("a blend takes two moments with the same context and the same number of inputs");
    if (!isfinite(weight) || weight < 0)
        return REFUSE("the weight of a blend is %g; it must be finite and not negative", weight);
    const clq_status status = blend(moments, &other->hessian, weight, error);
    moments->is_spoiled = status != CLQ_OK;
    moments->has_form = true;
    return status;
}

uint64_t clq_moments_tokens(const clq_moments *moments)
{
    return moments ? moments->tokens : 0;
}

clq_status clq_moments_importances(const clq_moments *moments, float *importances, clq_error *error)
{
    CLQI_TRY(clqi_moments_check(moments, error));
    if (!importances)
        return REFUSE("there is nowhere to put the importances");
    CLQI_TRY(clqi_matrix_diagonal(moments->context, &moments->hessian, importances, error));
    for (int64_t i = 0; i < moments->inputs; i++)
        if (!isfinite(importances[i]))
            return CLQI_FAIL(error, CLQ_NOT_FINITE,
                             "input %" PRId64 " is so large that its sum of squares overflows f32", i);
    return CLQ_OK;
}
