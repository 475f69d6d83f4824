/* A benchmark as a table and as JSON. */
#include <string.h>

#include "base/size.h"
#include "jobs/kernels/bench_views.h"

static int decimals_for(double value)
{
    return value >= 100 ? 0 : value >= 10 ? 1 : 2;
}

static double giga_rate(const clqi_contest *contest, const clqi_entry *entry)
{
    return (double)(contest->cost.operations ? contest->cost.operations : contest->cost.bytes) / entry->timing.median /
           1e9;
}

static void write_rate(clqi_writer *writer, int width, const clqi_contest *contest, const clqi_entry *entry)
{
    const double rate = giga_rate(contest, entry);
    clqi_write_format(writer, "%*.*f %s", width, decimals_for(rate), rate, contest->cost.operations ? "GOPS" : "GB/s");
}

void clqi_write_rate(clqi_writer *writer, const clqi_contest *contest, const clqi_entry *entry)
{
    write_rate(writer, 0, contest, entry);
}

void clqi_write_limits(clqi_writer *writer, const clqi_limits *limits)
{
    if (limits->copy.variant)
        clqi_write_format(writer, "copy %.1f GB/s read plus written (%s)", limits->copy.rate / 1e9,
                          limits->copy.variant);
    if (limits->peak.variant)
        clqi_write_format(writer, ", int8 peak %.0f GOPS (%s)", limits->peak.rate / 1e9, limits->peak.variant);
}

static void write_time(clqi_writer *text, int width, double seconds)
{
    const double value = seconds * (seconds >= 1 ? 1 : seconds >= 1e-3 ? 1e3 : 1e6);
    clqi_write_format(text, "%*.*f %s", width, decimals_for(value), value,
                      seconds >= 1      ? " s"
                      : seconds >= 1e-3 ? "ms"
                                        : "us");
}

static void write_heading(clqi_writer *text, const clqi_contest *contest)
{
    clqi_write_format(text, "\n%s %s (%s%s", contest->operation, contest->name.chars,
                      contest->is_checked_whole ? "checked whole" : "checked by sampling",
                      contest->bound.evictor ? "; caches emptied before each run" : "");
    if (contest->upload + contest->download > 0) {
        clqi_write_text(text, "; not counted: upload ");
        write_time(text, 0, contest->upload);
        clqi_write_text(text, ", download ");
        write_time(text, 0, contest->download);
    }
    clqi_write_text(text, ")\n");
}

static void write_entry(clqi_writer *text, int width, const clqi_contest *contest, const clqi_entry *entry)
{
    clqi_write_format(text, "%c %-*s ", entry->is_default ? '*' : ' ', width, entry->variant);
    if (entry->failure.status != CLQ_OK) {
        clqi_write_format(text, " not ranked: %s\n", entry->failure.message);
        return;
    }
    write_time(text, 5, entry->timing.median);
    clqi_write_format(text, "  %5.1f%% ", 100 * entry->timing.spread);
    write_rate(text, 7, contest, entry);
    clqi_write_format(text, "  %3.0f%% of %s", 100 * clqi_share(contest, entry),
                      contest->bound.is_memory ? "copy" : "peak");
    if (entry->baseline > 0)
        clqi_write_format(text, "  %.2fx the baseline's speed", entry->baseline / entry->timing.median);
    clqi_write_text(text, "\n");
}

void clqi_bench_write_table(const clqi_bench *bench, clqi_writer *text)
{
    size_t width = strlen("variant (* is the default)") - 2;
    for (const clqi_contest *contest = bench->contests; contest; contest = contest->next)
        for (size_t i = 0; i < contest->count; i++)
            width = clqi_max(width, strlen(contest->entries[i].variant));
    clqi_write_text(text, "Limits: ");
    clqi_write_limits(text, &bench->limits);
    clqi_write_format(text, "\n\n%-*s %8s  %6s %12s  %s\n", (int)width + 2, "variant (* is the default)", "median",
                      "spread", "rate", "share");
    for (const clqi_contest *contest = bench->contests; contest; contest = contest->next) {
        write_heading(text, contest);
        for (size_t i = 0; i < contest->count; i++)
            write_entry(text, (int)width, contest, &contest->entries[i]);
    }
}

static void add_entry(clqi_draft *draft, json_t *list, const clqi_contest *contest, const clqi_entry *entry)
{
    if (entry->failure.status != CLQ_OK) {
        clqi_draft_append(draft, list,
                          json_pack("{ss ss}", "variant", entry->variant, "error", entry->failure.message));
        return;
    }
    const clqi_timing *timing = &entry->timing;
    json_t *row = clqi_draft_append(
        draft, list,
        json_pack("{ss sb sf sf sf si sf sf sf}", "variant", entry->variant, "default", entry->is_default, "seconds",
                  timing->median, "least_seconds", timing->least, "spread", timing->spread, "runs", timing->runs,
                  "bytes_per_second", (double)contest->cost.bytes / timing->median, "operations_per_second",
                  (double)contest->cost.operations / timing->median, "share", clqi_share(contest, entry)));
    if (entry->baseline > 0)
        clqi_draft_set(draft, row, "baseline_seconds", json_real(entry->baseline));
}

static void add_limit(clqi_draft *draft, json_t *limits, const char *name, const char *unit, const clqi_limit *limit)
{
    if (limit->variant)
        clqi_draft_set(draft, limits, name, json_pack("{sf ss}", unit, limit->rate, "variant", limit->variant));
}

void clqi_bench_write_json(const clqi_bench *bench, clqi_draft *draft)
{
    json_t *limits = clqi_draft_set(draft, draft->json, "limits", json_object());
    add_limit(draft, limits, "copy", "bytes_per_second", &bench->limits.copy);
    add_limit(draft, limits, "peak", "operations_per_second", &bench->limits.peak);
    json_t *cases = clqi_draft_set(draft, draft->json, "cases", json_array());
    for (const clqi_contest *contest = bench->contests; contest; contest = contest->next) {
        json_t *row = clqi_draft_append(
            draft, cases,
            json_pack("{ss ss sI sI ss ss sb sf sf}", "operation", contest->operation, "case", contest->name.chars,
                      "bytes", (json_int_t)contest->cost.bytes, "operations", (json_int_t)contest->cost.operations,
                      "limit", contest->bound.is_memory ? "copy" : "peak", "checked",
                      contest->is_checked_whole ? "all" : "sample", "caches_emptied", contest->bound.evictor != NULL,
                      "upload_seconds", contest->upload, "download_seconds", contest->download));
        json_t *ranked = clqi_draft_set(draft, row, "ranked", json_array());
        json_t *failed = clqi_draft_set(draft, row, "failed", json_array());
        for (const clqi_entry *entry = contest->entries; entry < contest->entries + contest->count; entry++)
            add_entry(draft, entry->failure.status == CLQ_OK ? ranked : failed, contest, entry);
    }
}
