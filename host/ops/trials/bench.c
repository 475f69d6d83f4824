#include "ops/trials/bench.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "dispatch/avoidance.h"

typedef struct session {
    const clqi_selection *selection;
    const clqi_user_kernel *kernels;
    size_t kernel_count;
    double seconds;
    clqi_bench *bench;
    clqi_contest **end;
    uint64_t done, total;
} session;

/* Our variants that take the case, then the user's; NULL past the last. */
static const clqi_variant *entrant(const session *run, const clqi_operation *operation, const clqi_case *problem,
                                   size_t index)
{
    for (size_t i = 0; i < operation->variant_count + run->kernel_count; i++) {
        const bool is_ours = i < operation->variant_count;
        const clqi_variant *variant =
            is_ours ? &operation->variants[i] : &run->kernels[i - operation->variant_count].variant;
        if ((!is_ours || clqi_is_selected(run->selection, variant)) &&
            !clqi_why_avoided(run->selection->context, variant) &&
            clqi_variant_applies(run->selection->context, variant, problem->parameters) && index-- == 0)
            return variant;
    }
    return NULL;
}

static size_t count_entrants(const session *run, const clqi_operation *operation, const clqi_case *problem)
{
    size_t count = 0;
    while (entrant(run, operation, problem, count))
        count++;
    return count;
}

static double rank_of(const clqi_entry *entry)
{
    return entry->failure.status == CLQ_OK ? entry->timing.median : INFINITY;
}

static int compare_entries(const void *a, const void *b)
{
    const int order = (rank_of(a) > rank_of(b)) - (rank_of(a) < rank_of(b));
    return order ? order : strcmp(((const clqi_entry *)a)->variant, ((const clqi_entry *)b)->variant);
}

static clq_status enter(session *run, const clqi_operation *operation, clqi_workload *workload, clqi_contest *contest,
                        clq_error *error)
{
    clq_context *context = run->selection->context;
    const clqi_case *problem = clqi_workload_case(workload);
    const clqi_variant *variant = entrant(run, operation, problem, contest->count);
    clqi_build *build;
    CLQI_TRY(clqi_report_progress(&context->notifier, variant->name, run->done++, run->total, error));
    CLQI_TRY(clqi_build_get_tuned(context, operation, variant, problem->parameters, &build, error));
    clqi_entry *entry = &contest->entries[contest->count++];
    entry->variant = variant->name;
    entry->is_default = variant == clqi_first_choice(context, operation, problem->parameters);
    if (clqi_workload_check(workload, build, &entry->failure) != CLQ_OK ||
        clqi_workload_time(workload, build, run->seconds, contest->bound.evictor, &entry->timing, &entry->failure) !=
            CLQ_OK)
        run->bench->failures++;
    return CLQ_OK;
}

static clq_status hold_contest(session *run, const clqi_operation *operation, clqi_workload *workload, size_t count,
                               clq_error *error)
{
    const clqi_case *problem = clqi_workload_case(workload);
    clqi_contest *contest = *run->end = calloc(1, sizeof *contest + count * sizeof(clqi_entry));
    if (!contest)
        return CLQI_OUT_OF_MEMORY(error);
    run->end = &contest->next;
    contest->operation = operation->name;
    contest->name = problem->name;
    contest->cost = operation->cost(problem->parameters);
    contest->is_checked_whole = clqi_workload_is_checked_whole(workload);
    CLQI_TRY(clqi_limits_bound(run->selection->context, &run->bench->limits, contest->cost, &contest->bound, error));
    while (contest->count < count)
        CLQI_TRY(enter(run, operation, workload, contest, error));
    qsort(contest->entries, count, sizeof(clqi_entry), compare_entries);
    return clqi_workload_time_transfers(workload, &contest->upload, &contest->download, error);
}

static clq_status run_case(session *run, const clqi_operation *operation, const clqi_case *problem, clq_error *error)
{
    clq_context *context = run->selection->context;
    const size_t count = count_entrants(run, operation, problem);
    if (count == 0)
        return CLQ_OK;
    clq_error cause;
    clqi_workload *workload = NULL;
    clq_status status = clqi_workload_create(context, operation, problem, &workload, &cause);
    if (status == CLQ_OK) {
        status = hold_contest(run, operation, workload, count, error);
        clqi_workload_destroy(workload);
        return status;
    }
    if (status != CLQ_OUT_OF_MEMORY || run->selection->has_own_case)
        return CLQI_FAIL(error, status, "%s", cause.message);
    clqi_warn(&context->notifier, "%s; it is left out", cause.message);
    run->done += count;
    return CLQ_OK;
}

clq_status clqi_bench_run(const clqi_selection *selection, const clqi_user_kernel *kernels, size_t kernel_count,
                          double seconds, clqi_bench *bench, clq_error *error)
{
    session run = {selection, kernels, kernel_count, seconds, bench, &bench->contests, 0, 0};
    const clqi_operation *operation;
    clqi_case problem;
    for (size_t row = 0; (operation = clqi_selected_operation(selection, row)); row++)
        for (uint32_t i = 0; clqi_selected_case(selection, operation, i, &problem); i++)
            run.total += count_entrants(&run, operation, &problem);
    if (run.total == 0)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s takes none of these cases on %s",
                         selection->context->forced_variants.chars, selection->context->info.name);
    for (size_t row = 0; (operation = clqi_selected_operation(selection, row)); row++)
        for (uint32_t i = 0; clqi_selected_case(selection, operation, i, &problem); i++)
            CLQI_TRY(run_case(&run, operation, &problem, error));
    return clqi_report_progress(&selection->context->notifier, "", run.total, run.total, error);
}

clq_status clqi_bench_case(const clqi_selection *selection, const clqi_operation *operation, const clqi_case *problem,
                           double seconds, clqi_bench *bench, const clqi_contest **contest, clq_error *error)
{
    session run = {selection, NULL, 0, seconds, bench, &bench->contests, 0, 0};
    while (*run.end)
        run.end = &(*run.end)->next;
    clqi_contest **added = run.end;
    run.total = count_entrants(&run, operation, problem);
    const clq_status status = run_case(&run, operation, problem, error);
    *contest = *added;
    return status;
}

void clqi_bench_release(clqi_bench *bench)
{
    clqi_limits_release(&bench->limits);
    while (bench->contests) {
        clqi_contest *next = bench->contests->next;
        free(bench->contests);
        bench->contests = next;
    }
}
