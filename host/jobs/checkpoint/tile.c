#include "jobs/checkpoint/tile.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "reference/floats.h"

clqi_work clqi_work_of(const clqi_job *job, size_t tensor)
{
    const clqi_model *model = &job->model;
    const clqi_model_source *source = &model->sources[tensor];
    const clqi_stored_dtype plain_dtype = clqi_job_plain_dtype(job, tensor);
    clqi_work work = {.dtype = clqi_model_exact_dtype(model, tensor), .step = clqi_model_row_step(model, tensor)};
    bool is_quantized = false;
    bool is_copied = !source->format.scheme && !source->column_stride;
    for (size_t i = 0; i < job->product_count; i++) {
        const clqi_target *target = &job->products[i].targets[tensor];
        is_copied &= !target->recipe && !target->column_stride && plain_dtype == model->table.tensors[tensor].dtype;
        if (!target->recipe)
            continue;
        is_quantized = true;
        work.step = clqi_max(work.step, clqi_format_row_step(&target->recipe->options));
        work.needs_largest |= clqi_recipe_has_global_scale(target->recipe);
    }
    if (is_copied)
        return (clqi_work){.units = model->table.tensors[tensor].bytes, .unit_bytes = 1, .step = 1};
    if (source->format.scheme && !is_quantized)
        work.dtype = clqi_stored_dtype_native(plain_dtype);
    work.units = clqi_model_rows(model, tensor);
    work.unit_bytes = clqi_max(clqi_model_columns(model, tensor) * clq_dtype_size(work.dtype), 1);
    return work;
}

uint64_t clqi_work_tile_units(const clqi_work *work, uint64_t bytes)
{
    return clqi_min(work->units, clqi_max(bytes / work->unit_bytes / work->step, 1) * work->step);
}

uint64_t clqi_work_share(const clqi_job *job, size_t tensor, uint64_t done, uint64_t bytes)
{
    if (done == 0)
        return 0;
    const uint64_t units = clqi_work_of(job, tensor).units;
    return done >= units ? bytes : (uint64_t)((double)bytes * ((double)done / (double)units));
}

clq_status clqi_tile_worker_open(const clqi_job *job, size_t device, uint64_t capacity, clqi_tile_worker *worker,
                                 clq_error *error)
{
    *worker = (clqi_tile_worker){.job = job, .piece_bytes = capacity};
    CLQI_TRY(clqi_context_open_sibling(job->context, device, &worker->context, error));
    worker->reader = (clqi_model_reader){.model = &job->model, .context = worker->context};
    CLQI_TRY(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference"), &worker->reference, error));
    CLQI_TRY(clqi_pinned_allocate(worker->context, capacity, &worker->values, error));
    /* A code is at most a byte, and a value at least two. */
    return clqi_pinned_allocate(worker->context, capacity / 2 + 1, &worker->codes, error);
}

void clqi_tile_worker_close(clqi_tile_worker *worker)
{
    for (size_t i = 0; i < CLQI_MAX_PRODUCTS; i++)
        clqi_file_close(&worker->files[i]);
    free(worker->scales.data);
    free(worker->zero_points.data);
    free(worker->staging.data);
    free(worker->transposed.data);
    clqi_pinned_free(&worker->values);
    clqi_pinned_free(&worker->codes);
    clqi_model_reader_close(&worker->reader);
    clq_context_destroy(worker->reference);
    clq_context_destroy(worker->context);
}

clq_status clqi_tile_name_not_finite(const clqi_tile *tile, const clq_tensor *values, clq_error *error)
{
    const uint64_t columns = values->shape[1], count = values->shape[0] * columns;
    const uint64_t index = clqi_first_not_finite(values->data, values->dtype, count);
    if (index == count)
        return CLQ_NOT_FINITE;
    return CLQI_FAIL(error, CLQ_NOT_FINITE, "the value at [%" PRIu64 ", %" PRIu64 "] is %s",
                     tile->first + index / columns, index % columns,
                     isnan(clqi_load_float(values->data, values->dtype, index)) ? "NaN" : "infinite");
}

static clq_status copy_bytes(clqi_tile_worker *worker, clqi_tile *tile, clq_error *error)
{
    void *bytes = worker->values.host;
    CLQI_TRY(clqi_model_read_bytes(&worker->reader, tile->tensor, tile->first, bytes, tile->count, error));
    for (size_t i = 0; i < worker->job->product_count; i++)
        CLQI_TRY(clqi_tile_write_part(worker, i, tile, CLQI_PART_VALUES, tile->first, bytes, tile->count, error));
    return CLQ_OK;
}

static clq_status measure(const clqi_tile_worker *worker, clqi_tile *tile, const clq_tensor *values, clq_error *error)
{
    float least = 0, greatest = 0;
    const clq_status status = clq_tensor_extremes(worker->context, values, &least, &greatest, error);
    tile->largest = fmaxf(tile->largest, fmaxf(-least, greatest));
    return status == CLQ_NOT_FINITE ? clqi_tile_name_not_finite(tile, values, error) : status;
}

static clq_status convert_rows(clqi_tile_worker *worker, clqi_tile *tile, clq_dtype dtype, clq_error *error)
{
    const clqi_job *job = worker->job;
    const clq_tensor values = {
        .dtype = dtype,
        .rank = 2,
        .shape = {tile->count, clqi_model_columns(&job->model, tile->tensor)},
        .data = worker->values.host,
    };
    CLQI_TRY(clqi_model_read_rows(&worker->reader, tile->tensor, tile->first, tile->count, dtype, values.data, error));
    if (tile->measures)
        return measure(worker, tile, &values, error);
    for (size_t i = 0; i < job->product_count; i++) {
        if (job->products[i].targets[tile->tensor].recipe)
            CLQI_TRY(clqi_tile_write_quantized(worker, i, tile, &values, error));
        else
            CLQI_TRY(clqi_tile_write_plain(worker, i, tile, &values, error));
    }
    return CLQ_OK;
}

/* Writing rows again does no harm, so a piece that ran out of memory is simply repeated in halves. */
static clq_status convert_in_pieces(clqi_tile_worker *worker, clqi_tile *tile, const clqi_work *work, clq_error *error)
{
    const uint64_t end = tile->first + tile->count;
    for (uint64_t first = tile->first; first < end;) {
        clqi_tile piece = *tile;
        piece.first = first;
        piece.count = clqi_min(end - first, clqi_work_tile_units(work, worker->piece_bytes));
        const clq_status status = convert_rows(worker, &piece, work->dtype, error);
        if (status == CLQ_OUT_OF_MEMORY && piece.count > work->step) {
            worker->piece_bytes = piece.count * work->unit_bytes / 2;
            continue;
        }
        CLQI_TRY(status);
        first += piece.count;
        piece.first = tile->first;
        piece.count = tile->count;
        *tile = piece;
    }
    return CLQ_OK;
}

clq_status clqi_tile_run(clqi_tile_worker *worker, clqi_tile *tile, clq_error *error)
{
    const clqi_model *model = &worker->job->model;
    const clqi_work work = clqi_work_of(worker->job, tile->tensor);
    const clq_status status =
        work.dtype ? convert_in_pieces(worker, tile, &work, error) : copy_bytes(worker, tile, error);
    /* The errors of files name their file already. */
    if (status != CLQ_OK && status != CLQ_IO_ERROR)
        clqi_error_prefix(error, "%s: tensor '%s'", model->sources[tile->tensor].values.shard->path,
                          model->table.tensors[tile->tensor].name);
    return status;
}
