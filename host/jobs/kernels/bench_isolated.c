#include "jobs/kernels/bench_isolated.h"

#include <stdlib.h>
#include <string.h>

#include "jobs/kernels/bench_views.h"
#include "jobs/kernels/isolation.h"

static const double seconds_each = 0.1;

/* The child sends one before each case. After the case it sends the contest, and then a note that has no operation. */
typedef struct note {
    const char *operation;
    clqi_text name;
    clqi_limits limits;
    uint64_t failures; /* of that case */
} note;

typedef struct supervisor {
    clqi_isolation isolation;
    size_t begun; /* cases, by all children */
    note latest;
    bool expects_contest;
    clqi_bench bench;
    clqi_contest **end;
    json_t *lost;
    clqi_writer lost_text;
    bool lacks_memory;
} supervisor;

static clq_status time_case(const clqi_isolation *isolation, const clqi_selection *selection,
                            const clqi_operation *operation, const clqi_case *problem, clqi_bench *bench,
                            clq_error *error)
{
    const clqi_contest *contest;
    clqi_isolation_send(isolation, &(note){.operation = operation->name, .name = problem->name}, sizeof(note));
    CLQI_TRY(clqi_bench_case(selection, operation, problem, seconds_each, bench, &contest, error));
    clqi_isolation_send(isolation, contest, contest ? sizeof *contest + contest->count * sizeof(clqi_entry) : 0);
    clqi_isolation_send(isolation, &(note){.limits = bench->limits, .failures = bench->failures}, sizeof(note));
    return CLQ_OK;
}

static clq_status time_in_child(const clqi_isolation *isolation, clq_context *context, clq_error *error)
{
    const supervisor *run = isolation->user;
    clqi_selection selection;
    CLQI_TRY(clqi_select_operation(context, NULL, &selection, error));
    selection.takes_only_suited = true;
    clqi_bench bench = {0};
    clq_status status = CLQ_OK;
    size_t number = 0;
    bool has_any = true;
    for (uint32_t round = 0; has_any; round++) {
        has_any = false;
        const clqi_operation *operation;
        for (size_t row = 0; (operation = clqi_selected_operation(&selection, row)); row++) {
            clqi_case problem;
            if (status != CLQ_OK || bench.failures || !clqi_selected_case(&selection, operation, round, &problem))
                continue;
            has_any = true;
            if (number++ >= run->begun)
                status = time_case(isolation, &selection, operation, &problem, &bench, error);
        }
    }
    clqi_bench_release(&bench);
    return status;
}

static void keep_contest(supervisor *run, const void *message, size_t bytes)
{
    clqi_contest *contest = *run->end = malloc(bytes);
    run->lacks_memory |= !contest;
    if (!contest)
        return;
    memcpy(contest, message, bytes);
    contest->next = NULL;
    run->end = &contest->next;
}

static void receive(void *user, const void *message, size_t bytes)
{
    supervisor *run = user;
    if (run->expects_contest) {
        run->expects_contest = false;
        if (bytes >= sizeof(clqi_contest))
            keep_contest(run, message, bytes);
    } else if (bytes == sizeof run->latest) {
        memcpy(&run->latest, message, bytes);
        run->expects_contest = run->latest.operation != NULL;
        run->begun += run->expects_contest;
        run->bench.failures += run->latest.failures;
        if (run->latest.limits.copy.variant)
            run->bench.limits.copy = run->latest.limits.copy;
        if (run->latest.limits.peak.variant)
            run->bench.limits.peak = run->latest.limits.peak;
    }
}

static void note_lost_case(supervisor *run, const char *cause)
{
    const char *operation = run->latest.operation, *name = run->latest.name.chars, *variant = run->isolation.item.chars;
    clqi_write_format(&run->lost_text, "FAILED %s %s: %s%s%s\n", operation, name, cause,
                      *variant ? "; the last variant begun was " : "", variant);
    run->lacks_memory |=
        json_array_append_new(run->lost, json_pack("{ss ss ss ss}", "operation", operation, "case", name,
                                                   "last_variant", variant, "error", cause)) != 0;
    run->bench.failures++;
}

static clq_status time_all(supervisor *run, clq_error *error)
{
    clqi_isolation *isolation = &run->isolation;
    for (;;) {
        const size_t begun = run->begun;
        clq_error failure;
        run->latest = (note){0};
        run->expects_contest = false;
        const clq_status status = clqi_isolation_run(isolation, &failure);
        if (status == CLQ_CANCELLED || (status != CLQ_OK && !run->latest.operation))
            return CLQI_FAIL(error, status, "%s", failure.message);
        if (isolation->ending == CLQI_OUT_OF_TIME)
            return CLQ_OK;
        if (run->latest.operation)
            note_lost_case(run, status != CLQ_OK ? failure.message : isolation->cause.chars);
        else if (isolation->ending == CLQI_FINISHED && !run->latest.failures)
            return CLQ_OK;
        else if (run->begun == begun)
            return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "%s before any case ran", isolation->cause.chars);
    }
}

static clq_status write_report(supervisor *run, clq_kernel_report **report, clq_error *error)
{
    const bool is_complete = run->isolation.ending != CLQI_OUT_OF_TIME;
    clqi_draft draft = clqi_draft_start(&run->isolation.device, "bench");
    if (run->bench.contests)
        clqi_bench_write_table(&run->bench, &draft.text);
    if (run->lost_text.length)
        clqi_write_format(&draft.text, "\n%.*s", (int)run->lost_text.length, run->lost_text.chars);
    if (!is_complete)
        clqi_write_text(&draft.text, "\nTime ran out before the other cases.\n");
    clqi_bench_write_json(&run->bench, &draft);
    clqi_draft_set(&draft, draft.json, "lost_cases", json_incref(run->lost));
    clqi_draft_set(&draft, draft.json, "complete", json_boolean(is_complete));
    draft.has_failed |= run->lacks_memory || run->lost_text.failed;
    return clqi_draft_finish(&draft, run->bench.failures, report, error);
}

clq_status clqi_bench_until(const clq_context_options *context, double timeout, double deadline,
                            clq_kernel_report **report, clq_error *error)
{
    supervisor run = {
        .isolation = {*context, time_in_child, receive, &run, timeout, .deadline = deadline},
        .end = &run.bench.contests,
        .lost = json_array(),
    };
    clq_status status = time_all(&run, error);
    if (status == CLQ_OK)
        status = write_report(&run, report, error);
    clqi_bench_release(&run.bench);
    json_decref(run.lost);
    free(run.lost_text.chars);
    return status;
}
