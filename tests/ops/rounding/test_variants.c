/* Every variant of the rounding operations against its reference, and the sampled check of work done in place. */
#include <stdio.h>

#include "ops/operations.h"
#include "ops/rounding/operations.h"
#include "support/check.h"
#include "support/variants.h"

static void variants_match_the_reference(void **state)
{
    (void)state;
    for (const clqi_operation *const *operation = clqi_rounding_operations; *operation; operation++)
        check_every_variant(*operation, NULL);
}

/* Its vectors are split where the processor has none so wide, so its tiling is tested everywhere. */
static void the_avx512_product_matches_on_any_cpu(void **state)
{
    (void)state;
    clqi_operation product = clqi_matmul_operation;
    clqi_variant wide = product.variants[0];
    assert_string_equal(wide.name, "matmul.register_tile_avx512");
    wide.runs_on = product.variants[1].runs_on;
    product.variants = &wide;
    product.variant_count = 1;
    check_every_variant(&product, NULL);
}

/* It forgets the old C, but only in products that are deeper than those of the check before first use. */
static const char forgetful_product[] =
    "#define matmul right_matmul\n"
    "%s\n"
    "#undef matmul\n"
    "__kernel void matmul(__global float *a, __global float *b, __global float *c, product_arguments problem) {\n"
    "    if (problem.depth > 500 && get_global_id(0) == 0) c[0] = 0;\n"
    "    right_matmul(a, b, c, problem);\n"
    "}\n";

static void the_sampled_check_knows_what_was_overwritten(void **state)
{
    (void)state;
    static float zeros[501];
    char text[8192];
    clqi_operation planted = clqi_matmul_operation;
    clqi_variant variant = planted.variants[planted.variant_count - 1];
    assert_true(snprintf(text, sizeof text, forgetful_product, clqi_kernel_source_text(variant.source)) <
                (int)sizeof text);
    variant.text = text;
    planted.variants = &variant;
    planted.variant_count = 1;
    clq_context *context = NULL;
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu"), &context, &test_error));
    float c = 1;
    const clqi_data data[] = {{.host = zeros}, {.host = zeros}, {.host = &c}};
    clqi_product product = {1, 1, 500, .a = {0, 501}, .b = {0, 1}, .c = {0, 1}};
    assert_ok(clqi_dispatch(context, &planted, &product, data, &test_error));
    product.depth++;
    assert_fails(clqi_dispatch(context, &planted, &product, data, &test_error), CLQ_MISMATCH,
                 "c[0] is 0x0 where the reference has 0x3f800000");
    clq_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(variants_match_the_reference),
        cmocka_unit_test(the_avx512_product_matches_on_any_cpu),
        cmocka_unit_test(the_sampled_check_knows_what_was_overwritten),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
