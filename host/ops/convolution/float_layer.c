#include "ops/convolution/float_layer.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/float_mode.h"
#include "base/size.h"
#include "dispatch/sampler.h"
#include "ops/context.h"
#include "ops/convolution/float_patches.h"
#include "ops/convolution/problem.h"
#include "reference/floats.h"

enum {
    BLOCK_BYTES = 8 << 20,
};

clq_status clqi_float_layer_prepare(clq_context *context, const clqi_conv *conv, const float *contents,
                                    clqi_float_layer *layer, clq_error *error)
{
    *layer = (clqi_float_layer){context, conv, contents, NULL, NULL};
    if (clq_context_device(context)->kind == CLQ_DEVICE_REFERENCE)
        return CLQ_OK;
    CLQI_TRY(clqi_context_open_blas(context, &layer->blas, error));
    CLQI_TRY(clq_buffer_create(context, clqi_conv_layer_bytes(conv), &layer->weights, error));
    return clq_buffer_write(layer->weights, 0, contents, clqi_conv_layer_bytes(conv), error);
}

void clqi_float_layer_release(clqi_float_layer *layer)
{
    clq_buffer_destroy(layer->weights);
    clqi_blas_close(layer->blas);
}

/* The input or the output, on both sides. Whichever side the caller did not bring is made here. */
typedef struct array {
    clqi_data given;
    uint64_t bytes;
    float *host; /* where it mirrors a buffer, it is valid after download() */
    clq_buffer *buffer;
    clq_error *error;
} array;

static clq_status open_array(const clqi_float_layer *layer, array *opened, const char *name)
{
    opened->host = opened->given.host;
    opened->buffer = opened->given.buffer;
    if (!opened->buffer)
        return layer->blas ? clq_buffer_create(layer->context, opened->bytes, &opened->buffer, opened->error) : CLQ_OK;
    CLQI_TRY(clqi_buffer_check(layer->context, opened->buffer, name, opened->bytes, opened->error));
    opened->host = malloc(clqi_max(opened->bytes, 1));
    return opened->host ? CLQ_OK : CLQI_OUT_OF_MEMORY(opened->error);
}

static void close_array(array *opened)
{
    if (opened->given.buffer)
        free(opened->host);
    else
        clq_buffer_destroy(opened->buffer);
}

static clq_status download(const array *from)
{
    return from->given.buffer ? clq_buffer_read(from->buffer, 0, from->host, from->bytes, from->error) : CLQ_OK;
}

static clq_status run_on_reference(const clqi_float_layer *layer, array *input, array *output, clq_error *error)
{
    CLQI_TRY(download(input));
    double tolerance;
    for (uint64_t i = 0; i < clqi_conv_output_count(layer->conv); i++)
        output->host[i] = clqi_conv_float(layer->conv, input->host, layer->contents, (int64_t)i, &tolerance);
    return output->buffer ? clq_buffer_write(output->buffer, 0, output->host, output->bytes, error) : CLQ_OK;
}

/* Planar output is weights x patches, and channels-last output is patches x weights. */
static clq_status multiply_block(const clqi_float_layer *layer, const clqi_float_patches *block, clq_buffer *patches,
                                 clq_buffer *output, clq_error *error)
{
    const clqi_conv *conv = layer->conv;
    const uint64_t depth = (uint64_t)clqi_conv_depth(conv) + 1, rows = (uint64_t)block->rows;
    const uint64_t columns = (uint64_t)conv->group_outputs, channels = (uint64_t)clqi_conv_outputs(conv);
    const uint64_t plane = (uint64_t)(conv->y.output * conv->x.output), pixel = (uint64_t)block->first_pixel;
    if (conv->planar_output) {
        const uint64_t first = pixel / plane * channels * plane + pixel % plane;
        const clqi_sgemm shape = {(uint64_t)conv->groups, columns, rows, depth, first, plane, columns * plane};
        return clqi_buffers_multiply(layer->blas, &shape, layer->weights, patches, output, error);
    }
    const clqi_sgemm shape = {(uint64_t)conv->groups, rows, columns, depth, pixel * channels, channels, columns};
    return clqi_buffers_multiply(layer->blas, &shape, patches, layer->weights, output, error);
}

static clq_status multiply(const clqi_float_layer *layer, const array *input, const array *output, clq_error *error)
{
    const clqi_conv *conv = layer->conv;
    const int64_t pixels = clqi_conv_pixels(conv);
    const int64_t stretch = conv->planar_output ? conv->y.output * conv->x.output : pixels;
    clqi_float_patches block = {*conv, 0, 1};
    const uint64_t fitting = clqi_max(BLOCK_BYTES / clqi_float_patches_bytes(&block), 1);
    const uint64_t most = clqi_divide_up((uint64_t)stretch, clqi_divide_up((uint64_t)stretch, fitting));
    clq_buffer *patches = NULL;
    clq_status status = clq_buffer_create(layer->context, most * clqi_float_patches_bytes(&block), &patches, error);
    for (; status == CLQ_OK && block.first_pixel < pixels; block.first_pixel += block.rows) {
        block.rows = (int64_t)clqi_min(most, (uint64_t)(stretch - block.first_pixel % stretch));
        const clqi_data data[] = {{.buffer = input->buffer}, {.buffer = patches}};
        status = clqi_dispatch(layer->context, &clqi_float_patches_operation, &block, data, error);
        if (status == CLQ_OK)
            status = multiply_block(layer, &block, patches, output->buffer, error);
    }
    clq_buffer_destroy(patches);
    return status;
}

