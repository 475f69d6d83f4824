/* clq_selftest_isolated(): a child tests the variants in turn, and a new one goes on after each failure. */
#include <string.h>

#include "jobs/kernels/isolation.h"
#include "jobs/kernels/selftest.h"

typedef struct supervisor {
    clqi_tally tally;
    clqi_isolation isolation;
    bool takes_only_suited;
    size_t judged;
    clqi_verdict latest; /* of the present child; without a variant before its first */
    size_t begun;        /* by the present child */
} supervisor;

static bool send_verdict(void *isolation, const clqi_verdict *verdict)
{
    clqi_isolation_send(isolation, verdict, sizeof *verdict);
    return verdict->failures == 0;
}

static clq_status test_in_child(const clqi_isolation *isolation, clq_context *context, clq_error *error)
{
    const supervisor *run = isolation->user;
    clqi_selection selection;
    CLQI_TRY(clqi_select_operation(context, run->tally.options.operation, &selection, error));
    selection.takes_only_suited = run->takes_only_suited;
    json_object_clear(context->avoided);
    return clqi_selftest_run(&selection, run->tally.options.depth, run->judged, send_verdict, (void *)isolation, error);
}

static int thoroughness(clq_selftest_depth depth)
{
    return depth == CLQ_SELFTEST_QUICK ? 1 : depth == CLQ_SELFTEST_DEFAULT ? 2 : 3;
}

static void note_flaw(void *is_flawed, const char *message)
{
    (void)message;
    *(bool *)is_flawed = true;
}

/* The store is read anew each time, since another process may have written it. */
static clq_status update_store(const supervisor *run, const clqi_verdict *verdict, const char *path, clq_error *error)
{
    const clq_device_info *device = &run->isolation.device;
    const int depth = thoroughness(run->tally.options.depth);
    bool must_save = false;
    json_t *avoided =
        clqi_store_load(&clqi_avoidance_store, device, &(clqi_notifier){.on_warning = note_flaw, .user = &must_save});
    avoided = avoided ? avoided : json_object();
    clq_status status = CLQ_OK;
    if (verdict->calls_for_avoidance) {
        must_save = true;
        if (!clqi_avoidance_add(avoided, device, verdict->variant, depth, verdict->first_failure.message))
            status = CLQI_OUT_OF_MEMORY(error);
    } else if (verdict->runs && !verdict->failures) {
        must_save |= clqi_avoidance_pardon(avoided, device, verdict->variant, depth);
    }
    if (status == CLQ_OK && must_save)
        status = clqi_save_store(clqi_store_document(&clqi_avoidance_store, device, avoided), path, error);
    json_decref(avoided);
    return status;
}

static void judge(supervisor *run, const clqi_verdict *verdict)
{
    const clqi_notifier notifier = clqi_isolation_notifier(&run->isolation);
    clqi_text path = {0};
    clq_error failure = {.message = "CLQ_TUNING_DIR names no folder"};
    const bool has_place = clqi_store_path(&clqi_avoidance_store, &run->isolation.device, &path);
    const bool is_stored = has_place && update_store(run, verdict, path.chars, &failure) == CLQ_OK;
    if (!is_stored && (has_place || verdict->calls_for_avoidance))
        clqi_warn(&notifier, "the verdict on %s cannot be remembered: %s", verdict->variant->name, failure.message);
    clqi_tally_add(&run->tally, verdict, is_stored && verdict->calls_for_avoidance);
    run->judged++;
}

static void receive_verdict(void *user, const void *message, size_t bytes)
{
    supervisor *run = user;
    if (bytes != sizeof run->latest)
        return;
    memcpy(&run->latest, message, bytes);
    clqi_tally_begin(&run->tally, &run->isolation.device);
    if (run->latest.is_final)
        judge(run, &run->latest);
    else
        run->begun += run->latest.runs;
}

/* An earlier variant may have damaged the child's memory, so a crash counts only against the first that it ran. */
static void blame(supervisor *run)
{
    const clqi_isolation *isolation = &run->isolation;
    clqi_verdict *verdict = &run->latest;
    if (isolation->ending != CLQI_HUNG && run->begun > 1) {
        const clqi_notifier notifier = clqi_isolation_notifier(isolation);
        clqi_warn(&notifier, "%s during %s; testing that again in a new process", isolation->cause.chars,
                  verdict->variant->name);
        return;
    }
    verdict->failures = 1;
    verdict->calls_for_avoidance = isolation->ending != CLQI_KILLED;
    clqi_error_set(&verdict->first_failure, CLQ_DEVICE_ERROR, "%s", isolation->cause.chars);
    judge(run, verdict);
}

static clq_status test_all(supervisor *run, clq_error *error)
{
    clqi_isolation *isolation = &run->isolation;
    for (;;) {
        run->latest = (clqi_verdict){0};
        run->begun = 0;
        CLQI_TRY(clqi_isolation_run(isolation, error));
        clqi_tally_begin(&run->tally, &isolation->device);
        if (isolation->ending == CLQI_OUT_OF_TIME || (isolation->ending == CLQI_FINISHED && !run->latest.failures))
            return CLQ_OK;
        if (!run->latest.variant)
            return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "%s before any variant ran", isolation->cause.chars);
        if (!run->latest.is_final)
            blame(run);
    }
}

clq_status clqi_selftest_until(const clq_context_options *context, const clq_selftest_options *options, double deadline,
                               clq_kernel_report **report, clq_error *error)
{
    supervisor run = {
        .isolation = {.work = test_in_child, .receive = receive_verdict, .user = &run, .deadline = deadline},
        .takes_only_suited = deadline > 0,
    };
    CLQI_TRY(clqi_tally_prepare(&run.tally, options, report, error));
    CLQI_TRY(clqi_isolation_options(context, &run.isolation.context, error));
    run.isolation.patience = run.tally.options.timeout;
    const clq_status status = test_all(&run, error);
    return clqi_tally_finish(&run.tally, status, run.isolation.ending != CLQI_OUT_OF_TIME, report, error);
}

clq_status clq_selftest_isolated(const clq_context_options *context, const clq_selftest_options *options,
                                 clq_kernel_report **report, clq_error *error)
{
    return clqi_selftest_until(context, options, 0, report, error);
}
