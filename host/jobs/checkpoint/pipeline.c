/* Streaming the tiles.
 *
 * Each device has a few workers, and each worker reads a tile, runs it on a queue of its own and writes it, so reading,
 * transfers, kernels and writing overlap, and a faster device takes more tiles. Tiles in flight sit in a ring. The
 * calling thread retires them in order, reports progress and keeps the journal; the ring's size bounds how far the
 * workers can run ahead of the disk. */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/float_mode.h"
#include "base/size.h"
#include "base/text.h"
#include "jobs/checkpoint/journal.h"
#include "jobs/checkpoint/schedule.h"

enum {
    MIB = 1 << 20,
    RING_BYTES = 256 * MIB,
    MAX_RING_SLOTS = 256,
    MAX_WORKERS = 64,
    WORKERS_BYTES = 128 * MIB, /* of tiles, for one device */
    COMMIT_BYTES = 64 * MIB,
    POLL_NANOSECONDS = 50000000,
};
#define COMMIT_SECONDS 0.25

typedef struct slot {
    clqi_tile tile;
    bool is_finished;
    clq_status status;
    clq_error error;
} slot;

typedef struct pipeline {
    clqi_job *job;
    slot *ring;
    uint64_t ring_size;

    pthread_mutex_t mutex;
    pthread_cond_t can_start;  /* a tile */
    pthread_cond_t can_retire; /* one */
    clqi_schedule schedule;
    uint64_t started, retired; /* counts of tiles */
    bool is_exhausted, is_stopping;

    /* The calling thread's own. */
    uint64_t done_bytes;
    size_t latest_tensor;
    size_t first_uncommitted; /* tensor, or CLQI_NO_TENSOR */
    uint64_t uncommitted_bytes;
    double commit_time;
} pipeline;

typedef struct worker {
    pipeline *line;
    clqi_tile_worker tools;
    pthread_t thread;
    bool is_running;
} worker;

/* With the mutex held. NULL when there is no more to do. */
static slot *take_slot(pipeline *line)
{
    while (!line->is_stopping && !line->is_exhausted) {
        slot *next = &line->ring[line->started % line->ring_size];
        const bool has_room = line->started - line->retired < line->ring_size;
        const clqi_schedule_answer answer =
            has_room ? clqi_schedule_next(&line->schedule, &next->tile) : CLQI_SCHEDULE_WAIT;
        if (answer == CLQI_SCHEDULE_TILE) {
            next->is_finished = false;
            line->started++;
            return next;
        }
        line->is_exhausted = answer == CLQI_SCHEDULE_END;
        if (!line->is_exhausted)
            pthread_cond_wait(&line->can_start, &line->mutex);
    }
    pthread_cond_signal(&line->can_retire);
    return NULL;
}

static void *work(void *argument)
{
    worker *self = argument;
    pipeline *line = self->line;
    clqi_float_mode_reset();
    pthread_mutex_lock(&line->mutex);
    for (slot *taken = take_slot(line); taken; taken = take_slot(line)) {
        pthread_mutex_unlock(&line->mutex);
        const clq_status status = clqi_tile_run(&self->tools, &taken->tile, &taken->error);
        pthread_mutex_lock(&line->mutex);
        taken->status = status;
        taken->is_finished = true;
        line->is_stopping |= status != CLQ_OK;
        clqi_schedule_finish(&line->schedule, &taken->tile);
        if (taken->tile.measures)
            pthread_cond_broadcast(&line->can_start);
        pthread_cond_signal(&line->can_retire);
    }
    pthread_mutex_unlock(&line->mutex);
    return NULL;
}

