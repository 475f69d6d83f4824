#include "cli/calibrate_summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    WIDEST_NAME = 64, /* a longer one pushes its own row out */
};

static cli_label notes_of(const clq_range *row)
{
    cli_label label;
    snprintf(label.text, sizeof label.text, "%s%s%s%s", row->notes & CLQ_NOTE_CLIPS_MUCH ? "  clips-much" : "",
             row->notes & CLQ_NOTE_FEW_VALUES ? "  few-values" : "",
             row->notes & CLQ_NOTE_NOT_FINITE ? "  not-finite" : "",
             row->notes & CLQ_NOTE_FAR_OUTLIERS ? "  far-outliers" : "");
    return label;
}

void cli_print_ranges(const clq_calibration *table)
{
    size_t width = strlen("tensor");
    const clq_range *row;
    for (size_t i = 0; (row = clq_calibration_at(table, i)); i++)
        if (strlen(row->name) > width && strlen(row->name) <= WIDEST_NAME)
            width = strlen(row->name);
    cli_print("%-*s  %-10s %10s %10s %10s %10s %11s %4s %8s %8s\n", (int)width, "tensor", "method", "min", "max", "low",
              "high", "scale", "zero", "clipped", "SQNR");
    for (size_t i = 0; (row = clq_calibration_at(table, i)); i++) {
        char sqnr[32] = "-";
        if (isfinite(row->sqnr_db))
            snprintf(sqnr, sizeof sqnr, "%.1f dB", row->sqnr_db);
        cli_print("%-*s  %-10s %10.4g %10.4g %10.4g %10.4g %11.5g %4" PRId32 " %7.3f%% %8s%s\n", (int)width, row->name,
                  clq_method_name(row->method), row->min, row->max, row->low, row->high, row->scale, row->zero_point,
                  100 * row->clipped_fraction, sqnr, notes_of(row).text);
    }
}

clq_status cli_print_table_text(clq_calibration *table, const clq_table_options *options, clq_error *error)
{
    const char *text;
    CLI_TRY(clq_calibration_text(table, options, &text, error));
    if (options->format != CLQ_TABLE_TENSORRT)
        return cli_print_json(json_loads(text, 0, NULL), error);
    for (size_t length; *text; text += length + 1) {
        length = strcspn(text, "\n");
        cli_print("%.*s\n", (int)length, text);
    }
    return CLQ_OK;
}

void cli_print_dataset(const cli_call *call, const clq_dataset *dataset, const clq_context *context, double seconds)
{
    const clq_dataset_info *info = clq_dataset_describe(dataset);
    cli_summary(call, "%" PRIu64 " sample%s, %s in %s on %s", info->samples, info->samples == 1 ? "" : "s",
                cli_bytes(info->bytes).text, cli_seconds(seconds).text, clq_context_device(context)->name);
    if (info->skipped_files)
        cli_summary(call, "; %" PRIu64 " hidden or unrelated file%s skipped", info->skipped_files,
                    info->skipped_files == 1 ? "" : "s");
    cli_summary(call, "\n");
}
