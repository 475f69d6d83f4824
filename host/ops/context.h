/* What jobs may know of a context. */
#ifndef CLQI_OPS_CONTEXT_H
#define CLQI_OPS_CONTEXT_H

#include "base/notify.h"
#include "base/text.h"

const clqi_notifier *clqi_context_notifier(const clq_context *context);

/* Returns the one it replaces. */
clqi_notifier clqi_context_swap_notifier(clq_context *context, clqi_notifier notifier);

/* Never CLQ_VERIFY_DEFAULT. */
clq_verify clqi_context_verify(const clq_context *context);

/* Above 1 if the context was made with "all" or a list. */
size_t clqi_context_device_count(const clq_context *context);

/* A context for one worker thread: another queue on the context's device number `device`, 0 being its own. It has the
 * same options, shares the programs built for that device, and calls no callback. Open and destroy it on the thread
 * that uses `context`: destroying it passes on its warnings and the variants it used. */
clq_status clqi_context_open_sibling(clq_context *context, size_t device, clq_context **sibling, clq_error *error);

/* Whether a child that is forked now could use a device. */
bool clqi_can_fork_for_opencl(void);

/* Appends a line for each OpenCL driver that is registered but does not load. */
void clqi_describe_broken_drivers(clqi_text *text);

/* Host memory that the context's device reads and writes at full speed: page-locked, if the device is discrete. */
typedef struct clqi_pinned {
    void *host;
    struct clqi_memory *memory;
} clqi_pinned;

clq_status clqi_pinned_allocate(clq_context *context, uint64_t bytes, clqi_pinned *pinned, clq_error *error);

/* Before its context is destroyed. A zeroed one is allowed. */
void clqi_pinned_free(clqi_pinned *pinned);

#endif
