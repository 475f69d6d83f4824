/* A context's programs, each built once and checked once. */
#ifndef CLQI_DISPATCH_BUILD_H
#define CLQI_DISPATCH_BUILD_H

#include <stdatomic.h>

#include "dispatch/context.h"

struct clqi_build {
    clqi_build *next;
    const clqi_variant *variant;
    uint32_t tunables[CLQI_MAX_TUNABLES];
    clqi_text options;
    clqi_program *program;
    clq_error failure; /* why it must not be used; CLQ_OK if it passed */
    atomic_bool is_reported;
};

/* Whether the variant can compute this problem on the context's device. */
bool clqi_variant_applies(const clq_context *context, const clqi_variant *variant, const void *parameters);

/* The -D options of a variant's program. NULL `tunables` means the initial values. */
void clqi_build_options(const clqi_operation *operation, const clqi_variant *variant, const void *parameters,
                        const uint32_t *tunables, clqi_text *options);

/* Finds or builds the program, and runs the operation's hard cases on a new one. One that does not compile or that
 * fails them is still returned, with its `failure` set. `variant` must outlive the context. */
clq_status clqi_build_get(clq_context *context, const clqi_operation *operation, const clqi_variant *variant,
                          const void *parameters, const uint32_t *tunables, clqi_build **build, clq_error *error);

void clqi_builds_release(clq_context *context);

#endif
