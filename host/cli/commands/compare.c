#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "cli/tensor_files.h"

static const cli_option options[] = {
    {"tensor", 't', CLI_TEXT, "NAME", "compare only this tensor; for a file without names, name it", .repeats = true},
    {"dtype", 0, CLI_TEXT, "DTYPE", "of a headerless file", .choice = cli_float_dtype_choice},
    {"shape", 0, CLI_TEXT, "RxC", .help = "of a headerless file; by default the other side's"},
    {"exact", .help = "exit with 1 unless every tensor is equal"},
    {"min-snr", 0, CLI_REAL, "DB",
     .help = "exit with 1 unless every tensor is on both sides, with at least this ratio"},
    CLI_ALL_OPTION,
    {0},
};

static const char *const comparison_names[] = {
    [CLQ_COMPARISON_EQUAL] = "equal",
    [CLQ_COMPARISON_VALUES_DIFFER] = "values_differ",
    [CLQ_COMPARISON_SHAPES_DIFFER] = "shapes_differ",
    [CLQ_COMPARISON_DTYPES_DIFFER] = "dtypes_differ",
    [CLQ_COMPARISON_ONLY_IN_FIRST] = "only_in_first",
    [CLQ_COMPARISON_ONLY_IN_SECOND] = "only_in_second",
};

static json_t *side_json(const clq_compare_tensor *tensor, int side)
{
    if (!tensor->formats[side])
        return json_null();
    return json_pack("{ss so}", "format", tensor->formats[side], "shape",
                     cli_json_shape(tensor->shapes[side], tensor->ranks[side]));
}

static json_t *tensor_json(const clq_compare_tensor *tensor)
{
    json_t *difference =
        tensor->first_position
            ? json_pack("{so s[oo]}", "position", cli_json_shape(tensor->first_position, tensor->ranks[0]), "values",
                        cli_json_real(tensor->first_values[0]), cli_json_real(tensor->first_values[1]))
            : json_null();
    return json_pack("{so ss so so sI sI so so so so}", "name", cli_json_text(tensor->name), "comparison",
                     comparison_names[tensor->comparison], "first", side_json(tensor, 0), "second",
                     side_json(tensor, 1), "count", (json_int_t)tensor->count, "differing",
                     (json_int_t)tensor->differing, "snr_db", cli_json_real(tensor->snr_db), "rms_error",
                     cli_json_real(tensor->rms_error), "max_error", cli_json_real(tensor->max_error),
                     "first_difference", difference);
}

static json_t *report_json(const clq_compare_report *report)
{
    const clq_compare_summary *summary = clq_compare_report_summary(report);
    json_t *tensors = json_array();
    for (size_t i = 0; i < summary->tensor_count; i++)
        cli_json_append(&tensors, tensor_json(clq_compare_report_tensor(report, i)));
    return json_pack("{sb sI sI sI so so}", "equal", summary->equal_count == summary->tensor_count, "tensor_count",
                     (json_int_t)summary->tensor_count, "equal_count", (json_int_t)summary->equal_count,
                     "differing_count", (json_int_t)summary->differing_count, "snr_db", cli_json_real(summary->snr_db),
                     "tensors", tensors);
}

static void print_tensor(const cli_call *call, const clq_compare_tensor *tensor, int width)
{
    cli_print("%-*s  ", width, tensor->name);
    if (tensor->comparison == CLQ_COMPARISON_VALUES_DIFFER)
        cli_print("%10s  %10.3g  %8.3g%%  %s: %.9g and %.9g\n", cli_decibels(tensor->snr_db).text, tensor->max_error,
                  100 * (double)tensor->differing / (double)tensor->count,
                  cli_shape(tensor->first_position, tensor->ranks[0]).text, tensor->first_values[0],
                  tensor->first_values[1]);
    else if (tensor->comparison == CLQ_COMPARISON_SHAPES_DIFFER)
        cli_print("the shapes differ: %s and %s\n", cli_shape(tensor->shapes[0], tensor->ranks[0]).text,
                  cli_shape(tensor->shapes[1], tensor->ranks[1]).text);
    else if (tensor->comparison == CLQ_COMPARISON_DTYPES_DIFFER)
        cli_print("the dtypes cannot be compared: %s and %s\n", tensor->formats[0], tensor->formats[1]);
    else if (tensor->comparison == CLQ_COMPARISON_EQUAL)
        cli_print("%10s\n", "equal");
    else
        cli_print("only in %s\n", cli_operands(call).items[tensor->comparison == CLQ_COMPARISON_ONLY_IN_SECOND]);
}

