#include "model/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

static clqi_finding *append(clqi_findings *findings)
{
    clqi_finding *items = realloc(findings->items, (findings->count + 1) * sizeof *items);
    if (!items)
        return NULL;
    findings->items = items;
    return &items[findings->count++];
}

void clqi_found(clqi_findings *findings, clqi_rule rule, unsigned loaders, const char *subject, const char *format, ...)
{
    loaders &= findings->asked;
    if (!loaders)
        return;
    for (size_t i = 0; i < findings->count; i++) {
        clq_check_finding *earlier = &findings->items[i].shown;
        if (findings->items[i].loaders == loaders && earlier->severity == rule.severity &&
            strcmp(earlier->rule, rule.name) == 0) {
            earlier->count++;
            return;
        }
    }
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    clqi_finding *finding = append(findings);
    if (finding)
        *finding = (clqi_finding){
            .shown = {.rule = rule.name,
                      .severity = rule.severity,
                      .subject = subject ? strdup(subject) : NULL,
                      .count = 1,
                      .message = strdup(message)},
            .loaders = loaders,
        };
    findings->is_out_of_memory |= !finding || !finding->shown.message || (subject && !finding->shown.subject);
}

static int compare_findings(const void *first, const void *second)
{
    const clqi_finding *a = first, *b = second;
    if (a->shown.severity != b->shown.severity)
        return (int)b->shown.severity - (int)a->shown.severity;
    const int order = strcmp(a->shown.rule, b->shown.rule);
    return order ? order : (int)a->loaders - (int)b->loaders;
}

clq_status clqi_findings_finish(clqi_findings *findings, clq_error *error)
{
    if (findings->is_out_of_memory)
        return CLQI_OUT_OF_MEMORY(error);
    if (findings->count)
        qsort(findings->items, findings->count, sizeof *findings->items, compare_findings);
    for (size_t i = 0; i < findings->count; i++) {
        clqi_finding *finding = &findings->items[i];
        for (size_t loader = 0, named = 0; findings->loaders[loader]; loader++) {
            if (finding->loaders >> loader & 1)
                finding->loader_names[named++] = findings->loaders[loader];
        }
        finding->shown.loaders = finding->loader_names;
    }
    return CLQ_OK;
}

void clqi_findings_warn(const clqi_findings *findings, const char *label, const clqi_notifier *notifier)
{
    for (size_t i = 0; i < findings->count && findings->items[i].shown.severity >= CLQ_SEVERITY_WARNING; i++) {
        const clq_check_finding *finding = &findings->items[i].shown;
        clqi_text text = {0};
        if (label)
            clqi_text_append(&text, "%s: ", label);
        for (size_t loader = 0; finding->loaders[loader]; loader++)
            clqi_text_append(&text, "%s%s", loader ? ", " : "in ", finding->loaders[loader]);
        if (finding->subject)
            clqi_text_append(&text, ": '%s'", finding->subject);
        if (finding->subject && finding->count > 1)
            clqi_text_append(&text, " and %zu more", finding->count - 1);
        clqi_warn(notifier, "%s: %s", text.chars, finding->message);
    }
}

void clqi_findings_free(clqi_findings *findings)
{
    for (size_t i = 0; i < findings->count; i++) {
        free((void *)findings->items[i].shown.subject);
        free((void *)findings->items[i].shown.message);
    }
    free(findings->items);
}
