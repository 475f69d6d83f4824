/* Packed integers. Each layout is first brought to rows of bit streams, with a scale and a zero point for each group.
 */
#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "base/transpose.h"
#include "containers/compressed_tensors/encodings/internal.h"
#include "containers/compressed_tensors/packing.h"

/* The place in a word of each of AWQ's eight outputs. */
static const uint32_t awq_places[8] = {0, 4, 1, 5, 2, 6, 3, 7};

typedef struct integer_tile {
    clqi_reader *reader;
    const clqi_encoding *encoding;
    uint64_t first_row, rows, columns, groups;
    uint64_t words; /* in a row of codes */
    uint32_t bits;
    bool is_transposed;
} integer_tile;

/* The stream's words are `stride` apart. */
static inline uint32_t field_at(const uint32_t *words, uint64_t stride, uint64_t index, uint32_t bits)
{
    const uint64_t word = index * bits / 32, shift = index * bits % 32;
    uint32_t field = words[word * stride] >> shift;
    if (shift + bits > 32)
        field |= words[(word + 1) * stride] << (32 - shift);
    return field & ((1U << bits) - 1);
}

/* Reads into the staging area what a transposed tensor, with `bits` for each output, holds for the tile's rows. */
static clq_status read_band(const integer_tile *tile, clqi_stored_part part, uint32_t bits, clq_error *error)
{
    const uint64_t stored_rows = part.stored->shape[0];
    const uint64_t element = clqi_stored_dtype_bits(part.stored->dtype);
    const clqi_window band = {part.stored->bytes / stored_rows, 0, stored_rows, tile->first_row * bits / 8,
                              clqi_round_up(tile->rows * bits, element) / 8};
    return clqi_read_window(tile->reader, part, band, &tile->reader->staging, error);
}

static clq_status read_scales(const integer_tile *tile, clq_error *error)
{
    clqi_reader *reader = tile->reader;
    const clqi_stored_part scales = tile->encoding->scales;
    const uint32_t bits = clqi_stored_dtype_bits(scales.stored->dtype);
    if (!tile->is_transposed && tile->encoding->block[0] == 1)
        return clqi_read_part_rows(reader, scales, tile->encoding->shape[0], tile->first_row, tile->rows,
                                   &reader->scales, error);
    CLQI_TRY(clqi_scratch_reserve(&reader->scales, tile->rows * tile->groups * bits / 8, error));
    if (tile->is_transposed) {
        CLQI_TRY(read_band(tile, scales, bits, error));
        clqi_transpose(reader->staging.data, tile->groups, tile->rows, bits / 8, reader->scales.data);
        return CLQ_OK;
    }
    CLQI_TRY(clqi_read_part_rows(reader, scales, 1, 0, 1, &reader->staging, error));
    for (uint64_t row = 0; row < tile->rows; row++)
        memcpy((char *)reader->scales.data + row * bits / 8, reader->staging.data, bits / 8);
    return CLQ_OK;
}

/* GPTQModel takes one from every field of a word at once, so a zero point of 0 borrows from the next. */
static void undo_gptq_v1(uint32_t *words, uint64_t count, uint32_t bits)
{
    for (uint64_t i = 0; i < count; i++)
        words[i] += UINT32_MAX / ((1U << bits) - 1);
}

static clq_status read_zero_points(const integer_tile *tile, clq_error *error)
{
    clqi_reader *reader = tile->reader;
    const clqi_encoding *encoding = tile->encoding;
    const clqi_stored_part part = encoding->zero_points;
    const uint32_t bits = tile->bits, middle = 1U << (bits - 1);
    const uint64_t words = clqi_divide_up(tile->rows * bits, 32);
    if (tile->is_transposed)
        CLQI_TRY(read_band(tile, part, bits, error));
    else if (part.stored)
        CLQI_TRY(clqi_read_part_rows(reader, part, part.stored->shape[0], tile->first_row * bits / 32, words,
                                     &reader->staging, error));
    uint32_t *stored = reader->staging.data;
    if (encoding->is_gptq_v1 && bits != 3)
        undo_gptq_v1(stored, words * tile->groups, bits);
    CLQI_TRY(clqi_scratch_reserve(&reader->zero_points, tile->rows * tile->groups * sizeof(uint32_t), error));
    uint32_t *target = reader->zero_points.data;
    for (uint64_t row = 0; row < tile->rows; row++) {
        const uint64_t place = encoding->layout == CLQI_ENCODING_AWQ ? row / 8 * 8 + awq_places[row % 8] : row;
        for (uint64_t group = 0; group < tile->groups; group++) {
            uint32_t zero_point = !part.stored          ? middle
                                  : tile->is_transposed ? field_at(stored + group * words, 1, place, bits)
                                                        : field_at(stored + group, tile->groups, place, bits);
            if (encoding->is_gptq_v1 && bits == 3)
                zero_point = (zero_point + 1) % 8;
            if (encoding->is_symmetric && zero_point != middle)
                return CLQI_FAIL(error, CLQ_BAD_INPUT,
                                 "the config says sym, but read as GPTQ v%d a zero point is %" PRIu32 ", not %" PRIu32
                                 "; its checkpoint_format or sym is wrong",
                                 encoding->is_gptq_v1 ? 1 : 2, zero_point, middle);
            *target++ = zero_point;
        }
    }
    return CLQ_OK;
}

