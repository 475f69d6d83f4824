/* One stage gives the same bits whatever the device, the variants, the batches, the tiles and the threads. */
#include <pthread.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "ops/context.h"
#include "support/quantize.h"

enum {
    INPUTS = 112,
    ROWS = 38,
    TOKENS = 1100,
    HALF = ROWS / 2,
};

static float inputs[TOKENS][INPUTS], originals[TOKENS][INPUTS], drift[TOKENS][ROWS], token_weights[TOKENS];
static float weights[ROWS][INPUTS];

/* The first chooses its scales during the feedback, and the second before it. */
static const clq_quantize_options formats[] = {
    {sizeof *formats, .scheme = "nvfp4", .global_scale = 100},
    {sizeof *formats, .scheme = "int4", .group_size = 48, .asymmetric = true, .scale_dtype = CLQ_BF16},
};
static clq_quantized expected[CLQI_COUNT(formats)];

static clq_rounding *rounding_on(clq_context *context, uint64_t batch)
{
    const uint64_t rows = ROWS;
    clq_moments *moments = NULL;
    clq_rounding *rounding = NULL;
    assert_ok(clq_moments_create(context,
                                 CLQ_MOMENTS_OPTIONS(.inputs = INPUTS, .matrix_rows = &rows, .matrix_count = 1),
                                 &moments, &test_error));
    for (uint64_t first = 0; first < TOKENS; first += batch) {
        const uint64_t count = clqi_min(batch, TOKENS - first);
        clq_tensor x = matrix_of(CLQ_F32, count, INPUTS, NULL);
        assert_ok(clq_buffer_create(context, clq_tensor_bytes(&x), &x.buffer, &test_error));
        assert_ok(clq_buffer_write(x.buffer, 0, inputs[first], clq_tensor_bytes(&x), &test_error));
        const clq_tensor original = matrix_of(CLQ_F32, count, INPUTS, originals[first]);
        const clq_tensor misses = matrix_of(CLQ_F32, count, ROWS, drift[first]);
        const clq_tensor omega = matrix_of(CLQ_F32, count, 1, &token_weights[first]);
        assert_ok(clq_moments_add(moments,
                                  CLQ_ACTIVATION_BATCH(.inputs = &x, .original_inputs = &original, .misses = &misses,
                                                       .token_weights = &omega),
                                  &test_error));
        clq_buffer_destroy(x.buffer);
    }
    assert_ok(clq_rounding_create(moments, CLQ_ROUNDING_OPTIONS(.format = &formats[0]), &rounding, &test_error));
    clq_moments_destroy(moments);
    return rounding;
}

typedef struct tile {
    clq_context *context;
    const clq_rounding *rounding;
    uint64_t first_row, rows;
    clq_quantized results[CLQI_COUNT(formats)];
    clq_error error;
} tile;

static void *round_tile(void *argument)
{
    tile *work = argument;
    const clq_tensor values = matrix_of(CLQ_F32, work->rows, INPUTS, weights[work->first_row]);
    for (size_t i = 0; i < CLQI_COUNT(formats); i++)
        if (clq_quantized_describe(&values, &formats[i], &work->results[i], &work->error) ||
            clq_quantized_allocate(&work->results[i], &work->error) ||
            clq_quantize_rounded(work->context, work->rounding, 0, work->first_row, &values, NULL, &work->results[i],
                                 &work->error))
            break;
    return NULL;
}

static void assert_part(const tile *work, const clq_tensor *part, const clq_tensor *whole)
{
    if (part->dtype)
        assert_memory_equal(part->data, (char *)whole->data + clq_tensor_bytes(whole) / ROWS * work->first_row,
                            clq_tensor_bytes(part));
}

static void assert_expected(tile *work)
{
    assert_string_equal(work->error.message, "");
    for (size_t i = 0; i < CLQI_COUNT(formats); i++) {
        assert_part(work, &work->results[i].codes, &expected[i].codes);
        assert_part(work, &work->results[i].scales, &expected[i].scales);
        assert_part(work, &work->results[i].zero_points, &expected[i].zero_points);
        clq_quantized_free(&work->results[i]);
    }
}

/* One channel is so faint that its moments are subnormal. */
static int round_on_the_reference(void **state)
{
    (void)state;
    uint64_t random = 5;
    for (size_t token = 0; token < TOKENS; token++) {
        float walk = 0;
        for (size_t i = 0; i < INPUTS; i++) {
            walk = 0.9F * walk + clqi_random_normal(&random);
            originals[token][i] = i == 7 ? walk * 0x1p-72F : walk;
            inputs[token][i] = originals[token][i] * (1 + clqi_random_normal(&random) / 8);
            weights[token % ROWS][i] = drift[token][i % ROWS] = clqi_random_normal(&random);
        }
        token_weights[token] = 1 + clqi_random_normal(&random) / 8;
    }
    clq_context *context = open_reference();
    clq_rounding *rounding = rounding_on(context, TOKENS);
    tile whole = {context, rounding, .rows = ROWS};
    round_tile(&whole);
    memcpy(expected, whole.results, sizeof expected);
    clq_rounding_destroy(rounding);
    clq_context_destroy(context);
    return (int)whole.error.status;
}

static int free_expected(void **state)
{
    (void)state;
    for (size_t i = 0; i < CLQI_COUNT(formats); i++)
        clq_quantized_free(&expected[i]);
    return 0;
}

static void check_device(const char *variant, const char *simulate, uint64_t batch)
{
    clq_context *context = open_device(variant, simulate);
    clq_rounding *rounding = rounding_on(context, batch);
    tile whole = {context, rounding, .rows = ROWS};
    round_tile(&whole);
    assert_expected(&whole);
    clq_rounding_destroy(rounding);
    clq_context_destroy(context);
}

static void the_gpu_variants_give_the_same_bits(void **state)
{
    (void)state;
    check_device("matmul.local_tile,cholesky.local_panel,substitute.local_panel,feedback.local_panel", "discrete", 333);
}

static void a_lesser_device_gives_the_same_bits(void **state)
{
    (void)state;
    check_device(NULL, "discrete,inexact-float", TOKENS);
}

static void threads_share_a_rounding(void **state)
{
    (void)state;
    clq_context *context = NULL, *sibling = NULL, *stranger = open_reference();
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu"), &context, &test_error));
    assert_ok(clqi_context_open_sibling(context, 0, &sibling, &test_error));
    clq_rounding *rounding = rounding_on(context, 61);
    tile tiles[] = {
        {context, rounding, .rows = HALF}, {sibling, rounding, HALF, .rows = HALF}, {stranger, rounding, 3, .rows = 1}};
    pthread_t threads[CLQI_COUNT(tiles)];
    for (size_t i = 0; i < CLQI_COUNT(tiles); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, round_tile, &tiles[i]), 0);
    for (size_t i = 0; i < CLQI_COUNT(tiles); i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (size_t i = 0; i < CLQI_COUNT(tiles); i++)
        assert_expected(&tiles[i]);
    clq_rounding_destroy(rounding);
    clq_context_destroy(stranger);
    clq_context_destroy(sibling);
    clq_context_destroy(context);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_gpu_variants_give_the_same_bits),
        cmocka_unit_test(a_lesser_device_gives_the_same_bits),
        cmocka_unit_test(threads_share_a_rounding),
    };
    return cmocka_run_group_tests(tests, round_on_the_reference, free_expected);
}
