#include <stdio.h>
#include <string.h>

#include "cli/python.h"

enum {
    WIDEST_NAME = 60,
};

static const struct column {
    const char *key, *title;
    int decimals;
    double factor;
    const char *unit;
} columns[] = {
    {.key = "bits_per_weight", .title = "bits a weight", .decimals = 2, .factor = 1, .unit = ""},
    {.key = "kl_divergence", .title = "KL divergence", .decimals = 5, .factor = 1, .unit = ""},
    {.key = "kl_error", .title = "std. error", .decimals = 5, .factor = 1, .unit = ""},
    {.key = "kl_99", .title = "99th perc.", .decimals = 4, .factor = 1, .unit = ""},
    {.key = "agreement", .title = "agreement", .decimals = 1, .factor = 100, .unit = "%"},
    {.key = "perplexity", .title = "perplexity", .decimals = 2, .factor = 1, .unit = ""},
    {.key = "cosine", .title = "mean cosine", .decimals = 6, .factor = 1, .unit = ""},
    {.key = "least_cosine", .title = "least cosine", .decimals = 6, .factor = 1, .unit = ""},
};

static const char *path_of(const json_t *score)
{
    return json_string_value(json_object_get(score, "path"));
}

/* The header without a score. `like` decides which columns there are. */
static void print_row(const json_t *score, const json_t *like, int width)
{
    const uint64_t bytes = (uint64_t)json_integer_value(json_object_get(score, "bytes"));
    cli_print("%-*s  %10s", width, score ? path_of(score) : "model", score ? cli_bytes(bytes).text : "size");
    for (const struct column *column = columns; column < columns + sizeof columns / sizeof *columns; column++) {
        const json_t *value = json_object_get(score, column->key);
        char text[64] = "-";
        if (json_is_number(value))
            (void)snprintf(text, sizeof text, "%.*f%s", column->decimals, json_number_value(value) * column->factor,
                           column->unit);
        if (json_is_number(json_object_get(like, column->key)))
            cli_print("  %*s", (int)strlen(column->title), score ? text : column->title);
    }
    cli_print("\n");
}

static void print_table(const json_t *result)
{
    const json_t *original = json_object_get(result, "original"), *others = json_object_get(result, "quantized");
    const json_t *like = json_array_get(others, 0), *tokens = json_object_get(result, "tokens");
    size_t width = strlen("model");
    for (size_t i = 0; i <= json_array_size(others); i++) {
        const size_t length = strlen(path_of(i ? json_array_get(others, i - 1) : original));
        width = length > width && length <= WIDEST_NAME ? length : width;
    }
    print_row(NULL, like, (int)width);
    for (size_t i = 0; i <= json_array_size(others); i++)
        print_row(i ? json_array_get(others, i - 1) : original, like, (int)width);
    cli_print("\nOn %lld samples", (long long)json_integer_value(json_object_get(result, "samples")));
    if (json_is_integer(tokens))
        cli_print(", %lld tokens", (long long)json_integer_value(tokens));
    cli_print(". This measures the weights alone: activations and the KV cache stay in f32.\n");
}

/* Refuses a path that is no model before Python has started, which takes seconds. */
static clq_status check_models(cli_list models, clq_error *error)
{
    clq_context *context = NULL;
    clq_status status = clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference"), &context, error);
    for (size_t i = 0; status == CLQ_OK && i < models.count; i++) {
        clq_model *model = NULL;
        status = clq_model_open(context, models.items[i], &model, error);
        clq_model_close(model);
    }
    clq_context_destroy(context);
    return status;
}

static clq_status run(cli_call *call, clq_error *error)
{
    CLI_TRY(check_models(cli_operands(call), error));
    const char *text = cli_given(call, "text") ? cli_text(call, "text") : "self";
    json_t *result = NULL;
    json_t *request = json_pack("{so so so sb}", "models", cli_python_list(cli_operands(call).items), "data",
                                cli_python_data(call, text), "plot", cli_python_text(cli_text(call, "plot")), "force",
                                cli_given(call, "force"));
    CLI_TRY(cli_python_run(call, "evaluate", request, &result, error));
    if (!cli_given(call, "json")) {
        print_table(result);
        json_decref(result);
        return CLQ_OK;
    }
    json_t *whole = json_pack("{si sb}", "version", 1, "activations_quantized", false);
    if (json_object_update_new(whole, result) != 0) {
        json_decref(whole);
        return CLI_OUT_OF_MEMORY(error);
    }
    return cli_print_json(whole, error);
}

static const cli_option options[] = {
    {"text", 0, CLI_PATH, "self|FILE",
     .help = "The data, of any kind that quantize --calibration takes. By default the original writes 8,192 tokens "
             "itself, which are never those of a calibration."},
    CLI_AMOUNT_OPTIONS,
    {"plot", 0, CLI_PATH, "FILE.svg", .help = "Draw each model's loss against its bits a weight."},
    {0},
};

const cli_command cli_evaluate_command = {
    .name = "evaluate",
    .summary = "Measure how far quantized models' outputs are from the original's",
    .usage = "ORIGINAL QUANTIZED...",
    .description = "Runs each model on the same data. A language model gets its KL divergence from the original, how "
                   "often the top "
                   "token agrees, and its perplexity. A classifier gets the first two, and an encoder the cosine of "
                   "its embeddings. "
                   "Only the weights differ: activations and the KV cache stay in f32.\n"
                   "This needs the Python package: pip install 'clquant[transformers]'.",
    .example = "clquant evaluate model model-int4 model-nvfp4\n"
               "clquant evaluate model model-int4 --text notes.txt --plot loss.svg",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .options = options,
    .run = run,
};
