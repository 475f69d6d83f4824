#include "ops/convolution/packing.h"

#include <string.h>

#include "base/size.h"
#include "kernels_cl/conv/arguments.h"

typedef struct packed_layer {
    int32_t *has_zero_points;
    uint32_t *offsets;
    int32_t *zero_points;
    float *multipliers;
    void *weights;
} packed_layer;

static uint64_t terms_bytes(uint64_t columns)
{
    return CONV_HEADER_BYTES + 3 * sizeof(int32_t) * columns;
}

static packed_layer open_layer(void *packed, uint64_t columns)
{
    int32_t *terms = (int32_t *)packed + CONV_HEADER_BYTES / sizeof(int32_t);
    return (packed_layer){packed, (uint32_t *)terms, terms + columns, (float *)(terms + 2 * columns),
                          terms + 3 * columns};
}

/* One output channel, with signed weights. */
typedef struct column {
    const uint8_t *weights;
    uint8_t flip;
    clqi_conv_channel terms;
} column;

static column column_at(const clqi_conv *conv, const void *layer, int64_t channel)
{
    const clqi_conv_channel *channels = layer;
    column result = {(const uint8_t *)(channels + clqi_conv_outputs(conv)) + channel * clqi_conv_depth(conv),
                     conv->weight_dtype == CLQ_U8 ? 0x80 : 0, channels[channel]};
    result.terms.zero_point -= result.flip;
    return result;
}

static int8_t weight_at(const column *source, int64_t index)
{
    return (int8_t)(source->weights[index] ^ source->flip);
}

static void pack_terms(const clqi_conv *conv, const column *source, bool signed_input, const packed_layer *packed,
                       uint64_t index)
{
    const int32_t input_zero_point =
        conv->input_zero_point + (conv->input_dtype == CLQ_I8 ? 128 : 0) - (signed_input ? 128 : 0);
    const int64_t depth = clqi_conv_depth(conv);
    uint32_t sum = 0;
    for (int64_t k = 0; k < depth; k++)
        sum += (uint32_t)(weight_at(source, k) - source->terms.zero_point);
    packed->offsets[index] = (uint32_t)source->terms.bias - (uint32_t)input_zero_point * sum;
    packed->zero_points[index] = source->terms.zero_point;
    packed->multipliers[index] = source->terms.multiplier;
    *packed->has_zero_points |= source->terms.zero_point != 0;
}

static uint64_t padded_columns(const clqi_conv *conv, clqi_panel_shape shape)
{
    return clqi_round_up((uint64_t)conv->group_outputs, shape.column_multiple);
}

/* How many taps share their words. */
static int64_t segment_taps(const clqi_conv *conv, clqi_panel_shape shape)
{
    return !shape.pads_segments ? conv->y.kernel * conv->x.kernel : conv->x.dilation == 1 ? conv->x.kernel : 1;
}

uint64_t clqi_panels_depth(const clqi_conv *conv, clqi_panel_shape shape)
{
    const uint64_t segments = (uint64_t)(conv->y.kernel * conv->x.kernel / segment_taps(conv, shape));
    return segments * clqi_round_up((uint64_t)clqi_conv_depth(conv) / segments, shape.word_values);
}

uint64_t clqi_panels_bytes(const clqi_conv *conv, clqi_panel_shape shape)
{
    const uint64_t columns = (uint64_t)conv->groups * padded_columns(conv, shape);
    return clqi_add(terms_bytes(columns), clqi_multiply(columns, clqi_panels_depth(conv, shape)));
}

static void pack_column(const clqi_conv *conv, clqi_panel_shape shape, const column *source, int8_t *word)
{
    const int64_t taps = conv->y.kernel * conv->x.kernel, channels = conv->group_inputs;
    uint32_t filled = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const bool ends_word = (tap + 1) % segment_taps(conv, shape) == 0;
        for (int64_t c = 0; c < channels; c++) {
            word[filled] = weight_at(source, c * taps + tap);
            if (++filled == shape.word_values || (ends_word && c == channels - 1)) {
                word += shape.columns * shape.word_values;
                filled = 0;
            }
        }
    }
}