/* Transposes 8 x 8 nibbles, by swapping ever smaller squares across the diagonal. */
static inline void transpose_nibbles(uint32_t words[8])
{
    static const uint32_t masks[] = {[1] = 0x0F0F0F0F, [2] = 0x00FF00FF, [4] = 0x0000FFFF};
#pragma GCC unroll 3
    for (uint32_t size = 4; size > 0; size /= 2) {
#pragma GCC unroll 4
        for (uint32_t pair = 0; pair < 4; pair++) {
            const uint32_t upper = pair / size * 2 * size + pair % size;
            const uint32_t difference = (words[upper] >> 4 * size ^ words[upper + size]) & masks[size];
            words[upper] ^= difference << 4 * size;
            words[upper + size] ^= difference;
        }
    }
}

/* From [inputs, outputs / 8] to GPTQ's [inputs / 8, outputs], in place, eight inputs at a time. */
static void awq_to_gptq(uint32_t *stored, uint64_t inputs, uint64_t outputs, uint32_t *spare)
{
    for (uint32_t *band = stored; band < stored + inputs / 8 * outputs; band += outputs) {
        memcpy(spare, band, outputs * sizeof *band);
        for (uint64_t word = 0; word < outputs / 8; word++) {
            uint32_t square[8];
            for (size_t i = 0; i < 8; i++)
                square[i] = spare[i * (outputs / 8) + word];
            transpose_nibbles(square);
            for (size_t i = 0; i < 8; i++)
                band[word * 8 + i] = square[awq_places[i]];
        }
    }
}

static clq_status read_codes(const integer_tile *tile, clq_error *error)
{
    clqi_reader *reader = tile->reader;
    const clqi_encoding *encoding = tile->encoding;
    if (!tile->is_transposed)
        return clqi_read_part_rows(reader, encoding->codes, encoding->shape[0], tile->first_row, tile->rows,
                                   &reader->codes, error);
    CLQI_TRY(read_band(tile, encoding->codes, encoding->layout == CLQI_ENCODING_AWQ ? 4 : 32, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->codes, tile->rows * tile->words * sizeof(uint32_t), error));
    if (encoding->layout == CLQI_ENCODING_AWQ)
        awq_to_gptq(reader->staging.data, tile->columns, tile->rows, reader->codes.data);
    clqi_transpose(reader->staging.data, tile->words, tile->rows, sizeof(uint32_t), reader->codes.data);
    return CLQ_OK;
}

/* Finds each column's place among the columns sorted by group. `*places` is NULL if that is where each already is. */
static clq_status sort_columns(const integer_tile *tile, const uint32_t **places, clq_error *error)
{
    clqi_reader *reader = tile->reader;
    const uint64_t size = tile->encoding->block[1];
    *places = NULL;
    if (!tile->encoding->group_index.stored)
        return CLQ_OK;
    CLQI_TRY(clqi_read_part_rows(reader, tile->encoding->group_index, 1, 0, 1, &reader->places, error));
    CLQI_TRY(clqi_scratch_reserve(&reader->chunk, tile->groups * sizeof(uint64_t), error));
    uint32_t *entries = reader->places.data;
    uint64_t *filled = memset(reader->chunk.data, 0, tile->groups * sizeof *filled);
    if (!tile->is_transposed && entries[0] == UINT32_MAX) /* how compressed-tensors marks an unused index */
        return CLQ_OK;
    for (uint64_t column = 0; column < tile->columns; column++) {
        const uint64_t group = entries[column];
        if (group >= tile->groups || filled[group] == clqi_min(size, tile->columns - group * size))
            return CLQI_FAIL(error, CLQ_BAD_INPUT,
                             "its g_idx does not sort the inputs into %" PRIu64 " groups of %" PRIu64, tile->groups,
                             size);
        entries[column] = (uint32_t)(group * size + filled[group]++);
        if (entries[column] != column)
            *places = entries;
    }
    return CLQ_OK;
}

