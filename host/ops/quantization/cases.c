#include "ops/quantization/cases.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/hard_values.h"

enum {
    BENCH_ROWS = 16384,
    BENCH_COLUMNS = 4096,
};

typedef struct shape {
    uint64_t extents[3];
    uint64_t group_size; /* for schemes that take one */
    clq_grouping grouping;
    int32_t axis;
    bool has_given_scales;
    clqi_pattern pattern;
} shape;

/* Every variant takes some of these, with whole and short batches, groups, vectors and bytes. */
static const shape hard_shapes[] = {
    {{1, 19, 96}, .group_size = 32, .pattern = CLQI_PATTERN_HARD},
    {{1, 5, 256}, .group_size = 256, .pattern = CLQI_PATTERN_HARD},
    {{2, 5, 192}, .group_size = 96, .pattern = CLQI_PATTERN_MODERATE},
    {{1, 4, 128}, .group_size = 128, .pattern = CLQI_PATTERN_GAUSSIAN},
    {{1, 11, 64}, .group_size = 64, .pattern = CLQI_PATTERN_NOT_FINITE},
    {{1, 1, 32}, .group_size = 16, .pattern = CLQI_PATTERN_HARD},
    {{1, 5, 75}, .pattern = CLQI_PATTERN_HARD},
    {{1, 3, 37}, .group_size = 5, .pattern = CLQI_PATTERN_NOT_FINITE},
    {{1, 3, 176}, .pattern = CLQI_PATTERN_HARD},
    {{1, 9, 80}, .group_size = 48, .has_given_scales = true, .pattern = CLQI_PATTERN_HARD},
    {{1, 6, 48}, .grouping = CLQ_GROUPING_TENSOR, .has_given_scales = true, .pattern = CLQI_PATTERN_GAUSSIAN},
    {{1, 5, 208}, .grouping = CLQ_GROUPING_TENSOR, .pattern = CLQI_PATTERN_GAUSSIAN},
    {{4, 2, 65}, .grouping = CLQ_GROUPING_AXIS, .axis = 1, .pattern = CLQI_PATTERN_HARD},
    {{1, 1, 555}, .group_size = 32, .pattern = CLQI_PATTERN_MODERATE},
    {{3, 4, 7}, .grouping = CLQ_GROUPING_AXIS, .axis = 1, .pattern = CLQI_PATTERN_HARD},
    {{1, 3, 160}, .grouping = CLQ_GROUPING_AXIS, .axis = 2, .pattern = CLQI_PATTERN_MODERATE},
    {{2, 3, 160}, .grouping = CLQ_GROUPING_BLOCK_AXIS, .axis = 1, .pattern = CLQI_PATTERN_HARD},
    {{1, 35, 32}, .grouping = CLQ_GROUPING_BLOCK_AXIS, .axis = 1, .pattern = CLQI_PATTERN_NOT_FINITE},
    {{1, 33, 3}, .grouping = CLQ_GROUPING_BLOCK_AXIS, .axis = 1, .pattern = CLQI_PATTERN_HARD},
};

static const clq_dtype dtypes[] = {CLQ_BF16, CLQ_F16, CLQ_F32};

static clqi_quantization *problem_of(clqi_case *result)
{
    _Static_assert(sizeof(clqi_quantization) <= CLQI_MAX_PARAMETER_BYTES, "parameters");
    return (clqi_quantization *)result->parameters;
}

static clq_status make_case(const clq_tensor *values, const clq_quantize_options *options, clqi_case *result,
                            clq_error *error)
{
    clqi_description description;
    CLQI_TRY(clqi_describe(values, options, &description, error));
    const clq_quantize_options *resolved = &description.parts.options;
    *problem_of(result) = description.problem;
    problem_of(result)->global_scale = 20000;
    clqi_text_append(&result->name, "%s-%s%s%s-%s", resolved->scheme, clq_scale_rule_name(resolved->scale_rule),
                     resolved->asymmetric ? "-asymmetric" : "", description.problem.is_reciprocal ? "-reciprocal" : "",
                     clq_dtype_name(values->dtype));
    for (uint32_t axis = 0; axis < values->rank; axis++)
        clqi_text_append(&result->name, "%c%" PRIu64, axis ? 'x' : '-', values->shape[axis]);
    return CLQ_OK;
}

