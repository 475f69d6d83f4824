#include "jobs/cast/tiles.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/tensor.h"

enum {
    DEFAULT_TILE_BYTES = 8 << 20,
    NZ_STRIP_BYTES = 32,
    NZ_ROWS = 16,
    SWIZZLED_ROWS = 128,
};

const char *clqi_part_name(clqi_part part)
{
    return (const char *[]){"codes", "scales", "zero_points", "global_scale"}[part];
}

const clq_tensor *clqi_part_of(const clq_quantized *quantized, clqi_part part)
{
    const clq_tensor *parts[] = {&quantized->codes, &quantized->scales, &quantized->zero_points,
                                 &quantized->global_scale};
    return parts[part]->dtype == CLQ_DTYPE_DEFAULT ? NULL : parts[part];
}

static uint64_t part_bytes(const clq_quantized *quantized, clqi_part part)
{
    return clqi_part_of(quantized, part) ? clq_tensor_bytes(clqi_part_of(quantized, part)) : 0;
}

static uint64_t product(const uint64_t *shape, uint32_t from, uint32_t to)
{
    uint64_t count = 1;
    for (uint32_t axis = from; axis < to; axis++)
        count *= shape[axis];
    return count;
}

clqi_description clqi_description_of(const clq_quantized *quantized)
{
    clq_tensor original = {.dtype = CLQ_F32, .rank = quantized->rank};
    memcpy(original.shape, quantized->shape, sizeof original.shape);
    clqi_description description = {0};
    /* It has been described once, so this cannot fail. */
    clqi_describe(&original, &quantized->options, &description, NULL);
    return description;
}

/* Sets `view` to the axes to cut along, and steps[axis] to the multiple that a cut must fall on; 0 allows none. */
static void find_steps(const clq_quantized *whole, bool has_scales, clq_tensor *view, uint64_t *steps)
{
    const clq_grouping grouping = whole->options.grouping;
    const clq_layout layout = whole->options.layout;
    const clqi_geometry geometry = clqi_description_of(whole).groups;
    if (grouping == CLQ_GROUPING_AXIS) {
        steps[whole->options.axis] = 1;
    } else if (grouping == CLQ_GROUPING_BLOCK_AXIS && (uint32_t)whole->options.axis + 1 < whole->rank) {
        for (uint32_t axis = 0; axis < view->rank && layout == CLQ_LAYOUT_ROWS; axis++)
            steps[axis] = axis == (uint32_t)whole->options.axis ? geometry.group[1] : 1;
    } else {
        *view = (clq_tensor){.dtype = view->dtype, .rank = 2, .shape = {geometry.extent[1], geometry.extent[2]}};
        if (grouping == CLQ_GROUPING_TENSOR) {
            steps[0] = steps[1] = has_scales;
        } else {
            steps[0] = layout == CLQ_LAYOUT_NZ         ? NZ_ROWS
                       : layout == CLQ_LAYOUT_SWIZZLED ? SWIZZLED_ROWS
                                                       : geometry.group[1];
            steps[1] = layout == CLQ_LAYOUT_ROWS ? geometry.group[2] : 0;
        }
    }
    /* Two 4-bit codes share a byte. */
    if (steps[view->rank - 1] % 2)
        steps[view->rank - 1] *= 2;
}

static clq_status plan(clqi_tiles *tiles, clq_dtype dtype, bool has_scales, uint64_t tile_values, clq_error *error)
{
    clq_tensor view = {.dtype = dtype, .rank = tiles->whole.rank};
    memcpy(view.shape, tiles->whole.shape, sizeof view.shape);
    tiles->full = tiles->last = tiles->whole;
    tiles->count = tiles->per_slab = 1;
    if (clqi_tensor_count(&view) <= tile_values)
        return CLQ_OK;
    uint64_t steps[CLQ_MAX_RANK] = {0};
    find_steps(&tiles->whole, has_scales, &view, steps);
    clq_quantize_options options = tiles->whole.options;
    if (view.rank != tiles->whole.rank && options.grouping == CLQ_GROUPING_BLOCK_AXIS)
        options.axis = 1;
    uint32_t cut = 0;
    for (; cut + 1 < view.rank && product(view.shape, cut + 1, view.rank) > tile_values; cut++) {
        if (steps[cut] != 1 && view.shape[cut] != 1)
            break;
        tiles->count *= view.shape[cut];
        view.shape[cut] = 1;
    }
    const uint64_t extent = view.shape[cut];
    const uint64_t wanted = tile_values / product(view.shape, cut + 1, view.rank);
    view.shape[cut] = steps[cut] ? clqi_min(clqi_max(wanted / steps[cut], 1) * steps[cut], extent) : extent;
    tiles->per_slab = clqi_divide_up(extent, view.shape[cut]);
    tiles->count *= tiles->per_slab;
    CLQI_TRY(clq_quantized_describe(&view, &options, &tiles->full, error));
    view.shape[cut] = extent - (tiles->per_slab - 1) * view.shape[cut];
    return clq_quantized_describe(&view, &options, &tiles->last, error);
}

