/* Opening a dataset: finding its samples, and checking their headers. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/options.h"
#include "base/size.h"
#include "base/tensor.h"
#include "io/path.h"
#include "io/raw_values.h"
#include "io/same_file.h"
#include "io/writer.h"
#include "jobs/calibration/calibrator.h"
#include "jobs/calibration/dataset.h"
#include "ops/context.h"

enum {
    MOST_DEPTH = 32,
    MOST_NAMED = 3,
    FEW_SAMPLES = 10,
};

/* A folder on the way down. */
typedef struct folder {
    const struct folder *parent;
    const char *path;
    const char *name; /* of its tensor; NULL at the top */
    uint32_t depth;
} folder;

typedef struct survey {
    clq_dataset *dataset;
    const clqi_notifier *notifier;
    clqi_writer strings, samples, tallies; /* growing arrays: chars, clqi_sample, and tallies */
    uint64_t named_samples;                /* those in safetensors files */
    size_t pooled_folders;                 /* operands with samples that take the default name */
    uint64_t unnamed_samples;
    bool has_raw_sample, has_warned_of_f64;
    clqi_text not_float; /* the first tensor that was skipped for its dtype */
} survey;

typedef struct tally {
    uint64_t samples;
    size_t first_path;
    bool is_from_named;
} tally;

static size_t add_string(survey *found, const char *text)
{
    const size_t start = found->strings.length;
    clqi_write_bytes(&found->strings, text, strlen(text) + 1);
    return start;
}

static clq_status count_tensor(survey *found, const char *name, const clqi_sample *sample, bool is_named,
                               clq_error *error)
{
    json_t *indices = found->dataset->tensor_indices;
    if (!json_object_get(indices, name)) {
        const tally first = {.first_path = sample->path, .is_from_named = is_named};
        clqi_write_bytes(&found->tallies, &first, sizeof first);
        if (found->tallies.failed ||
            json_object_set_new(indices, name, json_integer((json_int_t)json_object_size(indices))) != 0)
            return CLQI_OUT_OF_MEMORY(error);
    }
    ((tally *)(void *)found->tallies.chars)[json_integer_value(json_object_get(indices, name))].samples++;
    return CLQ_OK;
}

static clq_status record_sample(survey *found, const clqi_tensor_file *file, size_t name, clq_error *error)
{
    const char *path = file->file.path;
    const bool is_named = file->format == CLQI_FORMAT_SAFETENSORS;
    const clqi_sample sample = {add_string(found, path), name, clqi_sample_bytes(file)};
    if (file->format == CLQI_FORMAT_RAW) {
        CLQI_TRY(clqi_check_not_archive(&file->file, error));
        found->has_raw_sample = true;
        found->has_warned_of_f64 = found->has_warned_of_f64 || clqi_warn_of_raw_f64(file, found->notifier);
    }
    for (const clqi_stored_tensor *tensor = file->table.tensors; tensor < file->table.tensors + file->table.count;
         tensor++) {
        const char *dtype = clqi_stored_dtype_name(tensor->dtype);
        if (!clqi_is_tensor_name(tensor->name))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: '%s' cannot be a tensor's name", path, tensor->name);
        if (clqi_stored_float_dtype(tensor))
            CLQI_TRY(count_tensor(found, tensor->name, &sample, is_named, error));
        else if (!is_named && name == 0)
            return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: its values are %s; only floats can be calibrated", path,
                             dtype);
        else if (found->not_float.length == 0)
            clqi_text_append(&found->not_float, "'%.200s' (%s) in %s", tensor->name, dtype, path);
    }
    clqi_write_bytes(&found->samples, &sample, sizeof sample);
    found->named_samples += is_named;
    found->unnamed_samples += !is_named && name == 0;
    found->dataset->info.samples++;
    found->dataset->info.bytes += sample.bytes;
    return found->samples.failed || found->strings.failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static clq_status add_sample(survey *found, const char *path, size_t name, clq_error *error)
{
    if (found->strings.failed)
        return CLQI_OUT_OF_MEMORY(error);
    clqi_tensor_file file;
    CLQI_TRY(clqi_report_progress(found->notifier, path, 0, found->dataset->info.bytes, error));
    CLQI_TRY(clqi_sample_open(path, found->strings.chars + name, found->dataset->raw_dtype, &file, error));
    const clq_status status = record_sample(found, &file, name, error);
    clqi_tensor_file_close(&file);
    return status;
}

