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
#include "base/tensor.h"
#include "runner/runner.h"
#include "runner/worker.h"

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
    clqi_task task;
    bool is_finished;
    clq_status status;
    clq_error error;
} slot;

typedef struct tile_ring {
    clqi_runner *runner;
    const clqi_encoder *encoder;
    uint64_t tile_count;   /* or a little less */
    uint64_t largest_tile; /* in bytes */
    slot *slots;
    uint64_t slot_count;

    pthread_mutex_t mutex;
    pthread_cond_t can_start;  /* a tile */
    pthread_cond_t can_retire; /* one */
    clqi_schedule schedule;
    uint64_t started, retired; /* counts of tiles */
    bool is_exhausted, is_stopping;

    /* The calling thread's own. */
    size_t latest, first_uncommitted; /* positions in the schedule's tensors */
    bool has_uncommitted;
    uint64_t uncommitted_bytes;
    double commit_time;
} tile_ring;

typedef struct worker {
    tile_ring *ring;
    clqi_worker tools;
    pthread_t thread;
    bool is_running;
} worker;

/* With the mutex held. NULL when there is no more to do. */
static slot *take_slot(tile_ring *ring)
{
    while (!ring->is_stopping && !ring->is_exhausted) {
        slot *next = &ring->slots[ring->started % ring->slot_count];
        const bool has_room = ring->started - ring->retired < ring->slot_count;
        const clqi_schedule_answer answer =
            has_room ? clqi_schedule_next(&ring->schedule, &next->task) : CLQI_SCHEDULE_WAIT;
        if (answer == CLQI_SCHEDULE_TASK) {
            next->is_finished = false;
            ring->started++;
            return next;
        }
        ring->is_exhausted = answer == CLQI_SCHEDULE_END;
        if (!ring->is_exhausted)
            pthread_cond_wait(&ring->can_start, &ring->mutex);
    }
    pthread_cond_signal(&ring->can_retire);
    return NULL;
}

static void *work(void *argument)
{
    worker *self = argument;
    tile_ring *ring = self->ring;
    clqi_float_mode_reset();
    pthread_mutex_lock(&ring->mutex);
    for (slot *taken = take_slot(ring); taken; taken = take_slot(ring)) {
        pthread_mutex_unlock(&ring->mutex);
        const clq_status status = clqi_worker_run(&self->tools, &taken->task, &taken->error);
        pthread_mutex_lock(&ring->mutex);
        /* The schedule repeats an early survey that failed, and then the failure counts. */
        taken->status = taken->task.is_early ? CLQ_OK : status;
        taken->is_finished = true;
        ring->is_stopping |= taken->status != CLQ_OK;
        clqi_schedule_finish(&ring->schedule, &taken->task, status != CLQ_OK);
        if (taken->task.surveys)
            pthread_cond_broadcast(&ring->can_start);
        pthread_cond_signal(&ring->can_retire);
    }
    pthread_mutex_unlock(&ring->mutex);
    return NULL;
}

static void account(tile_ring *ring, const clqi_task *task)
{
    clqi_runner *runner = ring->runner;
    const size_t tensor = task->tile.tensor;
    const uint64_t bytes = runner->work.source->model.infos[tensor].stored_bytes;
    runner->done_bytes -= clqi_work_share(&runner->work, tensor, bytes);
    runner->work.states[tensor].done = task->tile.first + task->tile.count;
    runner->done_bytes += clqi_work_share(&runner->work, tensor, bytes);
    for (size_t i = 0; i < runner->work.sink_count; i++)
        clqi_error_stats_merge(clqi_work_error(&runner->work, tensor, i), &task->errors[i], 1);
    ring->latest += ring->schedule.tensors[ring->latest] != tensor;
    if (!ring->has_uncommitted)
        ring->first_uncommitted = ring->latest;
    ring->has_uncommitted = true;
    ring->uncommitted_bytes += task->written_bytes;
}

static bool can_retire(const tile_ring *ring)
{
    return ring->retired < ring->started && ring->slots[ring->retired % ring->slot_count].is_finished;
}

static bool is_complete(const tile_ring *ring)
{
    return ring->is_exhausted && ring->retired == ring->started;
}

