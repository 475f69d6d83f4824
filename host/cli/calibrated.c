#include "cli/calibrated.h"

#include <string.h>

#include "cli/python.h"

const char *cli_kv_cache_choice(size_t index)
{
    return index == 0 ? "fp8" : NULL;
}

clq_status cli_calibrated_check(const cli_call *call, const clq_checkpoint_options *options, clq_error *error)
{
    static const char *const dependents[] = {"samples", "sample-length", "seed", "kv-cache"};
    if (!cli_given(call, "calibration")) {
        for (size_t i = 0; i < sizeof dependents / sizeof *dependents; i++) {
            if (cli_given(call, dependents[i]))
                return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s needs --calibration", dependents[i]);
        }
        if (options->activations == CLQ_ACTIVATIONS_STATIC)
            return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--activations static needs --calibration");
        return CLQ_OK;
    }
    if (cli_given(call, "kv-cache") && strcmp(cli_text(call, "kv-cache"), "fp8") != 0)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--kv-cache takes fp8, not '%s'", cli_text(call, "kv-cache"));
    if (options->team)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--calibration runs in one process, so start it without MPI");
    return CLQ_OK;
}

/* Each of these gives a key and its value, under the name of the struct's field. */
#define TEXT(field) #field, cli_python_text(options->field)
#define LIST(field) #field, cli_python_list(options->field)
#define NUMBER(field) #field, json_integer((json_int_t)options->field)

static json_t *options_json(const clq_checkpoint_options *options)
{
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {TEXT(scheme)},
        {NUMBER(scale_rule)},
        {NUMBER(group_size)},
        {LIST(ignore)},
        {LIST(include)},
        {LIST(layer_schemes)},
        {NUMBER(activations)},
        {TEXT(activation_table)},
        {NUMBER(asymmetric)},
        {NUMBER(force)},
        {NUMBER(tile_bytes)},
        {TEXT(imatrix)},
        {TEXT(save_imatrix)},
        {LIST(tensor_types)},
        {TEXT(output_tensor_type)},
        {TEXT(token_embedding_type)},
        {LIST(override_kv)},
        {NUMBER(split_max_size)},
        {NUMBER(split_max_tensors)},
        {NUMBER(keep_split)},
        {NUMBER(pure)},
        {NUMBER(leave_output_tensor)},
        {NUMBER(allow_requantize)},
        {TEXT(embeddings)},
        {NUMBER(dtype)},
        {NUMBER(dry_run)},
        {TEXT(sizes)},
        {TEXT(plot)},
        {TEXT(recipe)},
        {TEXT(save_recipe)},
    };
    json_t *object = json_object();
    bool failed = false;
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        failed |= json_object_set_new(object, fields[i].key, fields[i].value) != 0;
    if (failed)
        json_decref(object);
    return failed ? NULL : object;
}

static clq_job_options job_options(const cli_call *call, const char *record, const char *recipe)
{
    return *CLQ_JOB_OPTIONS(.calibration = record, .fp8_kv_cache = cli_given(call, "kv-cache"), .recipe = recipe);
}

static clq_status open_context(cli_call *call, bool plans, clq_context **context, clq_error *error)
{
    clq_context_options options = cli_context_options(call);
    options.on_warning = cli_warn_once;
    options.device = plans ? "reference" : options.device;
    options.variant = plans ? NULL : options.variant;
    return clq_context_create(&options, context, error);
}

/* Makes the library's refusals before Python has started, which takes seconds. With sizes, the budget names the
 * outputs. */
static clq_status plan(const cli_call *call, clq_context *context, const clq_checkpoint_options *options,
                       clq_budget **budget, clq_checkpoint_report **report, clq_error *error)
{
    const char *model = cli_operands(call).items[0], *output = cli_text(call, "output");
    const clq_job_options early = job_options(call, "{}", NULL);
    if (options->sizes)
        return clq_budget_open(context, model, output, options, &early, budget, error);
    clq_checkpoint_options dry = *options;
    dry.dry_run = true;
    clq_job *job = NULL;
    clq_status status = clq_job_open(context, model, output, &dry, &early, &job, error);
    if (status == CLQ_OK && options->dry_run)
        status = clq_job_finish(job, report, error);
    clq_job_close(job);
    return status;
}

static clq_status set_amaxes(clq_job *job, clq_status (*set)(clq_job *, const char *, float, clq_error *),
                             json_t *amaxes, clq_error *error)
{
    for (void *at = json_object_iter(amaxes); at; at = json_object_iter_next(amaxes, at))
        CLI_TRY(set(job, json_object_iter_key(at), (float)json_number_value(json_object_iter_value(at)), error));
    return CLQ_OK;
}

