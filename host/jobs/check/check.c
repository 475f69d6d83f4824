#include "clquant/check.h"

#include <stdlib.h>

#include "base/options.h"
#include "base/size.h"
#include "base/text.h"
#include "containers/compressed_tensors/check/check.h"
#include "containers/gguf/check.h"
#include "io/gguf.h"

struct clq_check_report {
    clqi_findings findings;
    clq_check_loader loaders[CLQI_MAX_LOADERS];
    size_t loader_count;
};

/* Starts the findings with the container's loaders, of which the caller may want only some. */
static clq_status choose_loaders(const char *const *known, const char *const *wanted, clqi_findings *findings,
                                 clq_error *error)
{
    size_t count = 0;
    while (known[count])
        count++;
    *findings = (clqi_findings){.loaders = known, .asked = wanted && *wanted ? 0 : (1U << count) - 1};
    for (; wanted && *wanted; wanted++) {
        size_t index = 0;
        CLQI_TRY(clqi_parse_name("loader", *wanted, known, count, &index, error));
        findings->asked |= 1U << index;
    }
    return CLQ_OK;
}

static clq_status check_container(const char *path, const clq_check_options *options, clqi_findings *findings,
                                  clq_error *error)
{
    const clqi_notifier notifier = {.on_progress = options->on_progress, .user = options->user};
    if (clqi_is_gguf(path)) {
        CLQI_TRY(choose_loaders(clqi_gguf_loaders, options->loaders, findings, error));
        return clqi_gguf_check(path, options->headers_only, &notifier, findings, error);
    }
    CLQI_TRY(choose_loaders(clqi_compressed_tensors_loaders, options->loaders, findings, error));
    return clqi_compressed_tensors_check(path, options->headers_only, &notifier, findings, error);
}

static void judge_loaders(clq_check_report *report)
{
    const clqi_findings *findings = &report->findings;
    for (size_t loader = 0; findings->loaders[loader]; loader++) {
        if (!(findings->asked >> loader & 1))
            continue;
        size_t worst = 0;
        while (worst < findings->count && !(findings->items[worst].loaders >> loader & 1))
            worst++;
        report->loaders[report->loader_count++] = (clq_check_loader){
            .name = findings->loaders[loader],
            .severity = worst < findings->count ? findings->items[worst].shown.severity : CLQ_SEVERITY_NONE,
        };
    }
}

clq_status clq_check(const char *path, const clq_check_options *options, clq_check_report **report, clq_error *error)
{
    if (!path || !report)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the path and the report must not be NULL");
    *report = NULL;
    clq_check_options given;
    CLQI_TRY(clqi_options_read(options, &given, sizeof given, error));
    clq_check_report *made = calloc(1, sizeof *made);
    if (!made)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = check_container(path, &given, &made->findings, error);
    if (status == CLQ_OK)
        status = clqi_findings_finish(&made->findings, error);
    if (status != CLQ_OK) {
        clq_check_report_destroy(made);
        return status;
    }
    judge_loaders(made);
    *report = made;
    return CLQ_OK;
}

const clq_check_loader *clq_check_report_loader(const clq_check_report *report, size_t index)
{
    return report && index < report->loader_count ? &report->loaders[index] : NULL;
}

const clq_check_finding *clq_check_report_finding(const clq_check_report *report, size_t index)
{
    return report && index < report->findings.count ? &report->findings.items[index].shown : NULL;
}

void clq_check_report_destroy(clq_check_report *report)
{
    if (report)
        clqi_findings_free(&report->findings);
    free(report);
}

const char *clq_severity_name(clq_severity severity)
{
    static const char *const names[] = {"none", "note", "warning", "error"};
    return (size_t)severity < CLQI_COUNT(names) ? names[severity] : NULL;
}
