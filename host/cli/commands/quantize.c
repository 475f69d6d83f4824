#include <string.h>
#include <unistd.h>

#include "cli/calibrated.h"
#include "cli/checkpoint_report.h"
#include "cli/gguf_options.h"
#include "cli/python.h"
#include "cli/team.h"
#include "cli/tensor_files.h"

static clq_status read_activations(const char *text, bool is_calibrated, clq_checkpoint_options *options,
                                   clq_error *error)
{
    if (strcmp(text, "none") == 0)
        options->activations = CLQ_ACTIVATIONS_NONE;
    else if (strcmp(text, "dynamic") == 0)
        options->activations = CLQ_ACTIVATIONS_DYNAMIC;
    else if (strcmp(text, "static") == 0 && (is_calibrated || access(text, F_OK) != 0))
        options->activations = CLQ_ACTIVATIONS_STATIC;
    else if (strpbrk(text, "./") || access(text, F_OK) == 0)
        options->activation_table = text;
    else
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT,
                        "unknown activations '%s'; choose none, dynamic, static, or a calibration table's file", text);
    return CLQ_OK;
}

static clq_status read_options(const cli_call *call, clq_checkpoint_options *options, clq_error *error)
{
    options->scheme = cli_text(call, "scheme");
    options->group_size = cli_unsigned(call, "group-size", 0);
    options->asymmetric = cli_given(call, "asymmetric");
    options->dry_run = cli_given(call, "dry-run");
    options->force = cli_given(call, "force");
    options->tile_bytes = cli_unsigned(call, "tile-bytes", 0);
    options->ignore = cli_values(call, "ignore").items;
    options->include = cli_values(call, "include").items;
    options->layer_schemes = cli_values(call, "layer-scheme").items;
    options->imatrix = cli_text(call, "imatrix");
    options->save_imatrix = cli_text(call, "save-imatrix");
    options->embeddings = cli_text(call, "embeddings");
    CLI_TRY(cli_read_float_dtype(call, "dtype", &options->dtype, error));
    options->sizes = cli_text(call, "size");
    options->plot = cli_text(call, "plot");
    options->recipe = cli_text(call, "recipe");
    options->save_recipe = cli_text(call, "save-recipe");
    CLI_TRY(cli_read_gguf_options(call, options, error));
    if (!options->scheme && !options->sizes && !options->recipe)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT,
                        "--scheme is required, unless --size or --recipe chooses the formats");
    if (!options->dry_run && !cli_given(call, "output"))
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--output is required: name the folder to write with -o");
    if (cli_given(call, "group-size") && options->group_size == 0)
        return CLI_FAIL(error, CLQ_INVALID_ARGUMENT, "--group-size cannot be 0");
    if (cli_given(call, "scale-rule"))
        CLI_TRY(clq_scale_rule_parse(cli_text(call, "scale-rule"), &options->scale_rule, error));
    if (cli_given(call, "activations"))
        CLI_TRY(read_activations(cli_text(call, "activations"), cli_given(call, "calibration"), options, error));
    return CLQ_OK;
}

static json_t *report_json(const cli_call *call, const clq_checkpoint_report *report, const clq_context *context,
                           json_t *calibration)
{
    json_t *whole = cli_checkpoint_json(report, context, cli_given(call, "dry-run"));
    if (!calibration || json_object_set(whole, "calibration", calibration) == 0)
        return whole;
    json_decref(whole);
    return NULL;
}

/* `calibration` is NULL without one. */
static clq_status show(const cli_call *call, const clq_checkpoint_report *report, const clq_context *context,
                       json_t *calibration, clq_error *error)
{
    const bool is_dry_run = cli_given(call, "dry-run");
    if (calibration && !cli_given(call, "json") && !cli_given(call, "quiet"))
        cli_calibrated_print(calibration);
    if (cli_given(call, "json"))
        CLI_TRY(cli_print_json(report_json(call, report, context, calibration), error));
    else if (is_dry_run || !cli_given(call, "quiet"))
        CLI_TRY(cli_checkpoint_print(report, context, is_dry_run, error));
    if (!cli_given(call, "report"))
        return CLQ_OK;
    return cli_report_file_save(call, report_json(call, report, context, calibration), error);
}

static clq_status quantize_calibrated(cli_call *call, const clq_checkpoint_options *options, clq_error *error)
{
    clq_context *context = NULL;
    clq_checkpoint_report *report = NULL;
    json_t *calibration = NULL;
    clq_status status = cli_calibrated_quantize(call, options, &context, &report, &calibration, error);
    if (status == CLQ_OK)
        status = show(call, report, context, calibration, error);
    json_decref(calibration);
    clq_checkpoint_report_destroy(report);
    clq_context_destroy(context);
    return status;
}

static clq_status quantize(cli_call *call, clq_checkpoint_options *options, clq_error *error)
{
    CLI_TRY(read_options(call, options, error));
    if (cli_given(call, "report"))
        CLI_TRY(cli_report_file_check(call, error));
    CLI_TRY(cli_team_join(&options->team, error));
    CLI_TRY(cli_calibrated_check(call, options, error));
    if (cli_given(call, "calibration"))
        return quantize_calibrated(call, options, error);

    /* A plan needs no device, so it can be made on a login node. Choosing for a size does need one. */
    clq_context *context = NULL, *planner = NULL;
    clq_context_options planning = cli_context_options(call);
    planning.device = "reference";
    planning.variant = NULL;
    clq_status status = options->dry_run && !options->sizes ? clq_context_create(&planning, &planner, error)
                                                            : cli_context(call, &context, error);
    CLI_TRY(cli_team_agree(status, error));
    context = planner ? planner : context;
    clq_checkpoint_report *report = NULL;
    status = clq_quantize_checkpoint(context, cli_operands(call).items[0], cli_text(call, "output"), options, &report,
                                     error);
    if (status == CLQ_OK && (!options->team || options->team->rank == 0))
        status = show(call, report, context, NULL, error);
    clq_checkpoint_report_destroy(report);
    clq_context_destroy(planner);
    return status;
}

