#include "cli/checkpoint_report.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum {
    WORST_SHOWN = 5,
    NAMES_SHOWN = 12, /* for each outcome, unless it is a dry run */
};

static const char *const activation_names[] = {"none", "none", "dynamic", "static"};

static json_t *tensor_json(const clq_checkpoint_tensor *tensor)
{
    const clq_quantize_options *format = tensor->format;
    json_t *row = json_pack(
        "{s:o, s:o, s:o, s:o, s:o, s:b, s:s, s:o, s:I, s:I, s:o}", "name", cli_json_text(tensor->name), "shape",
        cli_json_shape(tensor->shape, tensor->rank), "scheme", cli_json_text(format ? format->scheme : NULL),
        "scale_rule", cli_json_text(format ? clq_scale_rule_name(format->scale_rule) : NULL), "group_size",
        format && format->group_size ? json_integer((json_int_t)format->group_size) : json_null(), "asymmetric",
        format && format->asymmetric, "activations", activation_names[tensor->activations], "reason",
        cli_json_text(tensor->reason), "input_bytes", (json_int_t)tensor->input_bytes, "output_bytes",
        (json_int_t)tensor->output_bytes, "snr_db", cli_json_real(tensor->snr_db));
    if (tensor->stored_name && (json_object_set_new(row, "stored_name", cli_json_text(tensor->stored_name)) ||
                                json_object_set_new(row, "stored_type", json_string(tensor->stored_type)))) {
        json_decref(row);
        return NULL;
    }
    return row;
}

static json_t *notes_json(const char *notes)
{
    json_t *lines = json_array();
    for (const char *line = notes; strchr(line, '\n'); line = strchr(line, '\n') + 1) {
        char text[1024];
        (void)snprintf(text, sizeof text, "%.*s", (int)strcspn(line, "\n"), line);
        cli_json_append(&lines, cli_json_text(text));
    }
    return lines;
}

static json_t *output_json(const clq_checkpoint_report *report, size_t output)
{
    const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(report, output);
    json_t *tensors = json_array();
    for (size_t i = 0; i < summary->tensor_count; i++)
        cli_json_append(&tensors, tensor_json(clq_checkpoint_report_tensor(report, output, i)));
    return json_pack(
        "{s:o, s:s, s:I, s:I, s:I, s:I, s:I, s:o, s:b, s:o, s:I, s:s*, s:o*, s:o}", "path",
        cli_json_text(summary->path), "scheme", summary->scheme, "quantized_tensors",
        (json_int_t)summary->converted_count, "input_bytes", (json_int_t)summary->input_bytes, "quantized_input_bytes",
        (json_int_t)summary->converted_input_bytes, "output_bytes", (json_int_t)summary->output_bytes, "resumed_bytes",
        (json_int_t)summary->resumed_bytes, "snr_db", cli_json_real(summary->snr_db), "snr_is_sampled",
        summary->snr_is_sampled, "notes", notes_json(summary->notes), "total_bytes", (json_int_t)summary->total_bytes,
        "size", summary->size, "expected_damage",
        isnan(summary->expected_damage) ? NULL : cli_json_real(summary->expected_damage), "tensors", tensors);
}

json_t *cli_checkpoint_json(const clq_checkpoint_report *report, const clq_context *context, bool is_dry_run)
{
    json_t *outputs = json_array();
    for (size_t i = 0; clq_checkpoint_report_summary(report, i); i++)
        cli_json_append(&outputs, output_json(report, i));
    return json_pack("{s:i, s:b, s:o, s:f, s:o}", "version", 1, "dry_run", is_dry_run, "device",
                     is_dry_run ? json_null() : cli_json_text(clq_context_device(context)->name), "seconds",
                     clq_checkpoint_report_summary(report, 0)->seconds, "outputs", outputs);
}

static cli_label outcome_of(const clq_checkpoint_tensor *tensor, bool is_dry_run)
{
    cli_label label;
    char groups[48] = "";
    const clq_quantize_options *format = tensor->format;
    if (tensor->stored_type && format) {
        (void)snprintf(label.text, sizeof label.text, "%s to %s", is_dry_run ? "Would quantize" : "Quantized",
                       tensor->stored_type);
        return label;
    }
    if (tensor->stored_type) {
        (void)snprintf(label.text, sizeof label.text, "%s as %s (%s)", is_dry_run ? "Would store" : "Stored",
                       tensor->stored_type, tensor->reason);
        return label;
    }
    if (!format) {
        (void)snprintf(label.text, sizeof label.text, "%s (%s)", is_dry_run ? "Would leave alone" : "Left alone",
                       tensor->reason);
        return label;
    }
    if (format->group_size)
        (void)snprintf(groups, sizeof groups, ", groups of %llu", (unsigned long long)format->group_size);
    (void)snprintf(label.text, sizeof label.text, "%s to %s (scale rule %s%s%s, activations %s)",
                   is_dry_run ? "Would quantize" : "Quantized", format->scheme, clq_scale_rule_name(format->scale_rule),
                   groups, format->asymmetric ? ", asymmetric" : "", activation_names[tensor->activations]);
    return label;
}

