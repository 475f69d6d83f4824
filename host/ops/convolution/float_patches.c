#include "ops/convolution/float_patches.h"

#include "base/random.h"
#include "base/size.h"
#include "ops/convolution/cases.h"
#include "ops/convolution/problem.h"

enum {
    PATCHES = 1,
    WORK_GROUP = 64,
    ONE_BITS = 0x3F800000,
};

static void plan_items(const void *parameters, const clqi_traits *device, const uint32_t *tunables,
                       clqi_launch_plan *plan)
{
    (void)tunables;
    const clqi_float_patches *block = parameters;
    plan->launches[0] = (clqi_launch){"gather",
                                      {(uint64_t)(block->rows * block->conv.groups * block->conv.group_inputs)},
                                      {clqi_min(WORK_GROUP, device->max_work_group)}};
}

static const clqi_variant variants[] = {
    {.name = "float_patches.channel_per_item", .source = "conv/float_patches.cl", .plan = plan_items},
};

uint64_t clqi_float_patches_bytes(const clqi_float_patches *block)
{
    return (uint64_t)(block->conv.groups * block->rows * (clqi_conv_depth(&block->conv) + 1)) * sizeof(float);
}

static void describe_operands(const void *parameters, clqi_operand *operands)
{
    const clqi_float_patches *block = parameters;
    operands[CLQI_CONV_INPUT] = (clqi_operand){"input", CLQI_READ, clqi_conv_input_bytes(&block->conv), sizeof(float)};
    operands[PATCHES] = (clqi_operand){"patches", CLQI_WRITE, clqi_float_patches_bytes(block), sizeof(float)};
}

static void fill_arguments(const void *parameters, void *filled)
{
    const clqi_float_patches *block = parameters;
    patch_arguments *arguments = filled;
    clqi_conv_arguments(&block->conv, &arguments->conv);
    arguments->first_pixel = block->first_pixel;
    arguments->rows = block->rows;
}

/* The input element that goes to `index`: -1 for padding, and -2 for the one. */
static int64_t source_of(const clqi_float_patches *block, int64_t index)
{
    const clqi_conv *conv = &block->conv;
    const int64_t width = clqi_conv_depth(conv) + 1, taps = conv->y.kernel * conv->x.kernel;
    const int64_t k = index % width, pixel = block->first_pixel + index / width % block->rows;
    const clqi_conv_position at = {pixel / conv->x.output / conv->y.output,
                                   index / width / block->rows * conv->group_outputs,
                                   pixel / conv->x.output % conv->y.output, pixel % conv->x.output};
    if (k == width - 1)
        return -2;
    return clqi_conv_input_index(conv, &at, k / taps, k % taps / conv->x.kernel, k % conv->x.kernel);
}

static uint32_t bits_of(const uint32_t *input, int64_t source)
{
    return source >= 0 ? input[source] : source == -1 ? 0 : ONE_BITS;
}

static bool reference(const void *parameters, void *const *data)
{
    const int64_t count = (int64_t)(clqi_float_patches_bytes(parameters) / sizeof(float));
    for (int64_t i = 0; i < count; i++)
        ((uint32_t *)data[PATCHES])[i] = bits_of(data[CLQI_CONV_INPUT], source_of(parameters, i));
    return true;
}

static bool sample_agrees(const void *parameters, clqi_sampler *sampler, clqi_mismatch *mismatch)
{
    clqi_operand operands[2];
    describe_operands(parameters, operands);
    const uint64_t size = sizeof(float);
    for (uint32_t turn = 0; turn < CLQI_CONV_SAMPLE_TURNS; turn++) {
        const uint64_t index = clqi_sampler_pick(sampler, turn, operands[PATCHES].bytes / size);
        const int64_t source = source_of(parameters, (int64_t)index);
        const void *input =
            source < 0 ? "" : clqi_sampler_fetch(sampler, CLQI_CONV_INPUT, (uint64_t)source * size, size);
        const uint32_t *patches = clqi_sampler_fetch(sampler, PATCHES, index * size, size);
        if (!input || !patches)
            continue;
        const uint32_t expected = bits_of(input, source);
        if (!clqi_bytes_agree(&operands[PATCHES], index * size, patches + index, &expected, size, mismatch))
            return false;
    }
    return true;
}

/* The geometries of the integer convolution, less their first pixel. */
static bool hard_case(const void *like, uint32_t index, clqi_case *result)
{
    if (!clqi_conv_hard_case(like, index, result))
        return false;
    clqi_float_patches *block = (void *)result->parameters;
    block->conv.input_dtype = CLQ_F32;
    block->first_pixel = 1;
    block->rows = clqi_conv_pixels(&block->conv) - 1;
    return true;
}

static bool program_case(uint32_t index, clqi_case *result)
{
    return index == 0 && hard_case(NULL, 0, result);
}

static void fill(const clqi_case *problem, void *const *data)
{
    const clqi_float_patches *block = (const void *)problem->parameters;
    uint64_t state = problem->seed;
    for (uint64_t i = 0; i < clqi_conv_input_bytes(&block->conv) / sizeof(float); i++)
        ((uint32_t *)data[CLQI_CONV_INPUT])[i] = (uint32_t)clqi_random(&state);
}

static clqi_cost cost(const void *parameters)
{
    return (clqi_cost){.bytes = 2 * clqi_float_patches_bytes(parameters)};
}

const clqi_operation clqi_float_patches_operation = {
    .name = "float_patches",
    .variants = variants,
    .variant_count = CLQI_COUNT(variants),
    .operand_count = 2,
    .operands = describe_operands,
    .argument_bytes = sizeof(patch_arguments),
    .arguments = fill_arguments,
    .reference = reference,
    .sample_agrees = sample_agrees,
    .program_case = program_case,
    .hard_case = hard_case,
    .fill = fill,
    .cost = cost,
};
