#include "base/options.h"
#include "base/tensor.h"
#include "containers/cast/sink.h"
#include "io/path.h"
#include "jobs/cast/job.h"

static clq_status plan(clqi_file_job *job, const char *output, clq_dtype dtype, clq_error *error)
{
    const clqi_model *model = &job->source->base.model;
    const bool is_npy = clqi_path_has_suffix(output, ".npy");
    if (clqi_is_foreign_file_name(output))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: dequantize writes a .safetensors, .npy or .bin file",
                         output);
    CLQI_TRY(clqi_plan_start(&job->plan, model, 0, error));
    for (size_t i = 0; i < model->table.count; i++) {
        clqi_choice *choice = &job->plan.choices[i];
        if (model->infos[i].format.scheme && dtype)
            choice->dtype = clqi_stored_dtype_of(dtype);
        else if (is_npy && choice->dtype == CLQI_STORED_BF16)
            choice->dtype = CLQI_STORED_F32;
    }
    clqi_sink **sink = &job->runner.work.sinks[0];
    if (!is_npy && !clqi_path_has_suffix(output, ".bin"))
        return clqi_cast_sink_open(&job->plan, job->source->file.table.metadata, false, sink, error);
    if (model->table.count != 1 || !model->infos[0].format.scheme)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: it can hold one dequantized tensor; choose that with --tensor", output);
    return clqi_array_sink_open(&job->plan, is_npy, sink, error);
}

static clq_status run(clqi_file_job *job, const char *input, const char *output,
                      const clq_dequantize_file_options *given, clq_cast_report **report, clq_error *error)
{
    clq_dequantize_file_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    if (!job->runner.context || !input || !output)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context, the input or the output is NULL");
    if (options.dtype != CLQ_DTYPE_DEFAULT && !clqi_dtype_is_float(options.dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output's dtype must be f32, f16 or bf16");
    /* The hint makes a headerless file "nothing to dequantize" rather than a call for its dtype. */
    const clqi_tensor_hints hints = {.dtype = clqi_path_has_suffix(input, ".bin") ? CLQ_U8 : CLQ_DTYPE_DEFAULT};
    CLQI_TRY(clqi_file_job_open(job, input, &hints, error));
    if (!clqi_tensor_table_metadata(&job->source->file.table, CLQI_CAST_METADATA))
        return CLQI_FAIL(
            error, CLQ_BAD_INPUT,
            "%s: there is nothing to dequantize: it is neither from 'clquant cast' nor a quantized checkpoint", input);
    CLQI_TRY(clqi_file_source_select(job->source, options.tensors, true, error));
    CLQI_TRY(plan(job, output, options.dtype, error));
    job->runner.tile_bytes = options.tile_bytes;
    const clqi_output_options staging = {.force = options.force, .inputs = &input, .input_count = 1};
    return clqi_file_job_run(job, output, false, &staging, &clqi_round_to_nearest, report, error);
}

clq_status clq_dequantize_file(clq_context *context, const char *input, const char *output,
                               const clq_dequantize_file_options *options, clq_cast_report **report, clq_error *error)
{
    if (report)
        *report = NULL;
    clqi_file_job job = {.runner.context = context};
    const clq_status status = run(&job, input, output, options, report, error);
    clqi_file_job_close(&job);
    return status;
}
