#include "jobs/cast/blocks.h"

#include <inttypes.h>
#include <math.h>

#include "base/size.h"
#include "base/tensor.h"
#include "reference/floats.h"
#include "reference/layouts.h"

enum {
    SHOWN_VALUES = 32,
};

/* The bits that a code takes up. */
static uint32_t code_bits(const clqi_checked_tile *tile)
{
    return clqi_code_bits(tile->description.problem.element);
}

static uint64_t arrange(const clqi_arrangement *layout, uint64_t index)
{
    return layout->rows ? clqi_arranged_index(layout, index / layout->columns, index % layout->columns) : index;
}

/* Counts in bits. */
static uint64_t code_position(const clqi_checked_tile *tile, uint64_t index)
{
    return clqi_code_position(&tile->description.problem, arrange(&tile->description.code_arrangement, index));
}

static uint32_t code_at(const clqi_checked_tile *tile, const uint8_t *codes, uint64_t index)
{
    return clqi_field_load(codes, code_position(tile, index), code_bits(tile));
}

static clq_dtype dtype_of(const clqi_checked_tile *tile, int array)
{
    return array == CLQI_PART_MULTIPLIERS ? CLQ_F32 : clqi_part_of(tile->quantized, array)->dtype;
}

/* The block's element in an array other than the codes. */
static char *element_of(const clqi_checked_tile *tile, void *const *arrays, int array, uint64_t block)
{
    const uint64_t slot = array == CLQI_PART_GLOBAL_SCALE ? 0 : arrange(&tile->description.scale_arrangement, block);
    return (char *)arrays[array] + slot * clq_dtype_size(dtype_of(tile, array));
}

static bool element_is_right(const clqi_checked_tile *tile, int array, uint64_t block)
{
    const void *expected = element_of(tile, tile->expected, array, block);
    const void *found = element_of(tile, tile->found, array, block);
    if (array == CLQI_PART_MULTIPLIERS && isnan(clqi_load_float(expected, CLQ_F32, 0)))
        return isnan(clqi_load_float(found, CLQ_F32, 0));
    return memcmp(expected, found, clq_dtype_size(dtype_of(tile, array))) == 0;
}

static bool code_is_right(const clqi_checked_tile *tile, uint64_t index)
{
    return code_at(tile, tile->expected[CLQI_PART_CODES], index) == code_at(tile, tile->found[CLQI_PART_CODES], index);
}

/* The group's count if there is none. */
static uint64_t first_wrong_member(const clqi_checked_tile *tile, const clqi_group *group)
{
    uint64_t member = 0;
    while (member < group->count && code_is_right(tile, clqi_member_index(group, member)))
        member++;
    return member;
}

bool clqi_block_is_right(const clqi_checked_tile *tile, uint64_t block)
{
    for (int array = CLQI_PART_SCALES; array < CLQI_PART_INPUT; array++)
        if (tile->found[array] && !element_is_right(tile, array, block))
            return false;
    const clqi_group group = clqi_group_at(&tile->description.groups, block);
    return first_wrong_member(tile, &group) == group.count;
}

void clqi_block_mend(const clqi_checked_tile *tile, uint64_t block)
{
    for (int array = CLQI_PART_SCALES; array < CLQI_PART_INPUT; array++)
        if (tile->found[array] && array != CLQI_PART_GLOBAL_SCALE)
            memcpy(element_of(tile, tile->found, array, block), element_of(tile, tile->expected, array, block),
                   clq_dtype_size(dtype_of(tile, array)));
    const clqi_group group = clqi_group_at(&tile->description.groups, block);
    for (uint64_t member = 0; member < group.count; member++) {
        const uint64_t index = clqi_member_index(&group, member);
        uint8_t *found = tile->found[CLQI_PART_CODES];
        clqi_field_flip(found, code_position(tile, index),
                        code_at(tile, found, index) ^ code_at(tile, tile->expected[CLQI_PART_CODES], index));
    }
}

