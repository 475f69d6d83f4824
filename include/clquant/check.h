/* Saying from a checkpoint's headers, config and scales whether it will load, and what is wrong. No device is used. */
#ifndef CLQUANT_CHECK_H
#define CLQUANT_CHECK_H

#include "clquant/context.h"

typedef struct clq_check_options {
    size_t size;
    /* The loaders to ask about, ending with NULL; NULL takes all that read the container. For compressed-tensors they
     * are "transformers-4", "transformers-5" and "vllm", and for GGUF "llama.cpp". */
    const char *const *loaders;
    bool headers_only; /* the scales, up to an eighth of a checkpoint, are not read */
    /* Counts bytes of scales. Returning false ends the call with CLQ_CANCELLED. */
    bool (*on_progress)(void *user, const clq_progress *progress);
    void *user;
} clq_check_options;

#define CLQ_CHECK_OPTIONS(...) (&(clq_check_options){.size = sizeof(clq_check_options), __VA_ARGS__})

typedef enum clq_severity {
    CLQ_SEVERITY_NONE = 0,
    CLQ_SEVERITY_NOTE = 1,    /* it loads and is right, but may not do what one expects */
    CLQ_SEVERITY_WARNING = 2, /* it fails in some set-ups, loses accuracy, or cannot be judged */
    CLQ_SEVERITY_ERROR = 3,   /* it does not load, or computes wrongly */
} clq_severity;

/* Later versions add fields at the end of the next two structs. */
typedef struct clq_check_finding {
    const char *rule; /* a stable name, which docs/check.md explains */
    clq_severity severity;
    const char *const *loaders; /* that it concerns, ending with NULL */
    const char *subject;        /* the first module, tensor or entry of the config with this fault; may be NULL */
    size_t count;               /* of such subjects */
    const char *message;        /* about the first. Both texts hold names from the files: see clq_make_printable() */
} clq_check_finding;

typedef struct clq_check_loader {
    const char *name;
    clq_severity severity; /* of its worst finding */
} clq_check_loader;

typedef struct clq_check_report clq_check_report;

/* `path` is a model folder, a name in the hub cache or a GGUF file. A fault in the checkpoint is a finding, not a
 * failure, unless its files cannot be read. `options` may be NULL. */
CLQ_API clq_status clq_check(const char *path, const clq_check_options *options, clq_check_report **report,
                             clq_error *error);

/* These are valid as long as the report, and NULL past the last. The worst findings come first. */
CLQ_API const clq_check_loader *clq_check_report_loader(const clq_check_report *report, size_t index);
CLQ_API const clq_check_finding *clq_check_report_finding(const clq_check_report *report, size_t index);
CLQ_API void clq_check_report_destroy(clq_check_report *report);

/* "none", "note", "warning" or "error"; NULL for any other value. */
CLQ_API const char *clq_severity_name(clq_severity severity);

#endif
