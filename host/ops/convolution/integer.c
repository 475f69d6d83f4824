#include "ops/convolution/integer.h"

#include "ops/convolution/cases.h"
#include "ops/convolution/problem.h"
#include "ops/convolution/variants.h"

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_conv *conv = parameters;
    const uint32_t size = (uint32_t)clq_dtype_size(conv->output_dtype);
    operands[CLQI_CONV_INPUT] = (clqi_operand){"input", CLQI_READ, clqi_conv_input_bytes(conv), 1};
    operands[CLQI_CONV_LAYER] = (clqi_operand){"weights", CLQI_READ, clqi_conv_layer_bytes(conv), 1};
    operands[CLQI_CONV_OUTPUT] = (clqi_operand){"output", CLQI_WRITE, clqi_conv_output_count(conv) * size, size};
}

static void fill_arguments(const void *parameters, void *arguments)
{
    clqi_conv_arguments(parameters, arguments);
}

static bool reference(const void *parameters, void *const *data)
{
    const clqi_conv *conv = parameters;
    const uint64_t count = clqi_conv_output_count(conv), size = clq_dtype_size(conv->output_dtype);
    for (uint64_t i = 0; i < count; i++)
        clqi_conv_integer(conv, data[CLQI_CONV_INPUT], data[CLQI_CONV_LAYER], (int64_t)i,
                          (char *)data[CLQI_CONV_OUTPUT] + i * size);
    return true;
}

static const void *fetch_channel(const clqi_conv *conv, clqi_sampler *sampler, uint64_t channel)
{
    const uint64_t size = sizeof(clqi_conv_channel), depth = (uint64_t)clqi_conv_depth(conv);
    clqi_sampler_fetch(sampler, CLQI_CONV_LAYER, channel * size, size);
    return clqi_sampler_fetch(sampler, CLQI_CONV_LAYER, (uint64_t)clqi_conv_outputs(conv) * size + channel * depth,
                              depth);
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    const clqi_conv *conv = parameters;
    clqi_operand operands[3];
    describe_operands(conv, operands);
    const uint64_t size = operands[CLQI_CONV_OUTPUT].element_bytes;
    /* The reference takes as long for one output as a kernel for a thousand. */
    const uint32_t turns = CLQI_CONV_SAMPLE_TURNS / (clqi_conv_output_count(conv) < 1 << 18 ? 2 : 1);
    for (uint32_t turn = 0; turn < turns; turn++) {
        const uint64_t index = clqi_sampler_pick(sampler, turn, clqi_conv_output_count(conv));
        const clqi_conv_position at = clqi_conv_locate(conv, (int64_t)index);
        const void *input = clqi_conv_fetch_patch(conv, &at, sampler);
        const void *layer = fetch_channel(conv, sampler, (uint64_t)at.channel);
        const char *output = clqi_sampler_fetch(sampler, CLQI_CONV_OUTPUT, index * size, size);
        if (!input || !layer || !output)
            continue;
        uint32_t expected;
        clqi_conv_integer(conv, input, layer, (int64_t)index, &expected);
        if (!clqi_bytes_agree(&operands[CLQI_CONV_OUTPUT], index * size, output + index * size, &expected, size,
                              mismatch))
            return false;
    }
    return true;
}

static clqi_cost cost(const void *parameters)
{
    const clqi_conv *conv = parameters;
    const uint64_t outputs = clqi_conv_output_count(conv);
    return (clqi_cost){
        clqi_conv_input_bytes(conv) + clqi_conv_layer_bytes(conv) + outputs * clq_dtype_size(conv->output_dtype),
        2 * outputs * (uint64_t)clqi_conv_depth(conv),
    };
}

#define SHARED_FIELDS                                                                                            \
    .operand_count = 3, .operands = describe_operands, .argument_bytes = sizeof(conv_arguments),                 \
    .arguments = fill_arguments, .reference = reference, .sample_agrees = sample_agrees, .fill = clqi_conv_fill, \
    .cost = cost

const clqi_operation clqi_gemm_operation = {
    .name = "gemm",
    .variants = clqi_gemm_variants,
    .variant_count = CLQI_GEMM_VARIANT_COUNT,
    .program_case = clqi_gemm_program_case,
    .hard_case = clqi_gemm_hard_case,
    .bench_case = clqi_gemm_bench_case,
    .requested_case = clqi_gemm_requested_case,
    SHARED_FIELDS,
};

const clqi_operation clqi_conv_operation = {
    .name = "conv",
    .variants = clqi_conv_variants,
    .variant_count = CLQI_CONV_VARIANT_COUNT,
    .program_case = clqi_conv_program_case,
    .hard_case = clqi_conv_hard_case,
    .bench_case = clqi_conv_bench_case,
    .requested_case = clqi_conv_requested_case,
    SHARED_FIELDS,
};