/* Returns false where the scheme cannot have that shape's options. */
static bool make_shaped_case(const shape *wanted, clq_dtype dtype, clq_quantize_options options, clqi_case *result)
{
    const clq_scheme_info *scheme;
    clq_tensor values = {.dtype = dtype, .rank = 3};
    memcpy(values.shape, wanted->extents, sizeof wanted->extents);
    if (clq_scheme_find(options.scheme, &scheme, NULL) == CLQ_OK && scheme->scale_format == CLQ_SCALE_FLOAT)
        options.group_size = wanted->group_size;
    options.grouping = wanted->grouping;
    options.axis = wanted->axis;
    options.given_scales = wanted->has_given_scales;
    result->pattern = wanted->pattern;
    return make_case(&values, &options, result, NULL) == CLQ_OK;
}

/* The options that make a program of their own, counted through. Returns false for a combination that is none. */
static bool program_options(const clqi_scheme *scheme, uint32_t choice, clq_quantize_options *options)
{
    const bool searches = choice & 1;
    *options = (clq_quantize_options){.size = sizeof *options, .scheme = scheme->info.name, .asymmetric = choice & 2};
    options->arithmetic = choice & 4 ? CLQ_ARITHMETIC_RECIPROCAL : CLQ_ARITHMETIC_DIVIDE;
    for (const clq_scale_rule *rule = scheme->info.rules; *rule && !options->scale_rule; rule++)
        if (clqi_is_search(*rule) == searches && (*rule == CLQ_RULE_SIGNED) == (choice >= 8))
            options->scale_rule = *rule;
    /* Square blocks are fp8's programs again, and a scheme that always has zero points needs no asking. */
    return options->scale_rule && scheme->info.block_rows == 1 &&
           !(options->asymmetric && scheme->asymmetric_element == scheme->element);
}

/* int4 has every program. The other widths differ from it only in their packing and constants, so each has one. */
static bool is_listed(const clqi_scheme *scheme, uint32_t choice, uint32_t choice_mask, bool is_its_turn)
{
    static const uint32_t only_choices[] = {[2] = 0, [3] = 3, [5] = 2, [6] = 6, [7] = 0, [8] = 9};
    if (clqi_is_grouped_integer(&scheme->info) && scheme->info.bits != 4)
        return choice == (only_choices[scheme->info.bits] & choice_mask) && is_its_turn;
    /* A search does not depend on the arithmetic, so one of each together is enough. */
    const bool repeats = (choice & 5) == 5 && choice != 5;
    const bool gets_every_dtype = scheme->info.bits == 4 || (scheme->info.bits == 8 && !scheme->info.is_integer);
    return !(choice & ~choice_mask) && !repeats && (is_its_turn || (choice == 0 && gets_every_dtype));
}

/* The first choice of most schemes' options gets every dtype; the others take turns, as they share the loading code.
 * Each comes in several shapes, since no shape suits every variant. */
static bool program_case(uint32_t index, uint32_t choice_mask, clqi_case *result)
{
    static const shape shapes[] = {
        {{1, 32, 64}, .group_size = 32},
        {{1, 32, 64}, .grouping = CLQ_GROUPING_BLOCK_AXIS, .axis = 1},
        {{1, 32, 64}, .grouping = CLQ_GROUPING_AXIS, .axis = 2},
        {{1, 32, 64}, .grouping = CLQ_GROUPING_TENSOR},
    };
    for (uint32_t row = 0; clqi_scheme_at(row); row++) {
        for (uint32_t turn = 0; turn < 16 * CLQI_COUNT(dtypes) * CLQI_COUNT(shapes); turn++) {
            const uint32_t choice = turn / CLQI_COUNT(dtypes) / CLQI_COUNT(shapes);
            const uint32_t dtype = turn / CLQI_COUNT(shapes) % CLQI_COUNT(dtypes);
            clq_quantize_options options;
            if (!is_listed(clqi_scheme_at(row), choice, choice_mask, dtype == (row + choice) % CLQI_COUNT(dtypes)) ||
                !program_options(clqi_scheme_at(row), choice, &options))
                continue;
            /* The kernels for one long group are slow to compile, so without a search only uint8 stands for them. */
            const shape *wanted = &shapes[turn % CLQI_COUNT(shapes)];
            if (wanted->grouping == CLQ_GROUPING_TENSOR && !clqi_is_search(options.scale_rule) &&
                !clqi_has_zero_points(clqi_scheme_at(row)->element))
                continue;
            *result = (clqi_case){0};
            if (make_shaped_case(wanted, dtypes[dtype], options, result) && index-- == 0)
                return true;
        }
    }
    return false;
}

bool clqi_quantize_program_case(uint32_t index, clqi_case *result)
{
    return program_case(index, 15, result);
}

