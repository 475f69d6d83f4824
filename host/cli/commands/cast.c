#include <float.h>
#include <inttypes.h>
#include <string.h>

#include "cli/tensor_files.h"

static const char *layout_choice(size_t index)
{
    return clq_layout_name((clq_layout)(CLQ_LAYOUT_ROWS + index));
}

static const char *arithmetic_choice(size_t index)
{
    return clq_arithmetic_name((clq_arithmetic)(CLQ_ARITHMETIC_DIVIDE + index));
}

static const cli_option options[] = {
    {"output", 'o', CLI_PATH, "OUT", .help = "the safetensors file to write, or with --raw the folder"},
    {"scheme", 's', CLI_TEXT, "NAME", "the number format", cli_scheme_choice, .required = true},
    {"scale-rule", 0, CLI_TEXT, "RULE", "how a block's scale is chosen; each scheme has its default",
     .choice = cli_scale_rule_choice},
    {"layout", 0, CLI_TEXT, "LAYOUT", "the order of the codes and scales", .choice = layout_choice},
    {"arithmetic", 0, CLI_TEXT, "NAME", "how a float scale is applied", .choice = arithmetic_choice},
    {"tensor", 't', CLI_TEXT, "NAME", "take only this tensor; for an input without names, name it", .repeats = true},
    {"group-size", 0, CLI_UNSIGNED, "N", .help = "a float scale for every N columns"},
    {"per-tensor", .help = "one float scale for the tensor"},
    {"axis", 0, CLI_INTEGER, "A", .help = "a float scale for each index of axis A; -1 is the last"},
    {"block-axis", 0, CLI_INTEGER, "A", .help = "run MX blocks along axis A; 0 is down the rows"},
    {"asymmetric", .help = "give integers in groups zero points"},
    {"biased-codes", .help = "store signed integers as q + 8 or q + 128"},
    {"scale-dtype", 0, CLI_TEXT, "DTYPE", "how float scales are stored", .choice = cli_float_dtype_choice},
    {"global-scale", 0, CLI_REAL, "X", .help = "nvfp4's global scale, in place of the derived one"},
    {"scale", 0, CLI_REAL, "X", .help = "use this float scale for every group"},
    {"zero-point", 0, CLI_INTEGER, "N", .help = "the zero point that goes with --scale"},
    {"scales", 0, CLI_PATH, "PATH",
     .help = "use the float scales and zero points of a file or folder laid out as cast writes it"},
    {"dtype", 0, CLI_TEXT, "DTYPE", "of a headerless or generated input", .choice = cli_float_dtype_choice},
    {"shape", 0, CLI_TEXT, "RxC", .help = "of a headerless or generated input"},
    {"generate", 0, CLI_TEXT, "PATTERN", "make the input", .choice = clq_cast_pattern_at},
    {"seed", 0, CLI_UNSIGNED, "N", .help = "of the generated input; 0 by default"},
    {"raw", .help = "write a folder of headerless files"},
    {"check", 0, CLI_PATH, "FOLDER", .help = "compare the headerless files in FOLDER, and write nothing"},
    CLI_ALL_OPTION,
    {0},
};

static clq_status read_scale(const cli_call *call, const char *option, float *scale, clq_error *error)
{
    const double given = cli_real(call, option, 0);
    *scale = given > 0 && given <= FLT_MAX ? (float)given : 0;
    if (cli_given(call, option) && *scale == 0)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s must be positive and fit an f32", option);
    return CLQ_OK;
}

static clq_status read_grouping(const cli_call *call, clq_quantize_options *format, clq_error *error)
{
    if (cli_given(call, "group-size") + cli_given(call, "per-tensor") + cli_given(call, "axis") +
            cli_given(call, "block-axis") >
        1)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT,
                        "give only one of --group-size, --per-tensor, --axis and --block-axis");
    if (cli_unsigned(call, "group-size", 1) == 0)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--group-size must be at least 1");
    format->group_size = cli_unsigned(call, "group-size", 0);
    format->axis = cli_integer(call, "axis", cli_integer(call, "block-axis", 0));
    format->grouping = cli_given(call, "per-tensor")   ? CLQ_GROUPING_TENSOR
                       : cli_given(call, "axis")       ? CLQ_GROUPING_AXIS
                       : cli_given(call, "block-axis") ? CLQ_GROUPING_BLOCK_AXIS
                                                       : CLQ_GROUPING_DEFAULT;
    return CLQ_OK;
}

