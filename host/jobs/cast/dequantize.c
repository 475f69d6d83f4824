#include <stdlib.h>

#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"
#include "io/npy.h"
#include "io/output.h"
#include "io/path.h"
#include "io/safetensors.h"
#include "jobs/cast/decoder.h"
#include "jobs/cast/report.h"
#include "ops/context.h"

typedef struct dequantize_job {
    clq_dequantize_file_options options;
    clqi_decoder decoder;
    clq_cast_report *report;
    clqi_file_format format;
    clqi_tensor_table table; /* of the output, in the report's order */
    clqi_output output;
    uint64_t done, total; /* bytes of output */
} dequantize_job;

static size_t index_in_input(const dequantize_job *job, size_t row)
{
    const clqi_tensor_table *table = &job->decoder.contents.table;
    return (size_t)(clqi_tensor_table_find(table, job->report->table.tensors[row].name) - table->tensors);
}

static clq_status plan_row(dequantize_job *job, size_t index, clq_error *error)
{
    const struct clqi_cast_entry *entry = &job->decoder.contents.entries[index_in_input(job, index)];
    const clqi_stored_tensor *tensor = &job->report->table.tensors[index];
    clqi_cast_row *row = &job->report->rows[index];
    clqi_stored_dtype dtype = tensor->dtype;
    if (entry->format.scheme && job->options.dtype)
        dtype = clqi_stored_dtype_of(job->options.dtype);
    else if (job->format == CLQI_FORMAT_NPY && dtype == CLQI_STORED_BF16)
        dtype = CLQI_STORED_F32;
    CLQI_TRY(clqi_tensor_table_add(&job->table, tensor->name, dtype, tensor->rank, tensor->shape, error));
    row->format = entry->format;
    row->tensor.dtype = clqi_stored_dtype_name(dtype);
    row->tensor.output_bytes = job->table.tensors[index].bytes;
    row->tensor.input_bytes = 0;
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        row->tensor.input_bytes += entry->parts[part] ? entry->parts[part]->bytes : 0;
    job->total = clqi_add(job->total, row->tensor.output_bytes);
    return CLQ_OK;
}

static clq_status plan(dequantize_job *job, const char *input, const char *output, clq_error *error)
{
    if (!clqi_tensor_table_metadata(&job->decoder.file.table, CLQI_CAST_METADATA))
        return CLQI_FAIL(
            error, CLQ_BAD_INPUT,
            "%s: there is nothing to dequantize: it is neither from 'clquant cast' nor a quantized checkpoint", input);
    CLQI_TRY(clqi_cast_report_create(&job->decoder.contents.table, job->options.tensors, input, &job->report, error));
    if (clqi_is_foreign_file_name(output))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: dequantize writes a .safetensors, .npy or .bin file",
                         output);
    job->format = clqi_path_has_suffix(output, ".npy")   ? CLQI_FORMAT_NPY
                  : clqi_path_has_suffix(output, ".bin") ? CLQI_FORMAT_RAW
                                                         : CLQI_FORMAT_SAFETENSORS;
    for (size_t i = 0; i < job->report->table.count; i++)
        CLQI_TRY(plan_row(job, i, error));
    if (job->format != CLQI_FORMAT_SAFETENSORS && (job->table.count != 1 || !job->report->rows[0].format.scheme))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: it can hold one dequantized tensor; choose that with --tensor", output);
    return clqi_cast_set_metadata(&job->table, job->decoder.file.table.metadata, NULL, error);
}

static clq_status write_npy_header(dequantize_job *job, clq_error *error)
{
    const clq_tensor view = clqi_stored_tensor_view(&job->table.tensors[0]);
    char *header = NULL;
    size_t bytes = 0;
    CLQI_TRY(clqi_npy_format(&view, &header, &bytes, error));
    job->table.tensors[0].offset = bytes;
    const clq_status status = clqi_file_write(&job->output.file, 0, header, bytes, error);
    free(header);
    return status;
}

static clq_status write_tensor(dequantize_job *job, size_t index, clq_error *error)
{
    const clqi_notifier *notifier = clqi_context_notifier(job->decoder.context);
    const clqi_stored_tensor *tensor = &job->table.tensors[index];
    CLQI_TRY(clqi_decoder_start(&job->decoder, index_in_input(job, index), clqi_stored_dtype_native(tensor->dtype),
                                job->options.tile_bytes, error));
    for (uint64_t offset = tensor->offset; offset < tensor->offset + tensor->bytes;) {
        clqi_piece piece;
        CLQI_TRY(clqi_report_progress(notifier, tensor->name, job->done, job->total, error));
        CLQI_TRY(clqi_decoder_next(&job->decoder, &piece, error));
        CLQI_TRY(clqi_file_write(&job->output.file, offset, piece.data, piece.bytes, error));
        if (piece.bytes < tensor->bytes)
            clqi_file_start_sync(&job->output.file, offset, piece.bytes);
        offset += piece.bytes;
        job->done += piece.bytes;
    }
    return CLQ_OK;
}

static clq_status run(dequantize_job *job, clq_context *context, const char *input, const char *output,
                      clq_error *error)
{
    if (!context || !input || !output)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the context, the input or the output is NULL");
    if (job->options.dtype != CLQ_DTYPE_DEFAULT && !clqi_dtype_is_float(job->options.dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the output's dtype must be f32, f16 or bf16");
    /* The hint makes a headerless file "nothing to dequantize" rather than a call for its dtype. */
    const clqi_tensor_hints hints = {.dtype = clqi_path_has_suffix(input, ".bin") ? CLQ_U8 : CLQ_DTYPE_DEFAULT};
    CLQI_TRY(clqi_decoder_open(context, input, &hints, &job->decoder, error));
    CLQI_TRY(plan(job, input, output, error));
    const clqi_output_options options = {.force = job->options.force, .inputs = &input, .input_count = 1};
    CLQI_TRY(clqi_output_open_file(output, &options, &job->output, error));
    CLQI_TRY(clqi_output_check_space(&job->output, job->total, error));
    if (job->format == CLQI_FORMAT_SAFETENSORS)
        CLQI_TRY(clqi_safetensors_begin(&job->table, &job->output.file, error));
    else if (job->format == CLQI_FORMAT_NPY)
        CLQI_TRY(write_npy_header(job, error));
    for (size_t i = 0; i < job->table.count; i++)
        CLQI_TRY(write_tensor(job, i, error));
    CLQI_TRY(clqi_report_progress(clqi_context_notifier(context), "syncing", job->total, job->total, error));
    return clqi_output_commit(&job->output, error);
}

clq_status clq_dequantize_file(clq_context *context, const char *input, const char *output,
                               const clq_dequantize_file_options *options, clq_cast_report **report, clq_error *error)
{
    dequantize_job job = {0};
    clq_status status = clqi_options_read(options, &job.options, sizeof job.options, error);
    if (status == CLQ_OK)
        status = run(&job, context, input, output, error);
    clqi_output_close(&job.output);
    clqi_tensor_table_free(&job.table);
    clqi_decoder_close(&job.decoder);
    clqi_cast_report_finish(job.report, status, report);
    return status;
}
