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

bool clqi_variant_runs(const clq_context *context, const clqi_variant *variant);

/* Whether it is made for the context's kind of device. */
bool clqi_variant_suits(const clq_context *context, const clqi_variant *variant);

bool clqi_variant_is_forced(const clq_context *context, const clqi_variant *variant);

/* Whether the variant can compute this problem on the context's device. */
bool clqi_variant_applies(const clq_context *context, const clqi_variant *variant, const void *parameters);

/* Steps through the variants that apply and are not avoided, in the order that dispatch tries them: first those that
 * suit the device, then the rest. `turn` starts at 0. Returns NULL after the last. */
const clqi_variant *clqi_variant_next(const clq_context *context, const clqi_operation *operation,
                                      const void *parameters, size_t *turn);

/* Appends the -D options of a variant's program. If `tunables` is NULL, they have their initial values. */
void clqi_build_options(const clqi_operation *operation, const clqi_variant *variant, const void *parameters,
                        const uint32_t *tunables, clqi_text *options);

/* Finds or builds the program, and runs the operation's hard cases on a new one. One that does not compile or that
 * fails them is still returned, with its `failure` set. `variant` must outlive it. */
clq_status clqi_build_get(clq_context *context, const clqi_operation *operation, const clqi_variant *variant,
                          const void *parameters, const uint32_t *tunables, clqi_build **build, clq_error *error);

/* Does the same with the tuned values. If those fail, it falls back to the initial ones. */
clq_status clqi_build_get_tuned(clq_context *context, const clqi_operation *operation, const clqi_variant *variant,
                                const void *parameters, clqi_build **build, clq_error *error);

/* Releases the builds of one variant, or all of them if `variant` is NULL. */
void clqi_builds_release(clq_context *context, const clqi_variant *variant);

#endif