/* With a star for each number, one name stands for that tensor in every layer. */
static cli_label generic_name(const char *name)
{
    cli_label label = {0};
    size_t length = 0;
    for (const char *at = name; *at && length + 1 < sizeof label.text; at++) {
        const size_t digits = at == name || at[-1] == '.' ? strspn(at, "0123456789") : 0;
        const bool is_number = digits > 0 && at[digits] == '.';
        label.text[length++] = (char)(is_number ? '*' : *at);
        at += is_number ? digits - 1 : 0;
    }
    return label;
}

static const char *name_in_output(const clq_checkpoint_tensor *tensor)
{
    return tensor->stored_name ? tensor->stored_name : tensor->name;
}

/* Counts the tensor in the member `key` of `parent`, and returns that member.
 * It starts as {"count": 0, "bytes": 0, "first": name, "names": {}}. */
static json_t *count_in(json_t *parent, const char *key, const clq_checkpoint_tensor *tensor)
{
    if (!json_object_get(parent, key))
        json_object_set_new_nocheck(parent, key,
                                    json_pack("{s:i, s:i, s:o, s:{}}", "count", 0, "bytes", 0, "first",
                                              cli_json_text(name_in_output(tensor)), "names"));
    json_t *entry = json_object_get(parent, key);
    json_t *count = json_object_get(entry, "count"), *bytes = json_object_get(entry, "bytes");
    json_integer_set(count, json_integer_value(count) + 1);
    json_integer_set(bytes, json_integer_value(bytes) + (json_int_t)tensor->input_bytes);
    return entry;
}

static long long number_in(const json_t *entry, const char *key)
{
    return json_integer_value(json_object_get(entry, key));
}

static void print_outcome(const char *outcome, const json_t *entry, uint64_t total_bytes, size_t names_shown)
{
    const long long count = number_in(entry, "count"), bytes = number_in(entry, "bytes");
    cli_print("%s: %lld tensor%s, %s, %.1f%% of the input\n", outcome, count, count == 1 ? "" : "s",
              cli_bytes((uint64_t)bytes).text, 100.0 * (double)bytes / (double)total_bytes);
    json_t *names = json_object_get(entry, "names");
    size_t shown = 0;
    for (void *at = json_object_iter(names); at && shown < names_shown;
         at = json_object_iter_next(names, at), shown++) {
        const json_t *alike = json_object_iter_value(at);
        if (number_in(alike, "count") == 1)
            cli_print("    %s\n", json_string_value(json_object_get(alike, "first")));
        else
            cli_print("    %s (%lld)\n", json_object_iter_key(at), number_in(alike, "count"));
    }
    if (shown > 0 && shown < json_object_size(names))
        cli_print("    and others: --report lists them all\n");
}

/* Groups the quantized tensors, or the others, by what became of them. Returns NULL if memory runs out. */
static json_t *count_outcomes(const clq_checkpoint_report *report, size_t output, bool are_quantized, bool is_dry_run)
{
    json_t *outcomes = json_object();
    for (size_t i = 0; i < clq_checkpoint_report_summary(report, output)->tensor_count; i++) {
        const clq_checkpoint_tensor *tensor = clq_checkpoint_report_tensor(report, output, i);
        if ((tensor->format != NULL) != are_quantized)
            continue;
        json_t *outcome = count_in(outcomes, outcome_of(tensor, is_dry_run).text, tensor);
        /* Nobody expects a norm or a bias to be quantized, so vectors are counted but not named. */
        const bool is_named = tensor->rank > 1;
        /* A GGUF mix gives the layers different types, so its plan names each. */
        const cli_label generic = generic_name(name_in_output(tensor));
        const char *name = is_dry_run && tensor->stored_name ? tensor->stored_name : generic.text;
        if (!outcome || (is_named && !count_in(json_object_get(outcome, "names"), name, tensor))) {
            json_decref(outcomes);
            return NULL;
        }
    }
    return outcomes;
}

