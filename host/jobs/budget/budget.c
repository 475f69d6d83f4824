/* The public functions of a clq_budget. */
#include "jobs/budget/budget.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/options.h"
#include "base/tensor.h"
#include "containers/compressed_tensors/mixing.h"
#include "io/path.h"
#include "io/sizes.h"
#include "io/writer.h"
#include "jobs/checkpoint/gguf.h"
#include "jobs/checkpoint/recipes.h"
#include "jobs/checkpoint/side_output.h"
#include "jobs/sources.h"
#include "plan/requests.h"
#include "reference/floats.h"

#define PLOT_MARK "<svg"

enum {
    LONGEST_RECORD = 256, /* of a calibration */
};

/* With several sizes, a folder gets one for each inside it, and a file's name gets the size before its extension. */
static clq_status name_path(const char *path, const char *size, bool is_file, const char **named, clq_error *error)
{
    if (!path)
        return CLQ_OK;
    const char *dot = is_file && size ? strrchr(clqi_path_name(path), '.') : NULL;
    clqi_writer writer = {0};
    clqi_write_bytes(&writer, path, dot ? (size_t)(dot - path) : strlen(path));
    if (size)
        clqi_write_format(&writer, "%c%s%s", is_file ? '-' : '/', size, dot ? dot : "");
    return clqi_writer_finish(&writer, (char **)named, NULL, error);
}

static clq_status read_limit(clqi_target *target, uint64_t weights, clq_error *error)
{
    target->counts_only_tensors = clqi_parse_bits_per_weight(target->choice.size, weights, &target->limit);
    if (target->counts_only_tensors || clq_bytes_parse(target->choice.size, &target->limit, NULL) == CLQ_OK)
        return CLQ_OK;
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' is not a size such as 5.5GB, 80MiB or 4.25bpw",
                     target->choice.size);
}

static clq_status add_target(clq_budget *budget, const char *text, size_t length, const char *output, clq_error *error)
{
    if (budget->target_count == CLQI_MAX_OUTPUTS)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a job takes at most %d sizes", CLQI_MAX_OUTPUTS);
    clqi_target *target = &budget->targets[budget->target_count++];
    const char *size = target->choice.size = strndup(text, length);
    if (!size)
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(read_limit(target, 0, error));
    for (const clqi_target *other = budget->targets; other < target; other++) {
        if (strcmp(other->choice.size, size) == 0)
            return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the size %s is named twice", size);
    }
    const char *label = strchr(budget->options.sizes, ',') ? size : NULL;
    CLQI_TRY(name_path(output, label, output && clqi_path_has_suffix(output, ".gguf"), &target->choice.output, error));
    return name_path(budget->options.save_recipe, label, true, &target->choice.save_recipe, error);
}

/* With several sizes the outputs go inside this path, so no job checks the path itself. */
static clq_status check_parent(const char *output, clq_error *error)
{
    char *config = clqi_path_join(output, "config.json");
    if (!config)
        return CLQI_OUT_OF_MEMORY(error);
    const bool holds_model = clqi_path_is_file(config);
    free(config);
    if (holds_model)
        return CLQI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: it holds a model, and several sizes need a folder of their own",
                         output);
    return CLQ_OK;
}

static clq_status read_options(clq_budget *budget, const char *output, const clq_checkpoint_options *given,
                               clq_error *error)
{
    const clq_checkpoint_options *options = &budget->options;
    CLQI_TRY(clqi_options_read(given, &budget->options, sizeof budget->options, error));
    if (!options->sizes || options->recipe || options->pure)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s",
                         !options->sizes   ? "a budget needs a size"
                         : options->recipe ? "a recipe fixes every format, so it cannot go with --size"
                                           : "--pure gives every matrix one type, so it cannot go with --size");
    for (const char *size = options->sizes; size; size = strchr(size, ',')) {
        size += budget->target_count > 0;
        size += strspn(size, " ");
        CLQI_TRY(add_target(budget, size, strcspn(size, ","), output, error));
    }
    if (budget->target_count > 1 && output)
        CLQI_TRY(check_parent(output, error));
    if (budget->target_count > 1 && options->save_imatrix)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "--save-imatrix takes one size at a time");
    if (options->plot && !clqi_path_has_suffix(options->plot, ".svg"))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the plot is an SVG file, so name it .svg", options->plot);
    return CLQ_OK;
}

