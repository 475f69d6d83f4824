#include "ops/rounding/moments.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"

enum {
    MOST_INPUTS = 1 << 20,
    MOST_ROWS = 1 << 30,
};

static clq_status lay_out(clq_moments *moments, const clq_moments_options *options, clq_error *error)
{
    moments->first_rows = calloc(options->matrix_count + 1, sizeof *moments->first_rows);
    if (!moments->first_rows)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < options->matrix_count; i++) {
        const uint64_t end = clqi_add((uint64_t)moments->first_rows[i], options->matrix_rows[i]);
        if (end > MOST_ROWS)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a stage's matrices can have at most %d rows in all",
                             MOST_ROWS);
        moments->first_rows[i + 1] = (int64_t)end;
    }
    return clqi_matrix_create_zeros(moments->context, moments->inputs, moments->inputs, &moments->hessian, error);
}

clq_status clq_moments_create(clq_context *context, const clq_moments_options *given, clq_moments **created,
                              clq_error *error)
{
    if (!context || !created)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "clq_moments_create() needs a context and a place for the moments");
    clq_moments_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    if (options.inputs == 0 || options.inputs > MOST_INPUTS)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a stage has from 1 to %d inputs, not %" PRIu64, MOST_INPUTS,
                         options.inputs);
    if (options.matrix_count > MOST_ROWS || (options.matrix_count && !options.matrix_rows))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "matrix_rows must list the rows of %zu matrices",
                         options.matrix_count);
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
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the moments are NULL");
    return moments->is_spoiled
               ? CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "these moments are incomplete, since an earlier call failed")
               : CLQ_OK;
}

clq_status clqi_moments_check_tensor(const clq_moments *moments, const clq_tensor *tensor, const char *role,
                                     uint64_t lines, int64_t lanes, clq_error *error)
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
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s must be %s, not %s", role, needed.chars, shape.chars);
}

clq_status clqi_moments_check_form(const clq_moments *moments, clqi_miss_form form, clq_error *error)
{
    if (form.has_targets && (form.has_misses || form.has_original_inputs))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "targets say what the whole miss is, so they cannot come with misses or original inputs");
    if ((form.has_targets || form.has_misses) && clqi_stacked_rows(moments) == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "misses and targets need moments that were made with matrix_rows");
    if (moments->has_form &&
        (form.has_original_inputs != moments->form.has_original_inputs || form.has_misses != moments->form.has_misses ||
         form.has_targets != moments->form.has_targets))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "every batch must have the first one's choice of original inputs, misses and targets");
    return CLQ_OK;
}

clq_status clqi_moments_ensure(clq_moments *moments, clqi_matrix *sum, int64_t lanes, clq_error *error)
{
    return sum->buffer ? CLQ_OK : clqi_matrix_create_zeros(moments->context, moments->inputs, lanes, sum, error);
}

clq_status clqi_moments_adopt_form(clq_moments *moments, clqi_miss_form form, clq_error *error)
{
    moments->has_form = true;
    moments->form = form;
    if (form.has_original_inputs)
        CLQI_TRY(clqi_moments_ensure(moments, &moments->input_misses, moments->inputs, error));
    return form.has_misses || form.has_targets
               ? clqi_moments_ensure(moments, &moments->outputs, clqi_stacked_rows(moments), error)
               : CLQ_OK;
}

clq_status clqi_moments_blame(clq_context *context, const clqi_named_tensor *suspects, clq_error *error)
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

uint64_t clq_moments_tokens(const clq_moments *moments)
{
    return moments ? moments->tokens : 0;
}

clq_status clq_moments_importances(const clq_moments *moments, float *importances, clq_error *error)
{
    CLQI_TRY(clqi_moments_check(moments, error));
    if (!importances)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "there is nowhere to put the importances");
    CLQI_TRY(clqi_matrix_diagonal(moments->context, &moments->hessian, importances, error));
    for (int64_t i = 0; i < moments->inputs; i++)
        if (!isfinite(importances[i]))
            return CLQI_FAIL(error, CLQ_NOT_FINITE,
                             "input %" PRId64 " is so large that its sum of squares overflows f32", i);
    return CLQ_OK;
}