static clq_status read_format(const cli_call *call, clq_quantize_options *format, clq_error *error)
{
    const clq_scheme_info *scheme = NULL;
    CLI_TRY(clq_scheme_find(cli_text(call, "scheme"), &scheme, error));
    *format = *CLQ_QUANTIZE_OPTIONS(.scheme = scheme->name, .asymmetric = cli_given(call, "asymmetric"),
                                    .biased_codes = cli_given(call, "biased-codes"));
    if (cli_given(call, "scale-rule"))
        CLI_TRY(clq_scale_rule_parse(cli_text(call, "scale-rule"), &format->scale_rule, error));
    if (cli_given(call, "layout"))
        CLI_TRY(clq_layout_parse(cli_text(call, "layout"), &format->layout, error));
    if (cli_given(call, "arithmetic"))
        CLI_TRY(clq_arithmetic_parse(cli_text(call, "arithmetic"), &format->arithmetic, error));
    CLI_TRY(cli_read_float_dtype(call, "scale-dtype", &format->scale_dtype, error));
    CLI_TRY(read_scale(call, "global-scale", &format->global_scale, error));
    return read_grouping(call, format, error);
}

static clq_status check_usage(const cli_call *call, clq_error *error)
{
    size_t pattern = 0;
    if (cli_given(call, "output") == cli_given(call, "check"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "give either -o OUT or --check FOLDER");
    if (cli_given(call, "seed") && !cli_given(call, "generate"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--seed goes with --generate");
    if (cli_given(call, "zero-point") && !cli_given(call, "scale"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--zero-point goes with --scale");
    return cli_given(call, "generate")
               ? cli_choose("pattern", cli_text(call, "generate"), clq_cast_pattern_at, &pattern, error)
               : CLQ_OK;
}

static void print_tensors(const cli_call *call, const clq_cast_report *report)
{
    const size_t count = clq_cast_report_summary(report)->tensor_count;
    const size_t shown = cli_given(call, "all") || count < CLI_SHOWN_TENSORS ? count : CLI_SHOWN_TENSORS;
    int width = (int)strlen("tensor");
    for (size_t i = 0; i < shown; i++)
        width = cli_widen(width, clq_cast_report_tensor(report, i)->name);
    cli_summary(call, "%-*s  %-7s  %-18s  %s\n", width, "tensor", "dtype", "shape", "signal to noise");
    for (size_t i = 0; i < shown; i++) {
        const clq_cast_tensor *tensor = clq_cast_report_tensor(report, i);
        cli_summary(call, "%-*s  %-7s  %-18s  %s%s\n", width, tensor->name, tensor->dtype,
                    cli_shape(tensor->shape, tensor->rank).text,
                    tensor->format ? cli_decibels(tensor->snr_db).text : "copied",
                    tensor->snr_is_sampled ? " (sampled)" : "");
    }
    if (shown < count)
        cli_summary(call, "... and %zu more; --all lists them\n", count - shown);
}

static void print_summary(const cli_call *call, const clq_context *context, const clq_cast_report *report)
{
    const clq_cast_summary *summary = clq_cast_report_summary(report);
    size_t quantized = 0;
    while (!clq_cast_report_tensor(report, quantized)->format)
        quantized++;
    print_tensors(call, report);
    cli_summary(call, "\nWrote %s (%s): %s to %s in %s, on %s.\n", cli_text(call, "output"),
                cli_format_label(clq_cast_report_tensor(report, quantized)->format).text,
                cli_bytes(summary->input_bytes).text, cli_bytes(summary->output_bytes).text,
                cli_seconds(summary->seconds).text, clq_context_device(context)->name);
}

static clq_status print_verdict(const cli_call *call, const clq_cast_report *report, clq_error *error)
{
    const clq_cast_verdict *verdict = clq_cast_report_verdict(report);
    const clq_quantize_options *format = clq_cast_report_tensor(report, 0)->format;
    const char *folder = cli_text(call, "check");
    const bool matches = verdict->wrong_blocks + verdict->wrong_padding == 0;
    if (cli_given(call, "json")) {
        CLI_TRY(cli_print_json(
            json_pack("{sb so sI sI sI so so sb ss}", "matches", matches, "format", cli_json_format(format), "blocks",
                      (json_int_t)verdict->block_count, "wrong_blocks", (json_int_t)verdict->wrong_blocks,
                      "wrong_padding", (json_int_t)verdict->wrong_padding, "first_wrong_block",
                      verdict->wrong_blocks ? json_integer((json_int_t)verdict->first_wrong_block) : json_null(),
                      "other_format", cli_json_format(verdict->other_format), "other_format_matches_all",
                      verdict->other_format_matches_all, "details", verdict->details),
            error));
    } else if (matches) {
        cli_summary(call, "%s matches in all %" PRIu64 " blocks (%s).\n", folder, verdict->block_count,
                    cli_format_label(format).text);
    } else {
        for (const char *line = verdict->details; *line; line += strcspn(line, "\n") + 1)
            cli_print("%.*s\n", (int)strcspn(line, "\n"), line);
    }
    if (verdict->wrong_blocks)
        return CLI_FAIL(error, CLQ_MISMATCH, "%s differs in %" PRIu64 " of %" PRIu64 " blocks (%s)", folder,
                        verdict->wrong_blocks, verdict->block_count, cli_format_label(format).text);
    return matches ? CLQ_OK
                   : CLI_FAIL(error, CLQ_MISMATCH, "%s differs in its padding, though every block matches", folder);
}

static clq_status run(cli_call *call, clq_error *error)
{
    clq_quantize_options format;
    cli_array array;
    float scale = 0;
    clq_context *context = NULL;
    CLI_TRY(read_format(call, &format, error));
    CLI_TRY(cli_read_array(call, &array, error));
    CLI_TRY(read_scale(call, "scale", &scale, error));
    CLI_TRY(check_usage(call, error));
    CLI_TRY(cli_context(call, &context, error));
    const clq_cast_options *cast =
        CLQ_CAST_OPTIONS(.format = &format, .tensors = cli_values(call, "tensor").items, .dtype = array.dtype,
                         .rank = array.rank, .shape = array.shape, .generate = cli_text(call, "generate"),
                         .seed = cli_unsigned(call, "seed", 0), .scales = cli_text(call, "scales"), .scale = scale,
                         .zero_point = cli_integer(call, "zero-point", 0), .raw = cli_given(call, "raw"),
                         .force = cli_given(call, "force"));
    const char *input = cli_operands(call).count ? cli_operands(call).items[0] : NULL;
    const char *output = cli_text(call, "output");
    clq_cast_report *report = NULL;
    CLI_TRY(output ? clq_cast(context, input, output, cast, &report, error)
                   : clq_cast_check(context, input, cli_text(call, "check"), cast, &report, error));
    clq_status status = CLQ_OK;
    if (!output)
        status = print_verdict(call, report, error);
    else if (cli_given(call, "json"))
        status = cli_print_json(cli_json_cast_report(context, "quantize", input, output, report), error);
    else
        print_summary(call, context, report);
    clq_cast_report_destroy(report);
    return status;
}

const cli_command cli_cast_command = {
    .name = "cast",
    .summary = "Quantize the tensors of a file, or check another kernel's results",
    .usage = "FILE -o OUT.safetensors --scheme NAME [OPTION...]",
    .description = "Reads a safetensors, .npy or headerless file, and writes NAME.codes and NAME.scales for each float "
                   "tensor, with NAME.zero_points or NAME.global_scale where the scheme has them. Other tensors are "
                   "copied. 'clquant dequantize' reads the result back. For a model, use 'clquant quantize'.\n"
                   "To test a kernel of your own: make a hard input with --generate and --raw, run the kernel on "
                   "input.bin, and give its codes.bin and scales.bin to --check, which exits with 1 if they differ.",
    .example = "clquant cast weights.safetensors -o weights-mxfp4.safetensors --scheme mxfp4\n"
               "clquant cast --generate rounding --shape 64x256 --dtype bf16 --scheme mxfp8 --raw -o golden\n"
               "clquant cast golden/input.bin --shape 64x256 --dtype bf16 --scheme mxfp8 --check mine",
    .max_operands = 1,
    .options = options,
    .run = run,
};
