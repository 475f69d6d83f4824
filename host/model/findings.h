/* What a container's rules find wrong with a checkpoint. `check` reports it, and `quantize` warns of it. */
#ifndef CLQI_MODEL_FINDINGS_H
#define CLQI_MODEL_FINDINGS_H

#include "base/notify.h"
#include "clquant/check.h"

enum {
    CLQI_MAX_LOADERS = 4,
};

typedef struct clqi_finding {
    clq_check_finding shown; /* owns its subject and message */
    unsigned loaders;        /* bit i stands for loader i */
    const char *loader_names[CLQI_MAX_LOADERS + 1];
} clqi_finding;

/* Starts as {.loaders = names, .asked = bits}. */
typedef struct clqi_findings {
    const char *const *loaders; /* the container's, ending with NULL */
    unsigned asked;             /* what concerns only other loaders is dropped */
    clqi_finding *items;
    size_t count;
    bool is_out_of_memory;
} clqi_findings;

typedef struct clqi_rule {
    const char *name;
    clq_severity severity;
} clqi_rule;

#define CLQI_ERROR_RULE(name) ((clqi_rule){(name), CLQ_SEVERITY_ERROR})
#define CLQI_WARNING_RULE(name) ((clqi_rule){(name), CLQ_SEVERITY_WARNING})
#define CLQI_NOTE_RULE(name) ((clqi_rule){(name), CLQ_SEVERITY_NOTE})

/* A rule that has already fired for these loaders only counts one more subject. `subject` may be NULL. */
void clqi_found(clqi_findings *findings, clqi_rule rule, unsigned loaders, const char *subject, const char *format, ...)
    CLQI_PRINTF(5);

/* Sorts them, the worst first. Fails if one could not be recorded. */
clq_status clqi_findings_finish(clqi_findings *findings, clq_error *error);

/* Gives each error and warning to the notifier. `label`, which may be NULL, tells this output from others. */
void clqi_findings_warn(const clqi_findings *findings, const char *label, const clqi_notifier *notifier);

void clqi_findings_free(clqi_findings *findings);

#endif
