#include "runner/worker.h"

#include <math.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/tensor.h"
#include "reference/floats.h"

clq_status clqi_worker_open(clqi_worker *worker, const clqi_work *work, const clqi_encoder *encoder,
                            clq_context *context, size_t device, uint64_t capacity, clq_error *error)
{
    /* Unless its layout pads, a code takes at most a byte, and a value at least two. */
    *worker =
        (clqi_worker){.work = work, .encoder = encoder, .tile_bytes = capacity, .code_capacity = capacity / 2 + 2};
    for (size_t i = 0; i < work->sink_count; i++)
        worker->writers[i].sink = work->sinks[i];
    CLQI_TRY(clqi_context_open_sibling(context, device, &worker->context, error));
    worker->reader.context = worker->meter.context = worker->context;
    CLQI_TRY(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference"), &worker->meter.reference, error));
    CLQI_TRY(clqi_pinned_allocate(worker->context, capacity, &worker->values, error));
    return clqi_pinned_allocate(worker->context, worker->code_capacity, &worker->codes, error);
}

void clqi_worker_close(clqi_worker *worker)
{
    for (size_t i = 0; i < CLQI_MAX_OUTPUTS; i++)
        clqi_tile_writer_close(&worker->writers[i]);
    free(worker->scales.data);
    free(worker->zero_points.data);
    free(worker->meter.decoded.data);
    clqi_pinned_free(&worker->values);
    clqi_pinned_free(&worker->codes);
    clqi_reader_close(&worker->reader);
    clq_context_destroy(worker->meter.reference);
    clq_context_destroy(worker->context);
}

/* An operation names a NaN or an infinity by its place in the tile, and the user needs its place in the tensor. */
static clq_status explain(const clqi_worker *worker, clqi_tile tile, const clq_tensor *values, clq_status status,
                          clq_error *error)
{
    const uint64_t index =
        status == CLQ_NOT_FINITE ? clqi_first_not_finite(values->data, values->dtype, tile.count) : tile.count;
    if (index == tile.count)
        return status;
    const clqi_stored_tensor *tensor = &worker->work->source->model.table.tensors[tile.tensor];
    clqi_text position = {0};
    clqi_text_append_position(&position, tensor->shape, tensor->rank, tile.first + index);
    return CLQI_FAIL(error, status, "the value at %s is %s", position.chars,
                     isnan(clqi_load_float(values->data, values->dtype, index)) ? "NaN" : "infinite");
}

static clq_status give_memory(clqi_worker *worker, clq_quantized *tile, clq_error *error)
{
    if (clq_tensor_bytes(&tile->codes) > worker->code_capacity) {
        clqi_pinned_free(&worker->codes);
        worker->code_capacity = 0;
        CLQI_TRY(clqi_pinned_allocate(worker->context, clq_tensor_bytes(&tile->codes), &worker->codes, error));
        worker->code_capacity = clq_tensor_bytes(&tile->codes);
    }
    CLQI_TRY(clqi_scratch_reserve(&worker->scales, clq_tensor_bytes(&tile->scales), error));
    CLQI_TRY(clqi_scratch_reserve(&worker->zero_points, clq_tensor_bytes(&tile->zero_points), error));
    tile->codes.data = worker->codes.host;
    tile->scales.data = tile->scales.dtype ? worker->scales.data : NULL;
    tile->zero_points.data = tile->zero_points.dtype ? worker->zero_points.data : NULL;
    return CLQ_OK;
}

static clq_status write_quantized(clqi_worker *worker, const clqi_task *task, size_t output, clqi_tile tile,
                                  const clq_tensor *values, clqi_error_stats *stats, clq_error *error)
{
    const clqi_sink *sink = worker->work->sinks[output];
    const clqi_stored_tensor *tensor = &sink->plan->model->table.tensors[tile.tensor];
    const clqi_format *format = sink->plan->choices[tile.tensor].format;
    clq_quantize_options options = format->options;
    const clq_tensor view = clqi_tile_view(tensor, &options);
    if (clqi_format_has_global_scale(format) && options.global_scale == 0)
        options.global_scale = clqi_global_scale(format, task->set_amax);
    options.importances = sink->plan->choices[tile.tensor].importances;
    options.importance_count = options.importances ? view.shape[1] : 0;
    clq_quantized quantized;
    CLQI_TRY(clq_quantized_describe(values, &options, &quantized, error));
    CLQI_TRY(give_memory(worker, &quantized, error));
    quantized.global_scale.data = quantized.global_scale.dtype ? &options.global_scale : NULL;
    if (task->cut.span && clqi_scale_span(&view, &options))
        CLQI_TRY(clqi_fix_scale(worker->context, task->extremes, &quantized, error));
    const clq_status status =
        worker->encoder->encode(worker->encoder, worker->context, tile, values, &quantized, error);
    CLQI_TRY(explain(worker, tile, values, status, error));
    CLQI_TRY(clqi_measure_error(&worker->meter, tensor, tile, values, &quantized, stats, error));
    return sink->container->write(&worker->writers[output], tile, values, &quantized, error);
}

clq_status clqi_convert_floats(const clq_tensor *values, clq_dtype dtype, void *target, clq_error *error)
{
    const uint64_t count = clqi_tensor_count(values);
    if (dtype == CLQ_F32) {
        clqi_widen_floats(values->data, values->dtype, 0, target, count);
        return CLQ_OK;
    }
    for (uint64_t i = 0; i < count; i++) {
        const float value = clqi_load_float(values->data, values->dtype, i);
        clqi_store_float(target, dtype, i, value);
        if (fabsf(value) > 65504 && isfinite(value) && isinf(clqi_load_float(target, dtype, i)))
            return CLQI_FAIL(error, CLQ_NOT_FINITE, "its value %g is too large for %s", value, clq_dtype_name(dtype));
    }
    return CLQ_OK;
}

static clq_status write_kept(clqi_worker *worker, size_t output, clqi_tile tile, clq_tensor values, clq_error *error)
{
    const clqi_sink *sink = worker->work->sinks[output];
    const clq_dtype dtype = clqi_stored_dtype_native(sink->plan->choices[tile.tensor].dtype);
    if (values.dtype != CLQ_U8 && values.dtype != dtype && clqi_dtype_is_float(dtype)) {
        CLQI_TRY(clqi_scratch_reserve(&worker->scales, tile.count * clq_dtype_size(dtype), error));
        CLQI_TRY(clqi_convert_floats(&values, dtype, worker->scales.data, error));
        values.dtype = dtype;
        values.data = worker->scales.data;
    }
    return sink->container->write(&worker->writers[output], tile, &values, NULL, error);
}

static clq_status survey(const clqi_worker *worker, clqi_task *task, clqi_tile tile, const clq_tensor *values,
                         clq_error *error)
{
    float least = 0, greatest = 0;
    const clq_status status = clq_tensor_extremes(worker->context, values, &least, &greatest, error);
    task->extremes[0] = fminf(task->extremes[0], least);
    task->extremes[1] = fmaxf(task->extremes[1], greatest);
    return explain(worker, tile, values, status, error);
}

static clq_status run_tile(clqi_worker *worker, clqi_task *task, clqi_tile tile, const clq_tensor *values,
                           clq_error *error)
{
    const clqi_work *work = worker->work;
    if (tile.count)
        CLQI_TRY(work->source->read(work->source, &worker->reader, tile, values, error));
    if (task->surveys)
        return survey(worker, task, tile, values, error);
    clqi_error_stats stats[CLQI_MAX_OUTPUTS] = {0};
    for (size_t i = 0; i < work->sink_count; i++) {
        if (work->sinks[i]->plan->choices[tile.tensor].format)
            CLQI_TRY(write_quantized(worker, task, i, tile, values, &stats[i], error));
        else
            CLQI_TRY(write_kept(worker, i, tile, *values, error));
    }
    for (size_t i = 0; i < work->sink_count; i++) {
        clqi_error_stats_merge(&task->errors[i], &stats[i], 1);
        task->written_bytes += worker->writers[i].written_bytes;
        worker->writers[i].written_bytes = 0;
    }
    return CLQ_OK;
}

/* Writing a tile again does no harm, so one that ran out of memory is repeated in halves. */
static clq_status run_task(clqi_worker *worker, clqi_task *task, clq_error *error)
{
    const uint64_t element = clq_dtype_size(task->cut.view.dtype), end = task->tile.first + task->tile.count;
    for (uint64_t first = task->tile.first;;) {
        clq_tensor values = clqi_cut_tile(&task->cut, first, clqi_min(worker->tile_bytes, (end - first) * element));
        values.data = worker->values.host;
        const clqi_tile tile = {task->tile.tensor, first, clqi_tensor_count(&values)};
        const clq_status status = run_tile(worker, task, tile, &values, error);
        if (status == CLQ_OUT_OF_MEMORY) {
            const clq_tensor least = clqi_cut_tile(&task->cut, first, 0);
            worker->tile_bytes = tile.count * element / 2;
            if (clqi_tensor_count(&least) < tile.count)
                continue;
        }
        first += tile.count;
        if (status != CLQ_OK || first == end)
            return status;
    }
}

clq_status clqi_worker_run(clqi_worker *worker, clqi_task *task, clq_error *error)
{
    const clqi_model *model = &worker->work->source->model;
    const clq_status status = run_task(worker, task, error);
    /* The errors of files name their file already. */
    if (status != CLQ_OK && status != CLQ_IO_ERROR)
        clqi_error_prefix(error, "%s: tensor '%s'", model->infos[task->tile.tensor].path,
                          model->table.tensors[task->tile.tensor].name);
    return status;
}
