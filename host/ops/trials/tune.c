#include "ops/trials/tune.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/size.h"
#include "ops/trials/limits.h"

enum {
    MOST_CASES = 3,
    MOST_CANDIDATE_CASES = 64,
    MOST_SETTINGS = 216, /* three tunables of six values */
};

static const double seconds_each = 0.06;

/* A smaller gain is as likely to be noise. */
static const double least_gain = 1.03;

typedef struct setting {
    uint32_t values[CLQI_MAX_TUNABLES];
} setting;

/* The search of one variant. */
typedef struct session {
    const clqi_selection *selection;
    clqi_limits *limits;
    clqi_search *search;
    uint64_t done, total;
    double deadline;
    clqi_workload *workloads[MOST_CASES];
    const clqi_workload *evictors[MOST_CASES];
    setting seen[MOST_SETTINGS + 1];
    setting initial, best;
} session;

/* The cases for which dispatch takes this variant. */
static size_t list_cases(const clqi_selection *selection, const clqi_operation *operation, const clqi_variant *variant,
                         uint32_t *indices)
{
    const clq_context *context = selection->context;
    size_t count = 0;
    clqi_case problem;
    for (uint32_t i = 0; count < MOST_CANDIDATE_CASES && clqi_selected_case(selection, operation, i, &problem); i++)
        if (clqi_variant_is_forced(context, variant)
                ? clqi_variant_applies(context, variant, problem.parameters)
                : clqi_first_choice(context, operation, problem.parameters) == variant)
            indices[count++] = i;
    return count;
}

static bool is_worth_tuning(const clqi_selection *selection, const clqi_operation *operation,
                            const clqi_variant *variant)
{
    uint32_t indices[MOST_CANDIDATE_CASES];
    return variant->tunables[0].name && clqi_is_selected(selection, variant) &&
           list_cases(selection, operation, variant, indices) > 0;
}

static clq_status create_workloads(session *run, clq_error *error)
{
    clqi_search *search = run->search;
    clq_context *context = run->selection->context;
    uint32_t indices[MOST_CANDIDATE_CASES];
    const size_t count = list_cases(run->selection, search->operation, search->variant, indices);
    const size_t wanted = clqi_min(count, MOST_CASES);
    for (size_t i = 0; i < wanted; i++) {
        clqi_case problem;
        clqi_bound bound;
        clqi_selected_case(run->selection, search->operation, indices[i * count / wanted], &problem);
        CLQI_TRY(clqi_limits_bound(context, run->limits, search->operation->cost(problem.parameters), &bound, error));
        const clq_status status = clqi_workload_create(context, search->operation, &problem, &run->workloads[i], error);
        if (status != CLQ_OK)
            return status == CLQ_OUT_OF_MEMORY && i > 0 ? CLQ_OK : status;
        run->evictors[search->cases++] = bound.evictor;
    }
    return CLQ_OK;
}

/* The geometric mean of the times; infinite, with `failure` set, for values that do not work. */
static double time_setting(const session *run, const setting *values, bool needs_check, clq_error *failure)
{
    const clqi_search *search = run->search;
    double logarithms = 0;
    for (uint32_t i = 0; i < search->cases; i++) {
        clqi_workload *workload = run->workloads[i];
        clqi_build *build;
        clqi_timing timing;
        if (clqi_build_get(run->selection->context, search->operation, search->variant,
                           clqi_workload_case(workload)->parameters, values->values, &build, failure) != CLQ_OK ||
            (needs_check && clqi_workload_check(workload, build, failure) != CLQ_OK) ||
            clqi_workload_time(workload, build, seconds_each, run->evictors[i], &timing, failure) != CLQ_OK)
            return INFINITY;
        logarithms += log(timing.median);
    }
    return exp(logarithms / search->cases);
}

/* How much faster `challenger` is, timed back to back so that the machine's mood is the same for both. */
static double duel(const session *run, const setting *holder, const setting *challenger)
{
    const double holders = time_setting(run, holder, false, NULL);
    return holders / time_setting(run, challenger, false, NULL);
}

static bool is_new(session *run, const setting *values)
{
    for (uint32_t i = 0; i < run->search->tried; i++)
        if (memcmp(&run->seen[i], values, sizeof *values) == 0)
            return false;
    return run->search->tried < CLQI_COUNT(run->seen);
}