static void write_element(clqi_writer *writer, const void *element, clq_dtype dtype)
{
    const int bytes = (int)clq_dtype_size(dtype);
    uint32_t bits = 0;
    memcpy(&bits, element, (size_t)bytes);
    if (dtype == CLQ_I32)
        clqi_write_format(writer, "%" PRId32, (int32_t)bits);
    else if (dtype == CLQ_U8)
        clqi_write_format(writer, "0x%02" PRIx32, bits);
    else
        clqi_write_format(writer, "0x%0*" PRIx32 " (%.9g)", 2 * bytes, bits, clqi_load_float(element, dtype, 0));
}

static clqi_text position_of(const clqi_checked_tile *tile, uint64_t index)
{
    const clqi_stored_tensor *tensor = tile->tensor;
    clqi_text position = {0};
    clqi_text_append_position(&position, tensor->shape, tensor->rank, tile->first_value + index);
    return position;
}

static bool has_swapped_nibbles(const clqi_checked_tile *tile)
{
    const uint8_t *expected = tile->expected[CLQI_PART_CODES];
    const uint8_t *found = tile->found[CLQI_PART_CODES];
    for (uint64_t i = 0; i < tile->bytes[CLQI_PART_CODES]; i++)
        if (found[i] != (uint8_t)(expected[i] << 4 | expected[i] >> 4))
            return false;
    return code_bits(tile) == 4;
}

static void describe_codes(const clqi_checked_tile *tile, const clqi_group *group, clqi_writer *writer)
{
    const clq_tensor *values = tile->values;
    const uint64_t wrong = first_wrong_member(tile, group);
    const uint64_t first = wrong < group->count ? wrong / SHOWN_VALUES * SHOWN_VALUES : 0;
    clqi_write_format(writer, "  %-16s %-30s %-8s %s\n", "position", "input", "expected", "found");
    for (uint64_t member = first; member < clqi_min(first + SHOWN_VALUES, group->count); member++) {
        const uint64_t index = clqi_member_index(group, member);
        const int digits = (int)(code_bits(tile) + 3) / 4;
        clqi_write_format(writer, "  %-16s ", position_of(tile, index).chars);
        const size_t start = writer->length;
        write_element(writer, (const char *)values->data + index * clq_dtype_size(values->dtype), values->dtype);
        clqi_write_format(writer, "%*s 0x%0*" PRIx32 "%*s 0x%0*" PRIx32 "%s\n", 30 - (int)(writer->length - start), "",
                          digits, code_at(tile, tile->expected[CLQI_PART_CODES], index), 6 - digits, "", digits,
                          code_at(tile, tile->found[CLQI_PART_CODES], index), code_is_right(tile, index) ? "" : "  <-");
    }
    if (wrong < group->count && has_swapped_nibbles(tile))
        clqi_write_text(writer, "The halves of each byte are swapped: the even column belongs in the low half.\n");
}

void clqi_block_describe(const clqi_checked_tile *tile, uint64_t block, uint64_t number, clqi_writer *writer)
{
    const clqi_group group = clqi_group_at(&tile->description.groups, block);
    clqi_write_format(writer, "The first wrong block is block %" PRIu64 ", at %s.\n", number,
                      position_of(tile, group.first).chars);
    for (int array = CLQI_PART_SCALES; array < CLQI_PART_INPUT; array++) {
        if (!tile->found[array])
            continue;
        clqi_write_format(writer, "  %s.bin: expected ", clqi_part_name(array));
        write_element(writer, element_of(tile, tile->expected, array, block), dtype_of(tile, array));
        clqi_write_text(writer, ", found ");
        write_element(writer, element_of(tile, tile->found, array, block), dtype_of(tile, array));
        clqi_write_text(writer, element_is_right(tile, array, block) ? "\n" : "  <-\n");
    }
    describe_codes(tile, &group, writer);
}
