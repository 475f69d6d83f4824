#include "cli/cli.h"

static const char *loader_choice(size_t index)
{
    static const char *const names[] = {"transformers-4", "transformers-5", "vllm", "llama.cpp"};
    return index < sizeof names / sizeof names[0] ? names[index] : NULL;
}

static const cli_option options[] = {
    {"loader", 'l', CLI_TEXT, "NAME", "ask only about this loader", .choice = loader_choice, .repeats = true},
    {"headers-only", .help = "do not read the scales"},
    {"strict", .help = "exit with 1 on a warning too"},
    {0},
};

static json_t *finding_json(const clq_check_finding *finding)
{
    json_t *loaders = json_array();
    for (const char *const *name = finding->loaders; *name; name++)
        cli_json_append(&loaders, json_string(*name));
    return json_pack("{ss ss so so sI so}", "rule", finding->rule, "severity", clq_severity_name(finding->severity),
                     "loaders", loaders, "subject", cli_json_text(finding->subject), "count",
                     (json_int_t)finding->count, "message", cli_json_text(finding->message));
}

static json_t *report_json(const clq_check_report *report)
{
    json_t *loaders = json_array(), *findings = json_array();
    for (size_t i = 0; clq_check_report_loader(report, i); i++) {
        const clq_check_loader *loader = clq_check_report_loader(report, i);
        cli_json_append(&loaders,
                        json_pack("{ss sb ss}", "name", loader->name, "loads", loader->severity < CLQ_SEVERITY_ERROR,
                                  "severity", clq_severity_name(loader->severity)));
    }
    for (size_t i = 0; clq_check_report_finding(report, i); i++)
        cli_json_append(&findings, finding_json(clq_check_report_finding(report, i)));
    return json_pack("{so so}", "loaders", loaders, "findings", findings);
}

static void print_finding(const clq_check_finding *finding)
{
    cli_print("%s [%s]", clq_severity_name(finding->severity), finding->rule);
    for (size_t i = 0; finding->loaders[i]; i++)
        cli_print("%s%s", i ? ", " : " in ", finding->loaders[i]);
    if (finding->subject)
        cli_print(": %s", finding->subject);
    if (finding->subject && finding->count > 1)
        cli_print(" and %zu more", finding->count - 1);
    cli_print("\n  %s\n\n", finding->message);
}

static void print_report(const clq_check_report *report)
{
    static const char *const verdicts[] = {
        [CLQ_SEVERITY_NONE] = "loads",
        [CLQ_SEVERITY_NOTE] = "loads",
        [CLQ_SEVERITY_WARNING] = "should load, with warnings",
        [CLQ_SEVERITY_ERROR] = "fails or computes wrongly",
    };
    for (size_t i = 0; clq_check_report_finding(report, i); i++)
        print_finding(clq_check_report_finding(report, i));
    for (size_t i = 0; clq_check_report_loader(report, i); i++) {
        const clq_check_loader *loader = clq_check_report_loader(report, i);
        cli_print("%-16s%s\n", loader->name, verdicts[loader->severity]);
    }
}

static clq_status run(cli_call *call, clq_error *error)
{
    const clq_context_options callbacks = cli_context_options(call);
    const char *path = cli_operands(call).items[0];
    clq_check_report *report = NULL;
    CLI_TRY(clq_check(path,
                      CLQ_CHECK_OPTIONS(.loaders = cli_values(call, "loader").items,
                                        .headers_only = cli_given(call, "headers-only"),
                                        .on_progress = callbacks.on_progress, .user = callbacks.user),
                      &report, error));
    clq_status status = CLQ_OK;
    if (cli_given(call, "json"))
        status = cli_print_json(report_json(report), error);
    else
        print_report(report);
    const clq_check_finding *worst = clq_check_report_finding(report, 0);
    const clq_severity limit = cli_given(call, "strict") ? CLQ_SEVERITY_WARNING : CLQ_SEVERITY_ERROR;
    if (status == CLQ_OK && worst && worst->severity >= limit)
        status = CLI_FAIL(error, CLQ_MISMATCH, "%s does not pass the check", path);
    clq_check_report_destroy(report);
    return status;
}

const cli_command cli_check_command = {
    .name = "check",
    .summary = "Say whether a quantized checkpoint will load, and what is wrong",
    .usage = "MODEL [OPTION...]",
    .description =
        "MODEL is a compressed-tensors folder from any tool, ORG/NAME in the Hugging Face cache, or a GGUF file. Its "
        "config, headers and scales are held against what its loaders expect; no weight is read "
        "and no device is used. It exits with 1 if a loader would fail or compute wrongly.",
    .example = "clquant check model-int4\n"
               "clquant check model-nvfp4 --loader vllm --json",
    .min_operands = 1,
    .max_operands = 1,
    .options = options,
    .run = run,
};