/* Waits a moment at most. Retiring in order makes the failure that is reported the first in the model. */
static clq_status retire(tile_ring *ring, bool waits, bool *is_over, clq_error *error)
{
    clq_status status = CLQ_OK;
    pthread_mutex_lock(&ring->mutex);
    if (waits && !can_retire(ring) && !is_complete(ring)) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += (until.tv_nsec + POLL_NANOSECONDS) / 1000000000;
        until.tv_nsec = (until.tv_nsec + POLL_NANOSECONDS) % 1000000000;
        pthread_cond_clockwait(&ring->can_retire, &ring->mutex, CLOCK_MONOTONIC, &until);
    }
    for (; can_retire(ring); ring->retired++) {
        const slot *oldest = &ring->slots[ring->retired % ring->slot_count];
        if (oldest->status != CLQ_OK) {
            status = CLQI_FAIL(error, oldest->status, "%s", oldest->error.message);
            break;
        }
        if (!oldest->task.surveys)
            account(ring, &oldest->task);
    }
    *is_over = is_complete(ring);
    pthread_cond_broadcast(&ring->can_start);
    pthread_mutex_unlock(&ring->mutex);
    return status;
}

static clq_status commit(tile_ring *ring, clq_error *error)
{
    if (!ring->has_uncommitted || !ring->runner->journal.work)
        return CLQ_OK;
    /* A failure is not tried again: a second sync could succeed although the first has lost the data. */
    ring->has_uncommitted = false;
    ring->uncommitted_bytes = 0;
    const clq_status status =
        clqi_journal_commit(&ring->runner->journal, ring->schedule.tensors + ring->first_uncommitted,
                            ring->latest + 1 - ring->first_uncommitted, error);
    ring->commit_time = clqi_now();
    return status;
}

static clq_status report_progress(const tile_ring *ring, clq_error *error)
{
    const clqi_runner *runner = ring->runner;
    const clqi_stored_tensor *tensors = runner->work.source->model.table.tensors;
    const char *item = ring->schedule.count ? tensors[ring->schedule.tensors[ring->latest]].name : "";
    return clqi_report_progress(&runner->notifier, item, runner->done_bytes, runner->total_bytes, error);
}

static clq_status supervise(tile_ring *ring, bool *can_commit, clq_error *error)
{
    for (bool is_over = ring->tile_count == 0; !is_over;) {
        CLQI_TRY(retire(ring, true, &is_over, error));
        CLQI_TRY(report_progress(ring, error));
        if (is_over || ring->uncommitted_bytes >= COMMIT_BYTES || clqi_now() - ring->commit_time >= COMMIT_SECONDS) {
            *can_commit = false;
            CLQI_TRY(commit(ring, error));
            *can_commit = true;
        }
    }
    return CLQ_OK;
}

/* Small enough to stay in a CPU's cache between reading and encoding, large enough to keep a GPU busy, and where the
 * scalar reference sees every value, small enough that a cancellation does not wait long. */
static uint64_t choose_tile_bytes(const clqi_runner *runner)
{
    const clq_device_kind kind = clq_context_device(runner->context)->kind;
    if (runner->tile_bytes)
        return runner->tile_bytes;
    if (kind == CLQ_DEVICE_REFERENCE || clqi_context_verify(runner->context) == CLQ_VERIFY_ALL)
        return MIB / 4;
    return kind == CLQ_DEVICE_CPU ? 4 * MIB : 16 * MIB;
}

/* Reading is a copy that takes a core, and one core cannot keep up with a fast disk or device. */
static size_t choose_worker_count(const tile_ring *ring)
{
    const uint64_t devices = clqi_context_device_count(ring->runner->context);
    const uint64_t cores = (uint64_t)clqi_max((uint64_t)sysconf(_SC_NPROCESSORS_ONLN), 1);
    /* A tile holds whole groups, so a very large group makes a large tile. */
    const uint64_t affordable = clqi_max(WORKERS_BYTES / clqi_max(ring->largest_tile, 1), 1);
    const uint64_t each = clqi_min(clqi_max(3, clqi_min(cores / devices, 8)), affordable);
    return clqi_min(clqi_min(each * devices, ring->runner->is_serial ? 1 : MAX_WORKERS), ring->tile_count);
}

