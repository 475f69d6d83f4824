/* The emulated f32 operations, on a device that flushes subnormals, against this processor's own. */
#include <math.h>

#include "base/random.h"
#include "base/size.h"
#include "dispatch/context.h"
#include "reference/floats.h"
#include "support/files.h"

enum {
    PAIRS = 1 << 20,
};

static const char kernel[] = "__kernel void run(__global const float2 *pairs, __global float4 *results)\n"
                             "{\n"
                             "    const float2 p = pairs[get_global_id(0)];\n"
                             "    results[get_global_id(0)] = (float4)(exact_add(p.x, p.y), exact_multiply(p.x, p.y),\n"
                             "                                         exact_divide(p.x, p.y), p.x * p.y);\n"
                             "}\n";

/* Exponents at the ends of the range and near 1, and mantissas with few bits, which make ties. */
static float hard_float(uint64_t *state)
{
    static const uint32_t first_fields[] = {0, 0, 20, 45, 100, 120, 127, 248};
    const uint64_t bits = clqi_random(state);
    const uint32_t field = bits >> 32 & 1 ? first_fields[bits >> 33 & 7] + (uint32_t)(bits >> 36 & 7)
                                          : (bits >> 40) % 256 * (bits >> 50 & 1);
    const uint32_t mantissa = (uint32_t)bits & 0x7FFFFF;
    const int dropped = (int)(bits >> 56) % 24;
    return clqi_f32_from_bits(((uint32_t)bits & CLQI_F32_SIGN) | field << 23 |
                              (bits >> 52 & 1 ? mantissa >> dropped << dropped : mantissa >> dropped));
}

static bool is_same(float actual, float expected)
{
    return isnan(expected) ? isnan(actual) : clqi_f32_bits(actual) == clqi_f32_bits(expected);
}

static void emulation_matches_the_processor(void **state)
{
    (void)state;
    static float pairs[PAIRS][2];
    static float results[PAIRS][4];
    uint64_t seed = 0;
    for (size_t i = 0; i < 2 * PAIRS; i++)
        pairs[i / 2][i % 2] = hard_float(&seed);

    char *source;
    assert_true(asprintf(&source, "%s%s", read_file(CLQ_SOURCE_DIR "/kernels_cl/common/exact_float.h", NULL), kernel) >
                0);
    clq_context *context = open_device(NULL, "inexact-float");
    clqi_program *program;
    clqi_argument arguments[2] = {0};
    assert_ok(clqi_program_build(context->device, free_after_test(source), "", &program, &test_error));
    assert_ok(clqi_memory_create(context->device, sizeof pairs, &arguments[0].memory, &test_error));
    assert_ok(clqi_memory_create(context->device, sizeof results, &arguments[1].memory, &test_error));
    assert_ok(clqi_memory_write(arguments[0].memory, 0, pairs, sizeof pairs, &test_error));
    assert_ok(clqi_program_run(context->device, program, &(clqi_launch){"run", {PAIRS}, {64}}, 1, arguments, 2, NULL,
                               &test_error));
    assert_ok(clqi_memory_read(arguments[1].memory, 0, results, sizeof results, &test_error));

    size_t flushed = 0;
    for (size_t i = 0; i < PAIRS; i++) {
        const float a = pairs[i][0];
        const float b = pairs[i][1];
        if (!is_same(results[i][0], a + b) || !is_same(results[i][1], a * b) || !is_same(results[i][2], a / b))
            fail_msg("%a and %a give %a, %a and %a", a, b, results[i][0], results[i][1], results[i][2]);
        flushed += !is_same(results[i][3], a * b);
    }
    /* The plain operator must go wrong here, or the device is not flushing and the test shows nothing. */
    assert_true(flushed > PAIRS / 100);
    for (size_t i = 0; i < CLQI_COUNT(arguments); i++)
        clqi_memory_release(arguments[i].memory);
    clqi_program_release(program);
    clq_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {scratch_test(emulation_matches_the_processor)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
