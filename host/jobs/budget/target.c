/* Fitting one size. Headers and the config grow with the choice, so each choice is laid out to learn its true size. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "jobs/budget/budget.h"
#include "jobs/checkpoint/recipes.h"

static clq_status write_recipe(clq_budget *budget, clqi_target *target, const size_t *picks, clq_error *error)
{
    const clqi_menu *menu = &budget->menu;
    clqi_menu_read_picks(menu, picks, target->chosen);
    target->total = clqi_knapsack_total(&menu->knapsack, picks);
    for (const size_t *tensor = budget->matrices; tensor < budget->matrices + budget->matrix_count; tensor++)
        CLQI_TRY(clqi_recipe_put_tensor(&budget->draft, *tensor,
                                        &menu->candidates[target->chosen[menu->set_of[*tensor]]].entry, &budget->recipe,
                                        error));
    return clqi_recipe_take_commonest_scheme(&budget->draft, &budget->recipe, error);
}

/* Plans the job that the picks would make, and gives the target the bytes that it has beside the sets. */
static clq_status lay_out(clq_budget *budget, clqi_target *target, const size_t *picks, clq_error *error)
{
    CLQI_TRY(write_recipe(budget, target, picks, error));
    const clqi_checkpoint_job *draft = &budget->draft;
    clqi_checkpoint_job trial = {
        .options = budget->options,
        .path = target->choice.output,
        .purpose = CLQI_TRIES,
        .is_stepwise = draft->is_stepwise,
        .has_fp8_cache = draft->has_fp8_cache,
        .calibration = json_incref(draft->calibration),
        .recipe = {.root = json_incref(budget->recipe.root), .tensors = budget->recipe.tensors},
        .runner.context = draft->runner.context,
    };
    trial.options.save_recipe = target->choice.save_recipe;
    clq_status status = clqi_plan_quantization(&trial, budget->model_path, error);
    if (status == CLQ_OK && trial.path && (!budget->options.dry_run || trial.is_stepwise) &&
        clqi_team_rank(budget->options.team) == 0)
        status = clqi_checkpoint_check_output(&trial, error);
    uint64_t bytes = 0;
    for (size_t i = 0; status == CLQ_OK && target->counts_only_tensors && i < trial.source->model.table.count; i++)
        bytes += trial.runner.work.sinks[0]->placements[i].bytes;
    if (status == CLQ_OK && !target->counts_only_tensors)
        status = clqi_sink_total_bytes(trial.runner.work.sinks[0], &bytes, error);
    target->other_bytes = bytes - clqi_min(bytes, target->total.bytes);
    clqi_checkpoint_close(&trial, status, NULL);
    return status;
}

static uint64_t size_of(const clqi_target *target)
{
    return target->total.bytes + target->other_bytes;
}

static const char *way_to_less(const clq_budget *budget)
{
    const clqi_checkpoint_job *draft = &budget->draft;
    if (draft->writes_gguf || budget->menu.listed_count)
        return "";
    if (!budget->menu.candidates[0].format.scheme->is_integer)
        return ". transformers 5 loads this family only in fp8; for another loader, list the candidates with --scheme";
    if (draft->source->model.dtype == CLQ_F32)
        return ". With --dtype f16 it would be less";
    return draft->options.embeddings ? "" : ". It may be less with --embeddings auto, or as a GGUF file";
}

/* The figures are rounded up, so that either can be asked for. */
static clq_status refuse(const clq_budget *budget, const clqi_target *target, clq_error *error)
{
    const uint64_t least = size_of(target);
    const uint64_t hundredths = clqi_divide_up(target->counts_only_tensors ? 800 * least : 100 * least,
                                               target->counts_only_tensors ? clqi_max(budget->weights, 1) : 1 << 20);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                     "%s: %s cannot be reached; the least that can is %" PRIu64 ".%02" PRIu64 "%s (%" PRIu64
                     " bytes)%s",
                     budget->model_path, target->choice.size, hundredths / 100, hundredths % 100,
                     target->counts_only_tensors ? "bpw" : "MiB", least, way_to_less(budget));
}

clq_status clqi_target_check(clq_budget *budget, clqi_target *target, clq_error *error)
{
    target->chosen = calloc(budget->menu.set_count + 1, sizeof *target->chosen);
    target->least_picks = calloc(budget->menu.set_count + 1, sizeof *target->least_picks);
    if (!target->chosen || !target->least_picks)
        return CLQI_OUT_OF_MEMORY(error);
    clqi_knapsack_relax(&budget->menu.knapsack, 0, target->least_picks);
    CLQI_TRY(lay_out(budget, target, target->least_picks, error));
    return size_of(target) > target->limit ? refuse(budget, target, error) : CLQ_OK;
}

/* The least choice is known to fit, so this ends. */
static clq_status fit(clq_budget *budget, clqi_target *target, size_t *picks, clq_error *error)
{
    const uint64_t least = target->total.bytes;
    uint64_t capacity = target->limit - target->other_bytes;
    for (uint64_t haste = 1; capacity > least; haste *= 2) {
        CLQI_TRY(clqi_knapsack_solve(&budget->menu.knapsack, capacity, picks, error));
        CLQI_TRY(lay_out(budget, target, picks, error));
        if (size_of(target) <= target->limit)
            return CLQ_OK;
        const uint64_t excess = clqi_multiply(size_of(target) - target->limit, haste);
        capacity = target->total.bytes - clqi_min(target->total.bytes, excess);
    }
    return lay_out(budget, target, target->least_picks, error);
}

clq_status clqi_target_solve(clq_budget *budget, clqi_target *target, clq_error *error)
{
    size_t *picks = calloc(budget->menu.set_count + 1, sizeof *picks);
    const clq_status status = picks ? fit(budget, target, picks, error) : CLQI_OUT_OF_MEMORY(error);
    free(picks);
    CLQI_TRY(status);
    json_t *root = budget->recipe.root;
    if (json_object_set_new(root, "size", json_string(target->choice.size)) ||
        (!budget->is_rough && json_object_set_new(root, "expected_damage", json_real(target->total.damage))))
        return CLQI_OUT_OF_MEMORY(error);
    if (size_of(target) < target->limit - target->limit / 100)
        clqi_warn(clqi_draft_notifier(&budget->draft),
                  "%s: the output takes only %.1f%% of it, since no better choice of formats fits", target->choice.size,
                  floor(1000 * (double)size_of(target) / (double)target->limit) / 10);
    return clqi_recipe_format(&budget->recipe, (char **)&target->choice.recipe, error);
}
