/* Every variant on its hard cases, then on seeded random shapes and options. The contexts recompute every result, so a
 * call that succeeds has matched. */
#include <string.h>

#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "ops/operations.h"
#include "ops/quantization/cases.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/hard_values.h"
#include "support/quantize.h"
#include "support/variants.h"

enum {
    SHAPES_PER_PROGRAM = 12,
};

#define PICK(state, choices) ((choices)[clqi_random_below((state), CLQI_COUNT(choices))])

static clq_tensor random_shape(uint64_t *state, clq_dtype dtype)
{
    static const uint64_t widths[] = {1, 7, 16, 32, 33, 48, 96, 128, 130, 256, 384, 416, 1056};
    static const uint64_t heights[] = {1, 2, 5, 17, 32, 65, 131};
    clq_tensor shape = {.dtype = dtype, .rank = 1 + (uint32_t)clqi_random_below(state, 3), .shape = {3}};
    shape.shape[shape.rank - 1] = PICK(state, widths);
    if (shape.rank > 1)
        shape.shape[shape.rank - 2] = PICK(state, heights) / (shape.rank == 3 ? 3 : 1) + 1;
    return shape;
}

static clq_quantize_options random_options(uint64_t *state, const clqi_quantization *like, uint32_t rank)
{
    static const uint64_t group_sizes[] = {0, 0, 0, 3, 16, 32, 64, 96, 128, 200, 512};
    static const clq_dtype scale_dtypes[] = {CLQ_F32, CLQ_F16, CLQ_BF16};
    static const clq_scale_rule mx_rules[] = {CLQ_RULE_FLOOR, CLQ_RULE_RCEIL, CLQ_RULE_EVEN};
    const uint64_t choice = clqi_random_below(state, 8);
    clq_quantize_options options = {
        .size = sizeof options,
        .scheme = like->scheme->info.name,
        .scale_rule = like->rule,
        .arithmetic = like->is_reciprocal ? CLQ_ARITHMETIC_RECIPROCAL : CLQ_ARITHMETIC_DIVIDE,
        .axis = (int32_t)clqi_random_below(state, rank),
        .asymmetric = clqi_has_zero_points(like->element),
        .biased_codes = like->element->is_integer && choice % 2,
        .allow_not_finite = true,
    };
    if (clqi_scale_format(like) == CLQ_SCALE_FLOAT) {
        options.scale_dtype = PICK(state, scale_dtypes);
        options.grouping = choice == 0 ? CLQ_GROUPING_TENSOR : choice < 3 ? CLQ_GROUPING_AXIS : CLQ_GROUPING_DEFAULT;
        options.group_size = options.grouping ? 0 : PICK(state, group_sizes);
        if (!like->element->is_integer && choice > 5)
            options.scheme = "fp8-block";
    } else if (clqi_scale_format(like) == CLQ_SCALE_E8M0) {
        options.scale_rule = like->rule == CLQ_RULE_SEARCH ? like->rule : PICK(state, mx_rules);
        options.grouping = choice < 2 || choice > 6 ? CLQ_GROUPING_BLOCK_AXIS : CLQ_GROUPING_DEFAULT;
        options.axis = rank > 1 ? options.axis % (int32_t)(rank - 1) : 0;
        options.layout = choice == 2 ? CLQ_LAYOUT_SWIZZLED : CLQ_LAYOUT_ROWS;
        if (choice == 3 && like->element->bits == 8)
            options.layout = CLQ_LAYOUT_NZ;
    }
    return options;
}

/* Returns whether the context's variant took the problem. */
static bool check_shape(clq_context *context, uint64_t *state, const clqi_quantization *like, bool dequantizes)
{
    clq_tensor input = random_shape(state, like->dtype);
    const clq_quantize_options options = random_options(state, like, input.rank);
    const clqi_pattern pattern =
        (clqi_pattern)clqi_random_below(state, clqi_scale_format(like) == CLQ_SCALE_E8M0 ? 4 : 3);
    clqi_description description;
    assert_ok(clqi_describe(&input, &options, &description, &test_error));
    /* Files give tensors no more alignment than their elements'. */
    char *memory = clqi_allocate(clq_tensor_bytes(&input) + 4);
    assert_non_null(memory);
    input.data = memory + 4 * clqi_random_below(state, 2);
    clqi_fill_values(&description.problem, pattern, clqi_random(state), input.data, NULL);

    clq_quantized result;
    clq_status status = try_quantize(context, &input, &options, &result);
    if (status == CLQ_OK && dequantizes)
        status = clq_dequantize(context, &result, &input, &test_error);
    if (status != CLQ_OK && status != CLQ_UNSUPPORTED)
        fail_msg("%s, %zu bytes: %s", options.scheme, (size_t)clq_tensor_bytes(&input), test_error.message);
    clq_quantized_free(&result);
    free(memory);
    return status == CLQ_OK;
}