/* `choice` is NULL without a size. */
static clq_status finish(const cli_call *call, clq_context *context, clq_checkpoint_options options,
                         const clq_budget_choice *choice, const json_t *result, clq_checkpoint_report **report,
                         clq_error *error)
{
    const clq_job_options same = job_options(call, json_string_value(json_object_get(result, "record")),
                                             json_string_value(json_object_get(result, "recipe")));
    options.save_recipe = choice ? choice->save_recipe : options.save_recipe;
    clq_job *job = NULL;
    CLI_TRY(clq_job_open(context, cli_operands(call).items[0], choice ? choice->output : cli_text(call, "output"),
                         &options, &same, &job, error));
    clq_status status = set_amaxes(job, clq_job_set_input_amax, json_object_get(result, "input_amaxes"), error);
    if (status == CLQ_OK)
        status = set_amaxes(job, clq_job_set_cache_amax, json_object_get(result, "cache_amaxes"), error);
    if (status == CLQ_OK)
        status = clq_job_finish(job, report, error);
    clq_job_close(job);
    return status;
}

/* The job that finished the output saw only its end, so its report is told of the whole. */
static void restate_summary(clq_checkpoint_report *report, const json_t *result, double seconds)
{
    clq_checkpoint_summary *summary = (clq_checkpoint_summary *)clq_checkpoint_report_summary(report, 0);
    summary->seconds = seconds;
    summary->resumed_bytes = (uint64_t)json_integer_value(json_object_get(result, "resumed_bytes"));
}

/* Gives a result for each output. */
static clq_status run_python(cli_call *call, const clq_checkpoint_options *options, json_t **results, clq_error *error)
{
    json_t *request =
        json_pack("{so so so sb so}", "model", cli_python_text(cli_operands(call).items[0]), "output",
                  cli_python_text(cli_text(call, "output")), "options", options_json(options), "fp8_kv_cache",
                  cli_given(call, "kv-cache"), "data", cli_python_data(call, cli_text(call, "calibration")));
    clq_status status = cli_python_run(call, "quantize", request, results, error);
    if (status == CLQ_CANCELLED) {
        const clq_error cause = *error;
        cli_error_set(error, status, "%s; run the same command to continue", cause.message);
    }
    return status;
}

/* Each output has stages of its own, so those are given only if there is one. */
static clq_status describe_calibration(const json_t *results, bool has_stages, json_t **calibration, clq_error *error)
{
    const json_t *first = json_array_get(results, 0);
    *calibration = json_loads(json_string_value(json_object_get(first, "record")), 0, NULL);
    if (!*calibration || (has_stages && json_array_size(results) == 1 &&
                          json_object_set(*calibration, "stages", json_object_get(first, "stages")) != 0))
        return CLI_OUT_OF_MEMORY(error);
    return CLQ_OK;
}

clq_status cli_calibrated_quantize(cli_call *call, const clq_checkpoint_options *options, clq_context **context,
                                   clq_checkpoint_report **report, json_t **calibration, clq_error *error)
{
    const double start = cli_now();
    clq_context *planner = NULL;
    clq_budget *budget = NULL;
    json_t *results = NULL;
    const bool only_plans = options->dry_run && !options->sizes;
    clq_status status = open_context(call, true, &planner, error);
    if (status == CLQ_OK)
        status = plan(call, planner, options, &budget, report, error);
    if (status == CLQ_OK && !only_plans)
        status = run_python(call, options, &results, error);
    if (status == CLQ_OK)
        status = open_context(call, options->dry_run, context, error);
    for (size_t i = 0; status == CLQ_OK && i < json_array_size(results); i++) {
        clq_checkpoint_report *made = NULL;
        status =
            finish(call, *context, *options, clq_budget_choice_at(budget, i), json_array_get(results, i), &made, error);
        if (status == CLQ_OK)
            restate_summary(made, json_array_get(results, i), cli_now() - start);
        clq_checkpoint_report_append(report, made);
    }
    if (status == CLQ_OK && !only_plans)
        status = describe_calibration(results, !options->dry_run, calibration, error);
    json_decref(results);
    clq_budget_close(budget);
    clq_context_destroy(planner);
    return status;
}

void cli_calibrated_print(const json_t *calibration)
{
    const json_t *stages = json_object_get(calibration, "stages"), *tokens = json_object_get(calibration, "tokens");
    double written = 0, plain = 0, judged = 0;
    for (size_t i = 0; i < json_array_size(stages); i++) {
        double stage_written = 0, stage_plain = 0;
        if (json_unpack(json_array_get(stages, i), "{sF sF}", "snr_db", &stage_written, "plain_snr_db", &stage_plain) ==
            0) {
            written += stage_written;
            plain += stage_plain;
            judged++;
        }
    }
    cli_print("Calibrated");
    if (stages)
        cli_print(" %zu stages", json_array_size(stages));
    cli_print(" on %lld samples", (long long)json_integer_value(json_object_get(calibration, "samples")));
    if (tokens)
        cli_print(", %lld tokens", (long long)json_integer_value(tokens));
    cli_print("\n");
    if (judged > 0)
        cli_print(
            "Signal to noise of a stage's output, on tokens kept out: %s on average; %s if it were rounded plainly\n",
            cli_decibels(written / judged).text, cli_decibels(plain / judged).text);
}