static bool is_sample_name(const char *path)
{
    return clqi_path_has_suffix(path, ".bin") || clqi_path_has_suffix(path, ".npy") ||
           clqi_path_has_suffix(path, ".safetensors");
}

static bool is_being_listed(const folder *inside, const char *path)
{
    for (; inside; inside = inside->parent)
        if (clqi_path_is_same(inside->path, path))
            return true;
    return false;
}

static clq_status add_folder(survey *found, const folder *current, clq_error *error);

// NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_DEPTH
static clq_status add_entry(survey *found, const folder *inside, const char *path, size_t name, clq_error *error)
{
    const char *entry = clqi_path_name(path);
    const bool is_folder = entry[0] != '.' && clqi_path_is_folder(path);
    if (is_folder ? is_being_listed(inside, path) : entry[0] == '.' || !is_sample_name(entry)) {
        found->dataset->info.skipped_files++;
        return CLQ_OK;
    }
    if (!is_folder)
        return add_sample(found, path, name, error);
    char *tensor = inside->name ? clqi_path_join(inside->name, entry) : strdup(entry);
    const clq_status status = tensor ? add_folder(found, &(folder){inside, path, tensor, inside->depth + 1}, error)
                                     : CLQI_OUT_OF_MEMORY(error);
    free(tensor);
    return status;
}

// NOLINTNEXTLINE(misc-no-recursion): bounded by MOST_DEPTH
static clq_status add_folder(survey *found, const folder *current, clq_error *error)
{
    if (current->depth > MOST_DEPTH)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it is over %d folders deep", current->path, MOST_DEPTH);
    clqi_listing listing;
    CLQI_TRY(clqi_folder_list(current->path, &listing, error));
    const size_t name = current->name ? add_string(found, current->name) : 0;
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < listing.count && status == CLQ_OK; i++) {
        char *path = clqi_path_join(current->path, listing.names[i]);
        status = path ? add_entry(found, current, path, name, error) : CLQI_OUT_OF_MEMORY(error);
        free(path);
    }
    clqi_listing_free(&listing);
    return status;
}

static clq_status add_operand(survey *found, const char *path, clq_error *error)
{
    if (!path)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a path is NULL");
    if (!clqi_path_is_folder(path)) {
        if (clqi_path_is_file(path) && !is_sample_name(path))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: a sample is a .bin, .npy or .safetensors file", path);
        return add_sample(found, path, 0, error);
    }
    const uint64_t before = found->dataset->info.samples, unnamed_before = found->unnamed_samples;
    CLQI_TRY(add_folder(found, &(folder){.path = path}, error));
    found->pooled_folders += found->unnamed_samples > unnamed_before;
    if (found->dataset->info.samples == before)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it has no samples: no .bin, .npy or .safetensors file", path);
    return CLQ_OK;
}

