/* Each worker takes the next stretch of a sample, reads it a tile at a time, and observes it into a small calibrator of
 * its own. Several workers on one device overlap reading, uploading and counting. */
#include "jobs/calibration/stream.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/size.h"
#include "ops/context.h"

enum {
    TILE_BYTES = 4 << 20,
    STRETCH_BYTES = 64 << 20,
    LEAST_WORKERS = 2, /* on each device */
    MOST_WORKERS = 8,
    MOST_HELD_TENSORS = 16, /* by one worker, so that memory does not grow with workers times tensors */
};

/* A stretch is a range of bytes in a sample's float tensors, as if they were laid end to end. */
typedef struct stretch {
    uint64_t sample, start;
} stretch;

typedef struct shared {
    const clq_dataset *dataset;
    const clq_context *caller;
    uint32_t share, shares;
    pthread_mutex_t lock; /* guards the fields below */
    clq_calibrator *total;
    stretch next;
    uint64_t stretches_passed, bytes_done;
    clq_error failure;
} shared;

typedef struct worker {
    shared *job;
    clq_context *context;
    clq_calibrator *calibrator;
    clqi_pinned tile;
    pthread_t thread;
    bool has_thread;
} worker;

static bool claim(shared *job, stretch *claimed)
{
    bool is_found = false;
    pthread_mutex_lock(&job->lock);
    while (!is_found && job->failure.status == CLQ_OK && job->next.sample < job->dataset->info.samples) {
        const uint64_t left = job->dataset->samples[job->next.sample].bytes - job->next.start;
        *claimed = job->next;
        is_found = job->stretches_passed++ % job->shares == job->share;
        job->bytes_done += is_found ? 0 : clqi_min(left, STRETCH_BYTES);
        job->next = left > STRETCH_BYTES ? (stretch){claimed->sample, claimed->start + STRETCH_BYTES}
                                         : (stretch){claimed->sample + 1, 0};
    }
    pthread_mutex_unlock(&job->lock);
    return is_found;
}

/* Progress is reported on the calling thread alone. */
static clq_status advance(const worker *self, const char *path, uint64_t bytes, clq_error *error)
{
    shared *job = self->job;
    pthread_mutex_lock(&job->lock);
    const uint64_t done = job->bytes_done += bytes;
    const bool has_failed = job->failure.status != CLQ_OK;
    pthread_mutex_unlock(&job->lock);
    if (has_failed)
        return CLQI_FAIL(error, CLQ_CANCELLED, "another worker failed");
    if (self->context != job->caller)
        return CLQ_OK;
    return clqi_report_progress(clqi_context_notifier(self->context), path, done, job->dataset->info.bytes, error);
}

static clq_status hand_in(const worker *self, clq_error *error)
{
    pthread_mutex_lock(&self->job->lock);
    const clq_status status = clqi_calibrator_absorb(self->job->total, self->calibrator, error);
    pthread_mutex_unlock(&self->job->lock);
    return status;
}

/* An empty tensor is observed too, so that its name becomes known. */
static clq_status observe_values(const worker *self, const clqi_tensor_file *file, const clqi_stored_tensor *tensor,
                                 uint64_t first, uint64_t end, clq_error *error)
{
    clq_tensor values = {.dtype = clqi_stored_float_dtype(tensor), .rank = 1, .data = self->tile.host};
    do {
        values.shape[0] = clqi_min(end - first, TILE_BYTES / clq_dtype_size(values.dtype));
        CLQI_TRY(clqi_tensor_file_read_floats(file, tensor, first, values.data, values.shape[0], error));
        const clq_status status = clq_calibrator_observe(self->calibrator, tensor->name, &values, error);
        if (status != CLQ_OK) {
            clqi_error_prefix(error, "%s", file->file.path);
            return status;
        }
        CLQI_TRY(advance(self, file->file.path, values.shape[0] * clqi_stored_dtype_bits(tensor->dtype) / 8, error));
        first += values.shape[0];
    } while (first < end);
    return self->calibrator->count > MOST_HELD_TENSORS ? hand_in(self, error) : CLQ_OK;
}

/* How many of a tensor's values start before `byte`, if the tensor starts at `start`. */
static uint64_t values_before(const clqi_stored_tensor *tensor, uint64_t start, uint64_t byte)
{
    const uint64_t size = clqi_stored_dtype_bits(tensor->dtype) / 8;
    return clqi_min(clqi_divide_up(clqi_max(byte, start) - start, size), tensor->count);
}

