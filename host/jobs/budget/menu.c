#include "jobs/budget/menu.h"

#include <stdlib.h>

static bool stays_in_floats(const clqi_menu *menu, size_t candidate)
{
    return !menu->candidates[candidate].format.options.scheme;
}

static size_t number_sets(clqi_menu *menu, const clqi_checkpoint_job *draft, const clqi_menu_rules *rules)
{
    size_t count = 0, memory = CLQI_NO_TENSOR;
    for (size_t i = 0; i < draft->source->model.table.count; i++) {
        const size_t leader = rules->leader(draft, i, &memory);
        menu->set_of[i] = leader == CLQI_NO_TENSOR ? leader : leader == i ? count++ : menu->set_of[leader];
    }
    return count;
}

static void add_tensor(clqi_menu *menu, const clqi_checkpoint_job *draft, const clqi_menu_rules *rules, size_t tensor)
{
    clqi_menu_set *set = &menu->sets[menu->set_of[tensor]];
    const bool is_first = set->weights == 0;
    for (size_t i = 0; i < menu->candidate_count; i++) {
        const uint64_t bytes = rules->bytes(draft, menu, tensor, &menu->candidates[i]);
        set->bytes[i] = bytes && (is_first || set->bytes[i]) ? set->bytes[i] + bytes : 0;
    }
    set->first_tensor = is_first ? tensor : set->first_tensor;
    set->weights += draft->source->model.table.tensors[tensor].count;
}

/* Floats stay on offer where the options and the loaders allow them, and where nothing else suits. */
static void withdraw_floats(clqi_menu *menu, const clqi_checkpoint_job *draft, const clqi_menu_rules *rules)
{
    const size_t last = menu->candidate_count - 1;
    size_t unsuited_count = 0, first_unsuited = 0;
    for (clqi_menu_set *set = menu->sets; set < menu->sets + menu->set_count; set++) {
        bool has_other = false;
        for (size_t i = 0; i < last; i++)
            has_other |= set->bytes[i] != 0;
        if (has_other && (menu->listed_count || !rules->may_keep(draft, set->first_tensor)))
            set->bytes[last] = 0;
        if (!has_other && unsuited_count++ == 0)
            first_unsuited = set->first_tensor;
    }
    if (unsuited_count)
        clqi_warn(clqi_draft_notifier(draft),
                  "%s%s will stay in floats, since no candidate suits both its shape and the loaders",
                  draft->source->model.table.tensors[first_unsuited].name, unsuited_count > 1 ? ", among others," : "");
}

clq_status clqi_menu_fill(clqi_menu *menu, const clqi_checkpoint_job *draft, const clqi_menu_rules *rules,
                          clq_error *error)
{
    const size_t tensor_count = draft->source->model.table.count;
    menu->set_of = calloc(tensor_count + 1, sizeof *menu->set_of);
    if (!menu->set_of)
        return CLQI_OUT_OF_MEMORY(error);
    menu->set_count = number_sets(menu, draft, rules);
    menu->sets = calloc(menu->set_count + 1, sizeof *menu->sets);
    if (!menu->sets)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < tensor_count; i++) {
        if (menu->set_of[i] != CLQI_NO_TENSOR)
            add_tensor(menu, draft, rules, i);
    }
    withdraw_floats(menu, draft, rules);
    return CLQ_OK;
}

static void add_offer(clqi_menu *menu, clqi_order order, clqi_offer offer)
{
    const size_t index = menu->knapsack.starts[menu->knapsack.set_count + 1]++;
    menu->orders[index] = order;
    menu->knapsack.offers[index] = offer;
}

static void add_offers(clqi_menu *menu, size_t index, size_t candidate)
{
    const clqi_menu_set *set = &menu->sets[index], *head = &menu->sets[menu->head_set];
    const clqi_offer own = {set->bytes[candidate], set->damage[candidate]};
    if (!menu->has_tie || index != menu->table_set) {
        add_offer(menu, (clqi_order){index, candidate, 0}, own);
    } else if (stays_in_floats(menu, candidate)) {
        add_offer(menu, (clqi_order){index, candidate, candidate}, (clqi_offer){own.bytes + menu->tied_head_bytes, 0});
    } else {
        for (size_t i = 0; i < menu->candidate_count; i++) {
            if (head->bytes[i])
                add_offer(menu, (clqi_order){index, candidate, i},
                          (clqi_offer){own.bytes + head->bytes[i], own.damage + head->damage[i]});
        }
    }
}

clq_status clqi_menu_make_offers(clqi_menu *menu, clq_error *error)
{
    clqi_knapsack *knapsack = &menu->knapsack;
    const size_t most_offers = (menu->set_count + menu->candidate_count) * menu->candidate_count + 1;
    if (!menu->orders) {
        menu->orders = calloc(most_offers, sizeof *menu->orders);
        knapsack->offers = calloc(most_offers, sizeof *knapsack->offers);
        knapsack->starts = calloc(menu->set_count + 1, sizeof *knapsack->starts);
    }
    if (!menu->orders || !knapsack->offers || !knapsack->starts)
        return CLQI_OUT_OF_MEMORY(error);
    knapsack->set_count = 0;
    for (size_t set = 0; set < menu->set_count; set++) {
        if (menu->has_tie && set == menu->head_set)
            continue;
        knapsack->starts[knapsack->set_count + 1] = knapsack->starts[knapsack->set_count];
        for (size_t i = 0; i < menu->candidate_count; i++) {
            if (menu->sets[set].bytes[i])
                add_offers(menu, set, i);
        }
        knapsack->set_count++;
    }
    return CLQ_OK;
}

void clqi_menu_read_picks(const clqi_menu *menu, const size_t *picks, size_t *chosen)
{
    for (size_t i = 0; i < menu->knapsack.set_count; i++) {
        const clqi_order order = menu->orders[picks[i]];
        chosen[order.set] = order.candidate;
        if (menu->has_tie && order.set == menu->table_set)
            chosen[menu->head_set] = order.head_candidate;
    }
}

void clqi_menu_free(clqi_menu *menu)
{
    free(menu->sets);
    free(menu->set_of);
    free(menu->orders);
    free(menu->knapsack.offers);
    free(menu->knapsack.starts);
}
