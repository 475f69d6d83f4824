/* Problems and data for testing and timing the threshold search. */
#include <inttypes.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "ops/calibration/threshold.h"

enum {
    MOST_LENGTH = 4096,
    BENCH_TENSORS = 64,
};

typedef enum pattern {
    BELL,
    SPARSE,
    HUGE_COUNTS,
} pattern;

/* Tensors that differ in their counts, and a little in their length. */
typedef struct recipe {
    clqi_search_kind kind;
    uint32_t bits, tensors, length;
    uint32_t candidates; /* the last ones; 0 means all */
    pattern counts;
} recipe;

typedef struct case_parameters {
    clqi_threshold_problem problem;
    recipe recipe;
} case_parameters;

static clqi_search outline_search(const recipe *from, uint32_t tensor)
{
    const bool is_asymmetric = from->kind == CLQI_SEARCH_ASYMMETRIC_ERROR;
    const uint32_t length = from->length - tensor % 3;
    clqi_search search = {
        .kind = from->kind,
        .steps = (1U << (from->bits - !is_asymmetric)) - 1,
        .lengths = {is_asymmetric ? length * (tensor % 3) / 2 : length, is_asymmetric ? length : 0},
    };
    const uint32_t last = search.lengths[0] + search.lengths[1];
    const uint32_t all = last - (from->kind == CLQI_SEARCH_DIVERGENCE ? search.steps : 0);
    search.candidate_count = from->candidates ? from->candidates : all;
    search.first_candidate = last - search.candidate_count + 1;
    return search;
}

static bool make_case(recipe from, clqi_case *result)
{
    static const char *const kind_names[] = {"mse", "mse-asymmetric", "kl"};
    case_parameters made = {.recipe = from};
    for (uint32_t tensor = 0; tensor < from.tensors; tensor++) {
        clqi_search search = outline_search(&from, tensor);
        clqi_threshold_problem_add(&made.problem, &search);
    }
    memcpy(result->parameters, &made, sizeof made);
    result->seed = from.length;
    clqi_text_append(&result->name, "%s-%" PRIu32 "bit-%" PRIu32 "x%" PRIu32, kind_names[from.kind], from.bits,
                     from.tensors, from.length);
    return true;
}

bool clqi_threshold_program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && make_case((recipe){CLQI_SEARCH_DIVERGENCE, 8, 1, 256, 0, BELL}, result);
}

bool clqi_threshold_hard_case(const void *like, uint32_t index, clqi_case *result)
{
    static const recipe recipes[] = {
        {CLQI_SEARCH_SYMMETRIC_ERROR, 2, 1, 1, 0, BELL},
        {CLQI_SEARCH_SYMMETRIC_ERROR, 8, 1, MOST_LENGTH, 3, HUGE_COUNTS},
        {CLQI_SEARCH_ASYMMETRIC_ERROR, 3, 3, 20, 0, SPARSE},
        {CLQI_SEARCH_ASYMMETRIC_ERROR, 8, 2, 300, 2, HUGE_COUNTS},
        {CLQI_SEARCH_DIVERGENCE, 4, 2, 75, 0, SPARSE},
        {CLQI_SEARCH_DIVERGENCE, 2, 1, 30, 0, HUGE_COUNTS},
        {CLQI_SEARCH_DIVERGENCE, 8, 1, 700, 4, BELL},
    };
    (void)like;
    return index < CLQI_COUNT(recipes) && make_case(recipes[index], result);
}

bool clqi_threshold_bench_case(uint32_t index, clqi_case *result)
{
    static const recipe recipes[] = {
        {CLQI_SEARCH_DIVERGENCE, 8, 1, 2048, 0, BELL},
        {CLQI_SEARCH_DIVERGENCE, 8, BENCH_TENSORS, 2048, 0, BELL},
        {CLQI_SEARCH_SYMMETRIC_ERROR, 8, BENCH_TENSORS, 2048, 0, BELL},
        {CLQI_SEARCH_ASYMMETRIC_ERROR, 8, BENCH_TENSORS, 2048, 0, BELL},
    };
    return index < CLQI_COUNT(recipes) && make_case(recipes[index], result);
}

clq_status clqi_threshold_requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    const uint64_t tensors = request->size_count ? request->sizes[0] : BENCH_TENSORS;
    const uint64_t bins = request->size_count > 1 ? request->sizes[1] : 2048;
    if (request->size_count > 2 || tensors > 1024 || bins < 256 || bins > MOST_LENGTH)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the shape of a threshold search is TENSORSxBINS: up to 1024 tensors, of 256 to 4096 bins");
    make_case((recipe){CLQI_SEARCH_DIVERGENCE, 8, (uint32_t)tensors, (uint32_t)bins, 0, BELL}, result);
    return CLQ_OK;
}

static uint64_t make_count(pattern counts, uint32_t bin, uint32_t length, uint64_t *state)
{
    const uint64_t bits = clqi_random(state);
    if (counts == SPARSE)
        return bits % 4 ? 0 : bits >> 58;
    if (counts == HUGE_COUNTS)
        return (bits >> 3) / length >> bits % 40;
    const uint64_t height = (uint64_t)1 << 16 >> clqi_min(17 * bin * bin / (length * length), 16);
    return height + bits % (height / 8 + 2);
}

void clqi_threshold_fill(const clqi_case *problem, void *const *data)
{
    const recipe *from = &((const case_parameters *)(const void *)problem->parameters)->recipe;
    clqi_search *searches = data[CLQI_THRESHOLD_SEARCHES];
    clqi_suffix *suffixes = data[CLQI_THRESHOLD_SUFFIXES];
    clqi_threshold_problem placed = {0};
    uint64_t state = problem->seed, counts[MOST_LENGTH];
    for (uint32_t tensor = 0; tensor < from->tensors; tensor++) {
        clqi_search *search = &searches[tensor];
        *search = outline_search(from, tensor);
        for (uint32_t side = 0; side <= (from->kind == CLQI_SEARCH_ASYMMETRIC_ERROR); side++) {
            const uint32_t length = search->lengths[side];
            for (uint32_t bin = 0; bin < length; bin++)
                counts[bin] = make_count(from->counts, bin, length, &state) + (bin + 1 == length);
            clqi_search_add_side(search, side, counts, NULL, length, suffixes + placed.suffix_count);
        }
        clqi_threshold_problem_add(&placed, search);
    }
}
