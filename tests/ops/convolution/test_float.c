/* Float layers, against PyTorch and against sums in double precision. */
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

/* A layer with every default filled in. A GEMM is a 1 x 1 convolution of one-pixel images. */
typedef struct plain_layer {
    int64_t batch, channels, size[2];
    int64_t outputs, groups, kernel[2], result[2];
    int64_t strides[2], dilations[2], before[2];
    bool channels_last;
} plain_layer;

static int64_t size_or(clq_sizes sizes, uint32_t index, int64_t usual)
{
    return sizes.count ? sizes.values[index] : usual;
}

static plain_layer describe_plainly(const clq_tensor *x, const clq_tensor *w, const clq_conv_options *geometry)
{
    const uint32_t axes = w->rank - 2;
    const clq_conv_options given = geometry ? *geometry : (clq_conv_options){.channels_last = true};
    plain_layer layer = {.batch = 1,
                         .channels = (int64_t)x->shape[given.channels_last ? x->rank - 1 : 1],
                         .size = {1, 1},
                         .outputs = (int64_t)w->shape[0],
                         .groups = size_or(given.groups, 0, 1),
                         .kernel = {1, 1},
                         .result = {1, 1},
                         .channels_last = given.channels_last};
    for (uint32_t axis = 0; axis < x->rank - 1 - axes; axis++)
        layer.batch *= (int64_t)x->shape[axis];
    for (uint32_t axis = 0; axis < axes; axis++) {
        const int64_t size = layer.size[axis] = (int64_t)x->shape[axis + (given.channels_last ? 1 : 2)];
        const int64_t stride = layer.strides[axis] = size_or(given.strides, axis, 1);
        layer.kernel[axis] = (int64_t)w->shape[axis + 2];
        layer.dilations[axis] = size_or(given.dilations, axis, 1);
        const int64_t reach = (layer.kernel[axis] - 1) * layer.dilations[axis] + 1;
        layer.before[axis] = size_or(given.pads, axis, 0);
        layer.result[axis] = (size + layer.before[axis] + size_or(given.pads, axes + axis, 0) - reach) / stride + 1;
        if (given.padding == CLQ_PADDING_SAME_LOWER) {
            layer.result[axis] = (size + stride - 1) / stride;
            layer.before[axis] = ((layer.result[axis] - 1) * stride + reach - size + 1) / 2;
        }
    }
    return layer;
}

static int64_t place_of(const plain_layer *layer, int64_t sample, int64_t channel, int64_t channels, int64_t pixel,
                        int64_t pixels)
{
    return sample * channels * pixels + (layer->channels_last ? pixel * channels + channel : channel * pixels + pixel);
}

static double plain_sum(const plain_layer *layer, const float *x, const float *w, int64_t sample, int64_t output,
                        int64_t pixel)
{
    const int64_t depth = layer->channels / layer->groups, taps = layer->kernel[0] * layer->kernel[1];
    const int64_t first_channel = output / (layer->outputs / layer->groups) * depth;
    double sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int64_t row = pixel / layer->result[1] * layer->strides[0] +
                            tap / layer->kernel[1] * layer->dilations[0] - layer->before[0];
        const int64_t column = pixel % layer->result[1] * layer->strides[1] +
                               tap % layer->kernel[1] * layer->dilations[1] - layer->before[1];
        if (row < 0 || row >= layer->size[0] || column < 0 || column >= layer->size[1])
            continue;
        for (int64_t channel = 0; channel < depth; channel++)
            sum += (double)w[(output * depth + channel) * taps + tap] *
                   x[place_of(layer, sample, first_channel + channel, layer->channels, row * layer->size[1] + column,
                              layer->size[0] * layer->size[1])];
    }
    return sum;
}

static void assert_plain_result(const plain_layer *layer, const float *x, const float *w, const float *bias,
                                const clq_tensor *result)
{
    const int64_t pixels = layer->result[0] * layer->result[1], count = layer->batch * layer->outputs * pixels;
    assert_int_equal(clq_tensor_bytes(result), count * sizeof(float));
    for (int64_t i = 0; i < count; i++) {
        const int64_t sample = i / pixels / layer->outputs, output = i / pixels % layer->outputs, pixel = i % pixels;
        const float found =
            ((const float *)result->data)[place_of(layer, sample, output, layer->outputs, pixel, pixels)];
        assert_true(fabs(found - bias[output] - plain_sum(layer, x, w, sample, output, pixel)) < 2e-3);
    }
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
    const float *bias = values + 77;
    const clq_layer_options *options = CLQ_LAYER_OPTIONS(.bias = TENSOR(CLQ_F32, bias, w.shape[0]));
    clq_layer *layer = NULL;
    assert_ok(geometry ? clq_conv_create(context, &w, geometry, options, &layer, &test_error)
                       : clq_gemm_create(context, &w, options, &layer, &test_error));
    assert_ok(clq_layer_describe(layer, &x, &output, &test_error));
    assert_true(clq_tensor_bytes(&output) <= sizeof results);
    output.data = results;
    assert_ok(clq_layer_run(layer, &x, &output, &test_error));
    clq_layer_destroy(layer);
    const plain_layer plain = describe_plainly(&x, &w, geometry);
    assert_plain_result(&plain, x.data, w.data, bias, &output);
}

#define SHAPE(...) TENSOR(CLQ_F32, NULL, __VA_ARGS__)

static void every_geometry_gives_the_plain_sums(void **state)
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
        cmocka_unit_test(every_geometry_gives_the_plain_sums),
        cmocka_unit_test(nans_in_the_callers_buffer_do_not_matter),
        cmocka_unit_test(a_missing_library_says_what_to_install),
    };
    return run_everywhere(tests);
}
