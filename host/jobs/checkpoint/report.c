#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "io/path.h"
#include "jobs/checkpoint/job.h"
#include "ops/context.h"

typedef struct output_report {
    clq_checkpoint_summary summary;
    clq_quantize_options *formats;
    clq_checkpoint_tensor *tensors;
    char **stored_names; /* in the model's order */
    char *path;
    clqi_text notes, size;
} output_report;

struct clq_checkpoint_report {
    clqi_tensor_table table; /* holds the names and the shapes */
    output_report outputs[CLQI_MAX_OUTPUTS];
    size_t output_count;
    clq_checkpoint_report *next; /* has the outputs after these */
};

static int compare_worst_first(const void *first, const void *second)
{
    const clq_checkpoint_tensor *a = first, *b = second;
    const int order = clqi_compare_snr(a->snr_db, b->snr_db);
    return order ? order : (a->shape > b->shape) - (a->shape < b->shape); /* the table's order */
}

static void report_tensors(const clqi_work *work, size_t index, output_report *output)
{
    const clqi_plan *plan = work->sinks[index]->plan;
    clq_checkpoint_summary *summary = &output->summary;
    clqi_error_stats overall = {0};
    for (size_t i = 0; i < summary->tensor_count; i++) {
        const clqi_stored_tensor *tensor = &plan->model->table.tensors[i];
        const clqi_tensor_info *info = &plan->model->infos[i];
        const clqi_format *format = plan->choices[i].format;
        const bool is_measured = format && work->states[i].done > 0;
        output->tensors[i] = (clq_checkpoint_tensor){
            .name = tensor->name,
            .rank = tensor->rank,
            .shape = tensor->shape,
            .format = format ? &output->formats[format - plan->formats] : NULL,
            .activations = format ? format->activations : CLQ_ACTIVATIONS_NONE,
            .reason = plan->choices[i].why_kept,
            .input_bytes = info->stored_bytes,
            .output_bytes = work->sinks[index]->placements[i].bytes,
            .stored_name = output->stored_names[i],
            .stored_type = work->sinks[index]->placements[i].stored_type,
            .snr_db = is_measured ? clqi_error_stats_snr_db(clqi_work_error(work, i, index)) : NAN,
        };
        summary->input_bytes += info->stored_bytes;
        if (plan->name ? format != NULL : info->format.scheme != NULL) {
            summary->converted_count++;
            summary->converted_input_bytes += info->stored_bytes;
        }
        if (is_measured) {
            clqi_error_stats_merge(&overall, clqi_work_error(work, i, index), 1);
            summary->snr_db = clqi_error_stats_snr_db(&overall);
        }
    }
    qsort(output->tensors, summary->tensor_count, sizeof *output->tensors, compare_worst_first);
}

/* A split model goes by its first part. */
static char *path_of(const clqi_checkpoint_job *job, const clqi_sink *sink)
{
    if (!job->writes_gguf || !sink->files[0].name)
        return sink->plan->label ? clqi_path_join(job->path, sink->plan->label) : strdup(job->path);
    char *path = NULL;
    clqi_writer writer = {0};
    clqi_write_format(&writer, "%.*s%s", (int)(clqi_path_name(job->path) - job->path), job->path, sink->files[0].name);
    clqi_writer_finish(&writer, &path, NULL, NULL);
    return path;
}

