#include "ops/trials/selftest.h"

#include <string.h>

#include "dispatch/coverage.h"
#include "dispatch/workload.h"

typedef struct session {
    const clqi_selection *selection;
    clq_selftest_depth depth;
    size_t skipped;
    clqi_verdict_listener listener;
    void *user;
    bool has_ended;
    uint64_t done, total;
    clqi_workload *large; /* kept, since the next variant often takes the same case */
} session;

static void record(clqi_verdict *verdict, const clq_error *failure, const clqi_build *build)
{
    if (failure->status != CLQ_OK && verdict->failures++ == 0)
        clqi_error_set(&verdict->first_failure, failure->status, "%s (built with %s)", failure->message,
                       build->options.length ? build->options.chars + strspn(build->options.chars, " ") : "no options");
}

/* The first standard case that the variant takes, since operations list their most typical first. */
static bool find_large_case(const session *run, const clqi_operation *operation, const clqi_variant *variant,
                            clqi_case *found)
{
    for (uint32_t i = 0; clqi_selected_case(run->selection, operation, i, found); i++)
        if (clqi_variant_applies(run->selection->context, variant, found->parameters))
            return true;
    return false;
}

static clq_status test_large_case(session *run, const clqi_operation *operation, const clqi_variant *variant,
                                  clqi_verdict *verdict, clq_error *error)
{
    clq_context *context = run->selection->context;
    clq_error failure = {0};
    clqi_case problem;
    if (!find_large_case(run, operation, variant, &problem))
        return CLQ_OK;
    CLQI_TRY(clqi_report_progress(&context->notifier, variant->name, run->done, run->total, error));
    if (!run->large || strcmp(clqi_workload_case(run->large)->name.chars, problem.name.chars) != 0) {
        clqi_workload_destroy(run->large);
        run->large = NULL;
        if (clqi_workload_create(context, operation, &problem, &run->large, &failure) != CLQ_OK) {
            clqi_warn(&context->notifier, "%s; it is left out", failure.message);
            return CLQ_OK;
        }
    }
    clqi_build *build;
    CLQI_TRY(clqi_build_get_tuned(context, operation, variant, problem.parameters, &build, error));
    clqi_workload_check(run->large, build, &failure);
    record(verdict, &failure, build);
    verdict->has_large_case = true;
    verdict->calls_for_avoidance = failure.status == CLQ_DEVICE_ERROR || failure.status == CLQ_MISMATCH;
    verdict->calls_for_avoidance &= build->failure.status == CLQ_OK;
    return CLQ_OK;
}

static void choose_programs(const session *run, const clqi_operation *operation, const clqi_variant *variant,
                            clqi_programs *programs)
{
    programs->count = 0;
    if (clqi_variant_runs(run->selection->context, variant))
        clqi_programs_choose(operation, variant, run->depth == CLQ_SELFTEST_FULL, programs);
}

static clq_status test_variant(session *run, const clqi_operation *operation, const clqi_variant *variant,
                               clqi_verdict *verdict, clq_error *error)
{
    clq_context *context = run->selection->context;
    clqi_programs programs;
    choose_programs(run, operation, variant, &programs);
    *verdict = (clqi_verdict){variant, clqi_variant_runs(context, variant), .programs = programs.count};
    if (run->skipped) {
        run->skipped--;
        run->done += programs.count;
        return CLQ_OK;
    }
    run->listener(run->user, verdict);
    verdict->is_final = true;
    const char *cause = clqi_why_avoided(context, variant);
    if (cause) {
        clqi_error_set(&verdict->first_failure, CLQ_DEVICE_ERROR, "it was not run, since in an earlier test %s", cause);
        verdict->failures++;
        run->done += programs.count;
        return CLQ_OK;
    }
    for (size_t i = 0; i < programs.count; i++) {
        clqi_case like = {0};
        clqi_build *build;
        operation->program_case(programs.indices[i], &like);
        CLQI_TRY(clqi_report_progress(&context->notifier, variant->name, run->done++, run->total, error));
        CLQI_TRY(clqi_build_get_tuned(context, operation, variant, like.parameters, &build, error));
        record(verdict, &build->failure, build);
        /* After a failed run, a GPU's context may refuse every later command. */
        verdict->calls_for_avoidance |= build->program && build->failure.status == CLQ_DEVICE_ERROR;
    }
    if (verdict->runs && programs.count == 0 && ++verdict->failures)
        clqi_error_set(&verdict->first_failure, CLQ_MISMATCH, "%s takes none of the test problems", variant->name);
    if (verdict->failures || run->depth == CLQ_SELFTEST_QUICK)
        return CLQ_OK;
    return test_large_case(run, operation, variant, verdict, error);
}

static clq_status test_operation(session *run, const clqi_operation *operation, clq_error *error)
{
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < operation->variant_count && status == CLQ_OK && !run->has_ended; i++) {
        if (!clqi_is_selected(run->selection, &operation->variants[i]))
            continue;
        clqi_verdict verdict;
        status = test_variant(run, operation, &operation->variants[i], &verdict, error);
        if (status == CLQ_OK && verdict.is_final)
            run->has_ended = !run->listener(run->user, &verdict);
    }
    clqi_workload_destroy(run->large);
    run->large = NULL;
    return status;
}

clq_status clqi_selftest_run(const clqi_selection *selection, clq_selftest_depth depth, size_t skipped,
                             clqi_verdict_listener listener, void *user, clq_error *error)
{
    session run = {selection, depth, skipped, listener, .user = user};
    const clqi_operation *operation;
    for (size_t row = 0; (operation = clqi_selected_operation(selection, row)); row++) {
        for (size_t i = 0; i < operation->variant_count; i++) {
            if (!clqi_is_selected(selection, &operation->variants[i]))
                continue;
            clqi_programs programs;
            choose_programs(&run, operation, &operation->variants[i], &programs);
            run.total += programs.count;
        }
    }
    for (size_t row = 0; (operation = clqi_selected_operation(selection, row)); row++)
        CLQI_TRY(test_operation(&run, operation, error));
    return clqi_report_progress(&selection->context->notifier, "", run.done, run.total, error);
}