/* Writes a byte for each code. With a constant `bits`, field_at() becomes a shift and a mask. */
static inline void unpack_codes(const integer_tile *tile, uint32_t bits, const uint32_t *restrict places,
                                uint8_t *restrict bytes)
{
    const uint64_t columns = tile->columns;
    for (uint64_t row = 0; row < tile->rows; row++, bytes += columns) {
        const uint32_t *words = (const uint32_t *)tile->reader->codes.data + row * tile->words;
        for (uint64_t column = 0; column < columns; column++)
            bytes[places ? places[column] : column] = (uint8_t)field_at(words, 1, column, bits);
    }
}

static void unsort_columns(const clq_tensor *values, const uint32_t *places, void *spare)
{
    const uint64_t columns = values->shape[1], element = clq_dtype_size(values->dtype);
    for (uint64_t row = 0; row < values->shape[0]; row++) {
        void *target = (char *)values->data + row * columns * element;
        memcpy(spare, target, columns * element);
        for (uint64_t column = 0; column < columns && element == 2; column++)
            ((uint16_t *)target)[column] = ((const uint16_t *)spare)[places[column]];
        for (uint64_t column = 0; column < columns && element == 4; column++)
            ((uint32_t *)target)[column] = ((const uint32_t *)spare)[places[column]];
    }
}

static clq_status dequantize(const integer_tile *tile, const uint32_t *places, const clq_tensor *values,
                             clq_error *error)
{
    clqi_reader *reader = tile->reader;
    const clqi_encoding *encoding = tile->encoding;
    const bool is_ready = !places && (tile->bits == 4 || tile->bits == 8) && tile->columns * tile->bits % 32 == 0;
    const bool is_biased = is_ready && !encoding->zero_points.stored, has_nibbles = is_ready && tile->bits == 4;
    if (!is_biased)
        CLQI_TRY(read_zero_points(tile, error));
    if (!is_ready) {
        CLQI_TRY(clqi_scratch_reserve(&reader->staging, tile->rows * tile->columns, error));
        if (tile->bits == 4)
            unpack_codes(tile, 4, places, reader->staging.data);
        else
            unpack_codes(tile, tile->bits, places, reader->staging.data);
    }
    clq_quantized quantized;
    CLQI_TRY(clq_quantized_describe(
        values,
        CLQ_QUANTIZE_OPTIONS(.scheme = has_nibbles ? "int4"
                                       : is_biased ? "int8"
                                                   : "uint8",
                             .group_size = encoding->block[1], .scale_dtype = encoding->format.scale_dtype,
                             .asymmetric = has_nibbles && !is_biased, .biased_codes = is_biased),
        &quantized, error));
    quantized.codes.data = is_ready ? reader->codes.data : reader->staging.data;
    quantized.scales.data = reader->scales.data;
    quantized.zero_points.data = is_biased ? NULL : reader->zero_points.data;
    return clq_dequantize(reader->context, &quantized, values, error);
}

clq_status clqi_decode_integers(clqi_reader *reader, const clqi_encoding *encoding, uint64_t first_row,
                                const clq_tensor *values, clq_error *error)
{
    const uint64_t columns = encoding->shape[1];
    const integer_tile tile = {
        .reader = reader,
        .encoding = encoding,
        .first_row = first_row,
        .rows = values->shape[0],
        .columns = columns,
        .groups = clqi_divide_up(columns, encoding->block[1]),
        .words = clqi_divide_up(columns * encoding->bits, 32),
        .bits = encoding->bits,
        .is_transposed = encoding->layout != CLQI_ENCODING_PACKED,
    };
    const uint32_t *places = NULL;
    CLQI_TRY(sort_columns(&tile, &places, error));
    CLQI_TRY(read_scales(&tile, error));
    CLQI_TRY(read_codes(&tile, error));
    CLQI_TRY(dequantize(&tile, places, values, error));
    if (places) {
        CLQI_TRY(clqi_scratch_reserve(&reader->chunk, columns * clq_dtype_size(values->dtype), error));
        unsort_columns(values, places, reader->chunk.data);
    }
    return CLQ_OK;
}
