/* Named histograms: observing and merging. */
#include "jobs/calibration/calibrator.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/options.h"
#include "base/size.h"
#include "base/utf8.h"
#include "io/limits.h"
#include "ops/calibration/histogram.h"

enum {
    DEFAULT_BINS = 4096,
};

static clq_status read_options(const clq_calibrator_options *given, clq_calibrator_options *options, clq_error *error)
{
    CLQI_TRY(clqi_options_read(given, options, sizeof *options, error));
    options->bins = options->bins ? options->bins : DEFAULT_BINS;
    if (options->bins < CLQI_LEAST_BINS || options->bins > CLQI_MOST_BINS || options->bins & (options->bins - 1))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "the bins must be a power of two from %d to %d, not %" PRIu32,
                         CLQI_LEAST_BINS, CLQI_MOST_BINS, options->bins);
    if (clqi_f32_bits(options->ignore_beyond) >= CLQI_F32_INFINITY)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "the magnitude to ignore beyond must be positive and finite, not %g", options->ignore_beyond);
    return CLQ_OK;
}

clq_status clq_calibrator_create(clq_context *context, const clq_calibrator_options *given, clq_calibrator **calibrator,
                                 clq_error *error)
{
    if (!context || !calibrator)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a calibrator needs a context and a place to be put");
    *calibrator = NULL;
    clq_calibrator filled = {.context = context};
    CLQI_TRY(read_options(given, &filled.options, error));
    filled.batch = clqi_allocate(clqi_batch_bytes(filled.options.bins));
    *calibrator = filled.batch ? malloc(sizeof filled) : NULL;
    if (!*calibrator) {
        free(filled.batch);
        return CLQI_OUT_OF_MEMORY(error);
    }
    **calibrator = filled;
    return CLQ_OK;
}

void clq_calibrator_destroy(clq_calibrator *calibrator)
{
    if (!calibrator)
        return;
    for (size_t i = 0; i < calibrator->count; i++)
        free(calibrator->histograms[i]);
    free(calibrator->histograms);
    free(calibrator->batch);
    free(calibrator);
}

const clq_calibrator_options *clq_calibrator_settings(const clq_calibrator *calibrator)
{
    return &calibrator->options;
}

/* Returns NULL if there is none, and `index` is then where it would go. */
static clqi_histogram *locate(const clq_calibrator *calibrator, const char *name, size_t *index)
{
    size_t low = 0;
    for (size_t high = calibrator->count; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (strcmp(calibrator->histograms[middle]->seen.name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    *index = low;
    const bool is_there = low < calibrator->count && strcmp(calibrator->histograms[low]->seen.name, name) == 0;
    return is_there ? calibrator->histograms[low] : NULL;
}

const clq_histogram *clq_calibrator_at(const clq_calibrator *calibrator, size_t index)
{
    return calibrator && index < calibrator->count ? &calibrator->histograms[index]->seen : NULL;
}

const clq_histogram *clq_calibrator_find(const clq_calibrator *calibrator, const char *name)
{
    size_t index;
    return calibrator && name && locate(calibrator, name, &index) ? clq_calibrator_at(calibrator, index) : NULL;
}

bool clqi_is_tensor_name(const char *name)
{
    const size_t length = strnlen(name, CLQI_MAX_NAME_BYTES + 1);
    return length > 0 && length <= CLQI_MAX_NAME_BYTES && clqi_is_utf8(name);
}

static clq_status reserve(clq_calibrator *calibrator, size_t more, clq_error *error)
{
    if (calibrator->count + more > CLQI_MAX_TENSORS)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "there are over %d tensors", CLQI_MAX_TENSORS);
    if (calibrator->count + more <= calibrator->capacity)
        return CLQ_OK;
    const size_t capacity = 2 * (calibrator->count + more);
    clqi_histogram **grown = realloc(calibrator->histograms, capacity * sizeof(clqi_histogram *));
    if (!grown)
        return CLQI_OUT_OF_MEMORY(error);
    calibrator->histograms = grown;
    calibrator->capacity = capacity;
    return CLQ_OK;
}

/* The caller has reserved room for it. */
static void insert(clq_calibrator *calibrator, clqi_histogram *histogram)
{
    size_t index;
    locate(calibrator, histogram->seen.name, &index);
    clqi_histogram **place = calibrator->histograms + index;
    memmove(place + 1, place, (calibrator->count++ - index) * sizeof(clqi_histogram *));
    *place = histogram;
}

clq_status clqi_calibrator_append(clq_calibrator *calibrator, const char *name, clqi_histogram **histogram,
                                  clq_error *error)
{
    CLQI_TRY(reserve(calibrator, 1, error));
    *histogram = clqi_histogram_create(name, calibrator->options.bins);
    if (!*histogram)
        return CLQI_OUT_OF_MEMORY(error);
    calibrator->histograms[calibrator->count++] = *histogram;
    return CLQ_OK;
}

static clq_status observe(clq_calibrator *calibrator, const char *name, const clq_tensor *values, clq_error *error)
{
    const uint32_t limit = clqi_f32_bits(calibrator->options.ignore_beyond);
    size_t index;
    clqi_histogram *known = locate(calibrator, name, &index);
    CLQI_TRY(reserve(calibrator, !known, error));
    clqi_histogram *histogram = known ? known : clqi_histogram_create(name, calibrator->options.bins);
    if (!histogram)
        return CLQI_OUT_OF_MEMORY(error);
    const clq_status status = clqi_histogram_observe(calibrator->context, values, limit ? limit : CLQI_F32_INFINITY - 1,
                                                     calibrator->batch, histogram, error);
    if (!known && status == CLQ_OK)
        insert(calibrator, histogram);
    else if (!known)
        free(histogram);
    return status;
}

clq_status clq_calibrator_observe(clq_calibrator *calibrator, const char *name, const clq_tensor *values,
                                  clq_error *error)
{
    if (!calibrator || !name)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_calibrator_observe() needs a calibrator and a name");
    if (!clqi_is_tensor_name(name))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a tensor's name must be 1 to %d bytes of UTF-8, unlike '%s'",
                         CLQI_MAX_NAME_BYTES, name);
    const clq_status status = observe(calibrator, name, values, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "tensor '%s'", name);
    return status;
}

static clq_status check_mergeable(const clq_calibrator *calibrator, const clq_calibrator *other, clq_error *error)
{
    if (!calibrator || !other || calibrator == other)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "clq_calibrator_merge() needs two different calibrators");
    if (calibrator->options.bins != other->options.bins)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "a state with %" PRIu32 " bins cannot be merged into one with %" PRIu32,
                         other->options.bins, calibrator->options.bins);
    if (clqi_f32_bits(calibrator->options.ignore_beyond) != clqi_f32_bits(other->options.ignore_beyond))
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "the states ignore values beyond different magnitudes, %g and %g (0 ignores none)",
                         other->options.ignore_beyond, calibrator->options.ignore_beyond);
    return CLQ_OK;
}

