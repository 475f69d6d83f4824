/* What calls cost on a discrete device, counted below the library. The test prints the table of docs/devices.md. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "dispatch/build.h"
#include "drivers/mock.h"
#include "ops/operations.h"
#include "support/models.h"

enum {
    ROWS = 1024,
    COLUMNS = 4096,
    ROUNDED_ROWS = 256,
    ROUNDED_COLUMNS = 1024,
};

static clq_context *context;

static clq_buffer *upload(const void *source, uint64_t bytes)
{
    clq_buffer *buffer;
    assert_ok(clq_buffer_create(context, bytes, &buffer, &test_error));
    if (source)
        assert_ok(clq_buffer_write(buffer, 0, source, bytes, &test_error));
    return buffer;
}

/* Runs the case with its operands on the device. With `skips`, the driver leaves out the variant's launches. */
static clq_status run_resident(const clqi_operation *operation, const clqi_case *problem, bool skips,
                               mock_counts *counts)
{
    clqi_operand operands[CLQI_MAX_OPERANDS];
    void *host[CLQI_MAX_OPERANDS] = {0};
    clqi_data data[CLQI_MAX_OPERANDS] = {0};
    operation->operands(problem->parameters, operands);
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        data[i].host = host[i] = aligned_alloc(128, clqi_round_up(operands[i].bytes + 1, 128));
        assert_non_null(host[i]);
        memset(host[i], 0xA5, operands[i].bytes);
    }
    operation->fill(problem, host);
    clqi_prepared prepared;
    assert_ok(clqi_prepare(context, operation, problem->parameters, data, &prepared, &test_error));
    /* The list of searches says what to sample, and its only caller has it on the host. */
    for (uint32_t i = strcmp(operands[0].name, "searches") == 0; i < operation->operand_count; i++)
        data[i] = (clqi_data){.buffer = upload(host[i], operands[i].bytes)};
    if (skips)
        setenv("MOCK_KERNEL", prepared.build->variant->source, 1);
    mock_take_counts();
    const clq_status status = clqi_run(&prepared, data, &test_error);
    *counts = mock_take_counts();
    unsetenv("MOCK_KERNEL");
    clqi_release(&prepared);
    for (uint32_t i = 0; i < operation->operand_count; i++) {
        clq_buffer_destroy(data[i].buffer);
        free(host[i]);
    }
    return status;
}

static void every_operation_waits_once_and_still_catches_a_fault(void **state)
{
    (void)state;
    setenv("MOCK_FAULT", "skip", 1);
    const clqi_operation *operation;
    for (size_t row = 0; (operation = clqi_operation_at(row)); row++) {
        clqi_case like = {0}, problem = {0};
        assert_true(operation->program_case(0, &like));
        const clqi_variant *first = clqi_variant_next(context, operation, like.parameters, &(size_t){0});
        size_t caught = 0;
        for (uint32_t i = 0; operation->hard_case(like.parameters, i, &problem); i++, problem = (clqi_case){0}) {
            if (clqi_variant_next(context, operation, problem.parameters, &(size_t){0}) != first)
                continue;
            mock_counts counts;
            assert_ok(run_resident(operation, &problem, false, &counts));
            if (counts.waits != 1 || (!operation->foresee && counts.reads > 1))
                fail_msg("%s %s: %" PRIu64 " waits and %" PRIu64 " reads", operation->name, problem.name.chars,
                         counts.waits, counts.reads);
            caught += run_resident(operation, &problem, true, &counts) == CLQ_MISMATCH;
        }
        if (caught == 0)
            fail_msg("the sampling check of %s never noticed that no kernel ran", operation->name);
    }
}

static clq_tensor gaussian(uint64_t rows, uint64_t columns)
{
    uint16_t *values = free_after_test(malloc(rows * columns * sizeof *values));
    uint64_t seed = rows;
    for (uint64_t i = 0; i < rows * columns; i++) {
        const union {
            float value;
            uint32_t bits;
        } drawn = {clqi_random_normal(&seed)};
        values[i] = (uint16_t)(drawn.bits >> 16);
    }
    return (clq_tensor){CLQ_BF16, 2, {rows, columns}, .buffer = upload(values, rows * columns * sizeof *values)};
}

static clq_quantized resident_parts(const clq_tensor *values, const clq_quantize_options *options, float *global_scale)
{
    clq_quantized parts;
    assert_ok(clq_quantized_describe(values, options, &parts, &test_error));
    parts.codes.buffer = upload(NULL, clq_tensor_bytes(&parts.codes));
    parts.scales.buffer = parts.scales.dtype ? upload(NULL, clq_tensor_bytes(&parts.scales)) : NULL;
    parts.global_scale.data = parts.global_scale.dtype ? global_scale : NULL;
    return parts;
}

static void release_parts(const clq_quantized *parts)
{
    clq_buffer_destroy(parts->codes.buffer);
    clq_buffer_destroy(parts->scales.buffer);
}

static mock_counts show(const char *call, const char *scheme)
{
    const mock_counts counts = mock_take_counts();
    print_message("%s %s: %" PRIu64 " waits, %" PRIu64 " reads, %" PRIu64 " launches, %" PRIu64 " bytes moved\n", call,
                  scheme, counts.waits, counts.reads, counts.launches, counts.read_bytes + counts.written_bytes);
    return counts;
}

