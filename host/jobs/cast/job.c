#include "jobs/cast/job.h"

#include "base/clock.h"
#include "base/float_mode.h"
#include "jobs/sources.h"
#include "ops/context.h"

clq_status clqi_file_job_open(clqi_file_job *job, const char *path, const clqi_tensor_hints *hints, clq_error *error)
{
    job->start_time = clqi_now();
    job->runner.notifier = *clqi_context_notifier(job->runner.context);
    CLQI_TRY(clqi_file_source_open(path, hints, &job->source, error));
    clqi_warn_of_wrong_dtype(&job->source->base, &job->runner.notifier);
    job->runner.work = (clqi_work){.source = &job->source->base, .sink_count = 1};
    return CLQ_OK;
}

static clq_status run(clqi_file_job *job, const char *path, bool is_folder, const clqi_output_options *options,
                      const clqi_encoder *encoder, clq_cast_report **report, clq_error *error)
{
    CLQI_TRY(clqi_runner_start(&job->runner, error));
    CLQI_TRY(clqi_runner_stage(&job->runner, path, is_folder, options, error));
    CLQI_TRY(clqi_runner_run(&job->runner, NULL, 0, encoder, error));
    CLQI_TRY(clqi_runner_finish(&job->runner, error));
    /* The report comes before the commit, so that nothing can fail once the output is there. */
    CLQI_TRY(clqi_cast_report_make(job, report, error));
    return clqi_runner_commit(&job->runner, error);
}

clq_status clqi_file_job_run(clqi_file_job *job, const char *path, bool is_folder, const clqi_output_options *options,
                             const clqi_encoder *encoder, clq_cast_report **report, clq_error *error)
{
    clq_cast_report *made = NULL;
    const fenv_t callers_mode = clqi_float_mode_reset();
    const clq_status status = run(job, path, is_folder, options, encoder, &made, error);
    clqi_float_mode_restore(&callers_mode);
    if (status == CLQ_OK && report) {
        made->summary.seconds = clqi_now() - job->start_time;
        *report = made;
    } else {
        clq_cast_report_destroy(made);
    }
    return status;
}

void clqi_file_job_close(clqi_file_job *job)
{
    clqi_runner_close(&job->runner, CLQ_OK, NULL);
    clqi_plan_free(&job->plan);
    clqi_source_close((clqi_source *)job->source);
}
