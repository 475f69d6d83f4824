/* Opening the input of a cast. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/options.h"
#include "base/tensor.h"
#include "io/json.h"
#include "io/path.h"
#include "jobs/cast/encoder.h"
#include "jobs/cast/stored.h"
#include "ops/context.h"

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
    input->path = path ? path : "the generated input";
    if (!path && options->rank == 0)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a generated input needs --shape");
    if (!path)
        return clqi_tensor_table_add(&input->file.table, name,
                                     clqi_stored_dtype_of(options->dtype ? options->dtype : CLQ_F32), options->rank,
                                     options->shape, error);
    if (clqi_path_is_folder(path))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: it is a folder; cast takes a file, and quantize a model",
                         path);
    const clqi_tensor_hints hints = {name, options->dtype, options->rank, options->shape};
    CLQI_TRY(clqi_tensor_file_open(path, &hints, &input->file, error));
    if (input->file.format != CLQI_FORMAT_RAW && (options->dtype || options->rank))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: it has its own dtype and shape; --dtype and --shape are for headerless files", path);
    if (options->tensors && options->tensors[0])
        return CLQ_OK;
    if (clqi_tensor_table_metadata(&input->file.table, CLQI_CAST_METADATA))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: it is already quantized; dequantize it first", path);
    if (clqi_has_quantized_layers(&input->file.table))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: it has layers that are already quantized, whose scales cast would ruin; use 'clquant "
                         "quantize' or 'clquant dequantize', or choose tensors with --tensor",
                         path);
    return CLQ_OK;
}

clq_status clqi_raw_file_open(const char *folder, const char *name, uint64_t bytes, bool is_required, clqi_file *file,
                              clq_error *error)
{
    clqi_text file_name = {0};
    clqi_text_append(&file_name, "%s.bin", name);
    char *path = clqi_path_join(folder, file_name.chars);
    if (!path)
        return CLQI_OUT_OF_MEMORY(error);
    const clq_status status = is_required || clqi_path_is_file(path) ? clqi_file_open(path, file, error) : CLQ_OK;
    free(path);
    if (file->path && file->size != bytes)
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "%s: it has %" PRIu64 " bytes, and this shape, scheme and layout give %" PRIu64, file->path,
                         file->size, bytes);
    return status;
}

static clq_status open_given(clqi_cast_input *input, clq_error *error)
{
    const char *path = input->options.scales;
    if (!clqi_path_is_folder(path))
        return clqi_tensor_file_open(path, NULL, &input->given, error);
    clq_quantized whole;
    CLQI_TRY(clqi_cast_input_check_single(input, error));
    CLQI_TRY(clqi_cast_describe(input, 0, &input->format, &whole, error));
    for (clqi_part part = CLQI_PART_SCALES; part <= CLQI_PART_ZERO_POINTS; part++)
        if (clqi_part_of(&whole, part))
            CLQI_TRY(clqi_raw_file_open(path, clqi_part_name(part), clq_tensor_bytes(clqi_part_of(&whole, part)), true,
                                        &input->given_raw[part], error));
    return CLQ_OK;
}

clq_status clqi_cast_find_given(const clqi_cast_input *input, size_t index, const clq_quantized *whole, clqi_part part,
                                clqi_place *place, clq_error *error)
{
    *place = (clqi_place){input->given_raw[part].path ? &input->given_raw[part] : NULL, 0};
    if (!input->given.file.path || !clqi_part_of(whole, part))
        return CLQ_OK;
    const clqi_stored_tensor *found = NULL;
    const clq_status status = clqi_cast_find_part(&input->given.table, input->report->table.tensors[index].name, part,
                                                  clqi_part_of(whole, part), &found, error);
    if (status == CLQ_OK)
        *place = (clqi_place){&input->given.file, found->offset};
    else
        clqi_error_prefix(error, "%s", input->options.scales);
    return status;
}

static clq_status plan_row(clqi_cast_input *input, size_t index, clq_error *error)
{
    const clqi_stored_tensor *tensor = clqi_cast_input_tensor(input, index);
    clqi_cast_row *row = &input->report->rows[index];
    input->total += tensor->bytes;
    if (clqi_stored_float_dtype(tensor) == CLQ_DTYPE_DEFAULT)
        return CLQ_OK;
    clq_quantized whole;
    clqi_place place;
    CLQI_TRY(clqi_cast_describe(input, index, &input->format, &whole, error));
    CLQI_TRY(clqi_cast_find_given(input, index, &whole, CLQI_PART_SCALES, &place, error));
    CLQI_TRY(clqi_cast_find_given(input, index, &whole, CLQI_PART_ZERO_POINTS, &place, error));
    if (input->options.zero_point && !clqi_part_of(&whole, CLQI_PART_ZERO_POINTS))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "symmetric %s has no zero point", whole.options.scheme);
    if (tensor->dtype == CLQI_STORED_F64)
        clqi_warn(clqi_context_notifier(input->context), "%s: tensor '%s' is F64, and is rounded to F32 first",
                  input->path, tensor->name);
    row->format = whole.options;
    row->tensor.output_bytes = 0;
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        row->tensor.output_bytes += clqi_part_of(&whole, part) ? clq_tensor_bytes(clqi_part_of(&whole, part)) : 0;
    return CLQ_OK;
}

clq_status clqi_cast_input_open(clq_context *context, const char *path, const char *fallback,
                                const clq_cast_options *options, clqi_cast_input *input, clq_error *error)
{
    *input = (clqi_cast_input){.context = context};
    if (!context)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context is NULL");
    CLQI_TRY(read_options(options, input, error));
    CLQI_TRY(open_tensors(path || input->options.generate ? path : fallback, input, error));
    CLQI_TRY(clqi_cast_report_create(&input->file.table, input->options.tensors, input->path, &input->report, error));
    if (input->options.scales)
        CLQI_TRY(open_given(input, error));
    bool has_floats = false;
    for (size_t i = 0; i < input->report->table.count; i++) {
        CLQI_TRY(plan_row(input, i, error));
        has_floats |= input->report->rows[i].format.scheme != NULL;
    }
    if (!has_floats)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: there is no F32, F16, BF16 or F64 tensor to quantize", input->path);
    return CLQ_OK;
}

void clqi_cast_input_close(clqi_cast_input *input)
{
    clqi_tensor_file_close(&input->file);
    clqi_tensor_file_close(&input->given);
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        clqi_file_close(&input->given_raw[part]);
}

clq_status clqi_cast_input_check_single(const clqi_cast_input *input, clq_error *error)
{
    if (input->report->table.count != 1)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: headerless files hold one tensor, not %zu; choose it with --tensor", input->path,
                         input->report->table.count);
    return CLQ_OK;
}

const clqi_stored_tensor *clqi_cast_input_tensor(const clqi_cast_input *input, size_t index)
{
    return clqi_tensor_table_find(&input->file.table, input->report->table.tensors[index].name);
}

clq_status clqi_cast_describe(const clqi_cast_input *input, size_t index, const clq_quantize_options *format,
                              clq_quantized *whole, clq_error *error)
{
    const clqi_stored_tensor *tensor = clqi_cast_input_tensor(input, index);
    clq_tensor view = clqi_stored_tensor_view(tensor);
    view.dtype = clqi_stored_float_dtype(tensor);
    const clq_status status = clq_quantized_describe(&view, format, whole, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s: tensor '%s'", input->path, tensor->name);
    return status;
}
