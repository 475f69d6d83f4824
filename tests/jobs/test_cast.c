/* Files from clq_cast() against one call of clq_quantize() on the whole tensor, however they are tiled. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "containers/cast/contents.h"
#include "reference/floats.h"
#include "support/command.h"

static clq_context *context;

#define FORMAT(...)                                                 \
    {                                                               \
        .size = sizeof(clq_quantize_options), .scheme = __VA_ARGS__ \
    }

static const clq_quantize_options formats[] = {
    FORMAT("mxfp4"),
    FORMAT("mxfp4", .layout = CLQ_LAYOUT_SWIZZLED),
    FORMAT("mxfp4", .grouping = CLQ_GROUPING_BLOCK_AXIS, .axis = 1),
    FORMAT("mxfp8", .layout = CLQ_LAYOUT_NZ, .scale_rule = CLQ_RULE_SEARCH),
    FORMAT("mxfp8", .layout = CLQ_LAYOUT_NZ, .grouping = CLQ_GROUPING_BLOCK_AXIS, .axis = -1),
    FORMAT("mxfp8-e5m2", .grouping = CLQ_GROUPING_BLOCK_AXIS),
    FORMAT("mxfp6-e2m3"),
    FORMAT("nvfp4", .layout = CLQ_LAYOUT_SWIZZLED, .scale_rule = CLQ_RULE_MAX),
    FORMAT("nvfp4", .global_scale = 100),
    FORMAT("fp8", .scale_dtype = CLQ_BF16),
    FORMAT("fp8-block"),
    FORMAT("int8", .grouping = CLQ_GROUPING_AXIS, .biased_codes = true),
    FORMAT("int8", .grouping = CLQ_GROUPING_AXIS, .axis = 1),
    FORMAT("uint8", .grouping = CLQ_GROUPING_TENSOR, .arithmetic = CLQ_ARITHMETIC_RECIPROCAL, .scale_dtype = CLQ_F16),
    FORMAT("int4", .group_size = 7, .asymmetric = true, .scale_rule = CLQ_RULE_MAX),
    FORMAT("int4", .grouping = CLQ_GROUPING_TENSOR, .scale_rule = CLQ_RULE_MAX),
    FORMAT("int4", .grouping = CLQ_GROUPING_TENSOR),
    FORMAT("int3", .group_size = 7),
};

static void check_format(const clq_tensor *values, const clq_quantize_options *format, uint64_t tile_bytes)
{
    clq_quantized whole;
    assert_ok(clq_quantized_describe(values, format, &whole, &test_error));
    assert_ok(clq_quantized_allocate(&whole, &test_error));
    assert_ok(clq_quantize(context, values, NULL, &whole, &test_error));
    assert_ok(clq_cast(context, "in.safetensors", "q.safetensors",
                       CLQ_CAST_OPTIONS(.format = format, .force = true, .tile_bytes = tile_bytes), NULL, &test_error));
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        const clq_tensor *expected = clqi_part_of(&whole, part);
        const clqi_part_path name = clqi_part_path_of("w", part);
        assert_int_equal(has_tensor("q.safetensors", name.text), expected != NULL);
        if (!expected)
            continue;
        const test_tensor found = read_tensor("q.safetensors", name.text);
        assert_memory_equal(found.shape, expected->shape, expected->rank * sizeof *found.shape);
        assert_memory_equal(found.data, expected->data, found.bytes);
    }
    clq_tensor decoded = *values;
    decoded.data = free_after_test(malloc(clq_tensor_bytes(values) + 1));
    assert_ok(clq_dequantize(context, &whole, &decoded, &test_error));
    assert_ok(clq_dequantize_file(context, "q.safetensors", "d.safetensors",
                                  CLQ_DEQUANTIZE_FILE_OPTIONS(.force = true, .tile_bytes = tile_bytes), NULL,
                                  &test_error));
    const test_tensor found = read_tensor("d.safetensors", "w");
    assert_int_equal(found.bytes, clq_tensor_bytes(values));
    assert_memory_equal(found.data, decoded.data, found.bytes);
    clq_quantized_free(&whole);
}

static clq_tensor write_input(test_tensor tensor)
{
    write_safetensors("in.safetensors", &tensor, 1);
    clq_tensor values = {
        .dtype = CLQ_BF16, .rank = tensor.rank, .data = (void *)read_tensor("in.safetensors", "w").data};
    memcpy(values.shape, tensor.shape, sizeof values.shape);
    return values;
}

static void tiles_do_not_change_the_bytes(void **state)
{
    (void)state;
    const clq_tensor values = write_input((test_tensor){"w", "BF16", 3, .shape = {3, 45, 75}});
    for (size_t i = 0; i < CLQI_COUNT(formats); i++) {
        check_format(&values, &formats[i], 100);
        check_format(&values, &formats[i], 7000);
    }
}

/* Whether the format names an axis that the tensor lacks. Nothing else may make a shape fail. */
static bool lacks_axis(const clq_quantize_options *format, uint32_t rank)
{
    const bool names_axis = format->grouping == CLQ_GROUPING_AXIS || format->grouping == CLQ_GROUPING_BLOCK_AXIS;
    return names_axis && (format->axis >= (int32_t)rank || format->axis < -(int32_t)rank);
}

