/* clquant calibrate */
#include <float.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "cli/calibrate_summary.h"
#include "cli/same_path.h"
#include "cli/team.h"

typedef struct job {
    cli_call *call;
    const clq_team *team;
    clq_calibrator_options counting;
    clq_calibrate_options choosing;
    clq_dataset_options reading;
    clq_table_options writing;
    clq_method_rule *rules;
    clq_context *context;
    clq_dataset *dataset;
    clq_calibrator *calibrator;
    clq_calibration *table;
} job;

static const char *const outputs[] = {"output", "plot", "save-state"};

static bool is_leader(const job *work)
{
    return !work->team || work->team->rank == 0;
}

/* To the library 0 means the default, so a 0 that was typed is refused here. */
static clq_status check_limits(const cli_call *call, const char *option, double value, double least, double most,
                               const char *rule, clq_error *error)
{
    if (cli_given(call, option) && (value < least || value > most))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s must be %s, not %s", option, rule, cli_text(call, option));
    return CLQ_OK;
}

static clq_status read_numbers(job *work, clq_error *error)
{
    const cli_call *call = work->call;
    const double bins = (double)cli_unsigned(call, "bins", 0), bits = (double)cli_unsigned(call, "bits", 0);
    const double percentile = cli_real(call, "percentile", 0), beyond = cli_real(call, "ignore-beyond", 0);
    const double clipped = cli_real(call, "max-clipped", 0);
    CLI_TRY(check_limits(call, "bins", bins, 256, 65536, "a power of two from 256 to 65536", error));
    CLI_TRY(check_limits(call, "bits", bits, 2, 8, "from 2 to 8", error));
    CLI_TRY(check_limits(call, "percentile", percentile, 50, 100, "from 50 to 100", error));
    CLI_TRY(check_limits(call, "ignore-beyond", beyond, FLT_MIN, FLT_MAX, "a positive f32", error));
    work->counting = *CLQ_CALIBRATOR_OPTIONS(.bins = (uint32_t)bins, .ignore_beyond = (float)beyond);
    work->choosing.bits = (uint32_t)bits;
    work->choosing.percentile = percentile;
    work->choosing.max_clipped = cli_given(call, "max-clipped") && clipped == 0 ? DBL_MIN : clipped;
    return CLQ_OK;
}

static clq_status read_rules(job *work, clq_error *error)
{
    const cli_list texts = cli_values(work->call, "method-for");
    work->choosing.rules = work->rules = calloc(texts.count + 1, sizeof *work->rules);
    if (!work->rules)
        return CLI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < texts.count; i++) {
        const char *equals = strrchr(texts.items[i], '=');
        if (!equals)
            return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--method-for takes PATTERN=METHOD, not '%s'", texts.items[i]);
        CLI_TRY(clq_method_parse(equals + 1, &work->rules[i].method, error));
        work->rules[i].pattern = strndup(texts.items[i], (size_t)(equals - texts.items[i]));
        if (!work->rules[i].pattern)
            return CLI_OUT_OF_MEMORY(error);
        work->choosing.rule_count++;
    }
    return CLQ_OK;
}

static clq_status check_format(const job *work, clq_error *error)
{
    const clq_table_options *writing = &work->writing;
    if (writing->format == CLQ_TABLE_TENSORRT &&
        (work->choosing.asymmetric || cli_unsigned(work->call, "bits", 8) != 8))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "the tensorrt format holds only symmetric 8-bit ranges");
    if (writing->tensorrt_header && strncmp(writing->tensorrt_header, "TRT-", 4) != 0)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--tensorrt-header must start with TRT-");
    if (writing->format > CLQ_TABLE_JSON && cli_given(work->call, "json") && !cli_given(work->call, "output"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT,
                        "--json and --format both want stdout; give the table a file with -o");
    return CLQ_OK;
}

