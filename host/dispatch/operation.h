/* The two tables that dispatch works from: an operation is a descriptor, and a variant is a row of it.
 *
 * `parameters` is the operation's own struct: the shape and options of one problem, with no pointers to data.
 * `data` has one host pointer for each operand. */
#ifndef CLQI_DISPATCH_OPERATION_H
#define CLQI_DISPATCH_OPERATION_H

#include "base/text.h"
#include "runtime/runtime.h"

enum {
    CLQI_MAX_OPERATIONS = 32,
    CLQI_MAX_OPERANDS = 8,
    CLQI_MAX_TUNABLES = 3,
    CLQI_MAX_PARAMETER_BYTES = 512,
    CLQI_MAX_ARGUMENT_BYTES = 512,
};

typedef enum clqi_access {
    CLQI_READ = 1,
    CLQI_WRITE = 2, /* every byte */
    CLQI_READ_WRITE = 3,
} clqi_access;

/* One array of a problem. With 0 bytes, kernels get a null pointer. */
typedef struct clqi_operand {
    const char *name;
    clqi_access access;
    uint64_t bytes;
    uint32_t element_bytes; /* 1, 2, 4 or 8: how a mismatch is shown */
} clqi_operand;

/* Where a result first differs from the reference's. */
typedef struct clqi_mismatch {
    const char *operand;
    uint64_t index; /* in elements */
    uint64_t actual, expected;
} clqi_mismatch;

/* How a variant runs a problem. Each kernel takes the operands in order, then scratch memory if the variant has
 * `.uses_scratch`, then the operation's argument struct by value. */
typedef struct clqi_launch_plan {
    clqi_launch launches[CLQI_MAX_LAUNCHES]; /* ends at a NULL kernel */
    uint64_t scratch_bytes;                  /* not initialised */
} clqi_launch_plan;

/* Reaches the kernel as -DNAME=VALUE. */
typedef struct clqi_tunable {
    const char *name;
    uint32_t initial;
    uint32_t values[6]; /* what tuning tries; ends at 0 */
} clqi_tunable;

/* Rearranges one operand, once, on the host. Kernels get the packed form in its place. */
typedef struct clqi_packer {
    uint32_t operand;
    uint64_t (*bytes)(const void *parameters, const uint32_t *tunables);
    /* data[i] is NULL for an operand that was not given to clqi_prepare(). */
    void (*pack)(const void *parameters, const uint32_t *tunables, void *const *data, void *packed);
} clqi_packer;

typedef enum clqi_preference {
    CLQI_PREFERS_ANY = 0,
    CLQI_PREFERS_CPU,
    CLQI_PREFERS_GPU,
} clqi_preference;

typedef struct clqi_variant {
    const char *name;   /* OPERATION.SHAPE */
    const char *source; /* its path in kernels_cl/; or */
    const char *text;   /* the source itself */
    const char *options;
    clqi_preference prefers;
    uint32_t alignment; /* host memory that is less aligned is copied first; 0 means one element */
    bool uses_scratch;
    bool (*runs_on)(const clqi_traits *device); /* NULL: any device */
    bool (*accepts)(const void *parameters);    /* NULL: any problem */
    void (*plan)(const void *parameters, const clqi_traits *device, const uint32_t *tunables, clqi_launch_plan *plan);
    clqi_launch fixed_launch; /* takes the place of a NULL `plan` */
    /* Users' kernels were written for the problems and the launches that a variant had when it was released. Where it
     * has gained more since, these replace `accepts` and `plan` for a kernel that is like it. */
    bool (*released_accepts)(const void *parameters);
    void (*released_plan)(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                          clqi_launch_plan *plan);
    const clqi_packer *packer;
    clqi_tunable tunables[CLQI_MAX_TUNABLES];
} clqi_variant;

/* A problem that the operation can make data for. */
typedef struct clqi_case {
    clqi_text name;
    uint64_t seed;
    uint32_t pattern; /* which kind of data: the operation's own numbering */
    _Alignas(16) unsigned char parameters[CLQI_MAX_PARAMETER_BYTES];
} clqi_case;

/* The problem that a user asks `clquant bench` for. What is 0 or NULL is the operation's to choose. */
typedef struct clqi_request {
    uint64_t sizes[12]; /* each from 1 to 2^40 */
    uint32_t size_count;
    const char *scheme;
    const char *scale_rule;
    clq_dtype dtype;
} clqi_request;

