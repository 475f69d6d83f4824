/* A table in memory, and reading one. */
#include "io/calibration_table.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/float_mode.h"
#include "base/size.h"
#include "base/text.h"
#include "io/file.h"
#include "io/json.h"
#include "io/limits.h"

static const char *const method_names[] = {
    [CLQ_METHOD_MINMAX] = "minmax",
    [CLQ_METHOD_PERCENTILE] = "percentile",
    [CLQ_METHOD_KL] = "kl",
    [CLQ_METHOD_MSE] = "mse",
};

const char *clq_method_name(clq_method method)
{
    return (size_t)method < CLQI_COUNT(method_names) ? method_names[method] : NULL;
}

clq_status clq_method_parse(const char *name, clq_method *method, clq_error *error)
{
    size_t index = CLQ_METHOD_KL;
    if (!name || (strcasecmp(name, "entropy") != 0 && strcasecmp(name, "kl-divergence") != 0))
        CLQI_TRY(clqi_parse_name("method", name, method_names, CLQI_COUNT(method_names), &index, error));
    *method = (clq_method)index;
    return CLQ_OK;
}

clq_calibration *clqi_table_create(size_t count)
{
    clq_calibration *table = calloc(1, sizeof *table + count * sizeof(clq_range));
    if (table)
        table->count = count;
    return table;
}

void clq_calibration_destroy(clq_calibration *table)
{
    if (!table)
        return;
    for (size_t i = 0; i < table->count; i++)
        free((char *)table->rows[i].name);
    free(table->text);
    free(table);
}

const clq_range *clq_calibration_at(const clq_calibration *table, size_t index)
{
    return table && index < table->count ? &table->rows[index] : NULL;
}

static int compare_rows(const void *a, const void *b)
{
    return strcmp(((const clq_range *)a)->name, ((const clq_range *)b)->name);
}

const clq_range *clq_calibration_find(const clq_calibration *table, const char *name)
{
    const clq_range wanted = {.name = name};
    return table && name ? bsearch(&wanted, table->rows, table->count, sizeof wanted, compare_rows) : NULL;
}

/* Leaves `number` alone if the key is missing. */
static clq_status read_number(const json_t *row, const char *key, double least, double most, double *number,
                              clq_error *error)
{
    const json_t *value = json_object_get(row, key);
    if (!value || json_is_null(value))
        return CLQ_OK;
    *number = json_number_value(value);
    if (!json_is_number(value) || *number < least || *number > most)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "\"%s\" must be a number from %g to %g", key, least, most);
    return CLQ_OK;
}

static clq_status read_settings(const json_t *row, clq_range *range, clq_error *error)
{
    const json_t *method = json_object_get(row, "method"), *symmetric = json_object_get(row, "symmetric");
    range->method = CLQ_METHOD_MINMAX;
    if (method && clq_method_parse(json_string_value(method), &range->method, NULL) != CLQ_OK)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "\"method\" must be minmax, percentile, kl or mse");
    if (symmetric && !json_is_boolean(symmetric))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "\"symmetric\" must be true or false");
    range->symmetric = !json_is_false(symmetric);
    double bits = 8, zero_point = 0;
    CLQI_TRY(read_number(row, "bits", 2, 8, &bits, error));
    range->bits = (uint32_t)bits;
    CLQI_TRY(read_number(row, "zero_point", 0, range->symmetric ? 0 : (1 << range->bits) - 1, &zero_point, error));
    range->zero_point = (int32_t)zero_point;
    if (range->bits != bits || range->zero_point != zero_point)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "\"bits\" and \"zero_point\" must be whole numbers");
    return CLQ_OK;
}

