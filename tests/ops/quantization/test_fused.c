/* Groups whose searched scale changes if a kernel rounds the product in a multiply-add. About one in 100,000 does. */
#include <string.h>

#include "base/size.h"
#include "support/quantize.h"

enum {
    ROWS = 16,
    LONGEST = 32,
};

static void check_group(const uint32_t *bits, size_t count, const clq_quantize_options *options)
{
    static const char *const variants[] = {"quantize.batch_per_item", "quantize.octet_per_item", "quantize.portable"};
    uint32_t values[ROWS * LONGEST];
    for (size_t row = 0; row < ROWS; row++)
        memcpy(values + row * count, bits, count * sizeof *bits);
    const clq_tensor input = matrix_of(CLQ_F32, ROWS, count, values);
    clq_context *reference = open_reference();
    clq_quantized expected = quantized(reference, &input, options);
    for (size_t i = 0; i < CLQI_COUNT(variants); i++) {
        clq_context *device = NULL;
        assert_ok(
            clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .variant = variants[i]), &device, &test_error));
        clq_quantized actual = quantized(device, &input, options);
        assert_same_quantized(&actual, &expected);
        clq_quantized_free(&actual);
        clq_context_destroy(device);
    }
    clq_quantized_free(&expected);
    clq_context_destroy(reference);
}

static void the_nvfp4_search_fuses(void **state)
{
    (void)state;
    static const uint32_t bits[] = {0xBF9E089D, 0x3E9EC2EB, 0x3F97C67A, 0x3ECA5E8A, 0x3F579870, 0x3F06DDA7,
                                    0x4007EA0D, 0xBF3C3F14, 0x3FB4A0FF, 0x3E5D2EE3, 0xBEED6EE8, 0x3E940B7C,
                                    0xBF9C5F07, 0xBF74EF62, 0xBF86991E, 0xC0166FE9};
    check_group(bits, CLQI_COUNT(bits), CLQ_QUANTIZE_OPTIONS(.scheme = "nvfp4", .global_scale = 333));
}

static void the_int4_search_fuses(void **state)
{
    (void)state;
    static const uint32_t bits[] = {0xBF1AC781, 0xBF377923, 0xBFAAE6B3, 0xBF2B8DBD, 0xBE6B0438, 0x3F3A4474, 0x3DD917AA,
                                    0xBFFDAAED, 0x3FCF8D35, 0x3FEEE2D2, 0x3F0EDE54, 0xBED3DFAF, 0x3FA508B1, 0xBF8F8380,
                                    0x3E3DBF5B, 0xBEB7C172, 0xBF0A8C60, 0xBCF4E841, 0xBF4E704C, 0x3FA02133, 0xBD401AD1,
                                    0xBF0A0DD6, 0xBEF56969, 0x3FDF095E, 0x3F68265D, 0xBF837D0E, 0x3F4B14B9, 0xBF1F6228,
                                    0xBE13D526, 0x3F2DF111, 0xBF8B7E50, 0xBD8EF15E};
    check_group(bits, CLQI_COUNT(bits), CLQ_QUANTIZE_OPTIONS(.scheme = "int4", .group_size = LONGEST));
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_nvfp4_search_fuses),
                                       cmocka_unit_test(the_int4_search_fuses)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
