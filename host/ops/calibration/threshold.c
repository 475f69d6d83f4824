#include "ops/calibration/threshold.h"

#include "base/size.h"
#include "dispatch/dispatch.h"
#include "kernels_cl/threshold/arguments.h"

_Static_assert(sizeof(threshold_suffix) == sizeof(clqi_suffix) && sizeof(threshold_search) == sizeof(clqi_search) &&
                   sizeof(threshold_score) == sizeof(clqi_score),
               "layout");

enum {
    SAMPLE_TURNS = 3,
};

static void plan_runs(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                      clqi_launch_plan *plan)
{
    const clqi_threshold_problem *problem = parameters;
    (void)device;
    plan->launches[0] = (clqi_launch){
        "score_candidates", {clqi_divide_up(problem->most_candidates, tunables[0]), problem->search_count}, {1, 1}};
}

static void plan_candidates(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                            clqi_launch_plan *plan)
{
    const clqi_threshold_problem *problem = parameters;
    plan->launches[0] = (clqi_launch){"score_candidates",
                                      {problem->most_candidates, problem->search_count},
                                      {clqi_min(tunables[0], device->max_work_group), 1}};
}

static const clqi_variant variants[] = {
    {
        .name = "threshold.run_per_item",
        .source = "threshold/candidates.cl",
        .prefers = CLQI_PREFERS_CPU,
        .plan = plan_runs,
        .tunables = {{"RUN", 16, {8, 16, 64}}},
    },
    {
        .name = "threshold.candidate_per_item",
        .source = "threshold/candidates.cl",
        .options = "-DRUN=1",
        .prefers = CLQI_PREFERS_GPU,
        .plan = plan_candidates,
        .tunables = {{"WORK_GROUP", 64, {64, 128, 256}}},
    },
};

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_threshold_problem *problem = parameters;
    operands[CLQI_THRESHOLD_SEARCHES] =
        (clqi_operand){"searches", CLQI_READ, problem->search_count * sizeof(clqi_search), 8};
    operands[CLQI_THRESHOLD_SUFFIXES] =
        (clqi_operand){"suffixes", CLQI_READ, problem->suffix_count * sizeof(clqi_suffix), 8};
    operands[CLQI_THRESHOLD_SCORES] =
        (clqi_operand){"scores", CLQI_WRITE, problem->score_count * sizeof(clqi_score), 8};
}

static void fill_arguments(const void *parameters, void *arguments)
{
    *(uint32_t *)arguments = ((const clqi_threshold_problem *)parameters)->search_count;
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_threshold_problem *problem = parameters;
    const clqi_search *searches = data[CLQI_THRESHOLD_SEARCHES];
    const clqi_suffix *suffixes = data[CLQI_THRESHOLD_SUFFIXES];
    clqi_score *scores = data[CLQI_THRESHOLD_SCORES];
    for (const clqi_search *search = searches; search < searches + problem->search_count; search++)
        for (uint32_t i = 0; i < search->candidate_count; i++)
            scores[search->first_score + i] =
                clqi_score_candidate(search, suffixes + search->first_suffix, search->first_candidate + i);
    return true;
}

/* `suffixes` are the search's own. */
static bool score_agrees(const clqi_search *search, const clqi_suffix *suffixes, uint64_t index, clqi_score actual,
                         clqi_score expected, clqi_mismatch *mismatch)
{
    static const clqi_operand operand = {.name = "scores", .element_bytes = 8};
    const clqi_u128 gap =
        actual.detail > expected.detail ? actual.detail - expected.detail : expected.detail - actual.detail;
    if (search->kind == CLQI_SEARCH_DIVERGENCE && gap <= (clqi_u128)suffixes[0].count * CLQI_LOG_TOLERANCE)
        actual.detail = expected.detail;
    return clqi_bytes_agree(&operand, index * sizeof actual, &actual, &expected, sizeof actual, mismatch);
}