static void account(pipeline *line, const clqi_tile *tile)
{
    clqi_job *job = line->job;
    const uint64_t bytes = job->model.sources[tile->tensor].stored_bytes, end = tile->first + tile->count;
    line->done_bytes +=
        clqi_work_share(job, tile->tensor, end, bytes) - clqi_work_share(job, tile->tensor, tile->first, bytes);
    job->layers[tile->tensor].done = end;
    for (size_t i = 0; i < job->product_count; i++)
        clqi_error_stats_merge(&job->products[i].targets[tile->tensor].error, &tile->errors[i], 1);
    if (line->first_uncommitted == CLQI_NO_TENSOR)
        line->first_uncommitted = tile->tensor;
    line->latest_tensor = tile->tensor;
    line->uncommitted_bytes += tile->written_bytes;
}

static bool can_retire(const pipeline *line)
{
    return line->retired < line->started && line->ring[line->retired % line->ring_size].is_finished;
}

static bool is_complete(const pipeline *line)
{
    return line->is_exhausted && line->retired == line->started;
}

/* Waits a moment at most. Retiring in order makes the failure that is reported the first in the model. */
static clq_status retire(pipeline *line, bool waits, bool *is_over, clq_error *error)
{
    clq_status status = CLQ_OK;
    pthread_mutex_lock(&line->mutex);
    if (waits && !can_retire(line) && !is_complete(line)) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += (until.tv_nsec + POLL_NANOSECONDS) / 1000000000;
        until.tv_nsec = (until.tv_nsec + POLL_NANOSECONDS) % 1000000000;
        pthread_cond_clockwait(&line->can_retire, &line->mutex, CLOCK_MONOTONIC, &until);
    }
    for (; can_retire(line); line->retired++) {
        const slot *oldest = &line->ring[line->retired % line->ring_size];
        if (oldest->status != CLQ_OK) {
            status = CLQI_FAIL(error, oldest->status, "%s", oldest->error.message);
            break;
        }
        if (!oldest->tile.measures)
            account(line, &oldest->tile);
    }
    *is_over = is_complete(line);
    pthread_cond_broadcast(&line->can_start);
    pthread_mutex_unlock(&line->mutex);
    return status;
}

static clq_status commit(pipeline *line, clq_error *error)
{
    const size_t first = line->first_uncommitted;
    if (first == CLQI_NO_TENSOR)
        return CLQ_OK;
    /* Even on failure: a second sync could succeed although the first has lost the data. */
    line->first_uncommitted = CLQI_NO_TENSOR;
    line->uncommitted_bytes = 0;
    const clq_status status = clqi_journal_commit(line->job, line->schedule.is_mine, first, line->latest_tensor, error);
    line->commit_time = clqi_now();
    return status;
}

static clq_status report_progress(const pipeline *line, clq_error *error)
{
    const clqi_tensor_table *table = &line->job->model.table;
    return clqi_report_progress(&line->job->notifier, table->count ? table->tensors[line->latest_tensor].name : "",
                                line->done_bytes, line->schedule.total_bytes, error);
}

static clq_status supervise(pipeline *line, bool *can_commit, clq_error *error)
{
    for (bool is_over = line->schedule.tile_count == 0; !is_over;) {
        CLQI_TRY(retire(line, true, &is_over, error));
        CLQI_TRY(report_progress(line, error));
        if (is_over || line->uncommitted_bytes >= COMMIT_BYTES || clqi_now() - line->commit_time >= COMMIT_SECONDS) {
            *can_commit = false;
            CLQI_TRY(commit(line, error));
            *can_commit = true;
        }
    }
    return CLQ_OK;
}

/* Small enough to stay in a CPU's cache between reading and encoding, large enough to keep a GPU busy, and where the
 * scalar reference sees every value, small enough that a cancellation does not wait long. */
static uint64_t choose_tile_bytes(const clqi_job *job)
{
    const clq_device_kind kind = clq_context_device(job->context)->kind;
    if (job->options.tile_bytes)
        return job->options.tile_bytes;
    if (kind == CLQ_DEVICE_REFERENCE || clqi_context_verify(job->context) == CLQ_VERIFY_ALL)
        return MIB / 4;
    return kind == CLQ_DEVICE_CPU ? 4 * MIB : 16 * MIB;
}

