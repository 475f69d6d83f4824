/* A job that is cancelled, or whose device or disk fails, and the run that follows it. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "io/file.h"
#include "runner/worker.h"
#include "support/models.h"

#define SHARD "model/model-00001-of-00003.safetensors"

enum {
    TILE_BYTES = 1024,
    WIDTH = 128,
    TILES = 14 * WIDTH * WIDTH * 2 / TILE_BYTES
};

static struct {
    atomic_long quantized; /* calls */
    atomic_long written;
    bool device_fails_midway, disk_fails_midway;
    long disk_fails_at;
    uint64_t device_bytes;
    uint64_t cancel_at; /* bytes of progress */
    void (*on_cancel)(void);
    uint64_t latest_progress;
    pthread_t caller;
    clqi_text warnings;
    clq_context *context;
} stage;

/* Midway is a place in the model: by a count of calls, a worker that is kept waiting would fail on an early tile. */
static _Thread_local bool is_past_midway;

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names
__typeof__(clq_quantize) __real_clq_quantize, __wrap_clq_quantize;
__typeof__(clqi_file_write) __real_clqi_file_write, __wrap_clqi_file_write;
__typeof__(clqi_worker_run) __real_clqi_worker_run, __wrap_clqi_worker_run;

clq_status __wrap_clqi_worker_run(clqi_worker *worker, clqi_task *task, clq_error *error)
{
    is_past_midway = task->tile.tensor >= worker->work->source->model.table.count / 2;
    return __real_clqi_worker_run(worker, task, error);
}

clq_status __wrap_clq_quantize(clq_context *context, const clq_tensor *input, const clq_quantize_options *options,
                               const clq_quantized *output, clq_error *error)
{
    if (stage.device_bytes && clq_tensor_bytes(input) > stage.device_bytes)
        return CLQI_FAIL(error, CLQ_OUT_OF_MEMORY, "the device is out of memory");
    stage.quantized++;
    if (stage.device_fails_midway && is_past_midway)
        return CLQI_FAIL(error, CLQ_DEVICE_ERROR, "the device is lost");
    return __real_clq_quantize(context, input, options, output, error);
}

clq_status __wrap_clqi_file_write(const clqi_file *file, uint64_t offset, const void *source, uint64_t bytes,
                                  clq_error *error)
{
    if (strstr(file->path, ".safetensors") &&
        (++stage.written == stage.disk_fails_at || (stage.disk_fails_midway && is_past_midway)))
        return CLQI_FAIL(error, CLQ_IO_ERROR, "%s: cannot write: No space left on device", file->path);
    return __real_clqi_file_write(file, offset, source, bytes, error);
}
// NOLINTEND(bugprone-reserved-identifier)

static bool on_progress(void *user, const clq_progress *progress)
{
    (void)user;
    assert_true(pthread_equal(pthread_self(), stage.caller));
    assert_in_range(progress->done, stage.latest_progress, progress->total);
    stage.latest_progress = progress->done;
    if (!stage.cancel_at || progress->done < stage.cancel_at)
        return true;
    stage.cancel_at = 0;
    if (!stage.on_cancel)
        return false;
    stage.on_cancel();
    return true;
}

static void on_warning(void *user, const char *message)
{
    clqi_text_append(user, "%s\n", message);
}

static clq_status quantize(const char *output, const clq_checkpoint_options *options, clq_checkpoint_report **report)
{
    stage.quantized = stage.written = 0;
    stage.latest_progress = 0;
    const clq_status status = clq_quantize_checkpoint(stage.context, "model", output, options, report, &test_error);
    stage.device_fails_midway = stage.disk_fails_midway = false;
    stage.disk_fails_at = 0;
    return status;
}

#define OPTIONS(...) CLQ_CHECKPOINT_OPTIONS(.tile_bytes = TILE_BYTES, __VA_ARGS__)
#define NVFP4 OPTIONS(.scheme = "nvfp4")

