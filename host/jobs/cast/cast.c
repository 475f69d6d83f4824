#include "base/size.h"
#include "io/path.h"
#include "jobs/cast/input.h"

static clq_status open_sink(clqi_cast_input *input, const char *path, clq_error *error)
{
    clqi_file_job *job = &input->job;
    clqi_sink **sink = &job->runner.work.sinks[0];
    if (input->options.raw) {
        CLQI_TRY(clqi_cast_input_check_single(input, error));
        return clqi_raw_sink_open(&job->plan, sink, error);
    }
    if (path &&
        (clqi_path_has_suffix(path, ".npy") || clqi_path_has_suffix(path, ".bin") || clqi_is_foreign_file_name(path)))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: cast writes a .safetensors file, or with --raw a folder of .bin files", path);
    const clq_status status =
        clqi_cast_sink_open(&job->plan, job->source->file.table.metadata, input->options.generate, sink, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", path ? path : "the output");
    return status;
}

clq_status clq_cast(clq_context *context, const char *input, const char *output, const clq_cast_options *options,
                    clq_cast_report **report, clq_error *error)
{
    if (report)
        *report = NULL;
    clqi_cast_input cast = {.job.runner.context = context};
    clq_status status = clqi_cast_input_open(&cast, input, NULL, options, error);
    if (status == CLQ_OK)
        status = open_sink(&cast, output, error);
    const char *const inputs[] = {input, cast.options.scales};
    const clqi_output_options staging = {.force = cast.options.force,
                                         .inputs = inputs,
                                         .input_count = CLQI_COUNT(inputs),
                                         .replaces_folder_with = "codes.bin"};
    if (status == CLQ_OK)
        status = clqi_file_job_run(&cast.job, output, cast.options.raw, &staging, &cast.encoder, report, error);
    clqi_cast_input_close(&cast);
    return status;
}