/* A row written by hand needs only a scale, or only the two ends. */
static clq_status read_scale(const json_t *row, clq_range *range, clq_error *error)
{
    const int32_t steps = (1 << (range->bits - range->symmetric)) - 1;
    double scale = 0;
    CLQI_TRY(read_number(row, "scale", FLT_MIN, FLT_MAX, &scale, error));
    if (scale == 0 && !(json_is_number(json_object_get(row, "low")) && json_is_number(json_object_get(row, "high"))))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has no \"scale\", nor \"low\" and \"high\"");
    range->low = scale * (range->symmetric ? -steps : -range->zero_point);
    range->high = scale * (steps - range->zero_point);
    CLQI_TRY(read_number(row, "low", -DBL_MAX, DBL_MAX, &range->low, error));
    CLQI_TRY(read_number(row, "high", range->low, DBL_MAX, &range->high, error));
    const double below = fmax(-range->low, 0), above = fmax(range->high, 0);
    range->high = range->symmetric ? fmax(below, above) : above;
    range->low = 0 - (range->symmetric ? range->high : below);
    range->scale = (float)scale;
    if (scale == 0) {
        const double extent = range->symmetric ? range->high : below + above;
        range->scale = extent == 0 ? 1 : (float)fmin(fmax(extent / steps, FLT_MIN), FLT_MAX);
        range->zero_point = range->symmetric ? 0 : (int32_t)fmin(rint(below / range->scale), steps);
    }
    return CLQ_OK;
}

static clq_status read_row(const json_t *row, clq_range *range, clq_error *error)
{
    CLQI_TRY(read_settings(row, range, error));
    CLQI_TRY(read_scale(row, range, error));
    range->sqnr_db = NAN;
    double min = fmax(range->low, -FLT_MAX), max = fmin(range->high, FLT_MAX);
    CLQI_TRY(read_number(row, "min", -FLT_MAX, FLT_MAX, &min, error));
    CLQI_TRY(read_number(row, "max", -FLT_MAX, FLT_MAX, &max, error));
    range->min = (float)min;
    range->max = (float)max;
    CLQI_TRY(read_number(row, "clipped_fraction", 0, 1, &range->clipped_fraction, error));
    CLQI_TRY(read_number(row, "sqnr_db", -DBL_MAX, DBL_MAX, &range->sqnr_db, error));
    double count = 0;
    CLQI_TRY(read_number(row, "count", 0, 0x1p63, &count, error));
    if (!clqi_json_get_unsigned(json_object_get(row, "count"), &range->count))
        range->count = (uint64_t)count;
    return CLQ_OK;
}

static clq_status read_rows(json_t *tensors, clq_calibration *table, clq_error *error)
{
    clq_range *range = table->rows;
    for (void *at = json_object_iter(tensors); at; at = json_object_iter_next(tensors, at), range++) {
        range->name = strdup(json_object_iter_key(at));
        if (!range->name)
            return CLQI_OUT_OF_MEMORY(error);
        const clq_status status = read_row(json_object_iter_value(at), range, error);
        if (status != CLQ_OK) {
            clqi_error_prefix(error, "tensor '%s'", range->name);
            return status;
        }
    }
    qsort(table->rows, table->count, sizeof *range, compare_rows);
    return CLQ_OK;
}

static clq_status read_document(const json_t *document, clq_calibration **table, clq_error *error)
{
    json_t *tensors = json_object_get(document, "tensors");
    const json_t *version = json_object_get(document, "version");
    if (!json_is_object(tensors) || !json_is_number(version))
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "it is not a calibration table, which has a number \"version\" and an object \"tensors\"");
    if (json_number_value(version) != 1)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "the table's version is not 1, the one that clquant %s reads",
                         clq_version());
    *table = clqi_table_create(json_object_size(tensors));
    return *table ? read_rows(tensors, *table, error) : CLQI_OUT_OF_MEMORY(error);
}

clq_status clqi_table_parse(const char *text, size_t bytes, clq_calibration **table, clq_error *error)
{
    json_t *document = NULL;
    *table = NULL;
    const fenv_t mode = clqi_float_mode_reset();
    clq_status status = clqi_json_parse(text, bytes, &document, error);
    if (status == CLQ_OK)
        status = read_document(document, table, error);
    clqi_float_mode_restore(&mode);
    json_decref(document);
    if (status != CLQ_OK) {
        clq_calibration_destroy(*table);
        *table = NULL;
    }
    return status;
}

clq_status clq_calibration_load(const char *path, clq_calibration **table, clq_error *error)
{
    if (!path || !table)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_calibration_load() needs a path and a place for the table");
    char *text;
    size_t bytes;
    *table = NULL;
    CLQI_TRY(clqi_file_load(path, CLQI_MAX_JSON_BYTES, &text, &bytes, error));
    const clq_status status = clqi_table_parse(text, bytes, table, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", path);
    free(text);
    return status;
}