static int set_up(void **state)
{
    enter_scratch_folder(state);
    memset(&stage, 0, sizeof stage);
    stage.caller = pthread_self();
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference", .on_progress = on_progress,
                                                     .on_warning = on_warning, .user = &stage.warnings),
                                 &stage.context, &test_error));
    write_llama("model", WIDTH);
    assert_ok(quantize("expected", NVFP4, NULL));
    assert_int_equal(stage.quantized, TILES);
    return 0;
}

static int tear_down(void **state)
{
    clq_context_destroy(stage.context);
    return leave_scratch_folder(state);
}

static void stop_midway(void)
{
    stage.device_fails_midway = true;
    assert_fails(quantize("out", NVFP4, NULL), CLQ_DEVICE_ERROR, "the device is lost. The work so far is kept");
    assert_false(path_exists("out"));
}

static void assert_resumes(long most_tiles)
{
    assert_false(path_exists("out"));
    assert_ok(quantize("out", NVFP4, NULL));
    assert_in_range(stage.quantized, 0, most_tiles);
    assert_same_folder("out", "expected");
    assert_false(path_exists(".out.partial"));
}

static void continues_after_a_cancellation(void **state)
{
    (void)state;
    stage.cancel_at = TILES / 4 * TILE_BYTES;
    assert_fails(quantize("out", NVFP4, NULL), CLQ_CANCELLED, "run the same command to continue");
    assert_resumes(TILES - stage.quantized);
}

static void continues_after_a_device_failure_with_any_tile_size(void **state)
{
    (void)state;
    stop_midway();
    clq_checkpoint_report *resumed = NULL, *unbroken = NULL;
    assert_ok(quantize("out", CLQ_CHECKPOINT_OPTIONS(.scheme = "nvfp4", .tile_bytes = 5000), &resumed));
    assert_same_folder("out", "expected");
    assert_ok(quantize("again", NVFP4, &unbroken));
    const clq_checkpoint_summary *summary = clq_checkpoint_report_summary(resumed, 0);
    assert_in_range(summary->resumed_bytes, summary->input_bytes * 4 / 10, summary->input_bytes * 6 / 10);
    assert_float_equal(summary->snr_db, clq_checkpoint_report_summary(unbroken, 0)->snr_db, 1e-5);
    clq_checkpoint_report_destroy(resumed);
    clq_checkpoint_report_destroy(unbroken);
}

static void continues_after_a_full_disk(void **state)
{
    (void)state;
    const long writes = stage.written;
    stage.disk_fails_midway = true;
    assert_fails(quantize("out", NVFP4, NULL), CLQ_IO_ERROR, "No space left on device");
    assert_resumes(TILES * 6 / 10);

    assert_int_equal(run_shell("rm -r out").status, 0);
    stage.disk_fails_at = writes; /* the last header */
    assert_fails(quantize("out", NVFP4, NULL), CLQ_IO_ERROR, "No space left on device");
    assert_false(path_exists(".out.partial/new/config.json"));
    assert_resumes(0);
}

static void takes_smaller_tiles_when_the_device_is_short_of_memory(void **state)
{
    (void)state;
    stage.device_bytes = 3000;
    assert_ok(quantize("out", CLQ_CHECKPOINT_OPTIONS(.scheme = "nvfp4"), NULL));
    assert_same_folder("out", "expected");
    stage.device_bytes = 100; /* less than a row */
    assert_ok(quantize("within-rows", NVFP4, NULL));
    assert_same_folder("within-rows", "expected");
    stage.device_bytes = 20; /* less than a group */
    assert_fails(quantize("no", NVFP4, NULL), CLQ_OUT_OF_MEMORY, "the device is out of memory");
}

static void does_not_mix_other_options(void **state)
{
    (void)state;
    stop_midway();
    assert_fails(quantize("out", OPTIONS(.scheme = "nvfp4", .scale_rule = CLQ_RULE_MAX), NULL), CLQ_OUTPUT_EXISTS,
                 "its options or clquant's version were different");
    assert_fails(quantize("out", OPTIONS(.scheme = "int8"), NULL), CLQ_OUTPUT_EXISTS, "--force");
    assert_contains(test_error.message, "\"nvfp4\"");
    assert_resumes(TILES * 6 / 10);
}