static bool agrees(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch)
{
    const clqi_threshold_problem *problem = parameters;
    const clqi_search *searches = expected[CLQI_THRESHOLD_SEARCHES];
    const clqi_suffix *suffixes = expected[CLQI_THRESHOLD_SUFFIXES];
    const clqi_score *scores = actual[CLQI_THRESHOLD_SCORES], *expected_scores = expected[CLQI_THRESHOLD_SCORES];
    for (const clqi_search *search = searches; search < searches + problem->search_count; search++)
        for (uint32_t i = search->first_score; i < search->first_score + search->candidate_count; i++)
            if (!score_agrees(search, suffixes + search->first_suffix, i, scores[i], expected_scores[i], mismatch))
                return false;
    return true;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_threshold_problem *problem = parameters;
    const clqi_search *searches =
        clqi_sampler_fetch(sampler, CLQI_THRESHOLD_SEARCHES, 0, problem->search_count * sizeof *searches);
    for (uint32_t turn = 0; searches && turn < SAMPLE_TURNS + problem->search_count; turn++) {
        const uint32_t index = (uint32_t)clqi_sampler_pick(sampler, turn, problem->score_count);
        const clqi_search *search = searches;
        while (index >= search->first_score + search->candidate_count)
            search++;
        const clqi_suffix *suffixes =
            clqi_sampler_fetch(sampler, CLQI_THRESHOLD_SUFFIXES, search->first_suffix * sizeof *suffixes,
                               clqi_search_suffix_count(search) * sizeof *suffixes);
        const clqi_score *scores =
            clqi_sampler_fetch(sampler, CLQI_THRESHOLD_SCORES, index * sizeof *scores, sizeof *scores);
        if (!suffixes || !scores)
            continue;
        suffixes += search->first_suffix;
        const uint32_t candidate = search->first_candidate + index - search->first_score;
        if (!score_agrees(search, suffixes, index, scores[index], clqi_score_candidate(search, suffixes, candidate),
                          mismatch))
            return false;
    }
    return searches != NULL;
}

/* A step is a 128-bit product and sum, or a logarithm: it counts as two operations, far from any device's peak. */
static clqi_cost cost(const void *parameters)
{
    const clqi_threshold_problem *problem = parameters;
    return (clqi_cost){
        .bytes = problem->suffix_count * sizeof(clqi_suffix) + problem->score_count * sizeof(clqi_score),
        .operations = 2 * problem->steps,
    };
}

const clqi_operation clqi_threshold_operation = {
    .name = "threshold",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 3,
    .operands = describe_operands,
    .argument_bytes = sizeof(uint32_t),
    .arguments = fill_arguments,
    .reference = reference,
    .agrees = agrees,
    .sample_agrees = sample_agrees,
    .program_case = clqi_threshold_program_case,
    .hard_case = clqi_threshold_hard_case,
    .bench_case = clqi_threshold_bench_case,
    .requested_case = clqi_threshold_requested_case,
    .fill = clqi_threshold_fill,
    .cost = cost,
};

void clqi_threshold_problem_add(clqi_threshold_problem *problem, clqi_search *search)
{
    search->first_suffix = problem->suffix_count;
    search->first_score = problem->score_count;
    problem->search_count++;
    if (search->candidate_count == 0)
        return;
    problem->suffix_count += clqi_search_suffix_count(search);
    problem->score_count += search->candidate_count;
    problem->most_candidates = (uint32_t)clqi_max(problem->most_candidates, search->candidate_count);
    problem->steps +=
        (uint64_t)search->candidate_count * search->steps * (search->kind == CLQI_SEARCH_SYMMETRIC_ERROR ? 1 : 2);
}

clq_status clqi_threshold_score(clq_context *context, const clqi_threshold_problem *problem,
                                const clqi_search *searches, const clqi_suffix *suffixes, clqi_score *scores,
                                clq_error *error)
{
    const clqi_data data[] = {{.host = (void *)searches}, {.host = (void *)suffixes}, {.host = scores}};
    return problem->score_count ? clqi_dispatch(context, &clqi_threshold_operation, problem, data, error) : CLQ_OK;
}