/* The options of `like`'s program. What kernels take as arguments varies with `turn`. */
static clq_quantize_options options_like(const clqi_quantization *like, uint32_t turn)
{
    static const clq_scale_rule mx_rules[] = {CLQ_RULE_RCEIL, CLQ_RULE_EVEN, CLQ_RULE_FLOOR};
    const clq_scale_format format = clqi_scale_format(like);
    clq_quantize_options options = {
        .size = sizeof options,
        .scheme = like->scheme->info.name,
        .scale_rule = format == CLQ_SCALE_E8M0 ? mx_rules[turn % CLQI_COUNT(mx_rules)] : CLQ_RULE_MAX,
        .arithmetic = like->is_reciprocal ? CLQ_ARITHMETIC_RECIPROCAL : CLQ_ARITHMETIC_DIVIDE,
        .scale_dtype = format == CLQ_SCALE_FLOAT ? dtypes[(turn + 2) % CLQI_COUNT(dtypes)] : CLQ_U8,
        .asymmetric = clqi_has_zero_points(like->element),
        .biased_codes = like->element->is_integer && turn % 2,
    };
    if (clqi_is_search(like->rule))
        options.scale_rule = like->rule;
    return options;
}

bool clqi_quantize_hard_case(const void *parameters, uint32_t index, clqi_case *result)
{
    static const float global_scales[] = {1, 0x1p100F, 20000, 2688, 0x1.8p-116F};
    const clqi_quantization *like = parameters;
    for (uint32_t turn = 0; turn < CLQI_COUNT(hard_shapes); turn++) {
        *result = (clqi_case){.seed = turn};
        if (!make_shaped_case(&hard_shapes[turn], like->dtype, options_like(like, turn), result) || index-- != 0)
            continue;
        clqi_quantization *problem = problem_of(result);
        problem->global_scale = global_scales[turn % CLQI_COUNT(global_scales)];
        /* Square blocks are too large for a quick check, and kernels take any rectangle. */
        if (clqi_scale_format(like) == CLQ_SCALE_FLOAT && hard_shapes[turn].extents[2] == 176)
            problem->geometry = (clqi_geometry){{1, 7, 80}, {1, 3, 64}, 80};
        return true;
    }
    return false;
}

clq_status clqi_quantize_requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    if (request->size_count != 0 && request->size_count != 2)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the shape of a tensor to quantize is ROWSxCOLUMNS");
    if (request->dtype > CLQ_BF16)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the dtype must be f32, f16 or bf16");
    clq_tensor values = {
        .dtype = request->dtype ? request->dtype : CLQ_BF16, .rank = 2, .shape = {BENCH_ROWS, BENCH_COLUMNS}};
    clq_quantize_options options = {.size = sizeof options, .scheme = request->scheme ? request->scheme : "mxfp4"};
    memcpy(values.shape, request->sizes, request->size_count * sizeof *request->sizes);
    if (request->scale_rule)
        CLQI_TRY(clq_scale_rule_parse(request->scale_rule, &options.scale_rule, error));
    return make_case(&values, &options, result, error);
}

bool clqi_quantize_bench_case(uint32_t index, clqi_case *result)
{
    static const clqi_request requests[] = {
        {.scheme = "mxfp4"},
        {.scheme = "mxfp8"},
        {.scheme = "nvfp4", .scale_rule = "max"},
        {.scheme = "fp8-block"},
        {.scheme = "int8"},
        {.scheme = "int4", .scale_rule = "max"},
        {.scheme = "nvfp4", .scale_rule = "search", .sizes = {4096, 4096}, .size_count = 2},
        {.scheme = "int4", .scale_rule = "search", .sizes = {4096, 4096}, .size_count = 2},
    };
    return index < CLQI_COUNT(requests) && clqi_quantize_requested_case(&requests[index], result, NULL) == CLQ_OK;
}

void clqi_turn_into_dequantization(clqi_quantization *problem)
{
    problem->rule = CLQ_RULE_DEFAULT;
    problem->is_reciprocal = false;
    problem->has_given_scales = true;
}

static bool turned(bool is_made, clqi_case *result)
{
    if (is_made)
        clqi_turn_into_dequantization(problem_of(result));
    return is_made;
}

bool clqi_dequantize_program_case(uint32_t index, clqi_case *result)
{
    return turned(program_case(index, 2, result), result);
}

bool clqi_dequantize_hard_case(const void *like, uint32_t index, clqi_case *result)
{
    return turned(clqi_quantize_hard_case(like, index, result), result);
}

bool clqi_dequantize_bench_case(uint32_t index, clqi_case *result)
{
    return turned(clqi_quantize_bench_case(index, result) && problem_of(result)->rule != CLQ_RULE_SEARCH, result);
}

clq_status clqi_dequantize_requested_case(const clqi_request *request, clqi_case *result, clq_error *error)
{
    CLQI_TRY(clqi_quantize_requested_case(request, result, error));
    clqi_turn_into_dequantization(problem_of(result));
    return CLQ_OK;
}
