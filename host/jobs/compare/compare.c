#include "clquant/compare.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"
#include "io/gguf.h"
#include "jobs/compare/difference.h"
#include "jobs/sources.h"
#include "model/embeddings.h"
#include "model/names.h"
#include "ops/context.h"

typedef struct compare_row {
    clq_compare_tensor tensor; /* its pointers are set last, once the rows are sorted */
    const clqi_stored_tensor *stored[2];
    char *name;
    uint64_t shapes[2][CLQ_MAX_RANK];
    uint64_t first_position[CLQ_MAX_RANK];
    size_t index;
} compare_row;

struct clq_compare_report {
    clq_compare_summary summary;
    compare_row *rows;
};

typedef struct compare_side {
    const char *path;
    clqi_source *source;
    const clqi_tensor_table *table;
    clqi_reader reader;
    clqi_scratch values;
    uint64_t next; /* value or byte of the tensor being read */
} compare_side;

typedef struct compare_job {
    clq_context *context;
    clq_compare_options options;
    compare_side sides[2];
    const clqi_stored_tensor *(*find)(const clqi_tensor_table *table, const char *name);
    clq_compare_report *report;
    clqi_error_stats total_stats;
    uint64_t done, total; /* bytes of the first side */
} compare_job;

static bool takes_any_shape(const compare_job *job, int side)
{
    return job->sides[side].source->model.is_headerless && !job->options.rank;
}

static clq_comparison classify(const compare_job *job, const compare_row *row)
{
    const clqi_stored_tensor *a = row->stored[0];
    const clqi_stored_tensor *b = row->stored[1];
    if (!a || !b)
        return a ? CLQ_COMPARISON_ONLY_IN_FIRST : CLQ_COMPARISON_ONLY_IN_SECOND;
    if (takes_any_shape(job, 0) || takes_any_shape(job, 1)
            ? a->count != b->count
            : a->rank != b->rank || memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) != 0)
        return CLQ_COMPARISON_SHAPES_DIFFER;
    if (a->dtype != b->dtype && !(clqi_dtype_is_numeric(a->dtype) && clqi_dtype_is_numeric(b->dtype)))
        return CLQ_COMPARISON_DTYPES_DIFFER;
    return CLQ_COMPARISON_EQUAL;
}

static clq_status add_row(compare_job *job, const char *name, const clqi_stored_tensor *first,
                          const clqi_stored_tensor *second, clq_error *error)
{
    const size_t index = job->report->summary.tensor_count++;
    compare_row *row = &job->report->rows[index];
    *row = (compare_row){.stored = {first, second}, .name = strdup(name), .index = index};
    row->tensor =
        (clq_compare_tensor){.comparison = classify(job, row), .snr_db = NAN, .rms_error = NAN, .max_error = NAN};
    const bool is_comparable = row->tensor.comparison == CLQ_COMPARISON_EQUAL;
    for (int side = 0; side < 2; side++) {
        if (!row->stored[side])
            continue;
        const char *scheme =
            job->sides[side].source->model.infos[row->stored[side] - job->sides[side].table->tensors].format.scheme;
        const clqi_stored_tensor *shaped = row->stored[is_comparable && takes_any_shape(job, side) ? !side : side];
        row->tensor.formats[side] = scheme ? scheme : clqi_stored_dtype_name(row->stored[side]->dtype);
        row->tensor.ranks[side] = shaped->rank;
        memcpy(row->shapes[side], shaped->shape, sizeof row->shapes[side]);
    }
    job->total += is_comparable && first ? first->bytes : 0;
    return row->name ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

static clq_status pair_named(compare_job *job, clq_error *error)
{
    for (const char *const *name = job->options.tensors; *name; name++) {
        const clqi_stored_tensor *first = job->find(job->sides[0].table, *name);
        const clqi_stored_tensor *second = job->find(job->sides[1].table, *name);
        const compare_side *lacking = &job->sides[first != NULL];
        CLQI_TRY(first && second ? add_row(job, *name, first, second, error)
                                 : clqi_no_such_tensor(lacking->table, *name, lacking->path, error));
    }
    return CLQ_OK;
}

static clq_status pair_all(compare_job *job, clq_error *error)
{
    const clqi_tensor_table *first = job->sides[0].table;
    const clqi_tensor_table *second = job->sides[1].table;
    const bool first_is_nameless = job->sides[0].source->model.is_nameless;
    if (first->count == 1 && second->count == 1 && (first_is_nameless || job->sides[1].source->model.is_nameless))
        return add_row(job, (first_is_nameless ? second : first)->tensors[0].name, first->tensors, second->tensors,
                       error);
    bool has_pair = first->count + second->count == 0;
    for (const clqi_stored_tensor *tensor = first->tensors; tensor != first->tensors + first->count; tensor++) {
        const clqi_stored_tensor *other = job->find(second, tensor->name);
        has_pair |= other != NULL;
        CLQI_TRY(add_row(job, tensor->name, tensor, other, error));
    }
    for (size_t i = 0; i < second->count; i++)
        if (!job->find(first, second->tensors[i].name))
            CLQI_TRY(add_row(job, second->tensors[i].name, NULL, &second->tensors[i], error));
    if (has_pair)
        return CLQ_OK;
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s and %s have no tensor name in common: they start with '%s' and '%s'",
                     job->sides[0].path, job->sides[1].path, first->count ? first->tensors[0].name : "",
                     second->count ? second->tensors[0].name : "");
}

