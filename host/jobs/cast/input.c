#include "jobs/cast/input.h"

#include <math.h>

#include "base/options.h"
#include "base/tensor.h"
#include "io/json.h"
#include "io/path.h"
#include "jobs/sources.h"
#include "reference/floats.h"

static clq_status check_given_scales(const clq_cast_options *options, const clq_scheme_info *scheme, clq_error *error)
{
    if (!(options->scale >= 0) || isinf(options->scale))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the scale must be positive and finite");
    if (options->scales && options->scale > 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "give a file of scales or one scale, not both");
    if (options->zero_point && options->scale == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a zero point needs a scale");
    if ((options->scales || options->scale > 0) && scheme->scale_format != CLQ_SCALE_FLOAT)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s takes no given scales; the integer and FP8 schemes do",
                         scheme->name);
    return CLQ_OK;
}

static clq_status read_options(const clq_cast_options *given, clqi_cast_input *input, clq_error *error)
{
    const clq_cast_options *options = &input->options;
    const clq_scheme_info *scheme = NULL;
    CLQI_TRY(clqi_options_read(given, &input->options, sizeof input->options, error));
    CLQI_TRY(clqi_options_read(options->format, &input->format, sizeof input->format, error));
    CLQI_TRY(clq_scheme_find(input->format.scheme, &scheme, error));
    CLQI_TRY(check_given_scales(options, scheme, error));
    if (options->rank > CLQ_MAX_RANK || (options->rank && !options->shape))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape must have 1 to %d sizes", CLQ_MAX_RANK);
    if (options->dtype != CLQ_DTYPE_DEFAULT && !clqi_dtype_is_float(options->dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the input's dtype must be f32, f16 or bf16");
    input->format.allow_not_finite = scheme->scale_format == CLQ_SCALE_E8M0;
    input->format.given_scales = options->scales || options->scale > 0;

    /* Options that no tensor could take are refused here, so that the message blames none. */
    const clq_tensor any = {.dtype = CLQ_F32, .rank = 2, .shape = {1, 1}};
    clq_quantized described;
    if (input->format.grouping == CLQ_GROUPING_AXIS || input->format.grouping == CLQ_GROUPING_BLOCK_AXIS)
        return CLQ_OK;
    return clq_quantized_describe(&any, &input->format, &described, error);
}

static clq_status open_tensors(const char *path, clqi_cast_input *input, clq_error *error)
{
    const clq_cast_options *options = &input->options;
    const char *name = options->tensors && options->tensors[0] ? options->tensors[0] : "input";
    if (!path == !options->generate)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "give either an input file or a pattern to generate");
    if (!clqi_is_utf8(name))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the name '%s' is not UTF-8", name);
    if (!path && options->rank == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a generated input needs --shape");
    if (path && clqi_path_is_folder(path))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: it is a folder; cast takes a file, and quantize a model",
                         path);
    const clqi_tensor_hints hints = {name, options->dtype || path ? options->dtype : CLQ_F32, options->rank,
                                     options->shape};
    CLQI_TRY(clqi_file_job_open(&input->job, path, &hints, error));
    const clqi_tensor_file *file = &input->job.source->file;
    if (path && file->format != CLQI_FORMAT_RAW && (options->dtype || options->rank))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: it has its own dtype and shape; --dtype and --shape are for headerless files", path);
    if (options->tensors && options->tensors[0])
        return CLQ_OK;
    if (clqi_tensor_table_metadata(&file->table, CLQI_CAST_METADATA))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: it is already quantized; dequantize it first", path);
    if (clqi_has_quantized_layers(&file->table))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: it has layers that are already quantized, whose scales cast would ruin; use 'clquant "
                         "quantize' or 'clquant dequantize', or choose tensors with --tensor",
                         path);
    return CLQ_OK;
}

/* Where the caller's scales or zero points for a tensor start. `file` is NULL if they are not in a file. */
static clq_status find_given(const clqi_cast_input *input, size_t tensor, clqi_part part, const clqi_file **file,
                             uint64_t *start, clq_error *error)
{
    *file = input->given_raw[part].path ? &input->given_raw[part] : NULL;
    *start = 0;
    const clq_quantized whole = clqi_describe_whole(&input->job.plan, tensor);
    if (!input->given.file.path || !clqi_part_of(&whole, part))
        return CLQ_OK;
    const clqi_stored_tensor *found = NULL;
    const clq_status status =
        clqi_cast_find_part(&input->given.table, input->job.plan.model->table.tensors[tensor].name, part,
                            clqi_part_of(&whole, part), &found, error);
    if (status != CLQ_OK) {
        clqi_error_prefix(error, "%s", input->options.scales);
        return status;
    }
    *file = &input->given.file;
    *start = found->offset;
    return CLQ_OK;
}

