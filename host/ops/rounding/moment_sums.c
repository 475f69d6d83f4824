/* Adding finished sums to a stage's moments: the caller's, or another stage's. */
#include <math.h>

#include "base/options.h"
#include "ops/rounding/moments.h"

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
    CLQI_TRY(clqi_moments_adopt_form(moments, form, error));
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
    const clqi_named_tensor suspects[] = {{"the Hessian", sums->hessian},
                                          {"the input misses", sums->input_misses},
                                          {"the misses", sums->misses},
                                          {"the targets", sums->targets},
                                          {0}};
    return is_finite ? CLQ_OK : clqi_moments_blame(moments->context, suspects, error);
}

clq_status clq_moments_add_sums(clq_moments *moments, const clq_moment_sums *given, clq_error *error)
{
    clq_moment_sums sums;
    CLQI_TRY(clqi_moments_check(moments, error));
    CLQI_TRY(clqi_options_read(given, &sums, sizeof sums, error));
    if (!sums.hessian)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the sums have no Hessian");
    const clqi_miss_form form = {sums.input_misses, sums.misses, sums.targets};
    const int64_t inputs = moments->inputs;
    CLQI_TRY(clqi_moments_check_form(moments, form, error));
    CLQI_TRY(clqi_moments_check_tensor(moments, sums.hessian, "the Hessian", (uint64_t)inputs, inputs, error));
    CLQI_TRY(
        clqi_moments_check_tensor(moments, sums.input_misses, "the input misses", (uint64_t)inputs, inputs, error));
    CLQI_TRY(clqi_moments_check_tensor(moments, sums.misses, "the misses", (uint64_t)clqi_stacked_rows(moments), inputs,
                                       error));
    CLQI_TRY(clqi_moments_check_tensor(moments, sums.targets, "the targets", (uint64_t)clqi_stacked_rows(moments),
                                       inputs, error));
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
        CLQI_TRY(clqi_moments_ensure(moments, &moments->input_misses, moments->inputs, error));
        CLQI_TRY(add_gathered(context, mirror, clqi_matrix_data(hessian), weight, &moments->input_misses, NULL, error));
    }
    return is_finite ? CLQ_OK : clqi_moments_blame(context, &(clqi_named_tensor){0}, error);
}

clq_status clq_moments_blend(clq_moments *moments, const clq_moments *other, float weight, clq_error *error)
{
    CLQI_TRY(clqi_moments_check(moments, error));
    CLQI_TRY(clqi_moments_check(other, error));
    if (other == moments || other->context != moments->context || other->inputs != moments->inputs)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "a blend takes two moments with the same context and the same number of inputs");
    if (!isfinite(weight) || weight < 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the weight of a blend is %g; it must be finite and not negative",
                         weight);
    const clq_status status = blend(moments, &other->hessian, weight, error);
    moments->is_spoiled = status != CLQ_OK;
    moments->has_form = true;
    return status;
}