static void odd_shapes_round_trip(void **state)
{
    (void)state;
    const test_tensor shapes[] = {
        {.rank = 0}, {.rank = 1, .shape = {301}}, {.rank = 2, .shape = {0, 5}}, {.rank = 2, .shape = {5, 0}}};
    size_t refusals = 0;
    for (size_t i = 0; i < CLQI_COUNT(shapes); i++) {
        test_tensor tensor = shapes[i];
        tensor.name = "w";
        tensor.dtype = "BF16";
        const clq_tensor values = write_input(tensor);
        for (size_t j = 0; j < CLQI_COUNT(formats); j++) {
            const clq_cast_options *options = CLQ_CAST_OPTIONS(.format = &formats[j], .force = true);
            refusals += lacks_axis(&formats[j], values.rank);
            if (lacks_axis(&formats[j], values.rank))
                assert_fails(clq_cast(context, "in.safetensors", "q.safetensors", options, NULL, &test_error),
                             CLQ_INVALID_ARGUMENT, "axis");
            else
                check_format(&values, &formats[j], 100);
        }
    }
    /* Five formats name an axis, which a scalar lacks, and two of them name the second, which a vector lacks. */
    assert_int_equal(refusals, 7);
}

static clq_cast_verdict check(const clq_cast_options *options)
{
    clq_cast_report *report = NULL;
    assert_ok(clq_cast_check(context, NULL, "raw", options, &report, &test_error));
    clq_cast_verdict verdict = *clq_cast_report_verdict(report);
    verdict.details = free_after_test(strdup(verdict.details));
    clq_cast_report_destroy(report);
    return verdict;
}

static void flip(const char *path, size_t byte, char bits)
{
    size_t bytes = 0;
    char *contents = read_file(path, &bytes);
    contents[byte] = (char)(contents[byte] ^ bits);
    write_file(path, contents, bytes);
}

static void every_format_checks_its_own_raw_files(void **state)
{
    (void)state;
    for (size_t i = 0; i < CLQI_COUNT(formats); i++) {
        clq_cast_options options =
            *CLQ_CAST_OPTIONS(.format = &formats[i], .generate = "mixed", .dtype = CLQ_F32 + i % 3, .rank = 2,
                              .shape = (uint64_t[]){131, 41}, .raw = true, .force = true, .tile_bytes = 3000);
        assert_ok(clq_cast(context, NULL, "raw", &options, NULL, &test_error));
        options.tile_bytes = 500;
        assert_string_equal(check(&options).details, "");
        flip("raw/codes.bin", 2, 1);
        const clq_cast_verdict verdict = check(&options);
        assert_int_equal(verdict.wrong_blocks, 1);
        assert_int_equal(verdict.wrong_padding, 0);
    }
}

static void a_check_finds_the_block_in_any_layout(void **state)
{
    (void)state;
    clq_cast_options options =
        *CLQ_CAST_OPTIONS(.format = CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8", .layout = CLQ_LAYOUT_NZ),
                          .generate = "normal", .rank = 2, .shape = (uint64_t[]){40, 96}, .raw = true, .force = true,
                          .tile_bytes = 1);
    assert_ok(clq_cast(context, NULL, "raw", &options, NULL, &test_error));
    flip("raw/codes.bin", (2 * 48 + 35) * 32 + 5, 1);
    flip("raw/codes.bin", 47 * 32, 1);
    clq_cast_verdict verdict = check(&options);
    assert_int_equal(verdict.block_count, 120);
    assert_int_equal(verdict.first_wrong_block, 35 * 3 + 2);
    assert_int_equal(verdict.wrong_padding, 1);
    assert_null(verdict.other_format);
    assert_contains(verdict.details, "block 107, at [35, 64]");

    options.format = CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp4", .layout = CLQ_LAYOUT_SWIZZLED);
    assert_ok(clq_cast(context, NULL, "raw", &options, NULL, &test_error));
    flip("raw/scales.bin", 33 % 32 * 16 + 33 / 32 * 4 + 1, 1);
    verdict = check(&options);
    assert_int_equal(verdict.wrong_blocks, 1);
    assert_int_equal(verdict.first_wrong_block, 33 * 3 + 1);
}

static const float *generate(const char *pattern, const clq_quantize_options *format, uint64_t seed)
{
    assert_ok(clq_cast(context, NULL, "raw",
                       CLQ_CAST_OPTIONS(.format = format, .generate = pattern, .seed = seed, .rank = 2,
                                        .shape = (uint64_t[]){128, 64}, .raw = true, .force = true),
                       NULL, &test_error));
    return (const float *)read_file("raw/input.bin", NULL);
}

static bool holds(const float *values, float wanted)
{
    for (size_t i = 0; i < 128 * 64; i++)
        if (clqi_f32_bits(values[i]) == clqi_f32_bits(wanted))
            return true;
    return false;
}