static void write_table(double high)
{
    static const char *const modules[] = {"self_attn.q", "self_attn.k", "self_attn.v", "self_attn.o",
                                          "mlp.gate",    "mlp.up",      "mlp.down"};
    clqi_text rows = {0};
    for (size_t i = 0; i < 2 * CLQI_COUNT(modules); i++)
        clqi_text_append(&rows, "%s\"layers.%zu.%s_proj\":{\"low\":0,\"high\":%g}",
                         i ? "," : "{\"version\":1,\"tensors\":{", i % 2, modules[i / 2], high);
    clqi_text_append(&rows, "}}");
    write_text("table.json", rows.chars);
}

static void does_not_mix_another_table(void **state)
{
    (void)state;
    const clq_checkpoint_options *options = OPTIONS(.scheme = "fp8", .activation_table = "table.json");
    write_table(1);
    stage.device_fails_midway = true;
    assert_fails(quantize("out", options, NULL), CLQ_DEVICE_ERROR, "run the same command to continue");
    write_table(2);
    assert_fails(quantize("out", options, NULL), CLQ_OUTPUT_EXISTS,
                 "its calibration table or clquant's version was different. This run cannot continue it: use --force");
}

static void touch_input(void)
{
    assert_int_equal(run_shell("touch -d yesterday " SHARD).status, 0);
}

static void does_not_mix_another_input(void **state)
{
    (void)state;
    stop_midway();
    touch_input();
    assert_fails(quantize("out", NVFP4, NULL), CLQ_OUTPUT_EXISTS,
                 "the input has changed since. This run cannot continue it: use --force");
    assert_ok(quantize("out", OPTIONS(.scheme = "nvfp4", .force = true), NULL));
    assert_contains(stage.warnings.chars, "starting again");
    assert_int_equal(stage.quantized, TILES);
    assert_same_folder("out", "expected");
}

static void notices_an_input_that_changes_meanwhile(void **state)
{
    (void)state;
    stage.cancel_at = 1;
    stage.on_cancel = touch_input;
    assert_fails(quantize("out", NVFP4, NULL), CLQ_BAD_INPUT, SHARD ": it changed while it was being read");
    assert_false(path_exists("out") || path_exists(".out.partial"));
}

static void distrusts_damaged_work(void **state)
{
    (void)state;
    static const char *const damages[] = {
        "truncate -s -5 journal-0",
        "rm new/model-00001*",
        "rm job",
        "truncate -s 0 job",
        "printf '\\177' | dd of=journal-0 bs=1 seek=8 conv=notrunc",
    };
    for (size_t i = 0; i < CLQI_COUNT(damages); i++) {
        stop_midway();
        assert_int_equal(run_shell("cd .out.partial && %s", damages[i]).status, 0);
        assert_resumes(TILES);
        assert_int_equal(run_shell("rm -r out").status, 0);
    }
}

static void start_a_rival(void)
{
    assert_exits(1, "another run is writing it", "quantize model -o out --scheme int8 --force --device reference");
}

static void a_second_run_leaves_the_first_alone(void **state)
{
    (void)state;
    stage.cancel_at = 1;
    stage.on_cancel = start_a_rival;
    assert_resumes(TILES);
    assert_int_equal(stage.cancel_at, 0);
}

#define staged_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        staged_test(continues_after_a_cancellation),
        staged_test(continues_after_a_device_failure_with_any_tile_size),
        staged_test(continues_after_a_full_disk),
        staged_test(takes_smaller_tiles_when_the_device_is_short_of_memory),
        staged_test(does_not_mix_other_options),
        staged_test(does_not_mix_another_table),
        staged_test(does_not_mix_another_input),
        staged_test(notices_an_input_that_changes_meanwhile),
        staged_test(distrusts_damaged_work),
        staged_test(a_second_run_leaves_the_first_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