static void calls_move_a_sliver_of_their_data(void **state)
{
    (void)state;
    static const struct {
        const char *scheme;
        uint64_t waits; /* NVFP4 first finds the largest magnitude */
    } calls[] = {{"mxfp4", 1}, {"fp8-block", 1}, {"q4_k", 1}, {"nvfp4", 2}};
    const clq_tensor values = gaussian(ROWS, COLUMNS);
    for (size_t i = 0; i < CLQI_COUNT(calls); i++) {
        float global_scale;
        const clq_quantized parts =
            resident_parts(&values, CLQ_QUANTIZE_OPTIONS(.scheme = calls[i].scheme), &global_scale);
        for (int turn = 0; turn < 2; turn++) {
            mock_take_counts();
            assert_ok(clq_quantize(context, &values, NULL, &parts, &test_error));
        }
        const mock_counts counts = show("clq_quantize", calls[i].scheme);
        assert_int_equal(counts.waits, calls[i].waits);
        assert_in_range(counts.read_bytes + counts.written_bytes, 1, clq_tensor_bytes(&values) / 32);
        for (int turn = 0; i == 0 && turn < 2; turn++) {
            mock_take_counts();
            assert_ok(clq_dequantize(context, &parts, &values, &test_error));
        }
        if (i == 0)
            assert_int_equal(show("clq_dequantize", calls[i].scheme).waits, 1);
        release_parts(&parts);
    }
    clq_buffer_destroy(values.buffer);
}

static void a_sweep_does_not_wait_for_each_panel(void **state)
{
    (void)state;
    const clq_tensor values = gaussian(ROUNDED_ROWS, ROUNDED_COLUMNS);
    const clq_quantized parts = resident_parts(&values, CLQ_QUANTIZE_OPTIONS(.scheme = "int4"), NULL);
    clq_moments *moments;
    clq_rounding *rounding;
    assert_ok(clq_moments_create(context, CLQ_MOMENTS_OPTIONS(.inputs = ROUNDED_COLUMNS), &moments, &test_error));
    assert_ok(clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &values), &test_error));
    assert_ok(clq_rounding_create(moments, NULL, &rounding, &test_error));
    for (int turn = 0; turn < 2; turn++) {
        mock_take_counts();
        assert_ok(clq_quantize_rounded(context, rounding, 0, 0, &values, NULL, &parts, &test_error));
    }
    const mock_counts counts = show("clq_quantize_rounded", "int4");
    assert_in_range(counts.waits, 1, counts.launches / 3);
    clq_rounding_destroy(rounding);
    clq_moments_destroy(moments);
    release_parts(&parts);
    clq_buffer_destroy(values.buffer);
}

static clq_status quantize_model(const char *scheme)
{
    return clq_quantize_checkpoint(context, "model", "out", CLQ_CHECKPOINT_OPTIONS(.scheme = scheme, .force = true),
                                   NULL, &test_error);
}

/* Each matrix is one tile and a fused set of its own, so for NVFP4 the launch that is held is a whole survey. */
static void other_tiles_are_uploaded_while_a_kernel_runs(void **state)
{
    (void)state;
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX("layers.0.fc", 256, 1024), MATRIX("layers.1.fc", 256, 1024),
                MATRIX("layers.2.fc", 256, 1024));
    static const char *const schemes[] = {"mxfp4", "nvfp4"};
    for (size_t i = 0; i < CLQI_COUNT(schemes); i++) {
        assert_ok(quantize_model(schemes[i]));
        mock_take_counts();
        mock_hold_next_launch();
        assert_ok(quantize_model(schemes[i]));
        const mock_counts counts = show("a job in", schemes[i]);
        assert_int_equal(counts.overlaps, 1);
        assert_true(counts.pinned_bytes > (counts.read_bytes + counts.written_bytes) / 10 * 9);
    }
}

static void a_survey_that_fails_ahead_of_its_turn_still_fails_the_job(void **state)
{
    (void)state;
    const float values[32] = {[5] = NAN};
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX("layers.0.fc", 4, 32),
                {"layers.1.fc.weight", "F32", 2, {1, 32}, .data = values},
                {"layers.2.fc.weight", "F32", 2, {1, 32}, .data = values});
    for (int turn = 0; turn < 2; turn++) {
        if (turn)
            mock_hold_next_launch();
        assert_fails(quantize_model("nvfp4"), CLQ_NOT_FINITE, "'layers.1.fc.weight': the value at [0, 5] is NaN");
    }
}

static void print_warning(void *user, const char *message)
{
    (void)user;
    print_message("warning: %s\n", message);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_operation_waits_once_and_still_catches_a_fault),
        scratch_test(calls_move_a_sliver_of_their_data),
        scratch_test(a_sweep_does_not_wait_for_each_panel),
        scratch_test(other_tiles_are_uploaded_while_a_kernel_runs),
        scratch_test(a_survey_that_fails_ahead_of_its_turn_still_fails_the_job),
    };
    assert_ok(
        clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .simulate = "discrete", .on_warning = print_warning),
                           &context, &test_error));
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    clq_context_destroy(context);
    return failures;
}
