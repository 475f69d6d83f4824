/* Dynamic programming over the sets, which keeps only the partial choices that no other beats in both bytes and damage.
 * The Lagrangian relaxation bounds it: a choice that wastes more than the relaxed one leaves unused cannot win. */
#include "plan/knapsack.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"

enum {
    MOST_STATES = 2048,
    HALVINGS = 64,
    PRICE_EXPONENT = 600,
};

typedef struct origin {
    uint32_t parent; /* the state before this set */
    uint32_t offer;  /* within the set */
} origin;

typedef struct state {
    clqi_offer total;
    double waste; /* how much more it costs, at the price, than the cheapest choice from the same sets */
    origin from;
} state;

static double extra_cost(clqi_offer offer, clqi_offer other, double price)
{
    return offer.damage - other.damage + price * ((double)offer.bytes - (double)other.bytes);
}

clqi_offer clqi_knapsack_total(const clqi_knapsack *knapsack, const size_t *picks)
{
    clqi_offer total = {0};
    for (size_t set = 0; set < knapsack->set_count; set++) {
        total.bytes += knapsack->offers[picks[set]].bytes;
        total.damage += knapsack->offers[picks[set]].damage;
    }
    return total;
}

static clqi_offer pick_at_price(const clqi_knapsack *knapsack, double price, size_t *picks)
{
    for (size_t set = 0; set < knapsack->set_count; set++) {
        picks[set] = knapsack->starts[set];
        for (size_t i = picks[set] + 1; i < knapsack->starts[set + 1]; i++) {
            if (extra_cost(knapsack->offers[i], knapsack->offers[picks[set]], price) < 0)
                picks[set] = i;
        }
    }
    return clqi_knapsack_total(knapsack, picks);
}

/* The least price at which the picks fit. Square roots are exact on every machine, so the choice is the same too. */
static double find_price(const clqi_knapsack *knapsack, uint64_t capacity, size_t *picks)
{
    double low = ldexp(1, -PRICE_EXPONENT), high = ldexp(1, PRICE_EXPONENT);
    for (int i = 0; i < HALVINGS; i++) {
        const double middle = sqrt(low) * sqrt(high);
        *(pick_at_price(knapsack, middle, picks).bytes <= capacity ? &high : &low) = middle;
    }
    return high;
}

clqi_offer clqi_knapsack_relax(const clqi_knapsack *knapsack, uint64_t capacity, size_t *picks)
{
    return pick_at_price(knapsack, find_price(knapsack, capacity, picks), picks);
}

static int compare_states(const void *first, const void *second)
{
    const state *a = first, *b = second;
    if (a->total.bytes != b->total.bytes)
        return a->total.bytes < b->total.bytes ? -1 : 1;
    if (a->total.damage != b->total.damage)
        return a->total.damage < b->total.damage ? -1 : 1;
    return a->from.offer < b->from.offer ? -1 : a->from.offer > b->from.offer;
}

/* Leaves the states in the order of rising bytes and falling damage. */
static size_t drop_beaten(state *states, size_t count)
{
    qsort(states, count, sizeof *states, compare_states);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || states[i].total.damage < states[kept - 1].total.damage)
            states[kept++] = states[i];
    }
    return kept;
}

/* Of states with nearly the same bytes, the one that wastes least stands for all. */
static size_t thin(state *states, size_t count)
{
    if (count <= MOST_STATES)
        return count;
    const uint64_t least = states[0].total.bytes, width = (states[count - 1].total.bytes - least) / MOST_STATES + 1;
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if ((states[i].total.bytes - least) / width != (states[kept - 1].total.bytes - least) / width)
            states[kept++] = states[i];
        else if (states[i].waste < states[kept - 1].waste)
            states[kept - 1] = states[i];
    }
    return kept;
}

static uint64_t least_bytes(const clqi_knapsack *knapsack, size_t set)
{
    uint64_t least = UINT64_MAX;
    for (size_t i = knapsack->starts[set]; i < knapsack->starts[set + 1]; i++)
        least = clqi_min(least, knapsack->offers[i].bytes);
    return least;
}

/* `states` has room for one set's states, and after them for each of those with each offer of the next set. */
static void search(const clqi_knapsack *knapsack, uint64_t capacity, state *states, origin *origins, size_t *picks)
{
    const double price = find_price(knapsack, capacity, picks);
    const clqi_offer relaxed = pick_at_price(knapsack, price, picks);
    if (relaxed.bytes >= capacity)
        return;
    const double most_waste = price * (double)(capacity - relaxed.bytes) * (1 + 1e-9);
    uint64_t room = capacity;
    for (size_t set = 0; set < knapsack->set_count; set++)
        room -= least_bytes(knapsack, set);
    size_t count = 1;
    state *next = states + MOST_STATES;
    for (size_t set = 0; set < knapsack->set_count; set++) {
        size_t made = 0;
        room += least_bytes(knapsack, set);
        for (size_t i = knapsack->starts[set]; i < knapsack->starts[set + 1]; i++) {
            const clqi_offer offer = knapsack->offers[i];
            const double waste = extra_cost(offer, knapsack->offers[picks[set]], price);
            for (size_t j = 0; j < count; j++) {
                next[made] = (state){{states[j].total.bytes + offer.bytes, states[j].total.damage + offer.damage},
                                     states[j].waste + waste,
                                     {(uint32_t)j, (uint32_t)(i - knapsack->starts[set])}};
                made += next[made].waste <= most_waste && next[made].total.bytes <= room;
            }
        }
        count = thin(next, drop_beaten(next, made));
        memcpy(states, next, count * sizeof *states);
        for (size_t j = 0; j < count; j++)
            origins[set * MOST_STATES + j] = states[j].from;
    }
    if (count == 0 || states[count - 1].total.damage >= relaxed.damage)
        return;
    for (size_t set = knapsack->set_count, at = count - 1; set-- > 0; at = origins[set * MOST_STATES + at].parent)
        picks[set] = knapsack->starts[set] + origins[set * MOST_STATES + at].offer;
}

clq_status clqi_knapsack_solve(const clqi_knapsack *knapsack, uint64_t capacity, size_t *picks, clq_error *error)
{
    size_t most_offers = 0;
    for (size_t set = 0; set < knapsack->set_count; set++)
        most_offers = clqi_max(most_offers, knapsack->starts[set + 1] - knapsack->starts[set]);
    state *states = calloc((most_offers + 1) * MOST_STATES, sizeof *states);
    origin *origins = calloc(knapsack->set_count * MOST_STATES + 1, sizeof *origins);
    const bool has_memory = states && origins;
    if (has_memory)
        search(knapsack, capacity, states, origins, picks);
    free(states);
    free(origins);
    return has_memory ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}
