/* Devices, and the context that every operation runs in. */
#ifndef CLQUANT_CONTEXT_H
#define CLQUANT_CONTEXT_H

#include "clquant/tensor.h"

typedef enum clq_device_kind {
    CLQ_DEVICE_REFERENCE = 0, /* the scalar C reference: no OpenCL */
    CLQ_DEVICE_CPU = 1,
    CLQ_DEVICE_GPU = 2,
    CLQ_DEVICE_ACCELERATOR = 3,
} clq_device_kind;

typedef struct clq_device_info {
    clq_device_kind kind;
    uint32_t index; /* what clq_context_options.device calls it */
    char name[128];
    char vendor[128];
    char platform[128];
    char driver[128];
    uint32_t compute_units;
    uint64_t memory_bytes;
    uint64_t max_buffer_bytes;
    bool shares_host_memory; /* kernels work on host memory in place */
    bool exact_float;        /* keeps subnormals and divides correctly; elsewhere kernels emulate both */
    bool fp64;
    bool integrated; /* a GPU that uses the host's memory chips */
    uint64_t reserved[8];
} clq_device_info;

/* Sets `count` to the number of OpenCL devices, which may be 0, and describes the first `capacity` of them. */
CLQ_API clq_status clq_devices_list(clq_device_info *devices, size_t capacity, size_t *count, clq_error *error);

/* How much of each result the reference recomputes. A kernel passes a self-check before its first use regardless. */
typedef enum clq_verify {
    CLQ_VERIFY_DEFAULT = 0, /* sample */
    CLQ_VERIFY_OFF = 1,
    CLQ_VERIFY_SAMPLE = 2, /* the first block, the last and a seeded few */
    CLQ_VERIFY_ALL = 3,
} clq_verify;

typedef struct clq_progress {
    const char *item; /* what is being worked on; printable, and valid during the call */
    uint64_t done;
    uint64_t total; /* bytes of input, unless the job says otherwise */
} clq_progress;

typedef struct clq_context_options {
    size_t size;
    /* "auto" (or NULL), "cpu", "gpu", "reference", or an index. "auto" takes the best GPU that opens, else any
     * device, else warns and takes the reference. With "all" or a list such as "0,1", whole-file jobs share their work
     * among the devices, and other calls use the first (for "all", the one that "auto" takes). */
    const char *device;
    /* Variant names, separated by commas. An operation named there uses one of them, or the call fails. */
    const char *variant;
    clq_verify verify;
    /* Callbacks run on the calling thread. Returning false from on_progress ends the job with CLQ_CANCELLED. */
    void (*on_warning)(void *user, const char *message);
    bool (*on_progress)(void *user, const clq_progress *progress);
    void *user;
    /* Makes the device pose as a lesser one, for tests: "discrete" (no shared memory), "inexact-float" (flushes
     * subnormals, no correct division, no fp64), or both with a comma. NULL reads $CLQ_SIMULATE. */
    const char *simulate;
    /* This process's number among those that share the machine. With "auto", "gpu" and "cpu", they take turns among the
     * best devices. */
    uint64_t local_rank;
} clq_context_options;

#define CLQ_CONTEXT_OPTIONS(...) (&(clq_context_options){.size = sizeof(clq_context_options), __VA_ARGS__})

/* A device, its queue and its compiled kernels. It serves one thread at a time. OpenCL does not survive fork(): in the
 * child of a process that has used a device, only "reference" works, and anything else is an error. */
typedef struct clq_context clq_context;

/* `options` may be NULL; its strings are copied. */
CLQ_API clq_status clq_context_create(const clq_context_options *options, clq_context **context, clq_error *error);

/* Destroy its buffers and prepared operations first. NULL is allowed. */
CLQ_API void clq_context_destroy(clq_context *context);

/* Valid as long as the context. */
CLQ_API const clq_device_info *clq_context_device(const clq_context *context);

/* The variant that last computed `operation` ("quantize", for one): "reference" without a device, NULL before any. */
CLQ_API const char *clq_context_last_variant(const clq_context *context, const char *operation);

/* Device memory, so that data can stay on the device between calls. Reads and writes are complete on return. */
CLQ_API clq_status clq_buffer_create(clq_context *context, uint64_t bytes, clq_buffer **buffer, clq_error *error);
CLQ_API clq_status clq_buffer_write(clq_buffer *buffer, uint64_t offset, const void *source, uint64_t bytes,
                                    clq_error *error);
CLQ_API clq_status clq_buffer_read(const clq_buffer *buffer, uint64_t offset, void *target, uint64_t bytes,
                                   clq_error *error);
CLQ_API void clq_buffer_destroy(clq_buffer *buffer);

/* Copies the bytes of one dense tensor to another that does not overlap it, with the device's fastest copy kernel. */
CLQ_API clq_status clq_copy(clq_context *context, const clq_tensor *source, const clq_tensor *target, clq_error *error);

#endif