/* A tensor should be in as many samples as the most common one, and in every safetensors file if in any. */
static void warn_of_gaps(const survey *found, const tally *tallies, size_t count)
{
    const clq_dataset_tensor *tensors = found->dataset->tensors;
    uint64_t most = 0;
    for (size_t i = 0; i < count; i++)
        most = clqi_max(most, tallies[i].samples);
    clqi_text named = {0};
    size_t partial = 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t expected = clqi_max(most, tallies[i].is_from_named ? found->named_samples : 0);
        if (tallies[i].samples < expected && partial++ < MOST_NAMED)
            clqi_text_append(&named, "%s'%.200s' (%" PRIu64 " of %" PRIu64 ")", named.length ? ", " : "",
                             tensors[i].name, tallies[i].samples, expected);
    }
    if (partial > MOST_NAMED)
        clqi_text_append(&named, " and %zu more", partial - MOST_NAMED);
    if (partial)
        clqi_warn(found->notifier, "only some samples have %s", named.chars);
    if (most < FEW_SAMPLES)
        clqi_warn(found->notifier,
                  "a tensor has at most %" PRIu64 " sample%s: too few to trust, unless each is a batch", most,
                  most == 1 ? "" : "s");
    if (found->not_float.length)
        clqi_warn(found->notifier, "tensors that are not floats are skipped, such as %s", found->not_float.chars);
}

static void warn_of_options(const survey *found, const clq_dataset_options *options)
{
    if (options->dtype && !found->has_raw_sample)
        clqi_warn(found->notifier, "--dtype has no effect: it is for .bin files, and every sample has its own dtype");
    if (options->name && !found->unnamed_samples)
        clqi_warn(found->notifier,
                  "--name has no effect: every sample is named by its subfolder or its safetensors file");
    if (!options->name && found->pooled_folders > 1)
        clqi_warn(found->notifier,
                  "%zu folders are pooled as the tensor 'input'; give their parent to get a tensor for each, "
                  "or --name if they are one",
                  found->pooled_folders);
}

static clq_status survey_paths(survey *found, const char *const *paths, size_t path_count, clq_error *error)
{
    clq_dataset *dataset = found->dataset;
    dataset->tensor_indices = json_object();
    if (!dataset->tensor_indices)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < path_count; i++)
        CLQI_TRY(add_operand(found, paths[i], error));
    const size_t count = json_object_size(dataset->tensor_indices);
    if (count == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: no sample has a tensor of floats", paths[0]);
    dataset->tensors = calloc(count, sizeof *dataset->tensors);
    if (!dataset->tensors || found->strings.failed)
        return CLQI_OUT_OF_MEMORY(error);
    const tally *tallies = (const void *)found->tallies.chars;
    json_t *indices = dataset->tensor_indices;
    for (void *at = json_object_iter(indices); at; at = json_object_iter_next(indices, at)) {
        const json_int_t i = json_integer_value(json_object_iter_value(at));
        dataset->tensors[i] = (clq_dataset_tensor){json_object_iter_key(at), tallies[i].samples,
                                                   found->strings.chars + tallies[i].first_path};
    }
    warn_of_gaps(found, tallies, count);
    return CLQ_OK;
}

clq_status clq_dataset_open(clq_context *context, const char *const *paths, size_t path_count,
                            const clq_dataset_options *given, clq_dataset **dataset, clq_error *error)
{
    if (!context || !paths || path_count == 0 || !dataset)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a dataset needs a context, some paths and a place to be put");
    *dataset = NULL;
    clq_dataset_options options;
    CLQI_TRY(clqi_options_read(given, &options, sizeof options, error));
    if (options.dtype && !clqi_dtype_is_float(options.dtype))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the dtype of .bin files must be f32, f16 or bf16");
    if (options.name && !clqi_is_tensor_name(options.name))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' cannot be a tensor's name", options.name);
    survey found = {.dataset = calloc(1, sizeof **dataset), .notifier = clqi_context_notifier(context)};
    if (!found.dataset)
        return CLQI_OUT_OF_MEMORY(error);
    found.dataset->raw_dtype = options.dtype ? options.dtype : CLQ_F32;
    add_string(&found, options.name ? options.name : "input");
    const clq_status status = survey_paths(&found, paths, path_count, error);
    if (status == CLQ_OK)
        warn_of_options(&found, &options);
    found.dataset->strings = found.strings.chars;
    found.dataset->samples = (void *)found.samples.chars;
    free(found.tallies.chars);
    if (status == CLQ_OK)
        *dataset = found.dataset;
    else
        clq_dataset_close(found.dataset);
    return status;
}
