/* What a context and a buffer hold. */
#ifndef CLQI_DISPATCH_CONTEXT_H
#define CLQI_DISPATCH_CONTEXT_H

#include <pthread.h>

#include "base/notify.h"
#include "dispatch/dispatch.h"

/* A context keeps device memory between calls, since GPUs allocate slowly. Each operand has a slot, before these. */
enum {
    CLQI_SCRATCH_SLOT = CLQI_MAX_OPERANDS,
    CLQI_PIECES_SLOT,
    CLQI_COLLECTED_SLOT,
    CLQI_SLOT_COUNT,
};

struct clq_context {
    clqi_device *device; /* NULL on the reference */
    clq_device_info info;
    clq_verify verify;
    clqi_notifier notifier;
    clqi_text forced_variants;
    /* The owner holds the programs and what is stored for the device. A context owns itself, unless it is a sibling,
     * whose owner is the context that it shares a device with. */
    clq_context *owner;
    pthread_mutex_t builds_lock;
    clqi_build *builds;
    clqi_program *collector; /* of samples */
    struct json_t *tuning;
    struct json_t *avoided;
    clq_context *next_device; /* the rest of "all" or of a list, which it owns */
    clq_context *parent;      /* of a sibling */
    clqi_text held_warnings;  /* of a sibling, a line each */
    clqi_memory *staging[CLQI_SLOT_COUNT];
    bool defers_waits;
    uint64_t sample_state;
    struct {
        const char *operation;
        const char *variant;
    } last_used[CLQI_MAX_OPERATIONS];
};

struct clq_buffer {
    clq_context *context;
    uint64_t bytes;
    clqi_memory *memory; /* on a device; or */
    void *host;          /* on the reference */
    bool is_borrowed;
};

/* Leaves options->variant unchecked: only ops/ knows the variants. `opencl_queue` may be NULL. */
clq_status clqi_context_open(const clq_context_options *options, void *opencl_queue, clq_context **context,
                             clq_error *error);

/* `host` is `parent` or one of its next devices. */
clq_status clqi_context_clone(clq_context *parent, clq_context *host, clq_context **sibling, clq_error *error);

/* Gives the slot's memory, grown to at least `bytes`. */
clq_status clqi_context_stage(clq_context *context, size_t slot, uint64_t bytes, clqi_memory **memory,
                              clq_error *error);

void clqi_context_note_variant(clq_context *context, const char *operation, const char *variant);

#endif
