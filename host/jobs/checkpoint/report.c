#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/path.h"
#include "jobs/checkpoint/job.h"
#include "ops/context.h"

typedef struct output_report {
    clq_checkpoint_summary summary;
    clq_quantize_options formats[CLQI_CHECKPOINT_SCHEMES];
    clq_checkpoint_tensor *tensors;
    char *path;
} output_report;

struct clq_checkpoint_report {
    clqi_tensor_table table; /* holds the names and the shapes */
    output_report outputs[CLQI_MAX_PRODUCTS];
    size_t output_count;
};

static int compare_worst_first(const void *first, const void *second)
{
    const clq_checkpoint_tensor *a = first, *b = second;
    if (isnan(a->snr_db) != isnan(b->snr_db))
        return isnan(a->snr_db) ? 1 : -1;
    if (a->snr_db < b->snr_db || a->snr_db > b->snr_db)
        return a->snr_db < b->snr_db ? -1 : 1;
    return (a->shape > b->shape) - (a->shape < b->shape); /* the table's order */
}

static void report_tensors(const clqi_job *job, const clqi_product *product, output_report *output)
{
    clq_checkpoint_summary *summary = &output->summary;
    clqi_error_stats overall = {0};
    for (size_t i = 0; i < summary->tensor_count; i++) {
        const clqi_stored_tensor *tensor = &job->model.table.tensors[i];
        const clqi_model_source *source = &job->model.sources[i];
        const clqi_target *target = &product->targets[i];
        const bool is_measured = target->recipe && job->layers[i].done > 0;
        output->tensors[i] = (clq_checkpoint_tensor){
            .name = tensor->name,
            .rank = tensor->rank,
            .shape = tensor->shape,
            .format = target->recipe ? &output->formats[target->recipe - product->recipes] : NULL,
            .activations = target->recipe ? target->recipe->activations : CLQ_ACTIVATIONS_NONE,
            .reason = target->reason,
            .input_bytes = source->stored_bytes,
            .output_bytes = clqi_target_bytes(job, product, i),
            .snr_db = is_measured ? clqi_error_stats_snr_db(&target->error) : NAN,
        };
        summary->input_bytes += source->stored_bytes;
        if (job->dequantizes ? source->format.scheme != NULL : target->recipe != NULL) {
            summary->converted_count++;
            summary->converted_input_bytes += source->stored_bytes;
        }
        if (is_measured) {
            clqi_error_stats_merge(&overall, &target->error, 1);
            summary->snr_db = clqi_error_stats_snr_db(&overall);
        }
    }
    qsort(output->tensors, summary->tensor_count, sizeof *output->tensors, compare_worst_first);
}

static clq_status report_output(const clqi_job *job, const clqi_product *product, output_report *output,
                                clq_error *error)
{
    if (job->path)
        output->path = product->subfolder ? clqi_path_join(job->path, product->subfolder) : strdup(job->path);
    output->tensors = calloc(job->model.table.count + 1, sizeof *output->tensors);
    if (!output->tensors || (job->path && !output->path))
        return CLQI_OUT_OF_MEMORY(error);
    output->summary = (clq_checkpoint_summary){
        .path = output->path,
        .scheme = job->dequantizes ? NULL : clq_checkpoint_scheme_at(product->scheme),
        .tensor_count = job->model.table.count,
        .resumed_bytes = job->resumed_bytes,
        .snr_db = NAN,
        .snr_is_sampled = clqi_context_verify(job->context) != CLQ_VERIFY_ALL,
    };
    for (size_t i = 0; i < job->model.folder.shard_count; i++)
        output->summary.output_bytes += product->shards[i].plan.file_bytes;
    for (size_t i = 0; i < CLQI_CHECKPOINT_SCHEMES; i++)
        output->formats[i] = product->recipes[i].options;
    report_tensors(job, product, output);
    return CLQ_OK;
}

clq_status clqi_job_report(clqi_job *job, clq_checkpoint_report **report, clq_error *error)
{
    *report = calloc(1, sizeof **report);
    if (!*report)
        return CLQI_OUT_OF_MEMORY(error);
    (*report)->output_count = job->product_count;
    for (size_t i = 0; i < job->product_count; i++)
        CLQI_TRY(report_output(job, &job->products[i], &(*report)->outputs[i], error));
    (*report)->table = job->model.table;
    job->model.table = (clqi_tensor_table){0};
    return CLQ_OK;
}

void clqi_report_set_seconds(clq_checkpoint_report *report, double seconds)
{
    for (size_t i = 0; i < report->output_count; i++)
        report->outputs[i].summary.seconds = seconds;
}

const clq_checkpoint_summary *clq_checkpoint_report_summary(const clq_checkpoint_report *report, size_t output)
{
    return report && output < report->output_count ? &report->outputs[output].summary : NULL;
}

const clq_checkpoint_tensor *clq_checkpoint_report_tensor(const clq_checkpoint_report *report, size_t output,
                                                          size_t index)
{
    const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(report, output);
    return summary && index < summary->tensor_count ? &report->outputs[output].tensors[index] : NULL;
}

void clq_checkpoint_report_destroy(clq_checkpoint_report *report)
{
    if (!report)
        return;
    for (size_t i = 0; i < report->output_count; i++) {
        free(report->outputs[i].tensors);
        free(report->outputs[i].path);
    }
    clqi_tensor_table_free(&report->table);
    free(report);
}