typedef struct clqi_cost {
    uint64_t bytes;      /* read plus written; a second pass counts again */
    uint64_t operations; /* multiplies plus adds, where arithmetic is the limit; otherwise 0 */
} clqi_cost;

/* Gives a sampling check the data of a finished run. */
typedef struct clqi_sampler clqi_sampler;

/* Returns the operand's first byte, with at least the given range valid behind it.
 *
 * Where data lies on a discrete device, a check runs twice with the same picks. The first time, this only notes the
 * range and returns NULL, so that one transfer can bring them all. So on NULL, a check goes on to its next fetch. */
const void *clqi_sampler_fetch(clqi_sampler *sampler, uint32_t operand, uint64_t first_byte, uint64_t bytes);

/* Does the same for `count` ranges that start `step` bytes apart. */
const void *clqi_sampler_fetch_strided(clqi_sampler *sampler, uint32_t operand, uint64_t first_byte, uint64_t bytes,
                                       uint64_t step, uint64_t count);

/* Which of `count` units to recompute in turn number `turn`: the first, the last, then seeded ones. */
uint64_t clqi_sampler_pick(clqi_sampler *sampler, uint32_t turn, uint64_t count);

/* Notes the bits that element `index` of a written operand must have after the run. Any NaN stands for any other. */
void clqi_sampler_expect(clqi_sampler *sampler, uint32_t operand, uint64_t index, uint32_t bits);

typedef struct clqi_operation {
    const char *name;
    const clqi_variant *variants; /* preferred first; the last accepts every problem on every device */
    size_t variant_count;

    uint32_t operand_count;
    void (*operands)(const void *parameters, clqi_operand *operands);
    /* Appends -D options, for inner-loop choices only: each combination is another program. May be NULL. */
    void (*build_options)(const void *parameters, clqi_text *options);
    /* Fills the kernels' argument struct, which starts as zeros. */
    size_t argument_bytes;
    void (*arguments)(const void *parameters, void *arguments);

    /* Computes the whole result. Returns false if it ran out of memory. */
    bool (*reference)(const void *parameters, void *const *data);
    /* Whether a result agrees with the reference's. NULL compares every written byte. */
    bool (*agrees)(const void *parameters, void *const *actual, void *const *expected, clqi_mismatch *mismatch);
    /* Recomputes a few parts of a result, in under 3% of the time of a large one. */
    bool (*sample_agrees)(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch);
    /* Takes the place of `sample_agrees` for an operation that works in place. Before the run, it computes a few
     * results from the operands that are read, for clqi_sampler_expect(). They are f32 or bytes. */
    void (*foresee)(const void *parameters, const void *const *data, clqi_sampler *sampler);

    /* The generators fill a zeroed case, and return false past their last index. */
    /* One problem for each program that is worth testing. */
    bool (*program_case)(uint32_t index, clqi_case *result);
    /* Small, hard problems with the build options of `like`. A variant that accepts `like` must accept some. */
    bool (*hard_case)(const void *like, uint32_t index, clqi_case *result);
    /* Problems of the sizes that people time. May be NULL. */
    bool (*bench_case)(uint32_t index, clqi_case *result);
    /* The user's own problem, or an error that says which sizes it takes. It ignores options it lacks. May be NULL. */
    clq_status (*requested_case)(const clqi_request *request, clqi_case *result, clq_error *error);
    /* Fills the operands that are read. */
    void (*fill)(const clqi_case *problem, void *const *data);
    clqi_cost (*cost)(const void *parameters);
} clqi_operation;

/* Compares `bytes` of an operand, which start at its byte `first_byte`. */
bool clqi_bytes_agree(const clqi_operand *operand, uint64_t first_byte, const void *actual, const void *expected,
                      uint64_t bytes, clqi_mismatch *mismatch);

/* Whether two f32 have the same bits, or are both NaN: devices differ in the NaN that they make. */
static inline bool clqi_same_float_bits(uint32_t a, uint32_t b)
{
    return a == b || (a << 1 > 0xFF000000U && b << 1 > 0xFF000000U);
}

/* Compares every written operand. */
bool clqi_outputs_agree(const clqi_operation *operation, const void *parameters, void *const *actual,
                        void *const *expected, clqi_mismatch *mismatch);

#endif