static bool output_agrees(const clqi_float_layer *layer, const float *input, const float *output, uint64_t index,
                          clqi_mismatch *mismatch)
{
    double tolerance;
    const float expected = clqi_conv_float(layer->conv, input, layer->contents, (int64_t)index, &tolerance);
    *mismatch = (clqi_mismatch){"output", index, clqi_f32_bits(output[index]), clqi_f32_bits(expected)};
    return !isfinite(tolerance) || fabs((double)output[index] - expected) <= tolerance;
}

static clq_status blame(const clqi_float_layer *layer, const clqi_mismatch *mismatch, clq_error *error)
{
    return CLQI_FAIL(error, CLQ_MISMATCH,
                     "CLBlast gave a wrong result on %s: output[%" PRIu64 "] is %.9g where the reference has %.9g",
                     clq_context_device(layer->context)->name, mismatch->index,
                     clqi_f32_from_bits((uint32_t)mismatch->actual), clqi_f32_from_bits((uint32_t)mismatch->expected));
}

static clq_status verify_all(const clqi_float_layer *layer, const array *input, const array *output, clq_error *error)
{
    CLQI_TRY(download(output));
    CLQI_TRY(download(input));
    clqi_mismatch mismatch;
    for (uint64_t i = 0; i < clqi_conv_output_count(layer->conv); i++)
        if (!output_agrees(layer, input->host, output->host, i, &mismatch))
            return blame(layer, &mismatch, error);
    return CLQ_OK;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_float_layer *layer = parameters;
    for (uint32_t turn = 0; turn < CLQI_CONV_SAMPLE_TURNS; turn++) {
        const uint64_t index = clqi_sampler_pick(sampler, turn, clqi_conv_output_count(layer->conv));
        const clqi_conv_position at = clqi_conv_locate(layer->conv, (int64_t)index);
        const float *input = clqi_conv_fetch_patch(layer->conv, &at, sampler);
        const float *output = clqi_sampler_fetch(sampler, CLQI_CONV_OUTPUT, index * sizeof(float), sizeof(float));
        if (input && output && !output_agrees(layer, input, output, index, mismatch))
            return false;
    }
    return true;
}

static clq_status verify_sample(const clqi_float_layer *layer, const array *input, const array *output,
                                clq_error *error)
{
    const clqi_data data[] = {[CLQI_CONV_INPUT] = input->given, [CLQI_CONV_OUTPUT] = output->given};
    clqi_sampler sampler = {
        .context = layer->context,
        .data = data,
        .operands = {[CLQI_CONV_INPUT] = {"input", CLQI_READ, input->bytes, sizeof(float)},
                     [CLQI_CONV_OUTPUT] = {"output", CLQI_WRITE, output->bytes, sizeof(float)}},
        .error = error,
    };
    clqi_mismatch mismatch;
    const clq_status status = clqi_sampler_request(&sampler, sample_agrees, layer);
    sampler.status = clqi_queue_wait(layer->context->device, status, NULL, error);
    if (sampler.status == CLQ_OK && !clqi_sampler_check(&sampler, sample_agrees, layer, &mismatch))
        sampler.status = blame(layer, &mismatch, error);
    clqi_sampler_close(&sampler);
    return sampler.status;
}

static clq_status run(const clqi_float_layer *layer, array *input, array *output, clq_error *error)
{
    CLQI_TRY(open_array(layer, input, "input"));
    CLQI_TRY(open_array(layer, output, "output"));
    if (!layer->blas)
        return run_on_reference(layer, input, output, error);
    if (input->given.host)
        CLQI_TRY(clq_buffer_write(input->buffer, 0, input->host, input->bytes, error));
    CLQI_TRY(multiply(layer, input, output, error));
    if (output->given.host)
        CLQI_TRY(clq_buffer_read(output->buffer, 0, output->host, output->bytes, error));
    const clq_verify amount = clqi_context_verify(layer->context);
    return amount == CLQ_VERIFY_ALL      ? verify_all(layer, input, output, error)
           : amount == CLQ_VERIFY_SAMPLE ? verify_sample(layer, input, output, error)
                                         : CLQ_OK;
}

clq_status clqi_float_layer_run(const clqi_float_layer *layer, clqi_data input, clqi_data output, clq_error *error)
{
    array from = {.given = input, .bytes = clqi_conv_input_bytes(layer->conv), .error = error};
    array to = {.given = output, .bytes = clqi_conv_output_count(layer->conv) * sizeof(float), .error = error};
    const fenv_t mode = clqi_float_mode_reset();
    const clq_status status = run(layer, &from, &to, error);
    clqi_float_mode_restore(&mode);
    close_array(&from);
    close_array(&to);
    return status;
}