/* Reading is a copy that takes a core, and one core cannot keep up with a fast disk or device. */
static size_t choose_worker_count(const pipeline *line)
{
    const uint64_t devices = clqi_context_device_count(line->job->context);
    const uint64_t cores = (uint64_t)clqi_max((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 1);
    /* Tiles are whole rows, so very long rows make them large. */
    const uint64_t affordable = clqi_max(WORKERS_BYTES / clqi_max(line->schedule.largest_tile, 1), 1);
    const uint64_t each = clqi_min(clqi_max(3, clqi_min(cores / devices, 8)), affordable);
    return clqi_min(clqi_min(each * devices, MAX_WORKERS), line->schedule.tile_count);
}

static clq_status start_workers(pipeline *line, worker *workers, size_t count, clq_error *error)
{
    const size_t devices = clqi_context_device_count(line->job->context);
    for (size_t i = 0; i < count; i++) {
        workers[i].line = line;
        CLQI_TRY(clqi_tile_worker_open(line->job, i % devices, line->schedule.largest_tile, &workers[i].tools, error));
    }
    /* The program's signals are for its own threads. */
    sigset_t blocked, callers;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < CLQI_COUNT(faults); i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &callers);
    bool has_one = count == 0;
    for (size_t i = 0; i < count; i++) {
        workers[i].is_running = pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0;
        has_one |= workers[i].is_running;
    }
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    return has_one ? CLQ_OK : CLQI_FAIL(error, CLQ_OUT_OF_MEMORY, "cannot start a thread");
}

static void stop_workers(pipeline *line, worker *workers, size_t count)
{
    pthread_mutex_lock(&line->mutex);
    line->is_stopping = true;
    pthread_cond_broadcast(&line->can_start);
    pthread_mutex_unlock(&line->mutex);
    for (size_t i = 0; i < count; i++) {
        if (workers[i].is_running)
            pthread_join(workers[i].thread, NULL);
    }
    for (size_t i = 0; i < count; i++)
        clqi_tile_worker_close(&workers[i].tools);
}

static clq_status run(pipeline *line, worker *workers, size_t count, clq_error *error)
{
    CLQI_TRY(report_progress(line, error));
    bool can_commit = true, is_over = false;
    clq_status status = start_workers(line, workers, count, error);
    if (status == CLQ_OK)
        status = supervise(line, &can_commit, error);
    stop_workers(line, workers, count);
    if (status != CLQ_OK && can_commit && clqi_job_can_resume(status)) {
        retire(line, false, &is_over, NULL);
        commit(line, NULL);
    }
    return status;
}

clq_status clqi_job_stream(clqi_job *job, clq_error *error)
{
    pipeline line = {
        .job = job,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .can_start = PTHREAD_COND_INITIALIZER,
        .can_retire = PTHREAD_COND_INITIALIZER,
        .first_uncommitted = CLQI_NO_TENSOR,
        .commit_time = clqi_now(),
    };
    const uint64_t tile_bytes = choose_tile_bytes(job);
    clq_status status = clqi_schedule_make(job, tile_bytes, &line.schedule, error);
    const size_t count = choose_worker_count(&line);
    line.done_bytes = line.schedule.resumed_bytes;
    line.ring_size = clqi_max(2 * count + 1, clqi_min(RING_BYTES / tile_bytes, MAX_RING_SLOTS));
    line.ring = calloc(line.ring_size, sizeof *line.ring);
    worker *workers = calloc(count + 1, sizeof *workers);
    if (status == CLQ_OK)
        status = line.ring && workers ? run(&line, workers, count, error) : CLQI_OUT_OF_MEMORY(error);
    free(workers);
    free(line.ring);
    clqi_schedule_free(&line.schedule);
    pthread_cond_destroy(&line.can_start);
    pthread_cond_destroy(&line.can_retire);
    pthread_mutex_destroy(&line.mutex);
    return status;
}
