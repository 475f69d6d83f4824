#include <stdlib.h>

#include "base/memory.h"
#include "base/size.h"
#include "base/tensor.h"
#include "io/output.h"
#include "io/path.h"
#include "io/safetensors.h"
#include "jobs/cast/encoder.h"
#include "jobs/cast/stored.h"
#include "ops/context.h"

enum {
    /* What is written besides a quantized tensor's own parts. */
    VALUES = CLQI_PART_COUNT,
    MULTIPLIERS,
    ARRAY_COUNT,

    /* Measuring costs more than quantizing, so a tensor of more tiles than this has only one in this many measured. */
    SAMPLE_STRIDE = 8,
    COPY_BYTES = 64 << 20,
};

typedef struct cast_job {
    clqi_cast_input input;
    clqi_output output;
    clqi_tensor_table table;          /* of a safetensors output */
    clqi_file raw_files[ARRAY_COUNT]; /* of a raw one */
} cast_job;

static clq_status plan_table(cast_job *job, json_t *entries, clq_error *error)
{
    const clqi_cast_input *input = &job->input;
    for (size_t i = 0; i < input->report->table.count; i++) {
        const clqi_stored_tensor *tensor = clqi_cast_input_tensor(input, i);
        const bool is_quantized = input->report->rows[i].format.scheme;
        clq_quantized whole;
        if (!is_quantized || input->options.generate)
            CLQI_TRY(
                clqi_tensor_table_add(&job->table, tensor->name, tensor->dtype, tensor->rank, tensor->shape, error));
        if (is_quantized) {
            CLQI_TRY(clqi_cast_describe(input, i, &input->format, &whole, error));
            CLQI_TRY(
                clqi_cast_store(&job->table, entries, tensor->name, clqi_stored_float_dtype(tensor), &whole, error));
        }
    }
    return clqi_cast_set_metadata(&job->table, input->file.table.metadata, entries, error);
}

static clq_status open_safetensors(cast_job *job, const char *path, const clqi_output_options *options,
                                   clq_error *error)
{
    if (path &&
        (clqi_path_has_suffix(path, ".npy") || clqi_path_has_suffix(path, ".bin") || clqi_is_foreign_file_name(path)))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s: cast writes a .safetensors file, or with --raw a folder of .bin files", path);
    json_t *entries = json_object();
    const clq_status status = entries ? plan_table(job, entries, error) : CLQI_OUT_OF_MEMORY(error);
    json_decref(entries);
    if (status != CLQ_OK) {
        clqi_error_prefix(error, "%s", path ? path : "the output");
        return status;
    }
    return clqi_output_open_file(path, options, &job->output, error);
}

static clq_status open_raw(cast_job *job, const char *path, const clqi_output_options *options, clq_error *error)
{
    clq_quantized whole;
    CLQI_TRY(clqi_cast_input_check_single(&job->input, error));
    CLQI_TRY(clqi_cast_describe(&job->input, 0, &job->input.format, &whole, error));
    CLQI_TRY(clqi_output_open_folder(path, options, &job->output, error));
    for (int array = 0; array < ARRAY_COUNT; array++) {
        clqi_text name = {0};
        clqi_text_append(&name, "%s.bin",
                         array == VALUES        ? "input"
                         : array == MULTIPLIERS ? "multipliers"
                                                : clqi_part_name(array));
        if (array >= VALUES || clqi_part_of(&whole, array))
            CLQI_TRY(clqi_output_add(&job->output, name.chars, &job->raw_files[array], error));
    }
    return CLQ_OK;
}

static clq_status open_output(cast_job *job, const char *path, clq_error *error)
{
    const clqi_cast_input *input = &job->input;
    const char *const inputs[] = {input->file.file.path, input->options.scales};
    const clqi_output_options options = {.force = input->options.force,
                                         .inputs = inputs,
                                         .input_count = CLQI_COUNT(inputs),
                                         .replaces_folder_with = "codes.bin"};
    CLQI_TRY(input->options.raw ? open_raw(job, path, &options, error) : open_safetensors(job, path, &options, error));
    uint64_t bytes = input->options.raw || input->options.generate ? input->total : 0;
    for (size_t i = 0; i < input->report->table.count; i++)
        bytes = clqi_add(bytes, input->report->rows[i].tensor.output_bytes);
    CLQI_TRY(clqi_output_check_space(&job->output, bytes, error));
    return input->options.raw ? CLQ_OK : clqi_safetensors_begin(&job->table, &job->output.file, error);
}

static clqi_place place_of(const cast_job *job, const char *name, int array)
{
    if (job->input.options.raw)
        return (clqi_place){job->raw_files[array].path ? &job->raw_files[array] : NULL, 0};
    const clqi_stored_tensor *stored =
        array == MULTIPLIERS
            ? NULL
            : clqi_tensor_table_find(&job->table, array == VALUES ? name : clqi_part_path_of(name, array).text);
    return (clqi_place){stored ? &job->output.file : NULL, stored ? stored->offset : 0};
}

static clq_status write_multipliers(const clqi_encoder *encoder, const clqi_file *file, clq_error *error)
{
    const clq_tensor *scales = &encoder->tiles.tile.scales;
    const uint64_t first = encoder->tiles.offsets[CLQI_PART_SCALES] / clq_dtype_size(scales->dtype);
    float *multipliers = NULL;
    CLQI_TRY(clqi_encoder_multipliers(encoder, &multipliers, error));
    const clq_status status =
        clqi_file_write(file, first * sizeof(float), multipliers, clqi_tensor_count(scales) * sizeof(float), error);
    free(multipliers);
    return status;
}

