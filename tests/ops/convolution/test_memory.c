/* What a large convolution takes of memory, and which memory it touches. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "dispatch/build.h"
#include "ops/convolution/integer.h"
#include "ops/convolution/layers.h"
#include "support/command.h"

static uint64_t peak_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "r");
    assert_non_null(status);
    char line[256];
    uint64_t kibibytes = 0;
    while (fgets(line, sizeof line, status))
        if (strncmp(line, "VmHWM:", 6) == 0)
            kibibytes = strtoull(line + 6, NULL, 10);
    fclose(status);
    assert_true(kibibytes > 0);
    return kibibytes << 10;
}

/* The im2col matrix would be 576 MiB. Input and output are resident first, so they set the peak that is compared. */
static void scratch_memory_does_not_grow_with_the_image(void **state)
{
    (void)state;
    enum {
        SIDE = 1024,
        CHANNELS = 64,
        BYTES = SIDE * SIDE * CHANNELS
    };
    static int8_t input[BYTES], output[BYTES], weights[CHANNELS * CHANNELS * 9];
    const float scale = 1.0F / CHANNELS;
    clq_context *context = NULL;
    clq_layer *layers[2] = {0};
    memset(weights, 1, sizeof weights);
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu"), &context, &test_error));
    for (int last = 0; last < 2; last++)
        assert_ok(clq_conv_create(context, TENSOR(CLQ_I8, weights, CHANNELS, CHANNELS, 3, 3),
                                  CLQ_CONV_OPTIONS(.pads = CLQ_SIZES(1, 1, 1, 1), .channels_last = last),
                                  CLQ_LAYER_OPTIONS(.input_dtype = CLQ_I8, .output_dtype = CLQ_I8, .input_scale = 1,
                                                    .weight_scales = TENSOR(CLQ_F32, &scale, 1), .output_scale = 1),
                                  &layers[last], &test_error));
    memset(input, 1, BYTES);
    memset(output, 0, BYTES);
    const uint64_t before = peak_bytes();
    assert_ok(clq_layer_run(layers[0], TENSOR(CLQ_I8, input, 1, CHANNELS, SIDE, SIDE),
                            TENSOR(CLQ_I8, output, 1, CHANNELS, SIDE, SIDE), &test_error));
    assert_true(output[0] == 4 && output[1] == 6 && output[SIDE + 1] == 9);
    assert_ok(clq_layer_run(layers[1], TENSOR(CLQ_I8, input, 1, SIDE, SIDE, CHANNELS),
                            TENSOR(CLQ_I8, output, 1, SIDE, SIDE, CHANNELS), &test_error));
    assert_true(output[1] == 4 && output[CHANNELS] == 6 && output[(SIDE + 1) * CHANNELS] == 9);
    const uint64_t growth = peak_bytes() - before;
    print_message("the peak grew by %.1f MiB\n", (double)growth / (1 << 20));
    assert_true(growth < 16 << 20);
    clq_layer_destroy(layers[0]);
    clq_layer_destroy(layers[1]);
    clq_context_destroy(context);
}

/* Runs with the input at each end of `page`, whose neighbours cannot be read. */
static void run_at_both_ends(clq_context *context, uint8_t *page, size_t page_bytes, uint64_t channels,
                             bool is_depthwise)
{
    static const int8_t weights[4 * 67 * 9] = {1, 2, 3};
    static uint8_t output[67 * 3 * 17];
    const float one = 1;
    for (int turn = 0; turn < 16; turn++) {
        const bool channels_last = turn & 1;
        const int64_t pad = turn >> 1 & 1, stride = 1 + (turn >> 2 & 1);
        uint8_t *input = turn & 8 ? page : page + page_bytes - channels * 3 * 17;
        const clq_tensor x =
            channels_last ? *TENSOR(CLQ_U8, input, 1, 3, 17, channels) : *TENSOR(CLQ_U8, input, 1, channels, 3, 17);
        const clq_tensor *w = TENSOR(CLQ_I8, weights, is_depthwise ? channels : 4, is_depthwise ? 1 : channels, 3, 3);
        const clq_conv_options *geometry =
            CLQ_CONV_OPTIONS(.strides = CLQ_SIZES(1, stride), .pads = CLQ_SIZES(pad, pad, pad, pad),
                             .groups = CLQ_SIZES(is_depthwise ? (int64_t)channels : 1), .channels_last = channels_last);
        clq_tensor y = {.dtype = CLQ_U8, .data = output};
        assert_ok(clq_conv_output_shape(&x, w, geometry, &y, &test_error));
        assert_ok(run_once(context, &x, w, geometry,
                           CLQ_LAYER_OPTIONS(.output_dtype = CLQ_U8, .weight_scales = TENSOR(CLQ_F32, &one, 1),
                                             .input_scale = 1, .output_scale = 1),
                           &y));
    }
}

/* The CPU kernels load whole vectors, and no simulator runs them. */
static void nothing_beside_the_input_is_read(void **state)
{
    (void)state;
    const size_t page_bytes = (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *pages = mmap(NULL, 3 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(pages + page_bytes, page_bytes, PROT_READ | PROT_WRITE), 0);
    memset(pages + page_bytes, 3, page_bytes);
    for (size_t i = 0; i < clqi_conv_operation.variant_count; i++) {
        const clqi_variant *variant = &clqi_conv_operation.variants[i];
        if (variant->prefers != CLQI_PREFERS_CPU)
            continue;
        clq_context *context = open_device(variant->name, NULL);
        for (uint64_t channels = 3; channels <= 67 && variant->runs_on(clqi_device_traits(context->device));
             channels += 32)
            run_at_both_ends(context, pages + page_bytes, page_bytes, channels,
                             strstr(variant->name, "depthwise") != NULL);
        clq_context_destroy(context);
    }
    munmap(pages, 3 * page_bytes);
}

static void a_small_stack_gets_another_variant(void **state)
{
    (void)state;
    const command_result result = run_shell("ulimit -s 512; $CLQUANT selftest gemm --quick --variant gemm.avx2");
    assert_true(result.status < 128);
    assert_contains(result.out, "skipped");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scratch_memory_does_not_grow_with_the_image),
        cmocka_unit_test(nothing_beside_the_input_is_read),
        cmocka_unit_test(a_small_stack_gets_another_variant),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