static clq_status report_output(const clqi_checkpoint_job *job, size_t index, output_report *output, clq_error *error)
{
    const clqi_sink *sink = job->runner.work.sinks[index];
    const clqi_plan *plan = sink->plan;
    if (job->path)
        output->path = path_of(job, sink);
    output->stored_names = (char **)calloc(plan->model->table.count + 1, sizeof *output->stored_names);
    output->tensors = calloc(plan->model->table.count + 1, sizeof *output->tensors);
    output->formats = calloc(plan->format_count + 1, sizeof *output->formats);
    if (!output->stored_names || !output->tensors || !output->formats || (job->path && !output->path))
        return CLQI_OUT_OF_MEMORY(error);
    output->notes = sink->notes;
    output->summary = (clq_checkpoint_summary){
        .path = output->path,
        .scheme = plan->name,
        .tensor_count = plan->model->table.count,
        .resumed_bytes = job->runner.resumed_bytes,
        .snr_db = NAN,
        .snr_is_sampled = clqi_context_verify(job->runner.context) != CLQ_VERIFY_ALL,
        .notes = output->notes.chars,
        .expected_damage = NAN,
    };
    /* A recipe's file may have been edited since it was chosen. */
    if (!job->recipe.path && clqi_recipe_field(&job->recipe, "size")) {
        const json_t *damage = json_object_get(job->recipe.root, "expected_damage");
        clqi_text_append(&output->size, "%s", clqi_recipe_field(&job->recipe, "size"));
        output->summary.size = output->size.chars;
        output->summary.expected_damage = damage ? json_number_value(damage) : NAN;
    }
    CLQI_TRY(clqi_sink_total_bytes(sink, &output->summary.total_bytes, error));
    for (size_t i = 0; i < plan->model->table.count && sink->placements[i].stored_name; i++) {
        output->stored_names[i] = strdup(sink->placements[i].stored_name);
        if (!output->stored_names[i])
            return CLQI_OUT_OF_MEMORY(error);
    }
    for (size_t i = 0; i < sink->file_count; i++)
        output->summary.output_bytes += sink->files[i].bytes;
    for (size_t i = 0; i < plan->format_count; i++)
        output->formats[i] = plan->formats[i].options;
    report_tensors(&job->runner.work, index, output);
    return CLQ_OK;
}

clq_status clqi_checkpoint_report_make(clqi_checkpoint_job *job, clq_checkpoint_report **report, clq_error *error)
{
    *report = calloc(1, sizeof **report);
    if (!*report)
        return CLQI_OUT_OF_MEMORY(error);
    (*report)->output_count = job->runner.work.sink_count;
    for (size_t i = 0; i < job->runner.work.sink_count; i++)
        CLQI_TRY(report_output(job, i, &(*report)->outputs[i], error));
    (*report)->table = job->source->model.table;
    job->source->model.table = (clqi_tensor_table){0};
    return CLQ_OK;
}

void clqi_checkpoint_report_set_seconds(clq_checkpoint_report *report, double seconds)
{
    for (size_t i = 0; i < report->output_count; i++)
        report->outputs[i].summary.seconds = seconds;
}

void clq_checkpoint_report_append(clq_checkpoint_report **report, clq_checkpoint_report *other)
{
    while (*report)
        report = &(*report)->next;
    *report = other;
}

static const output_report *output_at(const clq_checkpoint_report *report, size_t output)
{
    for (; report && output >= report->output_count; report = report->next)
        output -= report->output_count;
    return report ? &report->outputs[output] : NULL;
}

const clq_checkpoint_summary *clq_checkpoint_report_summary(const clq_checkpoint_report *report, size_t output)
{
    return output_at(report, output) ? &output_at(report, output)->summary : NULL;
}

const clq_checkpoint_tensor *clq_checkpoint_report_tensor(const clq_checkpoint_report *report, size_t output,
                                                          size_t index)
{
    const output_report *found = output_at(report, output);
    return found && index < found->summary.tensor_count ? &found->tensors[index] : NULL;
}

static void release(clq_checkpoint_report *report)
{
    for (size_t i = 0; i < report->output_count; i++) {
        for (char **name = report->outputs[i].stored_names; name && *name; name++)
            free(*name);
        free((void *)report->outputs[i].stored_names);
        free(report->outputs[i].tensors);
        free(report->outputs[i].formats);
        free(report->outputs[i].path);
    }
    clqi_tensor_table_free(&report->table);
    free(report);
}

void clq_checkpoint_report_destroy(clq_checkpoint_report *report)
{
    while (report) {
        clq_checkpoint_report *next = report->next;
        release(report);
        report = next;
    }
}
