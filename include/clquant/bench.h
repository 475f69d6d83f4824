/* Timing, tuning and testing kernel variants. docs/devices.md describes the reports.
 *
 * Each job works on the context's first device, which must not be the reference. It takes every variant that the device
 * can run, or only those that clq_context_options.variant names. Progress counts steps, not bytes. */
#ifndef CLQUANT_BENCH_H
#define CLQUANT_BENCH_H

#include "clquant/context.h"

/* Static names, NULL past the last. A variant's name is its operation's, a dot, and its own. */
CLQ_API const char *clq_operation_name(size_t index);
CLQ_API const char *clq_variant_name(size_t index);

/* Says why a GPU in this machine is missing from clq_devices_list(), and how to mend that. There is a line for each
 * such vendor and for each driver that does not load, so the text is usually empty. It is cut off at `capacity`. */
CLQ_API clq_status clq_devices_advice(char *text, size_t capacity, clq_error *error);

/* The library owns it, and may add fields. */
typedef struct clq_kernel_report {
    const char *text;  /* for people */
    const char *json;  /* an object with "format" and "version" */
    uint64_t failures; /* variants that did not compile or gave a wrong result; the job itself is still CLQ_OK */
} clq_kernel_report;

/* NULL is allowed. */
CLQ_API void clq_kernel_report_free(clq_kernel_report *report);

typedef struct clq_bench_options {
    size_t size;
    const char *operation;   /* NULL: all */
    const char *case_filter; /* only the standard cases whose names contain this */
    /* Any of these four makes one case of the caller's own, instead of the standard ones. */
    const char *shape; /* "4096x4096" */
    const char *scheme;
    const char *scale_rule;
    clq_dtype dtype;
    double seconds; /* to spend on timing one variant on one case; 0 means 0.2 */
    /* Files of OpenCL C, ranked with the operation's variants: see docs/kernels.md. */
    const char *const *kernels;
    size_t kernel_count;
    const char *like;     /* a variant whose problems and packing they take, and its launches if the next two are 0 */
    uint32_t group_size;  /* work-items in a group; by default 1 on a CPU and 256 elsewhere */
    uint32_t group_count; /* by default 8 for each compute unit */
    const char *baseline; /* a file with the JSON of an earlier report */
    const char *plot;     /* an SVG file to write */
    bool force;           /* replace it if it exists */
} clq_bench_options;

#define CLQ_BENCH_OPTIONS(...) (&(clq_bench_options){.size = sizeof(clq_bench_options), __VA_ARGS__})

/* Checks each variant on each case, then times it. A large case is checked by sampling, unless the context verifies
 * all. `options` may be NULL. */
CLQ_API clq_status clq_bench(clq_context *context, const clq_bench_options *options, clq_kernel_report **report,
                             clq_error *error);

typedef struct clq_tune_options {
    size_t size;
    const char *operation; /* these six choose the cases, as in clq_bench_options */
    const char *case_filter;
    const char *shape;
    const char *scheme;
    const char *scale_rule;
    clq_dtype dtype;
    double seconds; /* for the whole search; 0 means 120 */
    bool reset;     /* forget the stored values instead */
} clq_tune_options;

#define CLQ_TUNE_OPTIONS(...) (&(clq_tune_options){.size = sizeof(clq_tune_options), __VA_ARGS__})

/* Searches the parameters of the variants that dispatch takes for the cases, and stores the winners in $CLQ_TUNING_DIR,
 * or else ~/.cache/clquant/tuning. This context and later ones use them. They change speed, never results. */
CLQ_API clq_status clq_tune(clq_context *context, const clq_tune_options *options, clq_kernel_report **report,
                            clq_error *error);

typedef enum clq_selftest_depth {
    CLQ_SELFTEST_DEFAULT = 0, /* as quick, and one large problem for each variant */
    CLQ_SELFTEST_QUICK = 1,   /* small hard problems, on enough programs to use each build option once */
    CLQ_SELFTEST_FULL = 2,    /* as the default, on every program */
} clq_selftest_depth;

typedef struct clq_selftest_options {
    size_t size;
    const char *operation; /* NULL: all */
    clq_selftest_depth depth;
    /* Gets the report's text in whole lines as the test goes on, so that a driver's crash cannot lose them. */
    void (*on_text)(void *user, const char *lines);
    void *user;
    double
        timeout; /* for clq_selftest_isolated(): seconds on one program or problem that count as a hang; 0 means 300 */
} clq_selftest_options;

#define CLQ_SELFTEST_OPTIONS(...) (&(clq_selftest_options){.size = sizeof(clq_selftest_options), __VA_ARGS__})

/* Holds each variant against the reference, in this process. A variant that the context avoids fails untested. */
CLQ_API clq_status clq_selftest(clq_context *context, const clq_selftest_options *options, clq_kernel_report **report,
                                clq_error *error);

/* Does the same in forked children, and so survives a driver that crashes or hangs. It remembers such a variant beside
 * the tuned values, and later contexts avoid it on that driver until it passes. `context` says what each child opens,
 * and may be NULL. Call it before this process first uses OpenCL or starts a thread. */
CLQ_API clq_status clq_selftest_isolated(const clq_context_options *context, const clq_selftest_options *options,
                                         clq_kernel_report **report, clq_error *error);

typedef struct clq_report_options {
    size_t size;
    const char *output; /* a file for the report's JSON; may be NULL */
    bool force;         /* replace it if it exists */
    double seconds;     /* for everything; 0 means 360 */
    double timeout;     /* as for a self-test; 0 means 60 */
} clq_report_options;

#define CLQ_REPORT_OPTIONS(...) (&(clq_report_options){.size = sizeof(clq_report_options), __VA_ARGS__})

/* Describes the machine and its devices. Then tests, times and tunes the variants that suit the chosen device, as far
 * as the time allows. A part that fails counts in `failures`, and the others still run. Progress counts seconds. It
 * works in forked children, under the conditions of clq_selftest_isolated(). */
CLQ_API clq_status clq_report(const clq_context_options *context, const clq_report_options *options,
                              clq_kernel_report **report, clq_error *error);

#endif