/* Changes one tunable at a time, until no change helps. */
static clq_status descend(session *run, double best_seconds, clq_error *error)
{
    clqi_search *search = run->search;
    const size_t value_count = CLQI_COUNT(search->variant->tunables[0].values);
    const size_t moves = CLQI_MAX_TUNABLES * value_count;
    for (size_t move = 0, fruitless = 0; fruitless < moves; move = (move + 1) % moves, fruitless++) {
        setting candidate = run->best;
        candidate.values[move / value_count] = search->variant->tunables[move / value_count].values[move % value_count];
        if (candidate.values[move / value_count] == 0 || !is_new(run, &candidate))
            continue;
        if (clqi_now() > run->deadline)
            return CLQ_OK;
        CLQI_TRY(clqi_report_progress(&run->selection->context->notifier, search->variant->name, run->done, run->total,
                                      error));
        run->seen[search->tried++] = candidate;
        const double seconds = time_setting(run, &candidate, true, NULL);
        search->rejected += isinf(seconds) != 0;
        if (seconds < best_seconds && duel(run, &run->best, &candidate) > least_gain) {
            run->best = candidate;
            best_seconds = seconds;
            fruitless = 0;
        }
    }
    search->is_complete = true;
    return CLQ_OK;
}

static clq_status search_variant(session *run, clq_error *error)
{
    clqi_search *search = run->search;
    clq_context *context = run->selection->context;
    CLQI_TRY(clqi_report_progress(&context->notifier, search->variant->name, run->done, run->total, error));
    CLQI_TRY(create_workloads(run, error));
    for (size_t i = 0; i < CLQI_MAX_TUNABLES; i++)
        run->initial.values[i] = search->variant->tunables[i].initial;
    run->seen[search->tried++] = run->best = run->initial;
    clq_error failure = {0};
    double seconds = time_setting(run, &run->initial, true, &failure);
    search->failure = failure;
    if (isinf(seconds))
        return CLQ_OK;

    /* Starting from the stored values lets a second short search carry on from the first. */
    setting stored;
    if (clqi_tuning_get(context, search->variant, stored.values)) {
        run->seen[search->tried++] = stored;
        const double stored_seconds = time_setting(run, &stored, true, NULL);
        run->best = stored_seconds < seconds ? stored : run->initial;
        seconds = fmin(seconds, stored_seconds);
    }
    CLQI_TRY(descend(run, seconds, error));
    const bool has_moved = memcmp(&run->best, &run->initial, sizeof run->best) != 0;
    const double speedup = has_moved ? duel(run, &run->initial, &run->best) : 1;
    const bool is_better = speedup > least_gain && isfinite(speedup);
    search->speedup = is_better ? speedup : 1;
    memcpy(search->best, is_better ? &run->best : &run->initial, sizeof search->best);
    search->is_decided = true;
    return CLQ_OK;
}

/* Fills `searches` unless it is NULL, and counts them. */
static size_t list_searches(const clqi_selection *selection, clqi_search *searches)
{
    size_t count = 0;
    const clqi_operation *operation;
    for (size_t row = 0; (operation = clqi_selected_operation(selection, row)); row++) {
        for (size_t i = 0; i < operation->variant_count; i++) {
            if (!is_worth_tuning(selection, operation, &operation->variants[i]))
                continue;
            if (searches) {
                searches[count] = (clqi_search){operation, &operation->variants[i], .speedup = 1};
                clqi_tuning_get(selection->context, &operation->variants[i], searches[count].best);
            }
            count++;
        }
    }
    return count;
}

clq_status clqi_tune_run(const clqi_selection *selection, double seconds, clqi_search **searches, size_t *count,
                         clq_error *error)
{
    const double end = clqi_now() + seconds;
    *count = 0;
    *searches = calloc(list_searches(selection, NULL) + 1, sizeof **searches);
    if (!*searches)
        return CLQI_OUT_OF_MEMORY(error);
    *count = list_searches(selection, *searches);
    clqi_limits limits = {0};
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < *count && status == CLQ_OK && clqi_now() < end; i++) {
        const double share = (end - clqi_now()) / (double)(*count - i);
        session run = {selection, &limits, &(*searches)[i], i, *count, .deadline = clqi_now() + share};
        status = search_variant(&run, error);
        for (size_t j = 0; j < MOST_CASES; j++)
            clqi_workload_destroy(run.workloads[j]);
    }
    clqi_limits_release(&limits);
    return status == CLQ_OK ? clqi_report_progress(&selection->context->notifier, "", *count, *count, error) : status;
}

clq_status clqi_tune_adopt(clq_context *context, const clqi_search *searches, size_t count, clq_error *error)
{
    for (size_t i = 0; searches && i < count; i++)
        if (searches[i].is_decided)
            CLQI_TRY(clqi_tuning_set(context, searches[i].variant, searches[i].speedup > 1 ? searches[i].best : NULL,
                                     error));
    return CLQ_OK;
}

void clqi_tune_forget(const clqi_selection *selection)
{
    const clqi_operation *operation;
    for (size_t row = 0; (operation = clqi_selected_operation(selection, row)); row++)
        for (size_t i = 0; i < operation->variant_count; i++)
            if (clqi_is_selected(selection, &operation->variants[i]))
                clqi_tuning_set(selection->context, &operation->variants[i], NULL, NULL);
}