static clq_status read_options(job *work, clq_error *error)
{
    const cli_call *call = work->call;
    work->choosing =
        *CLQ_CALIBRATE_OPTIONS(.asymmetric = cli_given(call, "asymmetric"), .classic = cli_given(call, "classic"));
    work->reading = *CLQ_DATASET_OPTIONS(.name = cli_text(call, "name"));
    work->writing =
        *CLQ_TABLE_OPTIONS(.tensorrt_header = cli_text(call, "tensorrt-header"), .force = cli_given(call, "force"));
    if (cli_operands(call).count == 0 && !cli_given(call, "load-state"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "give a folder or files of samples, or --load-state");
    if (cli_given(call, "method"))
        CLI_TRY(clq_method_parse(cli_text(call, "method"), &work->choosing.method, error));
    if (cli_given(call, "format"))
        CLI_TRY(clq_table_format_parse(cli_text(call, "format"), &work->writing.format, error));
    if (cli_given(call, "dtype"))
        CLI_TRY(clq_dtype_parse(cli_text(call, "dtype"), &work->reading.dtype, error));
    CLI_TRY(read_numbers(work, error));
    CLI_TRY(read_rules(work, error));
    CLI_TRY(check_format(work, error));
    return clq_calibrate_options_check(&work->choosing, error);
}

static clq_status check_outputs(const job *work, clq_error *error)
{
    const cli_list states = cli_values(work->call, "load-state");
    for (size_t i = 0; i < sizeof outputs / sizeof *outputs; i++) {
        const char *path = cli_text(work->call, outputs[i]);
        if (!path)
            continue;
        for (size_t j = 0; j < i; j++)
            if (cli_given(work->call, outputs[j]) && cli_is_same_path(path, cli_text(work->call, outputs[j])))
                return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--%s and --%s are both %s", outputs[j], outputs[i], path);
        for (size_t j = 0; j < states.count; j++)
            if (strcmp(outputs[i], "save-state") != 0 && cli_is_same_path(path, states.items[j]))
                return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: the output would replace a state", path);
        CLI_TRY(clq_dataset_check_output(work->dataset, path, work->writing.force, error));
    }
    return CLQ_OK;
}

/* The first state decides the options that were not given. */
static clq_status add_state(job *work, const char *path, clq_error *error)
{
    clq_calibrator *loaded;
    CLI_TRY(clq_calibrator_load(work->context, path, &loaded, error));
    clq_status status = CLQ_OK;
    if (!work->calibrator) {
        const clq_calibrator_options *stored = clq_calibrator_settings(loaded);
        clq_calibrator_options options = *stored;
        options.bins = work->counting.bins ? work->counting.bins : options.bins;
        options.ignore_beyond = work->counting.ignore_beyond ? work->counting.ignore_beyond : options.ignore_beyond;
        if (options.bins == stored->bins && options.ignore_beyond == stored->ignore_beyond) {
            work->calibrator = loaded;
            return CLQ_OK;
        }
        status = clq_calibrator_create(work->context, &options, &work->calibrator, error);
    }
    if (status == CLQ_OK && (status = clq_calibrator_merge(work->calibrator, loaded, error)) != CLQ_OK)
        cli_error_set(error, status, "%s: %s", path, error->message);
    clq_calibrator_destroy(loaded);
    return status;
}

static bool is_not_interrupted(void *user, const clq_progress *progress)
{
    (void)user, (void)progress;
    return !cli_interrupted();
}

/* Makes every check that needs no sample to be read. */
static clq_status prepare(job *work, clq_error *error)
{
    CLI_TRY(read_options(work, error));
    clq_context_options options = cli_context_options(work->call);
    if (!is_leader(work)) {
        options.on_warning = NULL;
        options.on_progress = is_not_interrupted;
    }
    CLI_TRY(clq_context_create(&options, &work->context, error));
    const cli_list paths = cli_operands(work->call), states = cli_values(work->call, "load-state");
    for (size_t i = 0; i < states.count; i++)
        CLI_TRY(add_state(work, states.items[i], error));
    if (!work->calibrator)
        CLI_TRY(clq_calibrator_create(work->context, &work->counting, &work->calibrator, error));
    if (paths.count)
        CLI_TRY(clq_dataset_open(work->context, paths.items, paths.count, &work->reading, &work->dataset, error));
    return is_leader(work) ? check_outputs(work, error) : CLQ_OK;
}

/* The library names the tensor that has no finite value; this adds the file. */
static clq_status compute(job *work, clq_error *error)
{
    const clq_status status = clq_calibrator_compute(work->calibrator, &work->choosing, &work->table, error);
    const clq_histogram *seen;
    for (size_t i = 0; status == CLQ_NOT_FINITE && (seen = clq_calibrator_at(work->calibrator, i)); i++) {
        if (seen->count)
            continue;
        const clq_dataset_tensor *tensor = clq_dataset_find(work->dataset, seen->name);
        const char *path = tensor ? tensor->first_path : cli_values(work->call, "load-state").items[0];
        const bool has_others = tensor ? tensor->samples > 1 : cli_values(work->call, "load-state").count > 1;
        return CLI_FAIL(error, status, "%s%s: %s", path, has_others ? " and the rest" : "", error->message);
    }
    return status;
}

/* The state goes first, so that a table that cannot be written does not cost the observation. */
static clq_status report(job *work, double seconds, clq_error *error)
{
    const cli_call *call = work->call;
    const bool force = work->writing.force, has_file = cli_given(call, "output");
    if (cli_given(call, "save-state"))
        CLI_TRY(clq_calibrator_save(work->calibrator, cli_text(call, "save-state"), force, error));
    CLI_TRY(compute(work, error));
    if (has_file)
        CLI_TRY(clq_calibration_save(work->table, cli_text(call, "output"), &work->writing, error));
    if (cli_given(call, "plot"))
        CLI_TRY(clq_calibrator_plot(work->calibrator, &work->choosing, cli_text(call, "plot"), force, error));
    if (cli_given(call, "json"))
        return cli_print_table_text(work->table, CLQ_TABLE_OPTIONS(.format = CLQ_TABLE_JSON), error);
    if (cli_given(call, "format") && !has_file)
        return cli_print_table_text(work->table, &work->writing, error);
    if (!cli_given(call, "quiet") || !(has_file || cli_given(call, "plot") || cli_given(call, "save-state")))
        cli_print_ranges(work->table);
    if (work->dataset)
        cli_print_dataset(call, work->dataset, work->context, seconds);
    return CLQ_OK;
}

static clq_status run(cli_call *call, clq_error *error)
{
    job work = {.call = call};
    clq_status status = cli_team_join(&work.team, error);
    if (status == CLQ_OK)
        status = cli_team_agree(prepare(&work, error), error);
    const double start = cli_now();
    if (status == CLQ_OK && work.dataset)
        status = clq_calibrator_observe_dataset(work.calibrator, work.dataset, work.team, error);
    if (status == CLQ_OK && is_leader(&work))
        status = report(&work, cli_now() - start, error);
    clq_calibration_destroy(work.table);
    clq_calibrator_destroy(work.calibrator);
    clq_dataset_close(work.dataset);
    clq_context_destroy(work.context);
    for (size_t i = 0; i < work.choosing.rule_count; i++)
        free((char *)work.rules[i].pattern);
    free(work.rules);
    return cli_team_leave(status);
}

static const char *method_choice(size_t index)
{
    return clq_method_name((clq_method)(CLQ_METHOD_MINMAX + index));
}

static const char *format_choice(size_t index)
{
    static const char *const names[] = {"json", "tensorrt", "onnxruntime"};
    return index < sizeof names / sizeof *names ? names[index] : NULL;
}

static const cli_option options[] = {
    {"method", 0, CLI_TEXT, "METHOD", "how to choose each range; minmax by default", .choice = method_choice},
    {"method-for", 0, CLI_TEXT, "PATTERN=METHOD",
     "another method for the tensors that a name, a glob or re:EXPRESSION matches; the first match counts",
     .repeats = true},
    {"bits", 0, CLI_UNSIGNED, "N", .help = "2 to 8; 8 by default"},
    {"asymmetric", 0, CLI_FLAG, NULL, .help = "ranges with a zero point"},
    {"percentile", 0, CLI_REAL, "P", .help = "50 to 100; 99.99 by default"},
    {"max-clipped", 0, CLI_REAL, "SHARE", .help = "the share of values that kl may clip; 0.0001 by default"},
    {"classic", 0, CLI_FLAG, NULL, .help = "kl with no limits on what it clips, as other tools have it"},
    {"bins", 0, CLI_UNSIGNED, "N", .help = "for each sign: a power of two from 256 to 65536; 4096 by default"},
    {"ignore-beyond", 0, CLI_REAL, "X", .help = "leave out larger magnitudes, such as attention masks"},
    {"name", 0, CLI_TEXT, "NAME", .help = "of the tensor in .bin and .npy files; input by default"},
    {"dtype", 0, CLI_TEXT, "DTYPE", "of .bin files; f32 by default", .choice = cli_float_dtype_choice},
    {"output", 'o', CLI_PATH, "FILE", .help = "write the table to a file"},
    {"format", 0, CLI_TEXT, "FORMAT", "of the table; json by default", .choice = format_choice},
    {"tensorrt-header", 0, CLI_TEXT, "LINE",
     .help = "a tensorrt table's first line; TRT-8601-EntropyCalibration2 by default"},
    {"plot", 0, CLI_PATH, "FILE.svg", .help = "draw each histogram with every method's range"},
    {"save-state", 0, CLI_PATH, "FILE", .help = "save the histograms, to try other methods or merge them later"},
    {"load-state", 0, CLI_PATH, "FILE", "add saved histograms", .repeats = true},
    {0},
};

const cli_command cli_calibrate_command = {
    .name = "calibrate",
    .summary = "Choose activation scales from sample tensors",
    .usage = "PATH... [--method METHOD] [-o FILE]",
    .description =
        "A PATH is a sample or a folder of them. Headerless .bin files and .npy files hold one tensor, which "
        "a subfolder names; .safetensors files name their own.\n"
        "The table does not depend on the order of the samples, their split into files, or the device.",
    .example = "clquant calibrate samples --method kl -o table.json --plot ranges.svg\n"
               "clquant calibrate --load-state a.state --load-state b.state --method mse --bits 4 --asymmetric",
    .max_operands = SIZE_MAX,
    .options = options,
    .run = run,
};
