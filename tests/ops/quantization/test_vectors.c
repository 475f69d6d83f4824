/* Golden cases from an independent implementation, in $CLQ_VECTORS_DIR, on the reference and on every variant. */
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "ops/quantization/problem.h"
#include "support/files.h"
#include "support/quantize.h"

static clq_quantize_options options_of(const char *path)
{
    const char *rule = read_metadata(path, "scale_rule");
    const char *arithmetic = read_metadata(path, "arithmetic");
    clq_quantize_options options = {.size = sizeof options, .allow_not_finite = true};
    options.scheme = read_metadata(path, "element_format");
    assert_ok(clq_layout_parse(read_metadata(path, "layout"), &options.layout, &test_error));
    if (rule)
        assert_ok(clq_scale_rule_parse(rule, &options.scale_rule, &test_error));
    if (arithmetic)
        assert_ok(clq_arithmetic_parse(arithmetic, &options.arithmetic, &test_error));
    return options;
}

static void assert_matches(const char *path, const char *name, const clq_tensor *part)
{
    const test_tensor expected = read_tensor(path, name);
    assert_int_equal(part->rank, expected.rank);
    assert_memory_equal(part->shape, expected.shape, expected.rank * sizeof *expected.shape);
    if (memcmp(part->data, expected.data, expected.bytes) != 0)
        fail_msg("%s: the %s differ", path, name);
}

/* Returns false if the context's forced variant does not take the case. */
static bool check_case(clq_context *context, const char *path)
{
    const test_tensor stored = read_tensor(path, "input");
    const clq_quantize_options options = options_of(path);
    clq_tensor input = matrix_of(CLQ_F32, stored.shape[0], stored.shape[1], stored.data);
    assert_ok(clq_dtype_parse(stored.dtype, &input.dtype, &test_error));
    clq_quantized result;
    const clq_status status = try_quantize(context, &input, &options, &result);
    if (status != CLQ_UNSUPPORTED) {
        assert_ok(status);
        const bool has_inverses = has_tensor(path, "inverse_scales");
        float *scales = result.scales.data;
        for (uint64_t row = 0; has_inverses && row < stored.shape[0]; row++)
            scales[row] = 1 / scales[row];
        assert_matches(path, "codes", &result.codes);
        assert_matches(path, has_inverses ? "inverse_scales" : "scales", &result.scales);
        if (result.zero_points.dtype)
            assert_matches(path, "zero_points", &result.zero_points);
    }
    clq_quantized_free(&result);
    return status == CLQ_OK;
}

static size_t check_cases(clq_context *context, const glob_t *paths)
{
    size_t taken = 0;
    for (size_t i = 0; i < paths->gl_pathc; i++)
        taken += check_case(context, paths->gl_pathv[i]);
    clq_context_destroy(context);
    return taken;
}

static void every_case_matches(void **state)
{
    (void)state;
    char pattern[4096];
    glob_t paths;
    snprintf(pattern, sizeof pattern, "%s/*.safetensors", getenv("CLQ_VECTORS_DIR"));
    assert_int_equal(glob(pattern, 0, NULL, &paths), 0);
    assert_int_equal(check_cases(open_reference(), &paths), paths.gl_pathc);
    assert_int_equal(check_cases(open_device(NULL, NULL), &paths), paths.gl_pathc);
    for (size_t i = 0; i < clqi_quantize_operation.variant_count; i++) {
        const clqi_variant *variant = &clqi_quantize_operation.variants[i];
        const size_t taken = check_cases(open_device(variant->name, NULL), &paths);
        print_message("%s takes and matches %zu of %zu\n", variant->name, taken, paths.gl_pathc);
        if (!variant->accepts)
            assert_int_equal(taken, paths.gl_pathc);
    }
    globfree(&paths);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(every_case_matches)};
    if (!getenv("CLQ_VECTORS_DIR")) {
        puts("skipped: CLQ_VECTORS_DIR is not set");
        return EXIT_SKIPPED;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