static clq_status decide_embeddings(const char *model, clq_checkpoint_options *options, clq_error *error)
{
    clqi_source *source = NULL;
    clq_status status = clqi_open_model(model, &source, error);
    if (status == CLQ_OK)
        status = clqi_model_assign_roles(&source->model, error);
    if (status == CLQ_OK && clqi_mixes_embeddings(&source->model))
        options->embeddings = CLQI_FREE_EMBEDDINGS;
    clqi_source_close(source);
    return status;
}

/* An empty record stands for one that is not known yet, so the least size has to leave room for it. */
static clq_status reserve_record(json_t *calibration, clq_error *error)
{
    if (!calibration || json_object_size(calibration))
        return CLQ_OK;
    return json_object_set_new(calibration, "room", json_sprintf("%*s", LONGEST_RECORD, "")) ? CLQI_OUT_OF_MEMORY(error)
                                                                                             : CLQ_OK;
}

/* The draft has a scheme that suits every matrix, so it shows which of them the options leave free. */
static clq_status open_draft(clq_budget *budget, const char *output, const clq_job_options *given, clq_error *error)
{
    clqi_checkpoint_job *draft = &budget->draft;
    draft->options = budget->options;
    draft->path = output;
    draft->purpose = CLQI_DRAFTS;
    if (given)
        CLQI_TRY(clqi_checkpoint_make_stepwise(draft, given, error));
    if (draft->recipe.root)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a budget makes its own recipes");
    CLQI_TRY(reserve_record(draft->calibration, error));
    const bool is_gguf = clqi_asks_for_gguf(draft);
    draft->options.scheme = is_gguf ? "Q8_0" : "int8";
    if (!is_gguf && !draft->options.embeddings)
        CLQI_TRY(decide_embeddings(budget->model_path, &draft->options, error));
    CLQI_TRY(clqi_plan_quantization(draft, budget->model_path, error));
    if (budget->options.plot) {
        CLQI_TRY(clqi_check_outside_output(output, budget->options.plot, error));
        draft->path = budget->targets[0].choice.output;
        CLQI_TRY(clqi_check_side_output(draft, budget->options.plot, PLOT_MARK, NULL, error));
    }
    draft->path = NULL;
    return clqi_recipe_of_plan(draft, &budget->recipe, error);
}

static clq_status open_budget(clq_budget *budget, const char *output, const clq_job_options *given, clq_error *error)
{
    CLQI_TRY(open_draft(budget, output, given, error));
    const clqi_checkpoint_job *draft = &budget->draft;
    const clqi_model *model = &draft->source->model;
    CLQI_TRY(clqi_model_view_open(&budget->model, draft->source, draft->runner.context, error));
    CLQI_TRY((draft->writes_gguf ? clqi_gguf_menu : clqi_folder_menu)(draft, &budget->options, &budget->menu, error));
    CLQI_TRY(clqi_menu_make_offers(&budget->menu, error));
    budget->matrices = calloc(model->table.count + 1, sizeof *budget->matrices);
    budget->sensitivities = calloc(model->table.count + 1, sizeof *budget->sensitivities);
    if (!budget->matrices || !budget->sensitivities)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < model->table.count; i++) {
        if (budget->menu.set_of[i] != CLQI_NO_TENSOR)
            budget->matrices[budget->matrix_count++] = i;
        budget->weights += model->infos[i].stored_bytes ? model->table.tensors[i].count : 0;
    }
    for (clqi_target *target = budget->targets; target < budget->targets + budget->target_count; target++) {
        CLQI_TRY(read_limit(target, budget->weights, error));
        CLQI_TRY(clqi_target_check(budget, target, error));
    }
    return CLQ_OK;
}

clq_status clq_budget_open(clq_context *context, const char *model, const char *output,
                           const clq_checkpoint_options *checkpoint, const clq_job_options *job, clq_budget **budget,
                           clq_error *error)
{
    if (!budget || !model)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a model and a place for the budget are needed");
    clq_budget *made = *budget = calloc(1, sizeof *made);
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    made->draft.runner.context = context;
    made->model_path = strdup(model);
    made->is_rough = true;
    clq_status status = made->model_path ? read_options(made, output, checkpoint, error) : CLQI_OUT_OF_MEMORY(error);
    const fenv_t callers_mode = clqi_float_mode_reset();
    if (status == CLQ_OK)
        status = open_budget(made, output, job, error);
    clqi_float_mode_restore(&callers_mode);
    if (status != CLQ_OK) {
        clq_budget_close(made);
        *budget = NULL;
    }
    return status;
}