/* Takes every `stride`th program. Returns how many problems ran. */
static uint32_t check_programs(const char *variant, const char *simulate, uint32_t stride, bool dequantizes)
{
    clq_context *context = open_device(variant, simulate);
    uint64_t state = 1;
    uint32_t taken = 0;
    uint32_t programs = 0;
    for (uint32_t index = 0;; index++) {
        clqi_case like = {0};
        if (!(dequantizes ? clqi_dequantize_program_case : clqi_quantize_program_case)(index, &like))
            break;
        const clqi_quantization *problem = (const clqi_quantization *)like.parameters;
        /* Each program is listed again, with groups that span rows. */
        if (problem->geometry.group[1] > 1 || programs++ % stride)
            continue;
        clqi_quantization plain = *problem;
        if (dequantizes && clqi_scale_format(problem) != CLQ_SCALE_E8M0)
            plain.rule = CLQ_RULE_MAX;
        for (int i = 0; i < SHAPES_PER_PROGRAM; i++)
            taken += check_shape(context, &state, &plain, dequantizes);
    }
    clq_context_destroy(context);
    return taken;
}

static void check_variants(const clqi_operation *operation)
{
    for (size_t i = 0; i < operation->variant_count; i++) {
        /* That variant's four kernels are slow to compile, and differ little between programs. */
        const uint32_t stride = strcmp(operation->variants[i].name, "quantize.pieces_per_work_group") == 0 ? 3 : 1;
        const uint32_t taken =
            check_programs(operation->variants[i].name, NULL, stride, operation == &clqi_dequantize_operation);
        print_message("%s matched on %u problems\n", operation->variants[i].name, taken);
        assert_true(taken * stride >= 20);
    }
}

static void every_program_passes_its_hard_cases(void **state)
{
    (void)state;
    for (const clqi_operation *const *operation = clqi_quantization_operations; *operation; operation++)
        check_every_variant(*operation, NULL);
}

static void every_quantize_variant_matches(void **state)
{
    (void)state;
    check_variants(&clqi_quantize_operation);
}

static void every_dequantize_variant_matches(void **state)
{
    (void)state;
    check_variants(&clqi_dequantize_operation);
}

static void a_lesser_gpu_gives_the_same_bits(void **state)
{
    (void)state;
    assert_true(check_programs(NULL, "discrete,inexact-float", 3, false) >= 100);
    assert_true(check_programs(NULL, "discrete,inexact-float", 4, true) >= 50);
    assert_true(check_programs("quantize.octet_per_item", "discrete,inexact-float", 5, false) >= 10);
}

/* Large enough for many work-items and for streaming stores. */
static void large_tensors_match(void **state)
{
    (void)state;
    const clq_quantize_options cases[] = {
        {sizeof *cases, .scheme = "mxfp4"},
        {sizeof *cases, .scheme = "mxfp8", .grouping = CLQ_GROUPING_BLOCK_AXIS},
        {sizeof *cases, .scheme = "fp8-block"},
        {sizeof *cases, .scheme = "uint8", .grouping = CLQ_GROUPING_TENSOR},
        {sizeof *cases, .scheme = "int3", .scale_rule = CLQ_RULE_MAX},
    };
    clq_tensor input = matrix_of(CLQ_BF16, 4099, 4224, NULL);
    clq_context *context = open_device(NULL, NULL);
    input.data = clqi_allocate(clq_tensor_bytes(&input));
    assert_non_null(input.data);
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clqi_fill_gaussian(input.data, input.dtype, input.shape[0] * input.shape[1], i);
        clq_quantized result = quantized(context, &input, &cases[i]);
        assert_ok(clq_dequantize(context, &result, &input, &test_error));
        clq_quantized_free(&result);
    }
    clq_context_destroy(context);
    free(input.data);
}

/* Each row is several work-items' work, or several work-groups', and ends with a short group. */
static void long_ragged_rows_match(void **state)
{
    (void)state;
    const struct {
        const char *variant;
        clq_quantize_options options;
    } cases[] = {
        {"quantize.batch_per_item", {sizeof(clq_quantize_options), .scheme = "mxfp4"}},
        {"quantize.batch_per_item", {sizeof(clq_quantize_options), .scheme = "int4"}},
        {"quantize.rectangle_per_item",
         {sizeof(clq_quantize_options), .scheme = "int4", .grouping = CLQ_GROUPING_TENSOR}},
        {"quantize.pieces_per_work_group",
         {sizeof(clq_quantize_options), .scheme = "int4", .grouping = CLQ_GROUPING_TENSOR}},
        {"quantize.pieces_per_work_group", {sizeof(clq_quantize_options), .scheme = "int4", .group_size = 100000}},
    };
    clq_tensor input = matrix_of(CLQ_BF16, 4, 300003, NULL);
    input.data = clqi_allocate(clq_tensor_bytes(&input));
    assert_non_null(input.data);
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clq_context *context = open_device(cases[i].variant, NULL);
        clqi_fill_gaussian(input.data, input.dtype, input.shape[0] * input.shape[1], i);
        clq_quantized result = quantized(context, &input, &cases[i].options);
        assert_ok(clq_dequantize(context, &result, &input, &test_error));
        clq_quantized_free(&result);
        clq_context_destroy(context);
    }
    free(input.data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_program_passes_its_hard_cases),
        cmocka_unit_test(every_quantize_variant_matches),
        cmocka_unit_test(every_dequantize_variant_matches),
        cmocka_unit_test(a_lesser_gpu_gives_the_same_bits),
        cmocka_unit_test(large_tensors_match),
        cmocka_unit_test(long_ragged_rows_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
