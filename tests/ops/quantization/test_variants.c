/* Every variant on its hard cases, then on seeded random shapes and options. The contexts recompute every result, so a
 * call that succeeds has matched. */
#include "base/memory.h"
#include "base/random.h"
#include "base/size.h"
#include "dispatch/build.h"
#include "ops/operations.h"
#include "ops/quantization/cases.h"
#include "ops/quantization/describe.h"
#include "ops/quantization/hard_values.h"
#include "support/quantize.h"
#include "support/variants.h"

enum {
    SHAPES_PER_PROGRAM = 10,
    /* Some variants take few of the random shapes. */
    MOST_DRAWS = 200,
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

/* Returns whether the forced variant took the problem. `dequantizer` may be NULL. */
static bool check_shape(clq_context *quantizer, clq_context *dequantizer, uint64_t *state,
                        const clqi_quantization *like)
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
    clq_status status = try_quantize(quantizer, &input, &options, &result);
    if (status == CLQ_OK && dequantizer)
        status = clq_dequantize(dequantizer, &result, &input, &test_error);
    if (status != CLQ_OK && status != CLQ_UNSUPPORTED)
        fail_msg("%s, %zu bytes: %s", options.scheme, (size_t)clq_tensor_bytes(&input), test_error.message);
    clq_quantized_free(&result);
    free(memory);
    return status == CLQ_OK;
}

/* Takes every `stride`th program. The first use of each runs its hard cases. Returns how many problems ran. */
static uint32_t check_programs(const clqi_operation *operation, const clqi_variant *variant, const char *simulate,
                               uint32_t stride)
{
    const bool dequantizes = operation == &clqi_dequantize_operation;
    clq_context *context = open_device(variant->name, simulate);
    clq_context *reference = open_reference();
    clqi_programs programs;
    choose_tested_programs(operation, variant, &programs);
    uint64_t state = 1;
    uint32_t taken = 0;
    for (size_t i = 0; i < programs.count; i += stride) {
        clqi_case like = {0};
        clqi_build *build = NULL;
        operation->program_case(programs.indices[i], &like);
        assert_ok(clqi_build_get(context, operation, variant, like.parameters, NULL, &build, &test_error));
        if (build->failure.status != CLQ_OK)
            fail_msg("%s", build->failure.message);
        clqi_quantization plain = *(const clqi_quantization *)like.parameters;
        if (dequantizes && clqi_scale_format(&plain) != CLQ_SCALE_E8M0)
            plain.rule = CLQ_RULE_MAX;
        for (uint32_t draw = 0, enough = taken + SHAPES_PER_PROGRAM; draw < MOST_DRAWS && taken < enough; draw++)
            taken += check_shape(dequantizes ? reference : context, dequantizes ? context : NULL, &state, &plain);
    }
    clq_context_destroy(reference);
    clq_context_destroy(context);
    return taken;
}

static void check_variants(const clqi_operation *operation)
{
    for (size_t i = 0; i < operation->variant_count; i++) {
        const uint32_t taken = check_programs(operation, &operation->variants[i], NULL, 1);
        print_message("%s matched on %u problems\n", operation->variants[i].name, taken);
        assert_true(taken >= 20);
    }
}

static void the_small_operations_pass_their_hard_cases(void **state)
{
    (void)state;
    for (const clqi_operation *const *operation = clqi_quantization_operations; *operation; operation++)
        if (*operation != &clqi_quantize_operation && *operation != &clqi_dequantize_operation)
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
    const struct {
        const clqi_operation *operation;
        const char *variant;
        uint32_t stride;
    } cases[] = {
        {&clqi_quantize_operation, "quantize.portable", 2},
        {&clqi_quantize_operation, "quantize.octet_per_item", 5},
        {&clqi_quantize_operation, "quantize.pieces_per_work_group", 8},
        {&clqi_dequantize_operation, "dequantize.portable", 3},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        const clqi_variant *variant = NULL;
        assert_ok(clqi_variant_find(cases[i].operation, cases[i].variant, &variant, &test_error));
        assert_true(check_programs(cases[i].operation, variant, "discrete,inexact-float", cases[i].stride) >= 10);
    }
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
        cmocka_unit_test(the_small_operations_pass_their_hard_cases),
        cmocka_unit_test(every_quantize_variant_matches),
        cmocka_unit_test(every_dequantize_variant_matches),
        cmocka_unit_test(a_lesser_gpu_gives_the_same_bits),
        cmocka_unit_test(large_tensors_match),
        cmocka_unit_test(long_ragged_rows_match),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