void clq_budget_close(clq_budget *budget)
{
    if (!budget)
        return;
    for (size_t i = 0; i < budget->matrix_count; i++) {
        const clqi_sensitivity *sensitivity = &budget->sensitivities[budget->matrices[i]];
        for (size_t use = 0; use < sensitivity->use_count; use++)
            free((void *)sensitivity->rows[use]);
    }
    for (clqi_target *target = budget->targets; target < budget->targets + budget->target_count; target++) {
        free((void *)target->choice.size);
        free((void *)target->choice.output);
        free((void *)target->choice.save_recipe);
        free((void *)target->choice.recipe);
        free(target->least_picks);
        free(target->chosen);
    }
    clqi_menu_free(&budget->menu);
    clqi_model_view_close(&budget->model);
    clqi_recipe_free(&budget->recipe);
    clqi_checkpoint_close(&budget->draft, CLQ_OK, NULL);
    free(budget->sensitivities);
    free(budget->matrices);
    free(budget->model_path);
    free(budget);
}

clq_model *clq_budget_model(clq_budget *budget)
{
    return budget ? &budget->model : NULL;
}

const char *clq_budget_matrix_at(const clq_budget *budget, size_t index)
{
    return budget && index < budget->matrix_count ? budget->model.tensors[budget->matrices[index]].name : NULL;
}

const clq_budget_choice *clq_budget_choice_at(const clq_budget *budget, size_t index)
{
    return budget && index < budget->target_count ? &budget->targets[index].choice : NULL;
}

static clq_status copy_weights(const clq_tensor *given, uint64_t count, float *copy, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check_floats(given, "the sensitivity", error));
    if (given->buffer || clqi_tensor_count(given) != count)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "it needs a value in host memory for each row and each column");
    for (uint64_t i = 0; i < count; i++) {
        copy[i] = clqi_load_float(given->data, given->dtype, i);
        if (!isfinite(copy[i]) || copy[i] < 0)
            return CLQI_FAIL(error, CLQ_NOT_FINITE, "a sensitivity is %g", copy[i]);
    }
    return CLQ_OK;
}

clq_status clq_budget_add_sensitivity(clq_budget *budget, const char *name, const clq_tensor *rows,
                                      const clq_tensor *columns, clq_error *error)
{
    size_t tensor = 0;
    CLQI_TRY(clqi_model_view_find(clq_budget_model(budget), name, &tensor, error));
    clqi_sensitivity *sensitivity = &budget->sensitivities[tensor];
    if (budget->menu.set_of[tensor] == CLQI_NO_TENSOR || sensitivity->use_count == CLQI_MOST_USES)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "'%s' is not one of the budget's matrices, or has %d uses already", name, CLQI_MOST_USES);
    const clq_tensor view = clqi_tile_view(&budget->draft.source->model.table.tensors[tensor], NULL);
    float *both = calloc(view.shape[0] + view.shape[1], sizeof *both);
    clq_status status = both ? copy_weights(rows, view.shape[0], both, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = copy_weights(columns, view.shape[1], both + view.shape[0], error);
    if (status != CLQ_OK) {
        free(both);
        clqi_error_prefix(error, "'%s'", name);
        return status;
    }
    sensitivity->rows[sensitivity->use_count] = both;
    sensitivity->columns[sensitivity->use_count++] = both + view.shape[0];
    sensitivity->guides_search = true;
    budget->is_rough = false;
    return CLQ_OK;
}

static clq_status save_plot(clq_budget *budget, clq_error *error)
{
    char *text = NULL;
    CLQI_TRY(clqi_budget_plot(budget, &text, error));
    const clq_status status = clqi_save_side_output(&budget->draft, budget->options.plot, PLOT_MARK, text, error);
    free(text);
    return status;
}

static clq_status choose(clq_budget *budget, clq_error *error)
{
    if (budget->is_rough && !budget->options.imatrix)
        clqi_warn(clqi_draft_notifier(&budget->draft),
                  "without data the choice of formats is rough; --calibration self makes a far better one");
    CLQI_TRY(clqi_budget_measure(budget, error));
    CLQI_TRY(clqi_menu_make_offers(&budget->menu, error));
    for (size_t i = 0; i < budget->target_count; i++)
        CLQI_TRY(clqi_target_solve(budget, &budget->targets[i], error));
    return budget->options.plot ? save_plot(budget, error) : CLQ_OK;
}

clq_status clq_budget_choose(clq_budget *budget, clq_error *error)
{
    if (!budget || budget->targets[0].choice.recipe)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the budget is NULL, or has chosen already");
    const fenv_t callers_mode = clqi_float_mode_reset();
    const clq_status status = choose(budget, error);
    clqi_float_mode_restore(&callers_mode);
    return status;
}
