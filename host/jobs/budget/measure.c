/* Filling the menu with the damage of each candidate. */
#include <stdlib.h>
#include <string.h>

#include "containers/gguf/importances.h"
#include "jobs/budget/budget.h"
#include "jobs/budget/typical.h"

typedef struct meter {
    clq_budget *budget;
    clqi_row_sample sample;
    clqi_plan searching; /* has each matrix's importances */
    double *losses;      /* for each matrix with a sensitivity, the damage of zeroing it, over its typical share */
    size_t loss_count;
    uint64_t done_bytes, total_bytes;
} meter;

/* Only a tensor whose format searches for its scales is given importances, so this plan pretends that each does. */
static clq_status read_importances(meter *state, clq_error *error)
{
    static const clqi_format any_search = {.options.scale_rule = CLQ_RULE_SEARCH};
    const clqi_checkpoint_job *draft = &state->budget->draft;
    CLQI_TRY(clqi_plan_start(&state->searching, &draft->source->model, 0, error));
    for (size_t i = 0; i < state->budget->matrix_count; i++)
        state->searching.choices[state->budget->matrices[i]].format = &any_search;
    if (!draft->options.imatrix)
        return CLQ_OK;
    return clqi_imatrix_assign(&draft->imatrix, draft->options.imatrix,
                               draft->writes_gguf ? (const clqi_gguf_source *)draft->source : NULL, &state->searching,
                               1, &draft->runner.notifier, error);
}

/* With a `loss` above 0, the damage is scaled so that zeroing the matrix would do that much. */
static clq_status measure_matrix(meter *state, size_t tensor, const clqi_sensitivity *sensitivity, double loss,
                                 clq_error *error)
{
    const clqi_checkpoint_job *draft = &state->budget->draft;
    const clqi_model *model = &draft->source->model;
    const clqi_menu *menu = &state->budget->menu;
    clqi_menu_set *set = &menu->sets[menu->set_of[tensor]];
    CLQI_TRY(clqi_report_progress(clqi_draft_notifier(draft), model->table.tensors[tensor].name, state->done_bytes,
                                  state->total_bytes, error));
    state->done_bytes += model->infos[tensor].stored_bytes;
    CLQI_TRY(clqi_row_sample_take(&state->sample, draft->source, tensor, sensitivity, error));
    double whole = 0;
    CLQI_TRY(clqi_row_sample_measure(&state->sample, NULL, &whole, error));
    if (loss == 0)
        state->losses[state->loss_count++] = whole / clqi_typical_share(draft, tensor);
    for (size_t i = 0; i < menu->candidate_count && whole > 0; i++) {
        double damage = 0;
        if (!set->bytes[i] || set->is_copy[i] || !menu->candidates[i].format.options.scheme)
            continue;
        const clq_status status = clqi_row_sample_measure(&state->sample, &menu->candidates[i].format, &damage, error);
        if (status != CLQ_OK) {
            clqi_error_prefix(error, "%s: tensor '%s'", model->infos[tensor].path, model->table.tensors[tensor].name);
            return status;
        }
        set->damage[i] += loss == 0 ? damage : damage / whole * loss;
    }
    return CLQ_OK;
}

static int compare_doubles(const void *first, const void *second)
{
    const double a = *(const double *)first, b = *(const double *)second;
    return (a > b) - (a < b);
}

static clq_status measure_all(meter *state, clq_error *error)
{
    const clq_budget *budget = state->budget;
    CLQI_TRY(read_importances(state, error));
    const size_t *end = budget->matrices + budget->matrix_count;
    for (const size_t *tensor = budget->matrices; tensor < end; tensor++)
        state->total_bytes += budget->draft.source->model.infos[*tensor].stored_bytes;
    for (const size_t *tensor = budget->matrices; tensor < end; tensor++) {
        if (budget->sensitivities[*tensor].use_count)
            CLQI_TRY(measure_matrix(state, *tensor, &budget->sensitivities[*tensor], 0, error));
    }
    qsort(state->losses, state->loss_count, sizeof *state->losses, compare_doubles);
    const double median = state->losses[state->loss_count / 2],
                 unit = median > 0 ? median : 1 / (double)budget->weights;
    for (const size_t *tensor = budget->matrices; tensor < end; tensor++) {
        const float *importances = state->searching.choices[*tensor].importances;
        const clqi_sensitivity guess = {.columns = {importances}, .use_count = 1, .guides_search = importances != NULL};
        if (!budget->sensitivities[*tensor].use_count)
            CLQI_TRY(measure_matrix(state, *tensor, &guess, unit * clqi_typical_share(&budget->draft, *tensor), error));
    }
    return CLQ_OK;
}

clq_status clqi_budget_measure(clq_budget *budget, clq_error *error)
{
    for (size_t i = 0; i < budget->menu.set_count; i++)
        memset(budget->menu.sets[i].damage, 0, sizeof budget->menu.sets[i].damage);
    meter state = {
        .budget = budget,
        .sample.reader.context = budget->draft.runner.context,
        .losses = calloc(budget->matrix_count + 1, sizeof(double)),
    };
    const clq_status status = state.losses ? measure_all(&state, error) : CLQI_OUT_OF_MEMORY(error);
    clqi_row_sample_close(&state.sample);
    clqi_plan_free(&state.searching);
    free(state.losses);
    return status;
}