clq_status clqi_tiles_open(clqi_tiles *tiles, const clq_quantized *whole, clq_dtype dtype, bool has_scales,
                           uint64_t tile_bytes, clq_error *error)
{
    *tiles = (clqi_tiles){.whole = *whole, .values.dtype = dtype};
    const uint64_t tile_values = (tile_bytes ? tile_bytes : DEFAULT_TILE_BYTES) / clq_dtype_size(dtype);
    CLQI_TRY(plan(tiles, dtype, has_scales, clqi_max(tile_values, 1), error));
    tiles->values.data = clqi_allocate(product(tiles->full.shape, 0, tiles->full.rank) * clq_dtype_size(dtype));
    bool has_memory = tiles->values.data;
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        if (clqi_part_of(whole, part)) {
            tiles->memory[part] = clqi_allocate(part_bytes(&tiles->full, part));
            has_memory &= tiles->memory[part] != NULL;
        }
    }
    clqi_tiles_select(tiles, 0);
    return has_memory ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}

void clqi_tiles_close(clqi_tiles *tiles)
{
    free(tiles->values.data);
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        free(tiles->memory[part]);
    *tiles = (clqi_tiles){0};
}

/* How much comes before tile `index`, of something that a full tile has `full` of and a slab's last has `last`. */
static uint64_t before(const clqi_tiles *tiles, uint64_t index, uint64_t full, uint64_t last)
{
    const uint64_t slabs = index / tiles->per_slab;
    return (index - slabs) * full + slabs * last;
}

void clqi_tiles_select(clqi_tiles *tiles, uint64_t index)
{
    const clq_quantized *full = &tiles->full;
    const clq_quantized *last = &tiles->last;
    tiles->tile = (index + 1) % tiles->per_slab ? *full : *last;
    tiles->tile.codes.data = tiles->memory[CLQI_PART_CODES];
    tiles->tile.scales.data = tiles->memory[CLQI_PART_SCALES];
    tiles->tile.zero_points.data = tiles->memory[CLQI_PART_ZERO_POINTS];
    tiles->tile.global_scale.data = tiles->memory[CLQI_PART_GLOBAL_SCALE];
    tiles->values.rank = tiles->tile.rank;
    memcpy(tiles->values.shape, tiles->tile.shape, sizeof tiles->values.shape);
    tiles->first_value = before(tiles, index, product(full->shape, 0, full->rank), product(last->shape, 0, last->rank));
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++) {
        const bool is_shared = part == CLQI_PART_GLOBAL_SCALE ||
                               (part != CLQI_PART_CODES && full->options.grouping == CLQ_GROUPING_TENSOR);
        tiles->offsets[part] = is_shared ? 0 : before(tiles, index, part_bytes(full, part), part_bytes(last, part));
    }
}

/* Reads to `target`, or writes if that is NULL. nz keeps its codes as strips of 32 columns, each through every row. */
static clq_status transfer(const clqi_tiles *tiles, clqi_part part, clqi_place place, char *target, clq_error *error)
{
    const bool has_strips = part == CLQI_PART_CODES && tiles->count > 1 && tiles->whole.options.layout == CLQ_LAYOUT_NZ;
    const uint64_t strips = has_strips ? clqi_round_up(tiles->tile.shape[1], 2 * NZ_STRIP_BYTES) / NZ_STRIP_BYTES : 1;
    const uint64_t bytes = part_bytes(&tiles->tile, part) / strips;
    for (uint64_t strip = 0; strip < strips; strip++) {
        const uint64_t offset =
            place.offset + (strip * part_bytes(&tiles->whole, part) + tiles->offsets[part]) / strips;
        CLQI_TRY(target
                     ? clqi_file_read(place.file, offset, target + strip * bytes, bytes, error)
                     : clqi_file_write(place.file, offset, (char *)tiles->memory[part] + strip * bytes, bytes, error));
        if (!target && !has_strips && part == CLQI_PART_CODES && tiles->count > 1)
            clqi_file_start_sync(place.file, offset, bytes);
    }
    return CLQ_OK;
}

clq_status clqi_tiles_read(const clqi_tiles *tiles, clqi_part part, clqi_place place, void *target, clq_error *error)
{
    return place.file && target ? transfer(tiles, part, place, target, error) : CLQ_OK;
}

clq_status clqi_tiles_write(const clqi_tiles *tiles, clqi_part part, clqi_place place, clq_error *error)
{
    return place.file && tiles->memory[part] ? transfer(tiles, part, place, NULL, error) : CLQ_OK;
}