static clq_status write_tile(const cast_job *job, const clqi_encoder *encoder, clq_error *error)
{
    const clqi_tiles *tiles = &encoder->tiles;
    const char *name = encoder->tensor->name;
    for (clqi_part part = 0; part < CLQI_PART_COUNT; part++)
        CLQI_TRY(clqi_tiles_write(tiles, part, place_of(job, name, part), error));
    if (job->input.options.raw || job->input.options.generate) {
        const clqi_place place = place_of(job, name, VALUES);
        CLQI_TRY(clqi_file_write(place.file, place.offset + tiles->first_value * clq_dtype_size(tiles->values.dtype),
                                 tiles->values.data, clq_tensor_bytes(&tiles->values), error));
    }
    return job->input.options.raw ? write_multipliers(encoder, &job->raw_files[MULTIPLIERS], error) : CLQ_OK;
}

/* `decoded` starts as NULL, and is allocated for the first tile, which no other exceeds. */
static clq_status measure_tile(clq_context *context, const clqi_tiles *tiles, float **decoded, clqi_error_stats *stats,
                               clq_error *error)
{
    clq_tensor approximation = tiles->values;
    approximation.dtype = CLQ_F32;
    approximation.data = *decoded = *decoded ? *decoded : clqi_allocate(clq_tensor_bytes(&approximation));
    if (!*decoded)
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(clq_dequantize(context, &tiles->tile, &approximation, error));
    clqi_error_stats_add(stats, tiles->values.data, tiles->values.dtype, *decoded, CLQ_F32,
                         clqi_tensor_count(&approximation));
    return CLQ_OK;
}

static clq_status quantize_tensor(cast_job *job, size_t index, clq_error *error)
{
    clq_context *context = job->input.context;
    clqi_cast_row *row = &job->input.report->rows[index];
    clqi_encoder encoder;
    clq_status status = clqi_encoder_open(&job->input, index, &job->input.format, &encoder, error);
    const uint64_t count = encoder.tiles.count;
    row->tensor.snr_is_sampled = count > SAMPLE_STRIDE && clqi_context_verify(context) != CLQ_VERIFY_ALL;
    clqi_error_stats stats = {0};
    float *decoded = NULL;
    uint64_t measured = 0;
    for (uint64_t tile = 0; tile < count && status == CLQ_OK; tile++) {
        status = clqi_encoder_run(&encoder, tile, error);
        if (status == CLQ_OK)
            status = write_tile(job, &encoder, error);
        if (status == CLQ_OK && (!row->tensor.snr_is_sampled || tile % SAMPLE_STRIDE == 0)) {
            status = measure_tile(context, &encoder.tiles, &decoded, &stats, error);
            measured += clqi_tensor_count(&encoder.tiles.values);
        }
    }
    if (measured)
        clqi_error_stats_merge(&row->stats, &stats, (double)encoder.tensor->count / (double)measured);
    free(decoded);
    clqi_encoder_close(&encoder);
    return status;
}

/* Only a safetensors file can have such a tensor beside a float one, so its bytes are already in order. */
static clq_status copy_tensor(cast_job *job, size_t index, clq_error *error)
{
    clqi_cast_input *input = &job->input;
    const clqi_stored_tensor *tensor = clqi_cast_input_tensor(input, index);
    const clqi_place place = place_of(job, tensor->name, VALUES);
    for (uint64_t at = 0; at < tensor->bytes; at += COPY_BYTES) {
        const uint64_t bytes = clqi_min(tensor->bytes - at, COPY_BYTES);
        CLQI_TRY(clqi_report_progress(clqi_context_notifier(input->context), tensor->name, input->done, input->total,
                                      error));
        CLQI_TRY(clqi_file_copy(&input->file.file, tensor->offset + at, place.file, place.offset + at, bytes, error));
        input->done += bytes;
    }
    return CLQ_OK;
}

static clq_status run(cast_job *job, const char *output, clq_error *error)
{
    const clqi_cast_input *input = &job->input;
    CLQI_TRY(open_output(job, output, error));
    for (size_t i = 0; i < input->report->table.count; i++)
        CLQI_TRY(input->report->rows[i].format.scheme ? quantize_tensor(job, i, error) : copy_tensor(job, i, error));
    CLQI_TRY(clqi_report_progress(clqi_context_notifier(input->context), "syncing", input->total, input->total, error));
    return clqi_output_commit(&job->output, error);
}

clq_status clq_cast(clq_context *context, const char *input, const char *output, const clq_cast_options *options,
                    clq_cast_report **report, clq_error *error)
{
    cast_job job = {0};
    clq_status status = clqi_cast_input_open(context, input, NULL, options, &job.input, error);
    if (status == CLQ_OK)
        status = run(&job, output, error);
    for (int array = 0; array < ARRAY_COUNT; array++)
        clqi_file_close(&job.raw_files[array]);
    clqi_output_close(&job.output);
    clqi_tensor_table_free(&job.table);
    clqi_cast_input_close(&job.input);
    clqi_cast_report_finish(job.input.report, status, report);
    return status;
}
