/* Float layers. A device's context recomputes every output, so any run that succeeds is within the error bound. */
#include <math.h>

#include "base/random.h"
#include "clquant/opencl.h"
#include "dispatch/blas.h"
#include "dispatch/context.h"
#include "ops/convolution/layers.h"
#include "runtime/opencl_api.h"

/* From PyTorch. */
static const float kernel[] = {0.3230F, 0.7632F, 0.4616F, 0.8837F, 0.5898F, 0.3424F, 0.2101F, 0.7821F, 0.6861F};
static const float image[] = {0.5946F, 0.8249F, 0.0448F, 0.9552F, 0.2041F, 0.2501F, 0.2693F, 0.1007F, 0.8862F};
static const float padded[] = {1.5202F, 1.5592F, 0.9939F, 1.7475F, 2.6358F, 1.3428F, 1.0165F, 1.1806F, 0.8685F};

#define KERNEL TENSOR(CLQ_F32, kernel, 1, 1, 3, 3)
#define IMAGE TENSOR(CLQ_F32, image, 1, 1, 3, 3)
#define PADDED CLQ_CONV_OPTIONS(.pads = CLQ_SIZES(1, 1, 1, 1))

static void assert_near(const float *actual, const float *expected, size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_true(fabsf(actual[i] - expected[i]) < 2e-4F);
}

static void a_small_case_matches_pytorch(void **state)
{
    const float one = 1;
    float output[9];
    assert_ok(run_once(*state, IMAGE, KERNEL, NULL, NULL, TENSOR(CLQ_F32, output, 1, 1, 1, 1)));
    assert_near(output, &(float){2.6358F}, 1);
    assert_ok(run_once(*state, IMAGE, KERNEL, NULL, CLQ_LAYER_OPTIONS(.bias = TENSOR(CLQ_F32, &one, 1)),
                       TENSOR(CLQ_F32, output, 1, 1, 1, 1)));
    assert_near(output, &(float){3.6358F}, 1);
    assert_ok(run_once(*state, IMAGE, KERNEL, PADDED, NULL, TENSOR(CLQ_F32, output, 1, 1, 3, 3)));
    assert_near(output, padded, 9);
}

static void check_random(clq_context *context, const clq_tensor *input, const clq_tensor *weights,
                         const clq_conv_options *geometry)
{
    static float values[1 << 18], results[1 << 16];
    uint64_t random = 1;
    for (size_t i = 0; i < CLQI_COUNT(values); i++)
        values[i] = clqi_random_normal(&random);
    clq_tensor x = *input, w = *weights, output;
    x.data = values;
    w.data = values + 1001;
    const clq_layer_options *options = CLQ_LAYER_OPTIONS(.bias = TENSOR(CLQ_F32, values + 77, w.shape[0]));
    clq_layer *layer = NULL;
    assert_ok(geometry ? clq_conv_create(context, &w, geometry, options, &layer, &test_error)
                       : clq_gemm_create(context, &w, options, &layer, &test_error));
    assert_ok(clq_layer_describe(layer, &x, &output, &test_error));
    assert_true(clq_tensor_bytes(&output) <= sizeof results);
    output.data = results;
    assert_ok(clq_layer_run(layer, &x, &output, &test_error));
    clq_layer_destroy(layer);
}

#define SHAPE(...) TENSOR(CLQ_F32, NULL, __VA_ARGS__)

static void every_geometry_is_within_the_bound(void **state)
{
    check_random(*state, SHAPE(64, 127), SHAPE(64, 127), NULL);
    check_random(*state, SHAPE(3, 7, 50), SHAPE(33, 50), NULL);
    for (int channels_last = 0; channels_last < 2; channels_last++) {
        check_random(*state, SHAPE(2, 12, 12, 12), SHAPE(66, 6, 3, 2),
                     CLQ_CONV_OPTIONS(.groups = CLQ_SIZES(2), .dilations = CLQ_SIZES(1, 2),
                                      .pads = CLQ_SIZES(1, 0, 2, 3), .channels_last = channels_last));
        check_random(*state, SHAPE(3, 9, 9), SHAPE(9, 1, 4),
                     CLQ_CONV_OPTIONS(.groups = CLQ_SIZES(9), .strides = CLQ_SIZES(2),
                                      .padding = CLQ_PADDING_SAME_LOWER, .channels_last = channels_last));
        /* Each image takes more than one block of patches. */
        check_random(*state, SHAPE(2, 48, 48, 48), SHAPE(2, 48, 5, 5),
                     CLQ_CONV_OPTIONS(.channels_last = channels_last));
    }
}

static void nans_in_the_callers_buffer_do_not_matter(void **state)
{
    const clq_context *host = *state;
    if (!host->device) {
        skip();
        return;
    }
    const clqi_opencl *cl = &host->device->cl;
    cl_command_queue queue = cl->CreateCommandQueue(host->device->context, host->device->id, 0, NULL);
    const float nans[9] = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN};
    cl_mem memory = cl->CreateBuffer(host->device->context, CL_MEM_READ_WRITE, sizeof nans, NULL, NULL);
    clq_context *context = NULL;
    clq_tensor output = *SHAPE(1, 1, 3, 3);
    assert_ok(clq_context_from_queue(queue, NULL, &context, &test_error));
    assert_ok(clq_buffer_from_opencl(context, memory, &output.buffer, &test_error));

    float results[9];
    assert_int_equal(cl->EnqueueWriteBuffer(queue, memory, CL_FALSE, 0, sizeof nans, nans, 0, NULL, NULL), CL_SUCCESS);
    assert_ok(run_once(context, IMAGE, KERNEL, PADDED, NULL, &output));
    assert_int_equal(cl->EnqueueReadBuffer(queue, memory, CL_TRUE, 0, sizeof results, results, 0, NULL, NULL),
                     CL_SUCCESS);
    assert_near(results, padded, 9);
    clq_buffer_destroy(output.buffer);
    clq_context_destroy(context);
    cl->ReleaseMemObject(memory);
    cl->ReleaseCommandQueue(queue);
}

static void a_missing_library_says_what_to_install(void **state)
{
    const clq_context *context = *state;
    clqi_blas *blas = NULL;
    assert_fails(clqi_blas_open(context->device, "libclblast-absent.so.1", &blas, &test_error), CLQ_UNSUPPORTED,
                 "install it (libclblast1");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_small_case_matches_pytorch),
        cmocka_unit_test(every_geometry_is_within_the_bound),
        cmocka_unit_test(nans_in_the_callers_buffer_do_not_matter),
        cmocka_unit_test(a_missing_library_says_what_to_install),
    };
    return run_everywhere(tests);
}