static void assert_holds_with_neighbours(const float *values, float tie)
{
    assert_true(holds(values, tie) && holds(values, nextafterf(tie, 0)) && holds(values, nextafterf(tie, 2 * tie)));
}

static void rounding_has_every_tie_at_scale_one(void **state)
{
    (void)state;
    const float ties[] = {0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5};
    const float *values = generate("rounding", CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp4"), 0);
    for (size_t i = 0; i < 2 * CLQI_COUNT(ties); i++)
        assert_holds_with_neighbours(values, i % 2 ? ties[i / 2] : -ties[i / 2]);
    values = generate("rounding", CLQ_QUANTIZE_OPTIONS(.scheme = "int8"), 0);
    for (int level = -127; level < 127; level++)
        assert_holds_with_neighbours(values, (float)level + 0.5F);
    for (size_t row = 0; clq_scheme_at(row); row++) {
        const clq_scheme_info *scheme = clq_scheme_at(row);
        const bool searches = scheme->rules[0] == CLQ_RULE_SEARCH;
        generate("rounding", CLQ_QUANTIZE_OPTIONS(.scheme = scheme->name, .scale_rule = searches ? CLQ_RULE_MAX : 0),
                 0);
        size_t bytes = 0;
        const float *multipliers = (const float *)read_file("raw/multipliers.bin", &bytes);
        for (size_t i = 0; i < bytes / sizeof(float); i++)
            assert_true(multipliers[i] == 1);
    }
}

static void the_other_patterns_hold_what_they_promise(void **state)
{
    (void)state;
    const clq_quantize_options *mx = CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8", .scale_rule = CLQ_RULE_FLOOR);
    const float *values = generate("special", mx, 0);
    assert_true(holds(values, -0.0F) && holds(values, -INFINITY) && holds(values, clqi_f32_from_bits(CLQI_F32_NAN)));
    values = generate("subnormal", mx, 0);
    assert_true(holds(values, 0x1p-149F));
    assert_memory_equal(values, generate("subnormal", mx, 0), 1024);
    assert_memory_not_equal(values, generate("subnormal", mx, 1), 1024);

    generate("exponents", mx, 0);
    const char *scales = read_file("raw/scales.bin", NULL);
    for (int byte = 0; byte <= 254 - 8; byte++)
        assert_non_null(memchr(scales, byte, 256));

    /* Its blocks come in threes, just under, on and just over a step: first floor's, then rceil's, then even's. */
    const clq_scale_rule rules[] = {CLQ_RULE_FLOOR, CLQ_RULE_RCEIL, CLQ_RULE_EVEN};
    for (size_t i = 0; i < CLQI_COUNT(rules); i++) {
        generate("boundary", CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8", .scale_rule = rules[i]), 0);
        const uint8_t *three = (const uint8_t *)read_file("raw/scales.bin", NULL) + 9 + 3 * i;
        assert_int_equal(three[2], three[0] + 1);
    }
    for (size_t i = 0; clq_cast_pattern_at(i); i++)
        for (size_t row = 0; clq_scheme_at(row); row++)
            assert_ok(clq_cast(context, NULL, "raw",
                               CLQ_CAST_OPTIONS(.format = CLQ_QUANTIZE_OPTIONS(.scheme = clq_scheme_at(row)->name),
                                                .generate = clq_cast_pattern_at(i), .dtype = CLQ_F32 + (i + row) % 3,
                                                .rank = 2, .shape = (uint64_t[]){90, 3}, .raw = true, .force = true),
                               NULL, &test_error));
}

static void a_nan_is_placed_in_the_tensor_not_the_tile(void **state)
{
    (void)state;
    static const float values[4][5][32] = {[3][2][9] = NAN};
    write_safetensors("in.safetensors", &(test_tensor){"w", "F32", 3, {4, 5, 32}, .data = values}, 1);
    const char *const schemes[] = {"int8", "nvfp4"};
    for (size_t i = 0; i < CLQI_COUNT(schemes); i++)
        assert_fails(clq_cast(context, "in.safetensors", "q.safetensors",
                              CLQ_CAST_OPTIONS(.format = CLQ_QUANTIZE_OPTIONS(.scheme = schemes[i]), .tile_bytes = 256),
                              NULL, &test_error),
                     CLQ_NOT_FINITE, "in.safetensors: tensor 'w': the value at [3, 2, 9] is NaN");
    assert_int_equal(count_entries("."), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(tiles_do_not_change_the_bytes),
        scratch_test(odd_shapes_round_trip),
        scratch_test(every_format_checks_its_own_raw_files),
        scratch_test(a_check_finds_the_block_in_any_layout),
        scratch_test(rounding_has_every_tie_at_scale_one),
        scratch_test(the_other_patterns_hold_what_they_promise),
        scratch_test(a_nan_is_placed_in_the_tensor_not_the_tile),
    };
    context = getenv("CLQ_TEST_DEVICE") ? open_device(NULL, NULL) : open_reference();
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    clq_context_destroy(context);
    return failures;
}
