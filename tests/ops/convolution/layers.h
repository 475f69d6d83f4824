/* Short ways to make tensors and run a layer once. */
#ifndef CLQ_TESTS_OPS_CONVOLUTION_LAYERS_H
#define CLQ_TESTS_OPS_CONVOLUTION_LAYERS_H

#include "base/size.h"
#include "support/check.h"

#define TENSOR(type, memory, ...)                                                \
    (&(clq_tensor){.dtype = (type),                                              \
                   .rank = sizeof((uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t), \
                   .shape = {__VA_ARGS__},                                       \
                   .data = (void *)(memory)})

/* Weights of rank 2 make a GEMM. */
static inline clq_status run_once(clq_context *context, const clq_tensor *input, const clq_tensor *weights,
                                  const clq_conv_options *geometry, const clq_layer_options *options,
                                  const clq_tensor *output)
{
    clq_layer *layer = NULL;
    clq_status status = weights->rank == 2 ? clq_gemm_create(context, weights, options, &layer, &test_error)
                                           : clq_conv_create(context, weights, geometry, options, &layer, &test_error);
    if (status == CLQ_OK)
        status = clq_layer_run(layer, input, output, &test_error);
    clq_layer_destroy(layer);
    return status;
}

/* Setups that give a test its context as `*state`. */
static inline int on_reference(void **state)
{
    *state = open_reference();
    return 0;
}

static inline int on_device(void **state)
{
    *state = open_device(NULL, NULL);
    return 0;
}

static inline int on_discrete_device(void **state)
{
    *state = open_device(NULL, "discrete");
    return 0;
}

static inline int close_context(void **state)
{
    clq_context_destroy(*state);
    return 0;
}

/* Runs the tests on the reference, on a device and on a discrete one. */
#define run_everywhere(tests)                                                       \
    (cmocka_run_group_tests_name("reference", tests, on_reference, close_context) + \
     cmocka_run_group_tests_name("device", tests, on_device, close_context) +       \
     cmocka_run_group_tests_name("discrete", tests, on_discrete_device, close_context))

#endif
