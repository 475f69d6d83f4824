#include "jobs/budget/damage.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/size.h"
#include "base/tensor.h"
#include "encode/error_stats.h"
#include "jobs/sources.h"

enum {
    SAMPLE_ROWS = 64,
    SAMPLE_VALUES = 1 << 17,
    RUN_VALUES = 1024,
    LANES = 8,
};

static double weight_at(const float *weights, uint64_t index)
{
    return weights ? weights[index] : 1;
}

/* The order of the sum is fixed, so every machine makes the same choice. A NULL `other` stands for zeros. */
static double weighted_squares(const float *values, const float *other, const float *weights, uint64_t count)
{
    double sums[LANES] = {0}, total = 0;
    for (uint64_t i = 0; i < count; i++) {
        const double difference = (double)values[i] - (other ? other[i] : 0);
        sums[i % LANES] += weight_at(weights, i) * difference * difference;
    }
    for (size_t i = 0; i < LANES; i++)
        total += sums[i];
    return total;
}

/* Without `wanted`, this adds up each row's squares. With it, it copies those rows, which are in rising order. */
static clq_status scan(clqi_row_sample *sample, const clqi_source *source, size_t tensor, const uint64_t *wanted,
                       clq_error *error)
{
    const clqi_tensor_info *info = &source->model.infos[tensor];
    const uint64_t columns = sample->values.shape[1], total = source->model.table.tensors[tensor].count;
    const clq_dtype dtype = info->format.scheme ? CLQ_F32 : info->dtype;
    float run[RUN_VALUES];
    uint64_t taken = 0;
    for (uint64_t first = 0; first < total;) {
        clq_tensor tile;
        CLQI_TRY(clqi_read_next(source, &sample->reader, tensor, dtype, first, &sample->tile, &tile, error));
        const uint64_t end = first + clqi_tensor_count(&tile);
        for (uint64_t at = first, count = 0; at < end; at += count) {
            const uint64_t row = at / columns, column = at % columns;
            count = clqi_min(clqi_min(end - at, columns - column), RUN_VALUES);
            if (!wanted) {
                clqi_widen_floats(tile.data, dtype, at - first, run, count);
                ((double *)sample->shares.data)[row] += weighted_squares(run, NULL, NULL, count);
            } else if (taken < sample->values.shape[0] && row == wanted[taken]) {
                clqi_widen_floats(tile.data, dtype, at - first, (float *)sample->rows.data + taken * columns + column,
                                  count);
                taken += column + count == columns;
            }
        }
        first = end;
    }
    return CLQ_OK;
}

static double sum_of(const float *weights, uint64_t count)
{
    double sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += weight_at(weights, i);
    return sum;
}

/* Turns each row's squares into the chance that it is taken, and takes rows at even steps through those chances. */
static uint64_t choose_rows(const clqi_sensitivity *sensitivity, uint64_t rows, uint64_t columns, uint64_t wanted,
                            double *shares, uint64_t *indexes)
{
    double column_sums[CLQI_MOST_USES], total = 0, position = 0.5;
    for (size_t use = 0; use < sensitivity->use_count; use++)
        column_sums[use] = sum_of(sensitivity->columns[use], columns);
    for (uint64_t row = 0; row < rows; row++) {
        double weight = 0;
        for (size_t use = 0; use < sensitivity->use_count; use++)
            weight += weight_at(sensitivity->rows[use], row) * column_sums[use];
        total += shares[row] *= weight;
    }
    uint64_t count = 0;
    for (uint64_t row = 0; row < rows && count <= wanted; row++) {
        shares[row] = rows <= wanted ? 1 : total > 0 ? fmin(shares[row] / total * (double)wanted, 1) : row == 0;
        position += shares[row];
        if (position >= 1) {
            indexes[count++] = row;
            position -= 1;
        }
    }
    return count;
}

/* The search takes one weight for each column, so each use counts by the sum over its rows. */
static void merge_importances(const clqi_sensitivity *sensitivity, uint64_t rows, uint64_t columns, float *importances)
{
    double row_sums[CLQI_MOST_USES], total = 0;
    for (size_t use = 0; use < sensitivity->use_count; use++)
        total += row_sums[use] = sum_of(sensitivity->rows[use], rows);
    for (uint64_t column = 0; column < columns; column++) {
        double sum = 0;
        for (size_t use = 0; use < sensitivity->use_count; use++)
            sum += (total > 0 ? row_sums[use] / total : 0) * weight_at(sensitivity->columns[use], column);
        importances[column] = (float)sum;
    }
}

