#include "encode/measure.h"

#include "base/size.h"
#include "ops/context.h"

enum {
    /* The sample has at least this many rows and values, and this share of the rows. */
    SAMPLE_ROWS = 8,
    SAMPLE_VALUES = 8192,
    SAMPLE_SHARE = 1024,
    /* A longer row counts as several of SAMPLE_VALUES each. */
    LONGEST_ROW = 1 << 17,
};

typedef struct sample {
    uint64_t row_length;
    uint64_t stride;
} sample;

static sample sample_of(const clq_context *context, const clqi_stored_tensor *tensor)
{
    const uint64_t columns = clqi_max(clqi_tile_view(tensor, NULL).shape[1], 1);
    const uint64_t length = columns > LONGEST_ROW ? SAMPLE_VALUES : columns, rows = tensor->count / length;
    const uint64_t wanted = clqi_max(SAMPLE_ROWS, clqi_max(SAMPLE_VALUES / length, rows / SAMPLE_SHARE));
    /* An odd stride does not keep to one place in every attention head. */
    return (sample){length, clqi_context_verify(context) == CLQ_VERIFY_ALL ? 1 : (rows / wanted) | 1};
}

bool clqi_error_is_sampled(const clq_context *context, const clqi_stored_tensor *tensor)
{
    return sample_of(context, tensor).stride > 1;
}

static void *row_of(const clq_tensor *part, uint64_t row, uint64_t rows)
{
    return part->dtype ? (char *)part->data + row * (clq_tensor_bytes(part) / rows) : NULL;
}

static clq_status decode_row(clqi_meter *meter, const clq_quantized *tile, uint64_t row, clq_error *error)
{
    clq_tensor decoded = {.dtype = CLQ_F32, .rank = 2, .shape = {1, tile->shape[1]}};
    CLQI_TRY(clqi_scratch_reserve(&meter->decoded, clq_tensor_bytes(&decoded), error));
    decoded.data = meter->decoded.data;
    const clq_scheme_info *scheme = NULL;
    const bool has_blocks = !tile->options.group_size && clq_scheme_find(tile->options.scheme, &scheme, NULL) == CLQ_OK;
    const uint64_t height =
        tile->options.grouping == CLQ_GROUPING_TENSOR ? tile->shape[0] : (has_blocks ? scheme->block_rows : 1);
    clq_quantized one;
    CLQI_TRY(clq_quantized_describe(&decoded, &tile->options, &one, error));
    one.codes.data = row_of(&tile->codes, row, tile->shape[0]);
    one.scales.data = row_of(&tile->scales, row / height, clqi_divide_up(tile->shape[0], height));
    one.zero_points.data = row_of(&tile->zero_points, row / height, clqi_divide_up(tile->shape[0], height));
    one.global_scale.data = tile->global_scale.data;
    return clq_dequantize(meter->reference, &one, &decoded, error);
}

static clq_status decode_tile(clqi_meter *meter, clq_tensor values, const clq_quantized *tile, clq_error *error)
{
    values.dtype = CLQ_F32;
    CLQI_TRY(clqi_scratch_reserve(&meter->decoded, clq_tensor_bytes(&values), error));
    values.data = meter->decoded.data;
    return clq_dequantize(meter->context, tile, &values, error);
}

clq_status clqi_measure_error(clqi_meter *meter, const clqi_stored_tensor *tensor, clqi_tile tile,
                              const clq_tensor *values, const clq_quantized *quantized, clqi_error_stats *stats,
                              clq_error *error)
{
    const sample taken = sample_of(meter->context, tensor);
    const clq_grouping grouping = quantized->options.grouping;
    const bool rows_stand_alone = (grouping == CLQ_GROUPING_DEFAULT || grouping == CLQ_GROUPING_TENSOR) &&
                                  quantized->options.layout == CLQ_LAYOUT_ROWS &&
                                  clqi_tile_view(tensor, NULL).shape[1] == taken.row_length &&
                                  values->shape[1] == taken.row_length;
    const uint64_t first_row = tile.first / taken.row_length, end = tile.first + tile.count;
    const uint64_t first_taken =
        first_row + (taken.stride + taken.stride / 2 - first_row % taken.stride) % taken.stride;
    for (uint64_t row = first_taken; row * taken.row_length < end; row += taken.stride) {
        const uint64_t start = clqi_max(row * taken.row_length, tile.first) - tile.first;
        const uint64_t count = clqi_min((row + 1) * taken.row_length, end) - tile.first - start;
        if (rows_stand_alone)
            CLQI_TRY(decode_row(meter, quantized, row - first_row, error));
        else if (row == first_taken)
            CLQI_TRY(decode_tile(meter, *values, quantized, error));
        clqi_error_stats measured = {0};
        clqi_error_stats_add(&measured, (const char *)values->data + start * clq_dtype_size(values->dtype),
                             values->dtype, (const float *)meter->decoded.data + (rows_stand_alone ? 0 : start),
                             CLQ_F32, count);
        clqi_error_stats_merge(stats, &measured, (double)taken.stride);
    }
    return CLQ_OK;
}
