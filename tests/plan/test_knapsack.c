/* The solver, against exhaustive search. */
#include <math.h>

#include "plan/knapsack.h"
#include "support/check.h"

enum {
    MOST_SETS = 400,
    MOST_OFFERS = 5,
};

static clqi_offer offers[MOST_SETS * MOST_OFFERS];
static size_t starts[MOST_SETS + 1], picks[MOST_SETS];

static uint64_t draw(uint64_t below)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return (state >> 33) % below;
}

/* Whole numbers keep the sums exact. With `range` small, many offers tie or are beaten. */
static clqi_knapsack random_knapsack(size_t set_count, uint64_t range)
{
    for (size_t set = 0; set < set_count; set++) {
        starts[set + 1] = starts[set] + 1 + draw(MOST_OFFERS);
        for (size_t i = starts[set]; i < starts[set + 1]; i++)
            offers[i] = (clqi_offer){1 + draw(range), (double)draw(range)};
    }
    return (clqi_knapsack){offers, starts, set_count};
}

static double search_all(const clqi_knapsack *knapsack, uint64_t capacity)
{
    size_t trial[MOST_SETS];
    for (size_t set = 0; set < knapsack->set_count; set++)
        trial[set] = starts[set];
    for (double best = INFINITY;;) {
        clqi_offer total = {0};
        for (size_t set = 0; set < knapsack->set_count; set++)
            total = (clqi_offer){total.bytes + offers[trial[set]].bytes, total.damage + offers[trial[set]].damage};
        best = total.bytes <= capacity ? fmin(best, total.damage) : best;
        size_t set = 0;
        for (; set < knapsack->set_count && ++trial[set] == starts[set + 1]; set++)
            trial[set] = starts[set];
        if (set == knapsack->set_count)
            return best;
    }
}

static clqi_offer solve(const clqi_knapsack *knapsack, uint64_t capacity)
{
    assert_ok(clqi_knapsack_solve(knapsack, capacity, picks, &test_error));
    for (size_t set = 0; set < knapsack->set_count; set++)
        assert_in_range(picks[set], starts[set], starts[set + 1] - 1);
    return clqi_knapsack_total(knapsack, picks);
}

static void equals_exhaustive_search(void **state)
{
    (void)state;
    size_t beats_relaxation = 0, unreachable = 0;
    for (size_t round = 0; round < 3000; round++) {
        const uint64_t range = round % 2 ? 8 : 1000000;
        const clqi_knapsack knapsack = random_knapsack(1 + round % 8, range);
        const uint64_t capacity = draw(knapsack.set_count * range);
        const double best = search_all(&knapsack, capacity),
                     relaxed = clqi_knapsack_relax(&knapsack, capacity, picks).damage;
        const clqi_offer found = solve(&knapsack, capacity);
        if (isinf(best)) {
            assert_true(isinf(search_all(&knapsack, found.bytes - 1)));
            unreachable++;
            continue;
        }
        assert_true(found.bytes <= capacity);
        assert_true(found.damage == best);
        beats_relaxation += best < relaxed;
    }
    assert_true(beats_relaxation > 100 && unreachable > 100);
}

/* One set is so large that the relaxation stops far short, and only hundreds of small steps can use what it leaves. */
static void fills_what_a_large_set_leaves(void **state)
{
    (void)state;
    offers[0] = (clqi_offer){1, 2e6};
    offers[1] = (clqi_offer){1000001, 0};
    double most_damage = 2e6;
    for (size_t set = 1; set < MOST_SETS; set++) {
        const uint64_t step = 2000 + draw(1000);
        offers[2 * set] = (clqi_offer){1, (double)step};
        offers[2 * set + 1] = (clqi_offer){1 + step, 0};
        most_damage += (double)step;
    }
    for (size_t set = 0; set <= MOST_SETS; set++)
        starts[set] = 2 * set;
    const clqi_knapsack knapsack = {offers, starts, MOST_SETS};
    const uint64_t spare = 600000;
    assert_int_equal(clqi_knapsack_relax(&knapsack, MOST_SETS + spare, picks).bytes, MOST_SETS);
    /* Each spare byte can take away one unit of damage. */
    const clqi_offer found = solve(&knapsack, MOST_SETS + spare);
    assert_true(found.bytes <= MOST_SETS + spare);
    assert_true(most_damage - found.damage > 0.998 * (double)spare);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(equals_exhaustive_search),
                                       cmocka_unit_test(fills_what_a_large_set_leaves)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