static clq_status observe_file(const worker *self, const clqi_tensor_file *file, stretch part, clq_error *error)
{
    if (clqi_sample_bytes(file) != self->job->dataset->samples[part.sample].bytes)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it changed while the samples were being read", file->file.path);
    uint64_t start = 0;
    for (size_t i = 0; i < file->table.count; i++) {
        const clqi_stored_tensor *tensor = &file->table.tensors[i];
        if (!clqi_stored_float_dtype(tensor))
            continue;
        const uint64_t first = values_before(tensor, start, part.start);
        const uint64_t end = values_before(tensor, start, part.start + STRETCH_BYTES);
        if (first < end || tensor->count == 0)
            CLQI_TRY(observe_values(self, file, tensor, first, end, error));
        start += tensor->bytes;
    }
    return CLQ_OK;
}

static void record_failure(shared *job, const clq_error *failure)
{
    pthread_mutex_lock(&job->lock);
    if (job->failure.status == CLQ_OK)
        job->failure = *failure;
    pthread_mutex_unlock(&job->lock);
}

static void *work(void *argument)
{
    const worker *self = argument;
    const clq_dataset *dataset = self->job->dataset;
    clq_error error = {0};
    for (stretch part; claim(self->job, &part);) {
        const clqi_sample *sample = &dataset->samples[part.sample];
        clqi_tensor_file file;
        error.status = clqi_sample_open(clqi_sample_path(dataset, sample), dataset->strings + sample->name,
                                        dataset->raw_dtype, &file, &error);
        if (error.status == CLQ_OK)
            error.status = observe_file(self, &file, part, &error);
        clqi_tensor_file_close(&file);
        if (error.status != CLQ_OK)
            record_failure(self->job, &error);
    }
    return NULL;
}

/* Worker 0 is the calling thread, and uses the caller's own context. */
static clq_status equip(worker *self, size_t index, const clq_calibrator *total, clq_error *error)
{
    const size_t device = index % clqi_context_device_count(total->context);
    if (index == 0)
        self->context = total->context;
    else
        CLQI_TRY(clqi_context_open_sibling(total->context, device, &self->context, error));
    CLQI_TRY(clq_calibrator_create(self->context, &total->options, &self->calibrator, error));
    return clqi_pinned_allocate(self->context, TILE_BYTES, &self->tile, error);
}

static clq_status run_workers(worker *workers, size_t count, shared *job, clq_error *error)
{
    /* A thread that cannot start only leaves more for the others. */
    for (size_t i = 1; i < count; i++)
        workers[i].has_thread = pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0;
    work(&workers[0]);
    for (size_t i = 1; i < count; i++)
        if (workers[i].has_thread)
            pthread_join(workers[i].thread, NULL);
    if (job->failure.status != CLQ_OK)
        return CLQI_FAIL(error, job->failure.status, "%s", job->failure.message);
    CLQI_TRY(advance(&workers[0], "", 0, error));
    for (size_t i = 0; i < count; i++)
        CLQI_TRY(hand_in(&workers[i], error));
    return CLQ_OK;
}

clq_status clqi_observe_share(clq_calibrator *calibrator, const clq_dataset *dataset, uint32_t share, uint32_t shares,
                              clq_error *error)
{
    const uint64_t units = clq_context_device(calibrator->context)->compute_units;
    const uint64_t wanted =
        clqi_min(clqi_max(units / 2, LEAST_WORKERS), MOST_WORKERS) * clqi_context_device_count(calibrator->context);
    const size_t count = clqi_max(clqi_min(wanted, dataset->info.samples + dataset->info.bytes / STRETCH_BYTES), 1);
    shared job = {.dataset = dataset,
                  .caller = calibrator->context,
                  .share = share,
                  .shares = shares,
                  .lock = PTHREAD_MUTEX_INITIALIZER,
                  .total = calibrator};
    worker *workers = calloc(count, sizeof *workers);
    if (!workers)
        return CLQI_OUT_OF_MEMORY(error);
    clq_status status = CLQ_OK;
    for (size_t i = 0; i < count && status == CLQ_OK; i++) {
        workers[i].job = &job;
        status = equip(&workers[i], i, calibrator, error);
    }
    if (status == CLQ_OK)
        status = run_workers(workers, count, &job, error);
    for (size_t i = 0; i < count; i++) {
        clqi_pinned_free(&workers[i].tile);
        clq_calibrator_destroy(workers[i].calibrator);
        if (i > 0)
            clq_context_destroy(workers[i].context);
    }
    free(workers);
    pthread_mutex_destroy(&job.lock);
    return status;
}
