/* The values in a case. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "ops/convolution/cases.h"
#include "ops/convolution/problem.h"

static void fill_randomly(uint8_t *bytes, uint64_t count, uint64_t *state)
{
    for (uint64_t at = 0; at < count; at += sizeof(uint64_t)) {
        const uint64_t word = clqi_random(state);
        memcpy(bytes + at, &word, clqi_min(sizeof word, count - at));
    }
}

/* Runs of the greatest value and of the least, long enough to saturate any 16-bit sum. */
static void fill_extremes(uint8_t *bytes, uint64_t count, clq_dtype dtype, uint64_t run)
{
    for (uint64_t at = 0; at < count; at++)
        bytes[at] = (at / run % 3 == 2 ? 0 : UINT8_MAX) ^ (dtype == CLQ_I8 ? 0x80 : 0);
}

static clqi_conv_channel make_channel(const clqi_conv *conv, uint32_t pattern, uint64_t index, uint64_t *state)
{
    static const float awkward[] = {0.5F, 0x1p-8F, -0x1p-7F, 0x1.234568p-135F, 0x1p-149F, 0x1p120F, 0, 0x1p-10F};
    const int32_t middle = conv->weight_dtype == CLQ_U8 ? 128 : 0;
    clqi_conv_channel channel = {
        .zero_point = middle,
        .bias = (int32_t)clqi_random_below(state, 20001) - 10000,
        /* This spreads the outputs over their range, and clips a few. */
        .multiplier = (float)(64 + clqi_random_below(state, 64)) * 1e-4F / sqrtf((float)clqi_conv_depth(conv)),
    };
    if (pattern == CLQI_CONV_ASYMMETRIC)
        channel.zero_point += (int32_t)clqi_random_below(state, 256) - 128;
    if (pattern == CLQI_CONV_EXTREME) {
        channel.zero_point += index % 2 ? INT8_MAX : INT8_MIN;
        channel.bias = index % 4 < 2 ? INT32_MAX : INT32_MIN;
    }
    if (pattern == CLQI_CONV_ROUNDING)
        channel.multiplier = awkward[(index + 3) % CLQI_COUNT(awkward)];
    return channel;
}

void clqi_conv_fill(const clqi_case *problem, void *const *data)
{
    const clqi_conv *conv = (const void *)problem->parameters;
    const uint64_t outputs = (uint64_t)clqi_conv_outputs(conv), depth = (uint64_t)clqi_conv_depth(conv);
    clqi_conv_channel *channels = data[CLQI_CONV_LAYER];
    uint8_t *weights = (uint8_t *)(channels + outputs);
    uint64_t state = problem->seed;
    for (uint64_t i = 0; i < outputs; i++)
        channels[i] = make_channel(conv, problem->pattern, i, &state);
    if (problem->pattern == CLQI_CONV_EXTREME) {
        fill_extremes(data[CLQI_CONV_INPUT], clqi_conv_input_bytes(conv), conv->input_dtype, 97);
        fill_extremes(weights, outputs * depth, conv->weight_dtype, depth);
        return;
    }
    fill_randomly(data[CLQI_CONV_INPUT], clqi_conv_input_bytes(conv), &state);
    fill_randomly(weights, outputs * depth, &state);
    /* Halving a sum gives a tie that is not clipped only if the sum is small: one weight of 1, and no bias. */
    for (uint64_t i = 0; i < outputs; i++) {
        if (channels[i].multiplier != 0.5F)
            continue;
        memset(weights + i * depth, channels[i].zero_point, depth);
        weights[i * depth + depth / 2]++;
        channels[i].bias = 0;
    }
}
