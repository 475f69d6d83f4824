/* clq_layer: create, run, destroy. */
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/tensor.h"
#include "dispatch/dispatch.h"
#include "ops/convolution/contents.h"
#include "ops/convolution/float_layer.h"
#include "ops/convolution/geometry.h"
#include "ops/convolution/integer.h"
#include "ops/convolution/problem.h"

struct clq_layer {
    clqi_conv_form form;
    clqi_conv conv; /* with the sizes of the latest input */
    void *contents;
    clqi_prepared prepared; /* with integer weights; or */
    clqi_float_layer floats;
};

static clq_status prepare(clq_context *context, const clq_tensor *weights, const clq_layer_options *options,
                          clq_layer *layer, clq_error *error)
{
    const fenv_t mode = clqi_float_mode_reset();
    const clq_status status = clqi_layer_read_contents(weights, options, &layer->conv, &layer->contents, error);
    clqi_float_mode_restore(&mode);
    CLQI_TRY(status);
    if (layer->conv.weight_dtype == CLQ_F32)
        return clqi_float_layer_prepare(context, &layer->conv, layer->contents, &layer->floats, error);
    const clqi_data data[3] = {[CLQI_CONV_LAYER] = {.host = layer->contents}};
    return clqi_prepare(context, layer->form.rank == 2 ? &clqi_gemm_operation : &clqi_conv_operation, &layer->conv,
                        data, &layer->prepared, error);
}

/* `shaped` has the geometry, and `status` says whether reading that worked. */
static clq_status create(clq_context *context, const clq_tensor *weights, const clq_layer_options *options,
                         const clq_layer *shaped, clq_status status, clq_layer **created, clq_error *error)
{
    if (created)
        *created = NULL;
    CLQI_TRY(status);
    if (!context || !created)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "creating a layer needs a context and a place for the layer");
    clq_layer *layer = malloc(sizeof *layer);
    if (!layer)
        return CLQI_OUT_OF_MEMORY(error);
    *layer = *shaped;
    status = prepare(context, weights, options, layer, error);
    if (status == CLQ_OK)
        *created = layer;
    else
        clq_layer_destroy(layer);
    return status;
}

clq_status clq_conv_create(clq_context *context, const clq_tensor *weights, const clq_conv_options *geometry,
                           const clq_layer_options *options, clq_layer **layer, clq_error *error)
{
    clq_layer shaped = {0};
    const clq_status status = clqi_conv_read_weights(weights, geometry, &shaped.form, &shaped.conv, error);
    return create(context, weights, options, &shaped, status, layer, error);
}

clq_status clq_gemm_create(clq_context *context, const clq_tensor *weights, const clq_layer_options *options,
                           clq_layer **layer, clq_error *error)
{
    clq_layer shaped = {0};
    const clq_status status = clqi_gemm_read_weights(weights, &shaped.form, &shaped.conv, error);
    return create(context, weights, options, &shaped, status, layer, error);
}

clq_status clq_layer_describe(const clq_layer *layer, const clq_tensor *input, clq_tensor *output, clq_error *error)
{
    if (!layer || !output)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_layer_describe() needs a layer and an output");
    clqi_conv conv = layer->conv;
    clq_tensor described = {.dtype = conv.output_dtype};
    CLQI_TRY(clqi_conv_read_input(&layer->form, input, &conv, &described, error));
    *output = described;
    return CLQ_OK;
}

static clq_status check_output(const clq_tensor *output, const clq_tensor *wanted, clq_error *error)
{
    CLQI_TRY(clqi_tensor_check(output, "the output", error));
    if (output->dtype == wanted->dtype && output->rank == wanted->rank &&
        memcmp(output->shape, wanted->shape, wanted->rank * sizeof wanted->shape[0]) == 0)
        return CLQ_OK;
    clqi_text given = {0}, right = {0};
    clqi_text_append_list(&given, output->shape, output->rank);
    clqi_text_append_list(&right, wanted->shape, wanted->rank);
    return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output is %s %s, and the layer gives %s %s",
                     clq_dtype_name(output->dtype), given.chars, clq_dtype_name(wanted->dtype), right.chars);
}

static bool overlap(const clqi_conv *conv, const clq_tensor *input, const clq_tensor *output)
{
    if (input->buffer || output->buffer)
        return input->buffer == output->buffer;
    const uintptr_t from = (uintptr_t)input->data, to = (uintptr_t)output->data;
    return from < to + clq_tensor_bytes(output) && to < from + clqi_conv_input_bytes(conv);
}

clq_status clq_layer_run(clq_layer *layer, const clq_tensor *input, const clq_tensor *output, clq_error *error)
{
    if (!layer)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the layer is NULL");
    clqi_conv *conv = &layer->conv;
    clq_tensor wanted = {.dtype = conv->output_dtype};
    CLQI_TRY(clqi_tensor_check(input, "the input", error));
    if (input->dtype != conv->input_dtype)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the input is %s, and the layer's input_dtype is %s",
                         clq_dtype_name(input->dtype), clq_dtype_name(conv->input_dtype));
    CLQI_TRY(clqi_conv_read_input(&layer->form, input, conv, &wanted, error));
    CLQI_TRY(check_output(output, &wanted, error));
    CLQI_TRY(clqi_conv_read_output(&layer->form, output, conv, error));
    if (clqi_conv_pixels(conv) == 0)
        return CLQ_OK;
    if (overlap(conv, input, output))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output overlaps the input");
    if (conv->weight_dtype == CLQ_F32)
        return clqi_float_layer_run(&layer->floats, clqi_data_of(input), clqi_data_of(output), error);
    const clqi_data data[] = {clqi_data_of(input), {.host = layer->contents}, clqi_data_of(output)};
    return clqi_run(&layer->prepared, data, error);
}

void clq_layer_destroy(clq_layer *layer)
{
    if (!layer)
        return;
    clqi_release(&layer->prepared);
    clqi_float_layer_release(&layer->floats);
    free(layer->contents);
    free(layer);
}