static clq_status run(cli_call *call, clq_error *error)
{
    clq_checkpoint_options options = {.size = sizeof options};
    return cli_team_leave(quantize(call, &options, error));
}

static const cli_option options[] = {
    {"output", 'o', CLI_PATH, "OUT", .help = "The model folder to write, or a file whose name ends with .gguf."},
    {"scheme", 's', CLI_TEXT, "NAME",
     "The format, or for GGUF the mix. With several, separated by commas, each goes to OUT/NAME, or to a GGUF file "
     "with -NAME added. With --size, they are the candidates.",
     .choice = cli_scheme_or_mix_choice},
    {"size", 0, CLI_TEXT, "SIZE",
     .help =
         "Choose each matrix's format so that the model loses least within this size: 5.5GB, 80MiB, 4.25bpw or bytes. "
         "The choice is far better with --calibration. With several, separated by commas, each goes to OUT/SIZE, or to "
         "a GGUF file with -SIZE added."},
    {"plot", 0, CLI_PATH, "FILE.svg", .help = "With --size: draw the expected damage against the size, and by layer."},
    {"save-recipe", 0, CLI_PATH, "FILE", .help = "Save every matrix's format as JSON that you can edit."},
    {"recipe", 0, CLI_PATH, "FILE", .help = "Take every matrix's format from such a file."},
    {"scale-rule", 0, CLI_TEXT, "RULE", "How scales are chosen; each scheme has its own default.",
     .choice = cli_scale_rule_choice},
    {"group-size", 0, CLI_UNSIGNED, "N",
     .help = "Integers in groups: the columns that share a scale. By default the largest of 128, 64 and 32 that "
             "divides every layer."},
    {"asymmetric", 0, CLI_FLAG, .help = "Integers in groups: give each group a zero point."},
    {"calibration", 0, CLI_PATH, "self|FILE",
     .help = "Round with data, which loses far less: text that the model writes itself, or a file or folder of text, "
             "JSON Lines or Parquet, or an .npy or .safetensors file of token ids or other inputs. This runs the "
             "model, and needs the Python package: pip install 'clquant[transformers]'."},
    CLI_AMOUNT_OPTIONS,
    {"kv-cache", 0, CLI_TEXT, "FORMAT", "With --calibration: measure scales for a KV cache in this format.",
     .choice = cli_kv_cache_choice},
    {"activations", 0, CLI_PATH, "none|dynamic|static|TABLE",
     .help = "How the runtime quantizes each layer's input. Static scales come from --calibration, or from a table of "
             "`calibrate`, keyed by module name. The default is dynamic for fp8 and fp8-block, and none otherwise."},
    {"ignore", 0, CLI_TEXT, "PATTERN", "Leave these layers alone.", .repeats = true},
    {"include", 0, CLI_TEXT, "PATTERN", "Quantize these layers, although they would be left alone.", .repeats = true},
    {"layer-scheme", 0, CLI_TEXT, "PATTERN=NAME", "Give these layers another scheme. The first match counts.",
     .repeats = true},
    {"embeddings", 0, CLI_TEXT, "NAME",
     .help = "Quantize the token embeddings too, in an integer scheme such as int8 or int4. With --size, auto leaves "
             "the choice to it."},
    {"dtype", 0, CLI_TEXT, "DTYPE", "The type of the scales, and of what is left alone; by default the model's.",
     .choice = cli_float_dtype_choice},
    {"imatrix", 0, CLI_PATH, "FILE", .help = "Weight the search for scales by llama.cpp's importance matrix."},
    {"save-imatrix", 0, CLI_PATH, "FILE", .help = "Save the importance matrix that --calibration measures."},
    CLI_GGUF_OPTIONS,
    {"report", 0, CLI_PATH, "FILE", .help = "Write what became of every tensor, worst first, as JSON."},
    {"dry-run", 0, CLI_FLAG, .help = "Print the plan and the output's size, and write no model."},
    {"tile-bytes", 0, CLI_UNSIGNED, "N",
     .help = "The input that goes to the device at once. It changes speed and memory, never the output."},
    {0},
};

const cli_command cli_quantize_command = {
    .name = "quantize",
    .summary = "Quantize a model to a compressed-tensors checkpoint or a GGUF file",
    .usage = "MODEL -o OUT --scheme NAME",
    .description =
        "MODEL is a folder of safetensors files, one such file, a GGUF file, or ORG/NAME in the local Hugging Face "
        "cache. "
        "In a folder, embeddings, heads, expert routers and vision towers are left alone. If a run is interrupted, the "
        "same command "
        "continues it.\n"
        "A PATTERN is a name or a glob that matches any run of a module's dotted parts, such as down_proj or "
        "'layers.0.*', or re: and a regular expression that matches from the start of its name.",
    .example = "clquant quantize HuggingFaceTB/SmolLM2-135M-Instruct -o smol-mxfp4 --scheme mxfp4\n"
               "clquant quantize model -o model-int4 --scheme int4 --calibration self\n"
               "clquant quantize model -o mixed --scheme int4 --layer-scheme down_proj=int8 --ignore layers.0\n"
               "clquant quantize model -o candidates --scheme mxfp4,nvfp4,fp8\n"
               "clquant quantize model -o model.gguf --scheme Q4_K_M\n"
               "clquant quantize model -o model.gguf --size 5.5GB --calibration self",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .run = run,
};
