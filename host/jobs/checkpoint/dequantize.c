/* clq_dequantize_checkpoint(): a plan that keeps every tensor as floats. */
#include "base/float_mode.h"
#include "base/options.h"
#include "base/tensor.h"
#include "containers/compressed_tensors/sink.h"
#include "jobs/checkpoint/gguf.h"

static clq_status plan(clqi_checkpoint_job *job, const char *path, clq_dtype dtype, clq_error *error)
{
    if (dtype && !clqi_dtype_is_float(dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a model is dequantized to f32, f16 or bf16");
    if (clqi_asks_for_gguf(job)) {
        job->options.scheme = clq_dtype_name(dtype ? dtype : CLQ_F32);
        CLQI_TRY(clqi_plan_gguf(job, path, error));
        job->plans[0].name = NULL;
        return CLQ_OK;
    }
    CLQI_TRY(clqi_checkpoint_open(job, path, error));
    const clqi_model *model = &job->source->model;
    if (!clqi_model_is_quantized(model) && !clqi_is_gguf(path))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it has no quantized layer", path);
    CLQI_TRY(clqi_plan_start(&job->plans[0], model, 0, error));
    for (size_t i = 0; i < model->table.count && dtype; i++) {
        if (model->infos[i].dtype)
            job->plans[0].choices[i].dtype = clqi_stored_dtype_of(dtype);
    }
    const clqi_checkpoint_sink_options options = {.side_files = &job->side_files, .float_dtype = dtype};
    job->runner.work.sink_count = 1;
    return clqi_checkpoint_sink_open(&job->plans[0], &options, &job->runner.work.sinks[0], error);
}

clq_status clq_dequantize_checkpoint(clq_context *context, const char *model, const char *output,
                                     const clq_dequantize_checkpoint_options *options, clq_checkpoint_report **report,
                                     clq_error *error)
{
    if (report)
        *report = NULL;
    clq_dequantize_checkpoint_options given;
    CLQI_TRY(clqi_options_read(options, &given, sizeof given, error));
    clqi_checkpoint_job job = {
        .options = {.force = given.force, .tile_bytes = given.tile_bytes}, .path = output, .runner.context = context};
    const fenv_t callers_mode = clqi_float_mode_reset();
    clq_status status = clqi_checkpoint_begin(&job, plan(&job, model, given.dtype, error), error);
    if (status == CLQ_OK)
        status = clqi_checkpoint_finish(&job, report, error);
    clqi_float_mode_restore(&callers_mode);
    clqi_checkpoint_close(&job, status, error);
    return status;
}