/* A verbatim tensor comes as it is stored, so that integers and doubles keep all their bits. */
static clq_status read_run(compare_side *side, const clqi_stored_tensor *tensor, clqi_run *run, clq_error *error)
{
    const size_t index = (size_t)(tensor - side->table->tensors);
    const clqi_tensor_info *info = &side->source->model.infos[index];
    clq_tensor values;
    CLQI_TRY(clqi_read_next(side->source, &side->reader, index, info->is_verbatim ? CLQ_U8 : info->dtype, side->next,
                            &side->values, &values, error));
    side->next += clqi_tensor_count(&values);
    *run = (clqi_run){values.data, info->is_verbatim ? tensor->dtype : clqi_stored_dtype_of(info->dtype),
                      clq_tensor_bytes(&values)};
    return CLQ_OK;
}

static clq_status find_difference(compare_job *job, const compare_row *row, clqi_difference *difference,
                                  clq_error *error)
{
    const clqi_stored_tensor *first = row->stored[0];
    const uint64_t count = clqi_dtype_is_numeric(first->dtype) ? first->count : first->bytes;
    clqi_run runs[2] = {0};
    job->sides[0].next = job->sides[1].next = 0;
    while (difference->count < count) {
        const uint64_t done = job->done + difference->count * (first->bytes / count);
        CLQI_TRY(clqi_report_progress(clqi_context_notifier(job->context), row->name, done, job->total, error));
        for (int side = 0; side < 2; side++)
            if (runs[side].bytes == 0)
                CLQI_TRY(read_run(&job->sides[side], row->stored[side], &runs[side], error));
        const fenv_t callers = clqi_float_mode_reset();
        clqi_difference_add(difference, runs);
        clqi_float_mode_restore(&callers);
    }
    job->done += first->bytes;
    return CLQ_OK;
}

static void record(compare_job *job, compare_row *row, const clqi_difference *difference)
{
    clq_compare_tensor *tensor = &row->tensor;
    const clqi_error_stats *stats = &difference->stats;
    const bool is_numeric = clqi_dtype_is_numeric(row->stored[0]->dtype);
    tensor->count = difference->count;
    tensor->differing = difference->differing;
    if (is_numeric || !difference->differing) {
        tensor->snr_db = difference->differs_without_bound ? -INFINITY : clqi_error_stats_snr_db(stats);
        tensor->max_error = difference->differs_without_bound ? INFINITY : stats->max_error;
        tensor->rms_error = stats->count ? sqrt(stats->noise / (double)stats->count) : 0;
    }
    job->report->summary.equal_count += !difference->differing;
    if (!difference->differing)
        return;
    job->report->summary.differing_count++;
    clqi_error_stats_merge(&job->total_stats, stats, is_numeric);
    tensor->comparison = CLQ_COMPARISON_VALUES_DIFFER;
    memcpy(tensor->first_values, difference->first_values, sizeof tensor->first_values);
    uint64_t index =
        is_numeric ? difference->first : difference->first * 8 / clqi_stored_dtype_bits(row->stored[0]->dtype);
    for (uint32_t axis = tensor->ranks[0]; axis-- > 0; index /= row->shapes[0][axis])
        row->first_position[axis] = index % row->shapes[0][axis];
}