static void print_report(const cli_call *call, const clq_compare_report *report)
{
    const clq_compare_summary *summary = clq_compare_report_summary(report);
    const size_t unequal = summary->tensor_count - summary->equal_count;
    const size_t shown = cli_given(call, "all")        ? summary->tensor_count
                         : unequal < CLI_SHOWN_TENSORS ? unequal
                                                       : CLI_SHOWN_TENSORS;
    int width = (int)strlen("tensor");
    for (size_t i = 0; i < shown; i++)
        width = cli_widen(width, clq_compare_report_tensor(report, i)->name);
    if (shown)
        cli_print("%-*s  %10s  %10s  %9s  %s\n", width, "tensor", "SNR", "max error", "differing", "first difference");
    for (size_t i = 0; i < shown; i++)
        print_tensor(call, clq_compare_report_tensor(report, i), width);
    if (shown < unequal)
        cli_print("... and %zu more; --all lists them\n", unequal - shown);
    cli_print(shown ? "\nTensors: %zu equal" : "Tensors: %zu equal", summary->equal_count);
    if (summary->differing_count)
        cli_print(", %zu different", summary->differing_count);
    if (summary->differing_count && isfinite(summary->snr_db))
        cli_print(" (%s)", cli_decibels(summary->snr_db).text);
    if (unequal > summary->differing_count)
        cli_print(", %zu not comparable", unequal - summary->differing_count);
    cli_print(".\n");
}

/* The worst tensor comes first. */
static clq_status judge(const cli_call *call, const clq_compare_tensor *worst, clq_error *error)
{
    if (!worst || worst->comparison == CLQ_COMPARISON_EQUAL)
        return CLQ_OK;
    if (cli_given(call, "exact"))
        return CLI_FAIL(error, CLQ_MISMATCH, "the two sides differ, most in tensor '%s'", worst->name);
    if (cli_given(call, "min-snr") && !(worst->snr_db >= cli_real(call, "min-snr", 0)))
        return CLI_FAIL(error, CLQ_MISMATCH, "tensor '%s' does not reach %s dB", worst->name,
                        cli_text(call, "min-snr"));
    return CLQ_OK;
}

static clq_status run(cli_call *call, clq_error *error)
{
    cli_array array;
    clq_context *context = NULL;
    clq_compare_report *report = NULL;
    CLI_TRY(cli_read_array(call, &array, error));
    CLI_TRY(cli_context(call, &context, error));
    CLI_TRY(clq_compare(context, cli_operands(call).items[0], cli_operands(call).items[1],
                        CLQ_COMPARE_OPTIONS(.tensors = cli_values(call, "tensor").items, .dtype = array.dtype,
                                            .rank = array.rank, .shape = array.shape),
                        &report, error));
    clq_status status = CLQ_OK;
    if (cli_given(call, "json"))
        status = cli_print_json(report_json(report), error);
    else
        print_report(call, report);
    if (status == CLQ_OK)
        status = judge(call, clq_compare_report_tensor(report, 0), error);
    clq_compare_report_destroy(report);
    return status;
}

const cli_command cli_compare_command = {
    .name = "compare",
    .summary = "Measure how two checkpoints or tensor files differ",
    .usage = "A B [OPTION...]",
    .description = "Each side is a checkpoint, a safetensors, .npy or headerless file, or a file from 'clquant cast'. "
                   "Quantized tensors are dequantized. For each tensor that differs, worst first, it prints the "
                   "signal-to-noise ratio with A as the signal, the greatest error, and the first differing position.",
    .example = "clquant compare model model-mxfp4\n"
               "clquant compare weights.safetensors weights-mxfp4.safetensors --min-snr 15",
    .min_operands = 2,
    .max_operands = 2,
    .options = options,
    .run = run,
};
