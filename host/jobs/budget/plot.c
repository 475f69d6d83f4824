/* A budget's plot: the damage against the size, and each choice's damage and bits by layer. */
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "io/line_chart.h"
#include "jobs/budget/budget.h"
#include "model/names.h"

enum {
    CURVE_POINTS = 120,
    MOST_LAYERS = 256,
    /* The curve ends where the matrices have this many bits, or at the largest size that was asked for. */
    MOST_BITS = 9,
};

typedef struct drawing {
    size_t *picks;
    clqi_point curve[CURVE_POINTS + 1], marks[CLQI_MAX_OUTPUTS];
    clqi_point damages[CLQI_MAX_OUTPUTS][MOST_LAYERS + 1], bits[CLQI_MAX_OUTPUTS][MOST_LAYERS + 1];
    clqi_series by_size[CLQI_MAX_OUTPUTS + 1], damage_by_layer[CLQI_MAX_OUTPUTS], bits_by_layer[CLQI_MAX_OUTPUTS];
} drawing;

/* The curve and its marks count the bytes beside the sets as the first size does. */
static clqi_point point_of(const clq_budget *budget, clqi_offer total)
{
    return (clqi_point){(double)(total.bytes + budget->targets[0].other_bytes) / (1 << 20), total.damage};
}

static void draw_curve(const clq_budget *budget, drawing *made)
{
    const clqi_menu *menu = &budget->menu;
    const uint64_t least = clqi_knapsack_relax(&menu->knapsack, 0, made->picks).bytes;
    uint64_t most = 0;
    for (size_t set = 0; set < menu->set_count; set++)
        most += menu->sets[set].weights * MOST_BITS / 8;
    for (size_t i = 0; i < budget->target_count; i++)
        most = clqi_max(most, budget->targets[i].total.bytes);
    for (size_t i = 0; i <= CURVE_POINTS; i++)
        made->curve[i] = point_of(
            budget, clqi_knapsack_relax(&menu->knapsack, least + (most - least) * i / CURVE_POINTS, made->picks));
    made->by_size[0] = (clqi_series){NULL, made->curve, CURVE_POINTS + 1};
}

/* 0 is for what lies outside the layers. */
static size_t slot_of(const char *name)
{
    const char *number = clqi_layer_number(name, strlen(name));
    return number ? 1 + clqi_min(strtoull(number, NULL, 10), MOST_LAYERS - 1) : 0;
}

static void draw_target(const clq_budget *budget, size_t index, drawing *made)
{
    const clqi_target *target = &budget->targets[index];
    double weights[MOST_LAYERS + 1] = {0}, bytes[MOST_LAYERS + 1] = {0}, damages[MOST_LAYERS + 1] = {0};
    for (const size_t *tensor = budget->matrices; tensor < budget->matrices + budget->matrix_count; tensor++) {
        const clqi_stored_tensor *stored = &budget->draft.source->model.table.tensors[*tensor];
        const clqi_menu_set *set = &budget->menu.sets[budget->menu.set_of[*tensor]];
        const size_t slot = slot_of(stored->name), chosen = target->chosen[set - budget->menu.sets];
        const double share = (double)stored->count / (double)set->weights;
        weights[slot] += (double)stored->count;
        bytes[slot] += share * (double)set->bytes[chosen];
        damages[slot] += share * set->damage[chosen];
    }
    size_t count = 0;
    for (size_t slot = 0; slot <= MOST_LAYERS; slot++) {
        if (bytes[slot] == 0)
            continue;
        made->damages[index][count] = (clqi_point){(double)slot - 1, damages[slot]};
        made->bits[index][count++] = (clqi_point){(double)slot - 1, 8 * bytes[slot] / weights[slot]};
    }
    made->marks[index] = point_of(budget, target->total);
    made->by_size[index + 1] = (clqi_series){target->choice.size, &made->marks[index], 1};
    made->damage_by_layer[index] = (clqi_series){target->choice.size, made->damages[index], count};
    made->bits_by_layer[index] = (clqi_series){target->choice.size, made->bits[index], count};
}

static clq_status draw(const clq_budget *budget, drawing *made, char **text, clq_error *error)
{
    const size_t count = budget->target_count;
    draw_curve(budget, made);
    for (size_t i = 0; i < count; i++)
        draw_target(budget, i, made);
    const clqi_chart charts[] = {
        {budget->is_rough ? "Expected damage, a rough guess without calibration" : "Expected damage", "size, MiB", NULL,
         true, made->by_size, count + 1},
        {"Expected damage by layer", "layer", "no layer", true, made->damage_by_layer, count},
        {"Bits for each weight", "layer", "no layer", false, made->bits_by_layer, count},
    };
    return clqi_charts_format(charts, CLQI_COUNT(charts), text, error);
}

clq_status clqi_budget_plot(const clq_budget *budget, char **text, clq_error *error)
{
    drawing *made = calloc(1, sizeof *made);
    size_t *picks = calloc(budget->menu.set_count + 1, sizeof *picks);
    if (made)
        made->picks = picks;
    const clq_status status = made && picks ? draw(budget, made, text, error) : CLQI_OUT_OF_MEMORY(error);
    free(made);
    free(picks);
    return status;
}