static int compare_rows(const void *first, const void *second)
{
    const compare_row *a = first;
    const compare_row *b = second;
    if (a->tensor.comparison != b->tensor.comparison)
        return a->tensor.comparison > b->tensor.comparison ? -1 : 1;
    const double ratios[2] = {fmax(a->tensor.snr_db, -INFINITY), fmax(b->tensor.snr_db, -INFINITY)};
    if (ratios[0] != ratios[1])
        return ratios[0] < ratios[1] ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static void complete(compare_job *job)
{
    clq_compare_report *report = job->report;
    report->summary.snr_db = clqi_error_stats_snr_db(&job->total_stats);
    qsort(report->rows, report->summary.tensor_count, sizeof *report->rows, compare_rows);
    for (compare_row *row = report->rows; row < report->rows + report->summary.tensor_count; row++) {
        row->tensor.name = row->name;
        row->tensor.shapes[0] = row->shapes[0];
        row->tensor.shapes[1] = row->shapes[1];
        row->tensor.first_position = row->tensor.differing ? row->first_position : NULL;
    }
}

/* A head that was untied to be quantized has the other model's embeddings as its counterpart. */
static clq_status match_untied_head(clqi_source *source, const clqi_model *other, clq_error *error)
{
    if (!source->repeat || clqi_model_find(other, CLQI_HEAD_NAME) == CLQI_NO_TENSOR ||
        !json_is_false(json_object_get(other->folder.config, "tie_word_embeddings")) ||
        json_is_false(json_object_get(source->model.folder.config, "tie_word_embeddings")))
        return CLQ_OK;
    CLQI_TRY(clqi_model_assign_roles(&source->model, error));
    return clqi_source_untie_head(source, error);
}

static clq_status open_sides(compare_job *job, const char *const *paths, clq_error *error)
{
    const clq_compare_options *options = &job->options;
    if (options->rank > CLQ_MAX_RANK || (options->rank && !options->shape))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape must have 1 to %d sizes", CLQ_MAX_RANK);
    size_t named = 0;
    while (options->tensors && options->tensors[named])
        named++;
    const clqi_tensor_hints hints = {named ? options->tensors[0] : NULL, options->dtype, options->rank, options->shape};
    /* A GGUF file does not record what its model's names started with. */
    job->find = clqi_is_gguf(paths[0]) || clqi_is_gguf(paths[1]) ? clqi_find_in_any_wrapping : clqi_tensor_table_find;
    bool are_quantized_models = true, has_headerless = false;
    for (compare_side *side = job->sides; side < job->sides + 2; side++) {
        *side = (compare_side){.path = *paths++, .reader.context = job->context};
        CLQI_TRY(clqi_open_model_or_file(side->path, &hints, &side->source, error));
        side->table = &side->source->model.table;
        are_quantized_models &= side->source->list_activation_scales && clqi_model_is_quantized(&side->source->model);
        clqi_warn_of_wrong_dtype(side->source, clqi_context_notifier(job->context));
        has_headerless |= side->source->model.is_headerless;
    }
    if ((options->dtype || options->rank) && !has_headerless)
        clqi_warn(clqi_context_notifier(job->context),
                  "--dtype and --shape have no effect, since neither file is headerless");
    for (int side = 0; side < 2; side++)
        CLQI_TRY(match_untied_head(job->sides[side].source, &job->sides[!side].source->model, error));
    /* Activation scales have counterparts only in another quantized model. */
    for (int side = 0; side < 2 && are_quantized_models; side++)
        CLQI_TRY(job->sides[side].source->list_activation_scales(job->sides[side].source, error));
    job->report = calloc(1, sizeof *job->report);
    if (job->report)
        job->report->rows = calloc(named ? named : job->sides[0].table->count + job->sides[1].table->count + 1,
                                   sizeof *job->report->rows);
    if (!job->report || !job->report->rows)
        return CLQI_OUT_OF_MEMORY(error);
    return named ? pair_named(job, error) : pair_all(job, error);
}

static clq_status run(compare_job *job, const char *const *paths, clq_error *error)
{
    const double start = clqi_now();
    CLQI_TRY(open_sides(job, paths, error));
    for (size_t i = 0; i < job->report->summary.tensor_count; i++) {
        compare_row *row = &job->report->rows[i];
        clqi_difference difference = {0};
        if (row->tensor.comparison != CLQ_COMPARISON_EQUAL)
            continue;
        CLQI_TRY(find_difference(job, row, &difference, error));
        record(job, row, &difference);
    }
    complete(job);
    job->report->summary.seconds = clqi_now() - start;
    return CLQ_OK;
}

clq_status clq_compare(clq_context *context, const char *first, const char *second, const clq_compare_options *options,
                       clq_compare_report **report, clq_error *error)
{
    if (report)
        *report = NULL;
    if (!context || !first || !second || !report)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context, a path or the place for the report is NULL");
    compare_job job = {.context = context};
    CLQI_TRY(clqi_options_read(options, &job.options, sizeof job.options, error));
    const clq_status status = run(&job, (const char *[]){first, second}, error);
    for (int side = 0; side < 2; side++) {
        clqi_reader_close(&job.sides[side].reader);
        clqi_source_close(job.sides[side].source);
        free(job.sides[side].values.data);
    }
    if (status == CLQ_OK)
        *report = job.report;
    else
        clq_compare_report_destroy(job.report);
    return status;
}

const clq_compare_summary *clq_compare_report_summary(const clq_compare_report *report)
{
    return report ? &report->summary : NULL;
}

const clq_compare_tensor *clq_compare_report_tensor(const clq_compare_report *report, size_t index)
{
    return report && index < report->summary.tensor_count ? &report->rows[index].tensor : NULL;
}

void clq_compare_report_destroy(clq_compare_report *report)
{
    if (!report)
        return;
    for (size_t i = 0; i < report->summary.tensor_count; i++)
        free(report->rows[i].name);
    free(report->rows);
    free(report);
}
