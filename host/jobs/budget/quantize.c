/* Quantizing to sizes without calibration: a budget, and then a job for each of its recipes. */
#include <stdlib.h>

#include "jobs/budget/budget.h"

/* No output is put in place before all are written, so that the same command can resume a killed one. */
static clq_status run_jobs(const clq_budget *budget, clqi_checkpoint_job *jobs, clq_checkpoint_report **report,
                           clq_error *error)
{
    for (size_t i = 0; i < budget->target_count; i++) {
        const clq_budget_choice *choice = &budget->targets[i].choice;
        jobs[i] = (clqi_checkpoint_job){
            .options = budget->options, .path = choice->output, .runner.context = budget->draft.runner.context};
        jobs[i].options.save_recipe = choice->save_recipe;
        clq_status status = clqi_recipe_parse(choice->recipe, &jobs[i].recipe, error);
        if (status == CLQ_OK)
            status = clqi_plan_quantization(&jobs[i], budget->model_path, error);
        CLQI_TRY(clqi_checkpoint_begin(&jobs[i], status, error));
    }
    for (size_t i = 0; i < budget->target_count && !budget->options.dry_run; i++)
        CLQI_TRY(clqi_runner_run(&jobs[i].runner, NULL, 0, &clqi_round_to_nearest, error));
    for (size_t i = 0; i < budget->target_count; i++) {
        clq_checkpoint_report *made = NULL;
        jobs[i].start_time = budget->draft.start_time;
        CLQI_TRY(clqi_checkpoint_finish(&jobs[i], &made, error));
        clq_checkpoint_report_append(report, made);
    }
    return CLQ_OK;
}

clq_status clqi_quantize_to_sizes(clq_context *context, const char *model, const char *output,
                                  const clq_checkpoint_options *options, clq_checkpoint_report **report,
                                  clq_error *error)
{
    clq_budget *budget = NULL;
    clq_checkpoint_report *made = NULL;
    clqi_checkpoint_job *jobs = calloc(CLQI_MAX_OUTPUTS, sizeof *jobs);
    clq_status status =
        jobs ? clq_budget_open(context, model, output, options, NULL, &budget, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = clq_budget_choose(budget, error);
    status = clqi_team_agree(options->team, status, error);
    if (status == CLQ_OK && budget)
        status = run_jobs(budget, jobs, &made, error);
    for (size_t i = 0; budget && i < budget->target_count; i++)
        clqi_checkpoint_close(&jobs[i], status, i == 0 ? error : NULL);
    free(jobs);
    clq_budget_close(budget);
    if (status == CLQ_OK && report)
        *report = made;
    else
        clq_checkpoint_report_destroy(made);
    return status;
}