static clq_status start_workers(tile_ring *ring, worker *workers, size_t count, clq_error *error)
{
    const size_t devices = clqi_context_device_count(ring->runner->context);
    for (size_t i = 0; i < count; i++) {
        workers[i].ring = ring;
        CLQI_TRY(clqi_worker_open(&workers[i].tools, &ring->runner->work, ring->encoder, ring->runner->context,
                                  i % devices, ring->largest_tile, error));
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

static void stop_workers(tile_ring *ring, worker *workers, size_t count)
{
    pthread_mutex_lock(&ring->mutex);
    ring->is_stopping = true;
    pthread_cond_broadcast(&ring->can_start);
    pthread_mutex_unlock(&ring->mutex);
    for (size_t i = 0; i < count; i++) {
        if (workers[i].is_running)
            pthread_join(workers[i].thread, NULL);
    }
    for (size_t i = 0; i < count; i++)
        clqi_worker_close(&workers[i].tools);
}

static clq_status run(tile_ring *ring, worker *workers, size_t count, clq_error *error)
{
    CLQI_TRY(report_progress(ring, error));
    bool can_commit = true, is_over = false;
    clq_status status = start_workers(ring, workers, count, error);
    if (status == CLQ_OK)
        status = supervise(ring, &can_commit, error);
    stop_workers(ring, workers, count);
    if (status != CLQ_OK && can_commit && clqi_can_resume(status)) {
        retire(ring, false, &is_over, NULL);
        commit(ring, NULL);
    }
    return status;
}

/* Lists the tensors that have work left in `pending`, and sizes that work. */
static void find_pending(tile_ring *ring, const size_t *tensors, size_t count, size_t *pending)
{
    clqi_schedule *schedule = &ring->schedule;
    const clqi_work *work = schedule->work;
    for (size_t i = 0; i < count; i++) {
        const size_t tensor = tensors ? tensors[i] : i;
        const clqi_tensor_state *state = &work->states[tensor];
        /* An empty tensor can have scales. */
        const bool is_empty_but_quantized = !state->total && work->sinks[0]->plan->choices[tensor].format;
        if (!state->is_mine || (state->done == state->total && !is_empty_but_quantized))
            continue;
        pending[schedule->count++] = tensor;
        /* Its whole fused set may have to be surveyed. */
        for (size_t member = work->source->model.infos[tensor].first_fused; member != CLQI_NO_TENSOR;
             member = work->source->model.infos[member].next_fused) {
            const clqi_cut cut = clqi_work_cut(work, member, schedule->tile_bytes, schedule->needs_whole_rows);
            const clq_tensor tile = clqi_cut_tile(&cut, 0, schedule->tile_bytes);
            ring->largest_tile = clqi_max(ring->largest_tile, clq_tensor_bytes(&tile));
            if (member == tensor)
                ring->tile_count +=
                    state->total ? clqi_divide_up(state->total - state->done, clqi_tensor_count(&tile)) : 1;
        }
    }
    schedule->tensors = pending;
}

static clq_status stream(clqi_runner *runner, const size_t *tensors, size_t count, const clqi_encoder *encoder,
                         clq_error *error)
{
    tile_ring ring = {
        .runner = runner,
        .encoder = encoder,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .can_start = PTHREAD_COND_INITIALIZER,
        .can_retire = PTHREAD_COND_INITIALIZER,
        .schedule = {&runner->work, .tile_bytes = choose_tile_bytes(runner),
                     .needs_whole_rows = encoder->needs_whole_rows},
        .commit_time = clqi_now(),
    };
    size_t *pending = calloc(count + 1, sizeof *pending);
    if (!pending)
        return CLQI_OUT_OF_MEMORY(error);
    find_pending(&ring, tensors, count, pending);
    const size_t worker_count = choose_worker_count(&ring);
    ring.slot_count = clqi_max(2 * worker_count + 1, clqi_min(RING_BYTES / ring.schedule.tile_bytes, MAX_RING_SLOTS));
    ring.slots = calloc(ring.slot_count, sizeof *ring.slots);
    worker *workers = calloc(worker_count + 1, sizeof *workers);
    const clq_status status =
        ring.slots && workers ? run(&ring, workers, worker_count, error) : CLQI_OUT_OF_MEMORY(error);
    free(workers);
    free(ring.slots);
    free(pending);
    pthread_cond_destroy(&ring.can_start);
    pthread_cond_destroy(&ring.can_retire);
    pthread_mutex_destroy(&ring.mutex);
    return status;
}

clq_status clqi_runner_run(clqi_runner *runner, const size_t *tensors, size_t count, const clqi_encoder *encoder,
                           clq_error *error)
{
    count = tensors ? count : runner->work.source->model.table.count;
    return clqi_team_agree(runner->team, stream(runner, tensors, count, encoder, error), error);
}