clq_status clqi_row_sample_take(clqi_row_sample *sample, const clqi_source *source, size_t tensor,
                                const clqi_sensitivity *sensitivity, clq_error *error)
{
    const clqi_stored_tensor *stored = &source->model.table.tensors[tensor];
    sample->values = clqi_tile_view(stored, NULL);
    sample->sensitivity = sensitivity;
    const uint64_t rows = sample->values.shape[0], columns = sample->values.shape[1];
    const uint64_t wanted = clqi_min(rows, clqi_max(SAMPLE_ROWS, SAMPLE_VALUES / columns));
    CLQI_TRY(clqi_scratch_reserve(&sample->shares, rows * sizeof(double), error));
    CLQI_TRY(clqi_scratch_reserve(&sample->indexes, (wanted + 1) * sizeof(uint64_t), error));
    CLQI_TRY(clqi_scratch_reserve(&sample->rows, (wanted + 1) * columns * sizeof(float), error));
    CLQI_TRY(clqi_scratch_reserve(&sample->decoded, (wanted + 1) * columns * sizeof(float), error));
    CLQI_TRY(clqi_scratch_reserve(&sample->importances, columns * sizeof(float), error));
    double *shares = memset(sample->shares.data, 0, rows * sizeof(double));
    CLQI_TRY(scan(sample, source, tensor, NULL, error));
    for (uint64_t row = 0; row < rows; row++) {
        if (!isfinite(shares[row]))
            return CLQI_FAIL(error, CLQ_NOT_FINITE, "%s: tensor '%s': row %llu holds a NaN or an infinity",
                             source->model.infos[tensor].path, stored->name, (unsigned long long)row);
    }
    sample->values.shape[0] = choose_rows(sensitivity, rows, columns, wanted, shares, sample->indexes.data);
    sample->values.data = sample->rows.data;
    merge_importances(sensitivity, rows, columns, sample->importances.data);
    return scan(sample, source, tensor, sample->indexes.data, error);
}

static clq_status round_trip(clqi_row_sample *sample, const clqi_format *format, clq_error *error)
{
    clq_quantize_options options = format->options;
    if (sample->sensitivity->guides_search && (!format->scheme || options.scale_rule >= CLQ_RULE_SEARCH)) {
        options.importances = sample->importances.data;
        options.importance_count = sample->values.shape[1];
    }
    clq_tensor decoded = sample->values;
    decoded.data = sample->decoded.data;
    clq_quantized quantized;
    CLQI_TRY(clq_quantized_describe(&sample->values, &options, &quantized, error));
    clq_status status = clq_quantized_allocate(&quantized, error);
    if (status == CLQ_OK)
        status = clq_quantize(sample->reader.context, &sample->values, NULL, &quantized, error);
    if (status == CLQ_OK)
        status = clq_dequantize(sample->reader.context, &quantized, &decoded, error);
    clq_quantized_free(&quantized);
    return status;
}

clq_status clqi_row_sample_measure(clqi_row_sample *sample, const clqi_format *format, double *damage, clq_error *error)
{
    if (format)
        CLQI_TRY(round_trip(sample, format, error));
    const clqi_sensitivity *sensitivity = sample->sensitivity;
    const uint64_t columns = sample->values.shape[1];
    *damage = 0;
    for (uint64_t i = 0; i < sample->values.shape[0]; i++) {
        const uint64_t row = ((const uint64_t *)sample->indexes.data)[i];
        const float *values = (const float *)sample->rows.data + i * columns;
        const float *decoded = format ? (const float *)sample->decoded.data + i * columns : NULL;
        for (size_t use = 0; use < sensitivity->use_count; use++)
            *damage += weight_at(sensitivity->rows[use], row) / ((const double *)sample->shares.data)[row] *
                       weighted_squares(values, decoded, sensitivity->columns[use], columns);
    }
    return CLQ_OK;
}

void clqi_row_sample_close(clqi_row_sample *sample)
{
    clqi_reader_close(&sample->reader);
    free(sample->tile.data);
    free(sample->shares.data);
    free(sample->indexes.data);
    free(sample->rows.data);
    free(sample->decoded.data);
    free(sample->importances.data);
}
