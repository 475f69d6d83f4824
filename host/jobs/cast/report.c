#include "jobs/cast/report.h"

#include <math.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    LISTED_NAMES = 10,
};

clq_status clqi_no_such_tensor(const clqi_tensor_table *table, const char *name, const char *path, clq_error *error)
{
    clqi_text names = {0};
    for (size_t i = 0; i < table->count && i < LISTED_NAMES; i++)
        clqi_text_append(&names, "%s%s", i ? ", " : "", table->tensors[i].name);
    if (table->count > LISTED_NAMES)
        clqi_text_append(&names, " and %zu more", table->count - LISTED_NAMES);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: there is no tensor '%s'; it has %s", path, name,
                     table->count ? names.chars : "none");
}

static clq_status select_tensors(const clqi_tensor_table *all, const char *const *names, const char *path,
                                 clqi_tensor_table *selected, clq_error *error)
{
    const bool takes_all = !names || !names[0];
    for (size_t i = 0; takes_all ? i < all->count : names[i] != NULL; i++) {
        const char *name = takes_all ? all->tensors[i].name : names[i];
        const clqi_stored_tensor *tensor = clqi_tensor_table_find(all, name);
        if (!tensor)
            return clqi_no_such_tensor(all, name, path, error);
        if (!clqi_tensor_table_find(selected, tensor->name))
            CLQI_TRY(clqi_tensor_table_add(selected, tensor->name, tensor->dtype, tensor->rank, tensor->shape, error));
    }
    return CLQ_OK;
}

clq_status clqi_cast_report_create(const clqi_tensor_table *all, const char *const *names, const char *path,
                                   clq_cast_report **report, clq_error *error)
{
    clq_cast_report *made = *report = calloc(1, sizeof *made);
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    made->start_time = clqi_now();
    CLQI_TRY(select_tensors(all, names, path, &made->table, error));
    made->rows = calloc(made->table.count + 1, sizeof *made->rows);
    if (!made->rows)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < made->table.count; i++) {
        const clqi_stored_tensor *tensor = &made->table.tensors[i];
        made->rows[i].index = i;
        made->rows[i].tensor = (clq_cast_tensor){
            .name = tensor->name,
            .dtype = clqi_stored_dtype_name(tensor->dtype),
            .rank = tensor->rank,
            .shape = tensor->shape,
            .input_bytes = tensor->bytes,
            .output_bytes = tensor->bytes,
        };
    }
    return CLQ_OK;
}

static int compare_rows(const void *first, const void *second)
{
    const clqi_cast_row *a = first;
    const clqi_cast_row *b = second;
    if (!isnan(a->tensor.snr_db) != !isnan(b->tensor.snr_db))
        return isnan(a->tensor.snr_db) ? 1 : -1;
    if (islessgreater(a->tensor.snr_db, b->tensor.snr_db))
        return a->tensor.snr_db < b->tensor.snr_db ? -1 : 1;
    return a->index < b->index ? -1 : 1;
}

static double measured_snr_db(const clqi_error_stats *stats)
{
    return stats->count ? clqi_error_stats_snr_db(stats) : NAN;
}

static void complete(clq_cast_report *report)
{
    clq_cast_summary *summary = &report->summary;
    clqi_error_stats total = {0};
    summary->tensor_count = report->table.count;
    for (clqi_cast_row *row = report->rows; row < report->rows + summary->tensor_count; row++) {
        row->tensor.snr_db = measured_snr_db(&row->stats);
        clqi_error_stats_merge(&total, &row->stats, 1);
        summary->converted_count += row->format.scheme != NULL;
        summary->input_bytes += row->tensor.input_bytes;
        summary->output_bytes += row->tensor.output_bytes;
    }
    qsort(report->rows, summary->tensor_count, sizeof *report->rows, compare_rows);
    for (clqi_cast_row *row = report->rows; row < report->rows + summary->tensor_count; row++)
        row->tensor.format = row->format.scheme ? &row->format : NULL;
    summary->snr_db = measured_snr_db(&total);
    summary->seconds = clqi_now() - report->start_time;
}

void clqi_cast_report_finish(clq_cast_report *report, clq_status status, clq_cast_report **callers)
{
    if (status == CLQ_OK && callers) {
        complete(report);
        *callers = report;
    } else {
        clq_cast_report_destroy(report);
        if (callers)
            *callers = NULL;
    }
}

const clq_cast_summary *clq_cast_report_summary(const clq_cast_report *report)
{
    return report ? &report->summary : NULL;
}

const clq_cast_tensor *clq_cast_report_tensor(const clq_cast_report *report, size_t index)
{
    return report && index < report->table.count ? &report->rows[index].tensor : NULL;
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
    free(report->rows);
    free(report->details);
    free(report);
}
