/* A variant made at run time from a user's source. */
#ifndef CLQI_OPS_TRIALS_USER_KERNEL_H
#define CLQI_OPS_TRIALS_USER_KERNEL_H

#include "clquant/bench.h"
#include "ops/trials/selection.h"

/* It points into itself, so it must not move. */
typedef struct clqi_user_kernel {
    clqi_variant variant;
    char name[256];
    clqi_text options;
    char *text;
} clqi_user_kernel;

/* `kernel` starts zeroed. Release it whatever this returns. */
clq_status clqi_user_kernel_create(const clqi_selection *selection, const clq_bench_options *options, const char *name,
                                   const char *source, clqi_user_kernel *kernel, clq_error *error);

/* Also drops its programs. */
void clqi_user_kernel_release(clq_context *context, clqi_user_kernel *kernel);

#endif