static clq_status encode_with_given_scales(const clqi_encoder *self, clq_context *context, clqi_tile tile,
                                           const clq_tensor *values, const clq_quantized *out, clq_error *error)
{
    const clqi_cast_input *input = (const clqi_cast_input *)self;
    const clqi_plan *plan = &input->job.plan;
    const uint64_t count = input->options.scale > 0 ? clqi_tensor_count(&out->scales) : 0;
    for (uint64_t i = 0; i < count; i++) {
        clqi_store_float(out->scales.data, out->scales.dtype, i, input->options.scale);
        if (out->zero_points.data)
            ((int32_t *)out->zero_points.data)[i] = input->options.zero_point;
    }
    for (clqi_part part = CLQI_PART_SCALES; part <= CLQI_PART_ZERO_POINTS; part++) {
        const clqi_file *file = NULL;
        uint64_t start = 0;
        CLQI_TRY(find_given(input, tile.tensor, part, &file, &start, error));
        if (!file)
            continue;
        const clqi_strips strips = clqi_locate_part(&plan->model->table.tensors[tile.tensor],
                                                    &plan->choices[tile.tensor].format->options, tile.first, out, part);
        CLQI_TRY(clqi_read_strips(file, start, strips, clqi_part_of(out, part)->data, error));
    }
    return clq_quantize(context, values, NULL, out, error);
}

static clq_status open_given(clqi_cast_input *input, clq_error *error)
{
    const char *path = input->options.scales;
    const clqi_plan *plan = &input->job.plan;
    const bool is_raw = clqi_path_is_folder(path);
    CLQI_TRY(is_raw ? clqi_cast_input_check_single(input, error)
                    : clqi_tensor_file_open(path, NULL, &input->given, error));
    for (size_t i = 0; i < plan->model->table.count; i++) {
        for (clqi_part part = CLQI_PART_SCALES; part <= CLQI_PART_ZERO_POINTS && plan->choices[i].format; part++) {
            const clq_quantized whole = clqi_describe_whole(plan, i);
            const clqi_file *file = NULL;
            uint64_t start = 0;
            if (is_raw && clqi_part_of(&whole, part))
                CLQI_TRY(clqi_raw_file_open(path, part, clqi_part_bytes(&whole, part), true, &input->given_raw[part],
                                            error));
            CLQI_TRY(find_given(input, i, part, &file, &start, error));
        }
    }
    return CLQ_OK;
}

/* Each tensor has a format of its own, since a negative axis depends on its rank. */
static clq_status plan_tensor(clqi_cast_input *input, size_t index, clq_error *error)
{
    clqi_plan *plan = &input->job.plan;
    const clqi_stored_tensor *tensor = &plan->model->table.tensors[index];
    clq_tensor view = clqi_stored_tensor_view(tensor);
    view.dtype = plan->model->infos[index].dtype;
    clq_quantized whole;
    const clq_status status = clq_quantized_describe(&view, &input->format, &whole, error);
    if (status != CLQ_OK) {
        clqi_error_prefix(error, "%s: tensor '%s'", plan->model->path, tensor->name);
        return status;
    }
    if (input->options.zero_point && !whole.zero_points.dtype)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "symmetric %s has no zero point", whole.options.scheme);
    if (tensor->dtype == CLQI_STORED_F64)
        clqi_warn(&input->job.runner.notifier, "%s: tensor '%s' is F64, and is rounded to F32 first", plan->model->path,
                  tensor->name);
    plan->formats[index] = (clqi_format){.options = whole.options, .tensor_count = 1};
    plan->choices[index].format = &plan->formats[index];
    if (input->options.generate)
        CLQI_TRY(clqi_generator_open(input->options.generate, input->options.seed, view.dtype, &whole,
                                     &input->job.source->generator, error));
    return clq_scheme_find(whole.options.scheme, &plan->formats[index].scheme, error);
}

clq_status clqi_cast_input_open(clqi_cast_input *input, const char *path, const char *fallback,
                                const clq_cast_options *options, clq_error *error)
{
    if (!input->job.runner.context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context is NULL");
    CLQI_TRY(read_options(options, input, error));
    input->encoder.encode = input->format.given_scales ? encode_with_given_scales : clqi_round_to_nearest.encode;
    input->job.runner.tile_bytes = input->options.tile_bytes;
    CLQI_TRY(open_tensors(path || input->options.generate ? path : fallback, input, error));
    CLQI_TRY(clqi_file_source_select(input->job.source, input->options.tensors, false, error));
    const clqi_model *model = &input->job.source->base.model;
    CLQI_TRY(clqi_plan_start(&input->job.plan, model, model->table.count, error));
    bool has_floats = false;
    for (size_t i = 0; i < model->table.count; i++) {
        CLQI_TRY(model->infos[i].dtype ? plan_tensor(input, i, error) : CLQ_OK);
        has_floats |= model->infos[i].dtype != CLQ_DTYPE_DEFAULT;
    }
    if (!has_floats)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: there is no F32, F16, BF16 or F64 tensor to quantize", model->path);
    return input->options.scales ? open_given(input, error) : CLQ_OK;
}

void clqi_cast_input_close(clqi_cast_input *input)
{
    clqi_file_job_close(&input->job);
    clqi_tensor_file_close(&input->given);
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        clqi_file_close(&input->given_raw[part]);
}

clq_status clqi_cast_input_check_single(const clqi_cast_input *input, clq_error *error)
{
    const clqi_model *model = input->job.plan.model;
    if (model->table.count != 1)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: headerless files hold one tensor, not %zu; choose it with --tensor", model->path,
                         model->table.count);
    return CLQ_OK;
}
