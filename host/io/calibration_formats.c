/* Writing a table as JSON, for TensorRT and for ONNX Runtime. */
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/options.h"
#include "base/size.h"
#include "base/text.h"
#include "io/calibration_table.h"
#include "io/output.h"
#include "io/writer.h"

static const char *const format_names[] = {
    [CLQ_TABLE_JSON] = "json",
    [CLQ_TABLE_TENSORRT] = "tensorrt",
    [CLQ_TABLE_ONNXRUNTIME] = "onnxruntime",
};

clq_status clq_table_format_parse(const char *name, clq_table_format *format, clq_error *error)
{
    size_t index;
    CLQI_TRY(clqi_parse_name("format", name, format_names, CLQI_COUNT(format_names), &index, error));
    *format = (clq_table_format)index;
    return CLQ_OK;
}

static void write_real_field(clqi_writer *writer, const char *key, double value)
{
    clqi_write_format(writer, ", \"%s\": ", key);
    if (isfinite(value))
        clqi_write_real(writer, value);
    else
        clqi_write_text(writer, "null");
}

/* Each tensor gets one line, so that tables compare well in a diff. */
static void write_json(clqi_writer *writer, const clq_calibration *table)
{
    clqi_write_text(writer, "{\n  \"version\": 1,\n  \"tensors\": {");
    for (const clq_range *row = table->rows; row < table->rows + table->count; row++) {
        clqi_write_text(writer, row == table->rows ? "\n    " : ",\n    ");
        clqi_write_json_string(writer, row->name);
        clqi_write_format(writer, ": {\"method\": \"%s\", \"bits\": %" PRIu32 ", \"symmetric\": %s",
                          clq_method_name(row->method), row->bits, row->symmetric ? "true" : "false");
        write_real_field(writer, "scale", row->scale);
        clqi_write_format(writer, ", \"zero_point\": %" PRId32, row->zero_point);
        write_real_field(writer, "low", row->low);
        write_real_field(writer, "high", row->high);
        write_real_field(writer, "min", row->min);
        write_real_field(writer, "max", row->max);
        clqi_write_format(writer, ", \"count\": %" PRIu64, row->count);
        write_real_field(writer, "clipped_fraction", row->clipped_fraction);
        write_real_field(writer, "sqnr_db", row->sqnr_db);
        clqi_write_text(writer, "}");
    }
    clqi_write_text(writer, "\n  }\n}\n");
}

static void write_numpy_end(clqi_writer *writer, const char *key, double value)
{
    clqi_write_format(writer, "\"%s\": {\"data\": [", key);
    clqi_write_real(writer, (float)fmin(fmax(value, -FLT_MAX), FLT_MAX));
    clqi_write_text(writer, "], \"dtype\": \"float32\", \"CLS\": \"numpy.array\"}, ");
}

/* The table is labelled MinMax for every method, because only that kind of entry holds just the two ends. */
static void write_onnxruntime(clqi_writer *writer, const clq_calibration *table)
{
    clqi_write_text(writer, "{\"CLS\": \"TensorsData\", \"data\": {");
    for (const clq_range *row = table->rows; row < table->rows + table->count; row++) {
        clqi_write_text(writer, row == table->rows ? "\n" : ",\n");
        clqi_write_json_string(writer, row->name);
        clqi_write_text(writer, ": {");
        write_numpy_end(writer, "lowest", row->low);
        write_numpy_end(writer, "highest", row->high);
        clqi_write_text(writer, "\"CLS\": \"TensorData\"}");
    }
    clqi_write_text(writer, "\n}, \"calibration_method\": "
                            "{\"CLS\": \"CalibrationMethod\", \"value\": \"CalibrationMethod.MinMax\"}}\n");
}

static bool fits_on_a_line(const char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == 0x7F)
            return false;
    return true;
}

static clq_status check_tensorrt(const clq_calibration *table, const char *header, clq_error *error)
{
    if (strncmp(header, "TRT-", 4) != 0 || !fits_on_a_line(header))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "'%s' is not a TensorRT header, like TRT-8601-EntropyCalibration2", header);
    for (const clq_range *row = table->rows; row < table->rows + table->count; row++) {
        if (!row->symmetric || row->bits != 8)
            return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                             "tensor '%s': the tensorrt format holds only symmetric 8-bit ranges", row->name);
        if (!fits_on_a_line(row->name))
            return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                             "tensor '%s': the tensorrt format cannot hold a name with a control character", row->name);
    }
    return CLQ_OK;
}

static void write_tensorrt(clqi_writer *writer, const clq_calibration *table, const char *header)
{
    clqi_write_format(writer, "%s\n", header);
    for (const clq_range *row = table->rows; row < table->rows + table->count; row++) {
        uint32_t bits;
        memcpy(&bits, &row->scale, sizeof bits);
        clqi_write_format(writer, "%s: %08" PRIx32 "\n", row->name, bits);
    }
}

clq_status clqi_table_format(const clq_calibration *table, const clq_table_options *options, char **text, size_t *bytes,
                             clq_error *error)
{
    const char *header = options->tensorrt_header ? options->tensorrt_header : "TRT-8601-EntropyCalibration2";
    if ((size_t)options->format >= CLQI_COUNT(format_names))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%d is not a table format", (int)options->format);
    if (options->format == CLQ_TABLE_TENSORRT)
        CLQI_TRY(check_tensorrt(table, header, error));
    clqi_writer writer = {0};
    const fenv_t mode = clqi_float_mode_reset();
    if (options->format == CLQ_TABLE_TENSORRT)
        write_tensorrt(&writer, table, header);
    else if (options->format == CLQ_TABLE_ONNXRUNTIME)
        write_onnxruntime(&writer, table);
    else
        write_json(&writer, table);
    clqi_float_mode_restore(&mode);
    return clqi_writer_finish(&writer, text, bytes, error);
}

clq_status clq_calibration_text(clq_calibration *table, const clq_table_options *given, const char **text,
                                clq_error *error)
{
    if (!table || !text)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_calibration_text() needs a table and a place for the text");
    clq_table_options options;
    char *formatted;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    CLQI_TRY(clqi_table_format(table, &options, &formatted, NULL, error));
    free(table->text);
    *text = table->text = formatted;
    return CLQ_OK;
}

clq_status clq_calibration_save(const clq_calibration *table, const char *path, const clq_table_options *given,
                                clq_error *error)
{
    if (!table || !path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_calibration_save() needs a table and a path");
    clq_table_options options;
    char *text;
    size_t bytes;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    CLQI_TRY(clqi_table_format(table, &options, &text, &bytes, error));
    const clq_status status =
        clqi_output_save(path, &(clqi_output_options){.force = options.force}, text, bytes, error);
    free(text);
    return status;
}
