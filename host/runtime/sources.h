/* The files of kernels_cl/, which the build embeds as they are. */
#ifndef CLQI_RUNTIME_SOURCES_H
#define CLQI_RUNTIME_SOURCES_H

typedef struct clqi_kernel_source {
    const char *name; /* its path in kernels_cl/ */
    const char *text;
} clqi_kernel_source;

/* Ends with a NULL name. */
extern const clqi_kernel_source clqi_kernel_sources[];

#endif