/* Makes room for the names that only `other` has, and checks that no count would overflow. */
static clq_status prepare_merge(clq_calibrator *calibrator, const clq_calibrator *other, clq_error *error)
{
    size_t missing = 0;
    for (size_t i = 0; i < other->count; i++) {
        const clq_histogram *added = &other->histograms[i]->seen, *own = clq_calibrator_find(calibrator, added->name);
        missing += !own;
        if (own && clqi_histogram_total(own) + clqi_histogram_total(added) > CLQI_MOST_VALUES)
            return CLQI_FAIL(error, CLQ_UNSUPPORTED, "tensor '%s' would have over 2^62 values", added->name);
    }
    return reserve(calibrator, missing, error);
}

clq_status clqi_calibrator_absorb(clq_calibrator *calibrator, clq_calibrator *other, clq_error *error)
{
    CLQI_TRY(prepare_merge(calibrator, other, error));
    for (size_t i = 0, index; i < other->count; i++) {
        clqi_histogram *added = other->histograms[i], *own = locate(calibrator, added->seen.name, &index);
        if (own) {
            clqi_histogram_add(own, &added->seen);
            free(added);
        } else {
            insert(calibrator, added);
        }
    }
    other->count = 0;
    return CLQ_OK;
}

/* Gives `missing` an empty histogram for each name that only `other` has. */
static clq_status create_missing(const clq_calibrator *calibrator, const clq_calibrator *other, clq_calibrator *missing,
                                 clq_error *error)
{
    for (size_t i = 0; i < other->count; i++) {
        const char *name = other->histograms[i]->seen.name;
        clqi_histogram *created;
        if (!clq_calibrator_find(calibrator, name))
            CLQI_TRY(clqi_calibrator_append(missing, name, &created, error));
    }
    return CLQ_OK;
}

clq_status clq_calibrator_merge(clq_calibrator *calibrator, const clq_calibrator *other, clq_error *error)
{
    CLQI_TRY(check_mergeable(calibrator, other, error));
    CLQI_TRY(prepare_merge(calibrator, other, error));
    clq_calibrator missing = {.options = calibrator->options};
    const clq_status status = create_missing(calibrator, other, &missing, error);
    for (size_t i = 0; i < missing.count; i++) {
        if (status == CLQ_OK)
            insert(calibrator, missing.histograms[i]);
        else
            free(missing.histograms[i]);
    }
    free(missing.histograms);
    for (size_t i = 0, index; i < other->count && status == CLQ_OK; i++)
        clqi_histogram_add(locate(calibrator, other->histograms[i]->seen.name, &index), &other->histograms[i]->seen);
    return status;
}
