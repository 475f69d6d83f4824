#include "cli/tensor_files.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    WIDEST_NAME = 64,
};

clq_status cli_read_float_dtype(const cli_call *call, const char *option, clq_dtype *dtype, clq_error *error)
{
    size_t index = 0;
    if (cli_given(call, option))
        CLI_TRY(cli_choose("dtype", cli_text(call, option), cli_float_dtype_choice, &index, error));
    *dtype = cli_given(call, option) ? (clq_dtype)(CLQ_F32 + index) : CLQ_DTYPE_DEFAULT;
    return CLQ_OK;
}

static bool parse_shape(const char *text, cli_array *array)
{
    for (errno = 0; array->rank < CLQ_MAX_RANK && *text >= '0' && *text <= '9';) {
        char *end = NULL;
        array->shape[array->rank++] = strtoull(text, &end, 10);
        if (!*end || !strchr("xX,", *end))
            return !*end && errno == 0;
        text = end + 1 + (end[1] == ' ');
    }
    return false;
}

clq_status cli_read_array(const cli_call *call, cli_array *array, clq_error *error)
{
    *array = (cli_array){0};
    const char *shape = cli_text(call, "shape");
    if (shape && !parse_shape(shape, array))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--shape takes up to %d sizes, as in 128x256, not '%s'",
                        CLQ_MAX_RANK, shape);
    return cli_read_float_dtype(call, "dtype", &array->dtype, error);
}

int cli_widen(int width, const char *name)
{
    const int length = (int)strnlen(name, WIDEST_NAME);
    return length > width ? length : width;
}

static CLI_PRINTF(2) void append(cli_label *label, const char *format, ...)
{
    const size_t used = strlen(label->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(label->text + used, sizeof label->text - used, format, arguments);
    va_end(arguments);
}

cli_label cli_format_label(const clq_quantize_options *format)
{
    cli_label label = {0};
    append(&label, "%s", format->scheme);
    if (format->given_scales)
        append(&label, ", given scales");
    else
        append(&label, ", %s rule", clq_scale_rule_name(format->scale_rule));
    if (format->asymmetric)
        append(&label, ", asymmetric");
    if (format->group_size)
        append(&label, ", groups of %" PRIu64, format->group_size);
    if (format->grouping == CLQ_GROUPING_TENSOR)
        append(&label, ", per tensor");
    else if (format->grouping != CLQ_GROUPING_DEFAULT)
        append(&label, ", %s axis %d", format->grouping == CLQ_GROUPING_AXIS ? "per index of" : "blocks along",
               format->axis);
    if (format->layout != CLQ_LAYOUT_ROWS)
        append(&label, ", %s layout", clq_layout_name(format->layout));
    if (format->arithmetic == CLQ_ARITHMETIC_RECIPROCAL)
        append(&label, ", reciprocal arithmetic");
    return label;
}

json_t *cli_json_format(const clq_quantize_options *format)
{
    if (!format)
        return json_null();
    return json_pack("{ss so so so sb}", "scheme", format->scheme, "scale_rule",
                     cli_json_text(clq_scale_rule_name(format->scale_rule)), "layout",
                     cli_json_text(clq_layout_name(format->layout)), "arithmetic",
                     cli_json_text(clq_arithmetic_name(format->arithmetic)), "asymmetric", format->asymmetric);
}

static json_t *tensor_json(const clq_cast_tensor *tensor)
{
    return json_pack("{so ss so so sI sI so sb}", "name", cli_json_text(tensor->name), "dtype", tensor->dtype, "shape",
                     cli_json_shape(tensor->shape, tensor->rank), "format", cli_json_format(tensor->format),
                     "input_bytes", (json_int_t)tensor->input_bytes, "output_bytes", (json_int_t)tensor->output_bytes,
                     "snr_db", cli_json_real(tensor->snr_db), "snr_is_sampled", tensor->snr_is_sampled);
}

json_t *cli_json_totals(const clq_context *context, const char *operation, const char *input, const char *output,
                        const clq_cast_summary *summary)
{
    return json_pack("{so so so so sI sI sI sI so sf}", "input", cli_json_text(input), "output", cli_json_text(output),
                     "device", cli_json_text(clq_context_device(context)->name), "variant",
                     cli_json_text(clq_context_last_variant(context, operation)), "tensor_count",
                     (json_int_t)summary->tensor_count, "converted_count", (json_int_t)summary->converted_count,
                     "input_bytes", (json_int_t)summary->input_bytes, "output_bytes", (json_int_t)summary->output_bytes,
                     "snr_db", cli_json_real(summary->snr_db), "seconds", summary->seconds);
}

json_t *cli_json_cast_report(const clq_context *context, const char *operation, const char *input, const char *output,
                             const clq_cast_report *report)
{
    json_t *tensors = json_array();
    for (size_t i = 0; clq_cast_report_tensor(report, i); i++)
        cli_json_append(&tensors, tensor_json(clq_cast_report_tensor(report, i)));
    json_t *totals = cli_json_totals(context, operation, input, output, clq_cast_report_summary(report));
    if (json_object_set_new(totals, "tensors", tensors) == 0)
        return totals;
    json_decref(totals);
    return NULL;
}