/* `said` holds what earlier outputs left alone, which is not listed again. */
static clq_status print_outcomes(const clq_checkpoint_report *report, size_t output, bool is_dry_run, json_t *said,
                                 clq_error *error)
{
    const uint64_t total_bytes = clq_checkpoint_report_summary(report, output)->input_bytes;
    json_t *quantized = count_outcomes(report, output, true, is_dry_run);
    json_t *left_alone = count_outcomes(report, output, false, is_dry_run);
    const char *outcome = NULL;
    json_t *entry = NULL;
    long long repeated = 0;
    json_object_foreach(quantized, outcome, entry)
        print_outcome(outcome, entry, total_bytes, is_dry_run ? SIZE_MAX : 0);
    json_object_foreach(left_alone, outcome, entry)
    {
        if (json_equal(entry, json_object_get(said, outcome)))
            repeated += number_in(entry, "count");
        else
            print_outcome(outcome, entry, total_bytes, is_dry_run ? SIZE_MAX : NAMES_SHOWN);
    }
    if (repeated)
        cli_print("%s, as above: %lld tensor%s\n", is_dry_run ? "Would leave alone" : "Left alone", repeated,
                  repeated == 1 ? "" : "s");
    const bool has_failed = !quantized || json_object_update(said, left_alone) != 0;
    json_decref(quantized);
    json_decref(left_alone);
    return has_failed ? CLI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static void print_worst(const clq_checkpoint_report *report, size_t output)
{
    const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(report, output);
    if (summary->converted_count == 0)
        return;
    cli_print("Signal to noise%s: %s overall; worst first:\n", summary->snr_is_sampled ? ", from a sample of rows" : "",
              cli_decibels(summary->snr_db).text);
    for (size_t i = 0; i < summary->converted_count && i < WORST_SHOWN; i++) {
        const clq_checkpoint_tensor *tensor = clq_checkpoint_report_tensor(report, output, i);
        cli_print("    %-9s %s %s\n", cli_decibels(tensor->snr_db).text, tensor->name,
                  cli_shape(tensor->shape, tensor->rank).text);
    }
}

static double size_percent(const clq_checkpoint_summary *summary)
{
    return 100.0 * (double)summary->output_bytes / (double)summary->input_bytes;
}

static void print_comparison(const clq_checkpoint_report *report, bool is_dry_run)
{
    cli_print("%-10s %12s %9s %10s%s\n", clq_checkpoint_report_summary(report, 0)->size ? "asked" : "scheme", "size",
              "of input", "quantized", is_dry_run ? "" : "  signal to noise  worst tensor");
    for (size_t i = 0; clq_checkpoint_report_summary(report, i); i++) {
        const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(report, i);
        cli_print("%-10s %12s %8.1f%% %9.1f%%", summary->size ? summary->size : summary->scheme,
                  cli_bytes(summary->output_bytes).text, size_percent(summary),
                  100.0 * (double)summary->converted_input_bytes / (double)summary->input_bytes);
        if (!is_dry_run)
            cli_print(" %16s %13s", cli_decibels(summary->snr_db).text,
                      cli_decibels(clq_checkpoint_report_tensor(report, i, 0)->snr_db).text);
        cli_print("\n");
    }
}

static clq_status print_output(const clq_checkpoint_report *report, size_t output, bool is_dry_run, json_t *said,
                               clq_error *error)
{
    const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(report, output);
    CLI_TRY(print_outcomes(report, output, is_dry_run, said, error));
    if (!is_dry_run)
        print_worst(report, output);
    cli_print("%s %s: %s, %.1f%% of the input's %s\n", is_dry_run ? "Would write" : "Wrote",
              summary->path ? summary->path : summary->scheme, cli_bytes(summary->output_bytes).text,
              size_percent(summary), cli_bytes(summary->input_bytes).text);
    if (summary->size)
        cli_print("Chosen for %s; all its files have %llu bytes\n", summary->size,
                  (unsigned long long)summary->total_bytes);
    if (!isnan(summary->expected_damage))
        cli_print("Expected damage: %.3g\n", summary->expected_damage);
    for (const char *line = summary->notes; strchr(line, '\n'); line = strchr(line, '\n') + 1)
        cli_print("%.*s\n", (int)strcspn(line, "\n"), line);
    return CLQ_OK;
}

clq_status cli_checkpoint_print(const clq_checkpoint_report *report, const clq_context *context, bool is_dry_run,
                                clq_error *error)
{
    const bool are_several = clq_checkpoint_report_summary(report, 1) != NULL;
    json_t *said = json_object();
    clq_status status = CLQ_OK;
    for (size_t i = 0; status == CLQ_OK && clq_checkpoint_report_summary(report, i); i++) {
        status = print_output(report, i, is_dry_run, said, error);
        if (are_several)
            cli_print("\n");
    }
    json_decref(said);
    CLI_TRY(status);
    if (are_several)
        print_comparison(report, is_dry_run);
    const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(report, 0);
    const uint64_t resumed = summary->resumed_bytes;
    if (resumed)
        cli_print("Resumed: an earlier run had done %s\n", cli_bytes(resumed).text);
    if (!is_dry_run)
        cli_print("Took %s, %s/s, on %s\n", cli_seconds(summary->seconds).text,
                  cli_bytes((uint64_t)((double)(summary->input_bytes - resumed) / summary->seconds)).text,
                  clq_context_device(context)->name);
    return CLQ_OK;
}
