/* All 65,536 bf16 and f16 patterns under every scale that can meet them, on each variant that takes MX, and on NVFP4's
 * thresholds. */
#include "base/size.h"
#include "support/quantize.h"

enum {
    BLOCK = 32,
    NVFP4_BLOCK = 16,
    MAGNITUDES = 0x8000,
    MOST_VALUES = 20 << 20,
};

typedef struct sweep {
    uint16_t *rows;    /* a block in each row */
    uint16_t *columns; /* the same, transposed */
    uint64_t blocks;
} sweep;

static uint64_t append(uint16_t *values, uint64_t count, uint64_t block, uint32_t leader, uint32_t pattern)
{
    if (count % block == 0)
        values[count++] = (uint16_t)leader;
    values[count++] = (uint16_t)pattern;
    return count;
}

/* The last value of each binade leads blocks that hold every pattern up to it; then every pattern leads a block. */
static sweep make_sweep(clq_dtype dtype)
{
    const uint32_t binade = dtype == CLQ_BF16 ? 1 << 7 : 1 << 10;
    sweep made = {calloc(MOST_VALUES, 2), calloc(MOST_VALUES, 2), 0};
    assert_true(made.rows && made.columns);
    uint64_t count = 0;
    for (uint32_t top = binade - 1; top < MAGNITUDES; top += binade) {
        const uint32_t leader = (uint32_t)clqi_min(top, MAGNITUDES - binade);
        for (uint32_t magnitude = 0; magnitude <= leader; magnitude++) {
            /* Far below the leader every pattern becomes zero, and one sign of each will do. */
            if (leader - magnitude < 24 * binade)
                count = append(made.rows, count, BLOCK, leader, magnitude | (~magnitude & 1) << 15);
            count = append(made.rows, count, BLOCK, leader, magnitude | (magnitude & 1) << 15);
        }
        count = clqi_round_up(count, BLOCK);
    }
    for (uint32_t pattern = 0; pattern < 2 * MAGNITUDES; pattern++, count += BLOCK)
        made.rows[count + pattern % BLOCK] = (uint16_t)pattern;
    made.blocks = clqi_round_up(count / BLOCK, 128);
    for (uint64_t i = 0; i < made.blocks * BLOCK; i++)
        made.columns[i % BLOCK * made.blocks + i / BLOCK] = made.rows[i];
    return made;
}

static void compare(clq_context *reference, clq_context *const *devices, size_t device_count, const clq_tensor *input,
                    const clq_quantize_options *options)
{
    clq_quantized expected = quantized(reference, input, options);
    for (size_t i = 0; i < device_count; i++) {
        clq_quantized actual = quantized(devices[i], input, options);
        assert_same_quantized(&actual, &expected);
        clq_quantized_free(&actual);
    }
    clq_quantized_free(&expected);
}

static void check_mx(clq_dtype dtype)
{
    static const char *const variants[] = {"quantize.columns_per_item", "quantize.batch_per_item",
                                           "quantize.octet_per_item", "quantize.portable"};
    static const char *const schemes[] = {"mxfp4", "mxfp8"};
    clq_context *reference = open_reference();
    clq_context *devices[CLQI_COUNT(variants)];
    for (size_t i = 0; i < CLQI_COUNT(variants); i++)
        assert_ok(
            clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .variant = variants[i]), &devices[i], &test_error));
    const sweep values = make_sweep(dtype);
    const clq_tensor rows = matrix_of(dtype, values.blocks, BLOCK, values.rows);
    const clq_tensor columns = matrix_of(dtype, BLOCK, values.blocks, values.columns);
    for (size_t i = 0; i < CLQI_COUNT(schemes); i++) {
        for (clq_scale_rule rule = CLQ_RULE_FLOOR; rule <= CLQ_RULE_EVEN; rule++) {
            clq_quantize_options *options =
                CLQ_QUANTIZE_OPTIONS(.scheme = schemes[i], .scale_rule = rule, .allow_not_finite = true);
            compare(reference, devices + 1, CLQI_COUNT(devices) - 1, &rows, options);
            options->grouping = CLQ_GROUPING_BLOCK_AXIS;
            compare(reference, devices, 1, &columns, options);
        }
    }
    for (size_t i = 0; i < CLQI_COUNT(variants); i++)
        clq_context_destroy(devices[i]);
    clq_context_destroy(reference);
    free(values.rows);
    free(values.columns);
}

/* Leaders a sixteenth of a binade apart reach every scale code, and five binades under them every tie. */
static void check_nvfp4(clq_dtype dtype)
{
    static const float global_scales[] = {1, 0.7F, 1234.5F, 3e7F, 0x1p-118F, 0x1p100F};
    const uint32_t binade = dtype == CLQ_BF16 ? 1 << 7 : 1 << 10;
    uint16_t *values = calloc(MOST_VALUES, 2);
    assert_non_null(values);
    uint64_t count = 0;
    for (uint32_t leader = 0; leader < MAGNITUDES - binade; leader += binade / 16) {
        for (uint32_t below = 0; below <= clqi_min(leader, 5ULL * binade); below++)
            count = append(values, count, NVFP4_BLOCK, leader, (leader - below) | (below & 1) << 15);
        count = clqi_round_up(count, NVFP4_BLOCK);
    }
    clq_context *reference = open_reference();
    clq_context *device = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .variant = "quantize.batch_per_item"), &device,
                                 &test_error));
    const clq_tensor input = matrix_of(dtype, count / NVFP4_BLOCK, NVFP4_BLOCK, values);
    for (size_t i = 0; i < CLQI_COUNT(global_scales); i++)
        compare(reference, &device, 1, &input,
                CLQ_QUANTIZE_OPTIONS(.scheme = "nvfp4", .scale_rule = CLQ_RULE_MAX, .global_scale = global_scales[i]));
    clq_context_destroy(device);
    clq_context_destroy(reference);
    free(values);
}

static void every_bf16_matches(void **state)
{
    (void)state;
    check_mx(CLQ_BF16);
    check_nvfp4(CLQ_BF16);
}

static void every_f16_matches(void **state)
{
    (void)state;
    check_mx(CLQ_F16);
    check_nvfp4(CLQ_F16);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_bf16_matches), cmocka_unit_test(every_f16_matches)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
