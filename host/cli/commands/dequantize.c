#include "cli/tensor_files.h"

static const cli_option options[] = {
    {"output", 'o', CLI_PATH, "OUT",
     "a folder or a .gguf file for a checkpoint; else a .safetensors, .npy or .bin file", .required = true},
    {"dtype", 0, CLI_TEXT, "DTYPE", "of the result; by default the original's", .choice = cli_float_dtype_choice},
    {"tensor", 't', CLI_TEXT, "NAME", "take only this tensor of a cast file", .repeats = true},
    {0},
};

static void print_summary(const cli_call *call, const clq_context *context, const clq_cast_summary *summary)
{
    cli_summary(call, "Wrote %s (%zu of %zu tensors dequantized): %s to %s in %s, on %s.\n", cli_text(call, "output"),
                summary->converted_count, summary->tensor_count, cli_bytes(summary->input_bytes).text,
                cli_bytes(summary->output_bytes).text, cli_seconds(summary->seconds).text,
                clq_context_device(context)->name);
}

static clq_status dequantize_file(cli_call *call, clq_context *context, clq_dtype dtype, clq_error *error)
{
    const char *input = cli_operands(call).items[0];
    const char *output = cli_text(call, "output");
    clq_cast_report *report = NULL;
    CLI_TRY(clq_dequantize_file(context, input, output,
                                CLQ_DEQUANTIZE_FILE_OPTIONS(.dtype = dtype, .tensors = cli_values(call, "tensor").items,
                                                            .force = cli_given(call, "force")),
                                &report, error));
    clq_status status = CLQ_OK;
    if (cli_given(call, "json"))
        status = cli_print_json(cli_json_cast_report(context, "dequantize", input, output, report), error);
    else
        print_summary(call, context, clq_cast_report_summary(report));
    clq_cast_report_destroy(report);
    return status;
}

static clq_status dequantize_checkpoint(cli_call *call, clq_context *context, clq_dtype dtype, clq_error *error)
{
    const char *input = cli_operands(call).items[0];
    const char *output = cli_text(call, "output");
    if (cli_given(call, "tensor"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--tensor is for a cast file, and %s is a checkpoint", input);
    clq_checkpoint_report *report = NULL;
    CLI_TRY(clq_dequantize_checkpoint(
        context, input, output, CLQ_DEQUANTIZE_CHECKPOINT_OPTIONS(.dtype = dtype, .force = cli_given(call, "force")),
        &report, error));
    const clq_checkpoint_summary *model = clq_checkpoint_report_summary(report, 0);
    const clq_cast_summary summary = {model->tensor_count, model->converted_count, model->input_bytes,
                                      model->output_bytes, model->snr_db,          model->seconds};
    clq_checkpoint_report_destroy(report);
    if (cli_given(call, "json"))
        return cli_print_json(cli_json_totals(context, "dequantize", input, output, &summary), error);
    print_summary(call, context, &summary);
    return CLQ_OK;
}

static clq_status run(cli_call *call, clq_error *error)
{
    clq_dtype dtype = CLQ_DTYPE_DEFAULT;
    clq_context *context = NULL;
    CLI_TRY(cli_read_float_dtype(call, "dtype", &dtype, error));
    CLI_TRY(cli_context(call, &context, error));
    return (clq_is_checkpoint(cli_operands(call).items[0]) ? dequantize_checkpoint : dequantize_file)(call, context,
                                                                                                      dtype, error);
}

const cli_command cli_dequantize_command = {
    .name = "dequantize",
    .summary = "Turn a quantized checkpoint or a cast file back into floats",
    .usage = "IN -o OUT [OPTION...]",
    .description =
        "A checkpoint (a folder, a GGUF file, or a name in the Hugging Face cache) becomes one that plain transformers "
        "loads. A file from 'clquant cast' gets its tensors back under their own names.",
    .example = "clquant dequantize model-mxfp4 -o model-bf16\n"
               "clquant dequantize weights-mxfp4.safetensors -o weights-f32.safetensors --dtype f32",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .run = run,
};