void clqi_panels_pack(const clqi_conv *conv, clqi_panel_shape shape, const void *layer, void *packed)
{
    memset(packed, 0, clqi_panels_bytes(conv, shape));
    const packed_layer target = open_layer(packed, (uint64_t)conv->groups * padded_columns(conv, shape));
    for (int64_t channel = 0; channel < clqi_conv_outputs(conv); channel++) {
        const column source = column_at(conv, layer, channel);
        const uint64_t index = (uint64_t)(channel / conv->group_outputs) * padded_columns(conv, shape) +
                               (uint64_t)(channel % conv->group_outputs);
        const uint64_t within = index % shape.columns;
        pack_terms(conv, &source, shape.signed_input, &target, index);
        pack_column(conv, shape, &source,
                    (int8_t *)target.weights + (index - within) * clqi_panels_depth(conv, shape) +
                        within * shape.word_values);
    }
}

static uint64_t depthwise_columns(const clqi_conv *conv)
{
    return clqi_round_up((uint64_t)conv->groups, CONV_TERM_MULTIPLE);
}

/* Of each channel in a block: its offset, its multiplier and its pairs of taps. */
static uint64_t block_words(const clqi_conv *conv)
{
    return 2 + clqi_divide_up((uint64_t)clqi_conv_depth(conv), 2);
}

/* The taps are also packed as bytes, after the blocks: four to a word, or a column to a word in a 3 x 3 kernel. */
static uint64_t byte_words(const clqi_conv *conv)
{
    return clqi_divide_up((uint64_t)clqi_conv_depth(conv), 4);
}

static uint64_t byte_position(const clqi_conv *conv, uint64_t tap)
{
    return conv->y.kernel == 3 && conv->x.kernel == 3 ? tap % 3 * 4 + tap / 3 : tap;
}

uint64_t clqi_depthwise_bytes(const clqi_conv *conv, uint32_t vector_bytes)
{
    const uint64_t columns = depthwise_columns(conv);
    const uint64_t blocked = vector_bytes ? (block_words(conv) + byte_words(conv)) * sizeof(int32_t) : 0;
    return terms_bytes(columns) + columns * ((uint64_t)clqi_conv_depth(conv) * sizeof(int16_t) + blocked);
}

/* Unpacking bytes on x86 works within each 16, which sends their four runs of 4 channels to four vectors. */
static void pack_blocks(const clqi_conv *conv, uint32_t vector_bytes, const packed_layer *plain)
{
    const uint64_t columns = depthwise_columns(conv), taps = (uint64_t)clqi_conv_depth(conv);
    int16_t *weights = plain->weights;
    uint32_t *blocks = (uint32_t *)(weights + taps * columns);
    for (uint64_t channel = 0; channel < (uint64_t)conv->groups; channel++) {
        const uint64_t within = channel % vector_bytes;
        const uint64_t lane = within % 16 / 4 * (vector_bytes / 4) + within / 16 * 4 + within % 4;
        uint32_t *words = blocks + (channel - within) * block_words(conv) + lane;
        words[0] = plain->offsets[channel];
        memcpy(&words[vector_bytes], &plain->multipliers[channel], sizeof(float));
        for (uint64_t tap = 0; tap < taps; tap++)
            words[(2 + tap / 2) * vector_bytes] |= (uint32_t)(uint16_t)weights[tap * columns + channel] << tap % 2 * 16;
        words = blocks + columns * block_words(conv) + (channel - within) * byte_words(conv);
        for (uint64_t tap = 0; tap < taps; tap++) {
            const uint64_t at = byte_position(conv, tap);
            words[at / 4 * vector_bytes + lane] |= (uint32_t)(uint8_t)weights[tap * columns + channel] << at % 4 * 8;
        }
    }
}

void clqi_depthwise_pack(const clqi_conv *conv, uint32_t vector_bytes, const void *layer, void *packed)
{
    memset(packed, 0, clqi_depthwise_bytes(conv, vector_bytes));
    const int64_t columns = (int64_t)depthwise_columns(conv);
    const packed_layer target = open_layer(packed, (uint64_t)columns);
    int16_t *weights = target.weights;
    for (int64_t channel = 0; channel < conv->groups; channel++) {
        const column source = column_at(conv, layer, channel);
        pack_terms(conv, &source, false, &target, (uint64_t)channel);
        for (int64_t tap = 0; tap < clqi_conv_depth(conv); tap++)
            weights[tap * columns + channel] = (int16_t)(weight_at(&source, tap) - source.terms.zero_point);
    }
    if (vector_bytes)
        pack_blocks(conv, vector_bytes, &target);
}
