/* clq_report(): the machine, a self-test, benchmarks and tuning, within a given time. A part that fails is reported,
 * and the others still run. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "io/output.h"
#include "jobs/kernels/bench_isolated.h"
#include "jobs/kernels/machine.h"
#include "jobs/kernels/selftest.h"

/* The shares of the time by which these parts end. What one leaves goes to the next. */
static const double selftest_end = 0.45, bench_end = 0.8;

/* A search may overrun its time by the candidate that it has begun. */
static const double search_share = 0.6;

typedef struct job {
    clq_report_options options;
    clq_context_options context; /* with this job's callbacks */
    clqi_notifier caller;
    double start;
    clqi_draft draft;
    json_t *warnings;
    uint64_t failures;
} job;

static void keep_warning(void *user, const char *message)
{
    job *run = user;
    for (size_t i = 0; i < json_array_size(run->warnings); i++)
        if (strcmp(json_string_value(json_array_get(run->warnings, i)), message) == 0)
            return;
    clqi_draft_append(&run->draft, run->warnings, json_string(message));
    clqi_warn(&run->caller, "%s", message);
}

static bool count_seconds(void *user, const clq_progress *progress)
{
    const job *run = user;
    const double total = fmin(ceil(run->options.seconds), 1e15);
    return clqi_report_progress(&run->caller, progress->item, (uint64_t)fmin(clqi_now() - run->start, total),
                                (uint64_t)total, NULL) == CLQ_OK;
}

/* Only the caller's mistakes and wishes end the job. */
static clq_status add_failure(job *run, const char *part, clq_status status, const clq_error *failure, clq_error *error)
{
    if (status == CLQ_CANCELLED || status == CLQ_INVALID_ARGUMENT)
        return CLQI_FAIL(error, status, "%s", failure->message);
    clqi_write_format(&run->draft.text, "\nFAILED %s: %s\n", part, failure->message);
    clqi_draft_set(&run->draft, run->draft.json, part, json_pack("{ss}", "error", failure->message));
    run->failures++;
    return CLQ_OK;
}

static void add_part(job *run, const char *part, const char *text, const char *json)
{
    json_t *parsed = clqi_draft_set(&run->draft, run->draft.json, part, json_loads(json, 0, NULL));
    clqi_write_format(&run->draft.text, "\n%s", text);
    run->failures += (uint64_t)json_integer_value(json_object_get(parsed, "failures"));
}

static clq_status add_outcome(job *run, const char *part, clq_status status, clq_kernel_report *report,
                              const clq_error *failure, clq_error *error)
{
    if (status != CLQ_OK)
        return add_failure(run, part, status, failure, error);
    add_part(run, part, report->text, report->json);
    clq_kernel_report_free(report);
    return CLQ_OK;
}

/* The message is the text and then the JSON, each with its zero byte. */
static clq_status tune_in_child(const clqi_isolation *isolation, clq_context *context, clq_error *error)
{
    clq_kernel_report *report;
    const double seconds = fmax(search_share * (isolation->deadline - clqi_now()), 1e-9);
    CLQI_TRY(clq_tune(context, CLQ_TUNE_OPTIONS(.seconds = seconds), &report, error));
    clqi_writer message = {0};
    clqi_write_bytes(&message, report->text, strlen(report->text) + 1);
    clqi_write_bytes(&message, report->json, strlen(report->json) + 1);
    if (!message.failed)
        clqi_isolation_send(isolation, message.chars, message.length);
    free(message.chars);
    clq_kernel_report_free(report);
    return message.failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static void receive_tuning(void *run, const void *message, size_t bytes)
{
    const char *text = message;
    if (strlen(text) < bytes)
        add_part(run, "tune", text, text + strlen(text) + 1);
}

static clq_status add_tuning(job *run, clq_error *error)
{
    clqi_isolation isolation = {
        run->context, tune_in_child,        receive_tuning,
        run,          run->options.timeout, .deadline = run->start + run->options.seconds,
    };
    clq_error failure;
    clq_status status = clqi_isolation_run(&isolation, &failure);
    if (json_object_get(run->draft.json, "tune") && status != CLQ_CANCELLED)
        return CLQ_OK;
    if (status != CLQ_CANCELLED && isolation.ending == CLQI_OUT_OF_TIME) {
        add_part(run, "tune", "Time ran out before any tuning was stored.\n", "{\"complete\": false}");
        return CLQ_OK;
    }
    if (status == CLQ_OK)
        status = CLQI_FAIL(&failure, CLQ_DEVICE_ERROR, "%s; the last variant begun was '%s'", isolation.cause.chars,
                           isolation.item.chars);
    return add_failure(run, "tune", status, &failure, error);
}

static clq_status add_parts(job *run, clq_error *error)
{
    const clq_report_options *options = &run->options;
    clq_kernel_report *report = NULL;
    clq_error failure;
    clq_status status =
        clqi_describe_machine(&run->context, fmin(options->timeout, options->seconds), &run->draft, &failure);
    if (status != CLQ_OK)
        CLQI_TRY(add_failure(run, "devices", status, &failure, error));
    status = clqi_selftest_until(&run->context, CLQ_SELFTEST_OPTIONS(.timeout = options->timeout),
                                 run->start + selftest_end * options->seconds, &report, &failure);
    CLQI_TRY(add_outcome(run, "selftest", status, report, &failure, error));
    status =
        clqi_bench_until(&run->context, options->timeout, run->start + bench_end * options->seconds, &report, &failure);
    CLQI_TRY(add_outcome(run, "bench", status, report, &failure, error));
    return add_tuning(run, error);
}

static clq_status save(const job *run, const clqi_output_options *saving, clq_kernel_report **report, clq_error *error)
{
    const clq_status status =
        clqi_output_save(run->options.output, saving, (*report)->json, strlen((*report)->json), error);
    if (status != CLQ_OK) {
        clq_kernel_report_free(*report);
        *report = NULL;
    }
    return status;
}

clq_status clq_report(const clq_context_options *context, const clq_report_options *options, clq_kernel_report **report,
                      clq_error *error)
{
    job run = {.start = clqi_now()};
    CLQI_TRY(clqi_kernel_job_begin(report, options, &run.options, sizeof run.options, error));
    CLQI_TRY(clqi_read_seconds(&run.options.seconds, 360, error));
    CLQI_TRY(clqi_read_seconds(&run.options.timeout, 60, error));
    CLQI_TRY(clqi_isolation_options(context, &run.context, error));
    const clqi_output_options saving = {.force = run.options.force};
    if (run.options.output)
        CLQI_TRY(clqi_output_check(run.options.output, false, &saving, error));
    run.caller = (clqi_notifier){run.context.on_warning, run.context.on_progress, run.context.user};
    run.context.on_warning = keep_warning;
    run.context.on_progress = count_seconds;
    run.context.user = &run;

    clqi_write_format(&run.draft.text, "clquant %s report\n", clq_version());
    run.draft.json = json_pack("{ss si ss}", "format", "clquant-report", "version", CLQI_KERNEL_REPORT_VERSION,
                               "clquant", clq_version());
    run.warnings = clqi_draft_set(&run.draft, run.draft.json, "warnings", json_array());
    const clq_status status = add_parts(&run, error);
    if (status != CLQ_OK) {
        clqi_draft_discard(&run.draft);
        return status;
    }
    clqi_draft_set(&run.draft, run.draft.json, "seconds", json_real(clqi_now() - run.start));
    CLQI_TRY(clqi_draft_finish(&run.draft, run.failures, report, error));
    return run.options.output ? save(&run, &saving, report, error) : CLQ_OK;
}
