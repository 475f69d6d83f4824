/* Comparing two checkpoints or tensor files, quantized or not, by the values that they stand for. */
#ifndef CLQUANT_COMPARE_H
#define CLQUANT_COMPARE_H

#include "clquant/context.h"

typedef struct clq_compare_options {
    size_t size;
    /* The tensors to compare, ending with NULL; NULL takes all. The first also names the one tensor of a .npy or
     * headerless file, which otherwise pairs with the other side's only tensor, or else is "input". */
    const char *const *tensors;
    /* Of a headerless file. Without a shape it takes the other side's. */
    clq_dtype dtype;
    uint32_t rank;
    const uint64_t *shape;
} clq_compare_options;

#define CLQ_COMPARE_OPTIONS(...) (&(clq_compare_options){.size = sizeof(clq_compare_options), __VA_ARGS__})

typedef enum clq_comparison {
    CLQ_COMPARISON_EQUAL = 0, /* by value: NaN equals NaN, and the two zeros are equal */
    CLQ_COMPARISON_VALUES_DIFFER = 1,
    CLQ_COMPARISON_SHAPES_DIFFER = 2,
    CLQ_COMPARISON_DTYPES_DIFFER = 3, /* and one of them can be compared only byte by byte */
    CLQ_COMPARISON_ONLY_IN_FIRST = 4,
    CLQ_COMPARISON_ONLY_IN_SECOND = 5,
} clq_comparison;

/* Later versions add fields at the end of the next two structs. In each pair, [0] is of the first side. */
typedef struct clq_compare_tensor {
    const char *name; /* as in the file: see clq_make_printable() */
    clq_comparison comparison;
    const char *formats[2]; /* a scheme, or a dtype as safetensors spells it; NULL where there is no tensor */
    uint32_t ranks[2];
    const uint64_t *shapes[2];
    uint64_t count;     /* of values compared */
    uint64_t differing; /* of those */
    /* The first side is the signal. A NaN or an infinity that the other side lacks makes the ratio minus infinity and
     * the greatest error infinite. NaN where there is no measure. */
    double snr_db;
    double rms_error;
    double max_error;
    const uint64_t *first_position; /* of ranks[0] indices; NULL unless values differ */
    double first_values[2];
} clq_compare_tensor;

typedef struct clq_compare_summary {
    size_t tensor_count;
    size_t equal_count;
    size_t differing_count; /* whose values differ; the rest could not be compared */
    double snr_db;          /* over the finite values of the tensors that differ; infinity if there are none */
    double seconds;
} clq_compare_summary;

typedef struct clq_compare_report clq_compare_report;

/* Each side is a tensor file, a file from clq_cast(), a model folder or a name in the hub cache. Sides that differ are
 * not a failure, unless they have no name in common. `options` may be NULL. */
CLQ_API clq_status clq_compare(clq_context *context, const char *first, const char *second,
                               const clq_compare_options *options, clq_compare_report **report, clq_error *error);

/* These are valid as long as the report. Tensors that could not be compared come first, then those that differ, worst
 * first, then the equal ones; NULL past the end. */
CLQ_API const clq_compare_summary *clq_compare_report_summary(const clq_compare_report *report);
CLQ_API const clq_compare_tensor *clq_compare_report_tensor(const clq_compare_report *report, size_t index);
CLQ_API void clq_compare_report_destroy(clq_compare_report *report);

#endif
