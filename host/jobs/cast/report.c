/* What a job on tensor files tells its caller. */
#include <math.h>
#include <stdlib.h>

#include "encode/measure.h"
#include "jobs/cast/job.h"

static int compare_worst_first(const void *first, const void *second)
{
    const clq_cast_tensor *a = first, *b = second;
    const int order = clqi_compare_snr(a->snr_db, b->snr_db);
    return order ? order : (a->shape > b->shape) - (a->shape < b->shape); /* the table's order */
}

static double measured_snr_db(const clqi_error_stats *stats)
{
    return stats->count ? clqi_error_stats_snr_db(stats) : NAN;
}

clq_status clqi_cast_report_make(clqi_file_job *job, clq_cast_report **made, clq_error *error)
{
    clqi_model *model = &job->source->base.model;
    clq_cast_report *report = *made = calloc(1, sizeof *report);
    if (report) {
        report->tensors = calloc(model->table.count + 1, sizeof *report->tensors);
        report->formats = calloc(model->table.count + 1, sizeof *report->formats);
    }
    if (!report || !report->tensors || !report->formats)
        return CLQI_OUT_OF_MEMORY(error);
    clq_cast_summary *summary = &report->summary;
    clqi_error_stats total = {0};
    for (size_t i = 0; i < model->table.count; i++) {
        const clqi_stored_tensor *tensor = &model->table.tensors[i];
        const clqi_choice *choice = &job->plan.choices[i];
        const clqi_error_stats *stats = clqi_work_error(&job->runner.work, i, 0);
        report->formats[i] = choice->format ? choice->format->options : model->infos[i].format;
        report->tensors[i] = (clq_cast_tensor){
            .name = tensor->name,
            .dtype = clqi_stored_dtype_name(choice->dtype),
            .rank = tensor->rank,
            .shape = tensor->shape,
            .format = report->formats[i].scheme ? &report->formats[i] : NULL,
            .input_bytes = model->infos[i].stored_bytes,
            .output_bytes = job->runner.work.sinks[0]->placements[i].bytes,
            .snr_db = measured_snr_db(stats),
            .snr_is_sampled = stats->count && clqi_error_is_sampled(job->runner.context, tensor),
        };
        clqi_error_stats_merge(&total, stats, 1);
        summary->converted_count += report->tensors[i].format != NULL;
        summary->input_bytes += report->tensors[i].input_bytes;
        summary->output_bytes += report->tensors[i].output_bytes;
    }
    summary->tensor_count = model->table.count;
    summary->snr_db = measured_snr_db(&total);
    qsort(report->tensors, summary->tensor_count, sizeof *report->tensors, compare_worst_first);
    report->table = model->table;
    model->table = (clqi_tensor_table){0};
    return CLQ_OK;
}

const clq_cast_summary *clq_cast_report_summary(const clq_cast_report *report)
{
    return report ? &report->summary : NULL;
}

const clq_cast_tensor *clq_cast_report_tensor(const clq_cast_report *report, size_t index)
{
    return report && index < report->table.count ? &report->tensors[index] : NULL;
}

const clq_cast_verdict *clq_cast_report_verdict(const clq_cast_report *report)
{
    return report && report->verdict.details ? &report->verdict : NULL;
}

void clq_cast_report_destroy(clq_cast_report *report)
{
    if (!report)
        return;
    clqi_tensor_table_free(&report->table);
    free(report->tensors);
    free(report->formats);
    free(report->details);
    free(report);
}
