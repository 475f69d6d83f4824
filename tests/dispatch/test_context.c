/* Contexts as callers use them: their own queues, buffers, threads, float modes and headers. */
#include <fenv.h>
#include <pthread.h>
#include <string.h>
#ifdef __SSE__
#include <xmmintrin.h>
#endif

#include "base/size.h"
#include "clquant/opencl.h"
#include "dispatch/context.h"
#include "ops/context.h"
#include "runtime/opencl_api.h"
#include "support/check.h"

static clq_tensor bytes_at(void *data, uint64_t bytes)
{
    return (clq_tensor){CLQ_U8, 1, {bytes}, .data = data};
}

static clq_tensor bytes_in(clq_buffer *buffer, uint64_t bytes)
{
    return (clq_tensor){CLQ_U8, 1, {bytes}, .buffer = buffer};
}

static void wrong_options_are_refused(void **state)
{
    (void)state;
    const struct {
        const clq_context_options *options;
        const char *fragment;
    } cases[] = {
        {CLQ_CONTEXT_OPTIONS(.variant = "copy.fast"), "choose from copy.streaming_run, copy.vector_per_item"},
        {CLQ_CONTEXT_OPTIONS(.variant = "copy.streaming_run,fast"), "choose from copy, peak"},
        {CLQ_CONTEXT_OPTIONS(.variant = "copy.streaming_run", .device = "reference"), "needs an OpenCL device"},
        {CLQ_CONTEXT_OPTIONS(.verify = 4), "verification level"},
        {CLQ_CONTEXT_OPTIONS(.simulate = "slow"), "choose from discrete, inexact-float"},
        {&(clq_context_options){0}, "sizeof"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        clq_context *context;
        assert_fails(clq_context_create(cases[i].options, &context, &test_error), CLQ_INVALID_ARGUMENT,
                     cases[i].fragment);
        assert_null(context);
    }
}

static void options_from_older_and_newer_headers_work(void **state)
{
    (void)state;
    struct {
        clq_context_options known;
        uint64_t newer;
    } options = {{offsetof(clq_context_options, variant), "reference", .variant = "never read"}, 0};
    clq_context *context;
    assert_ok(clq_context_create(&options.known, &context, &test_error));
    assert_int_equal(clq_context_device(context)->kind, CLQ_DEVICE_REFERENCE);
    clq_context_destroy(context);
    options.known = (clq_context_options){sizeof options, .device = "reference"};
    assert_ok(clq_context_create(&options.known, &context, &test_error));
    clq_context_destroy(context);
    options.newer = 1;
    assert_fails(clq_context_create(&options.known, &context, &test_error), CLQ_UNSUPPORTED, "does not have");
}

static void a_forced_variant_is_used(void **state)
{
    (void)state;
    char text[2][8] = {"forced"};
    const clq_tensor source = bytes_at(text[0], 8);
    const clq_tensor target = bytes_at(text[1], 8);
    clq_context *context = open_device("peak.portable,copy.vector_per_item", NULL);
    assert_null(clq_context_last_variant(context, "copy"));
    assert_ok(clq_copy(context, &source, &target, &test_error));
    assert_string_equal(text[1], "forced");
    assert_string_equal(clq_context_last_variant(context, "copy"), "copy.vector_per_item");
    clq_context_destroy(context);
}

static void a_callers_queue_and_buffers_work(void **state)
{
    (void)state;
    clqi_opencl cl;
    cl_device_id id;
    clq_context *ours = open_device(NULL, NULL);
    assert_ok(clqi_device_find(&cl, clq_context_device(ours)->index, &id, &test_error));
    cl_context theirs = cl.CreateContext(NULL, 1, &id, NULL, NULL, NULL);
    cl_command_queue queue = cl.CreateCommandQueue(theirs, id, 0, NULL);
    cl_command_queue unordered = cl.CreateCommandQueue(theirs, id, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, NULL);
    char text[2][16] = {"on their queue"};
    cl_mem memory[2];
    clq_buffer *buffers[2];
    clq_context *context;
    assert_fails(clq_context_from_queue(unordered, NULL, &context, &test_error), CLQ_INVALID_ARGUMENT, "out-of-order");
    assert_ok(clq_context_from_queue(queue, NULL, &context, &test_error));
    assert_ptr_equal(clq_context_queue(context), queue);
    for (int i = 0; i < 2; i++) {
        memory[i] = cl.CreateBuffer(theirs, CL_MEM_READ_WRITE, 16, NULL, NULL);
        assert_fails(clq_buffer_from_opencl(ours, memory[i], &buffers[i], &test_error), CLQ_INVALID_ARGUMENT,
                     "context");
        assert_ok(clq_buffer_from_opencl(context, memory[i], &buffers[i], &test_error));
    }

    /* Their write is still pending when our call starts. */
    assert_int_equal(cl.EnqueueWriteBuffer(queue, memory[0], CL_FALSE, 0, 16, text[0], 0, NULL, NULL), CL_SUCCESS);
    clq_tensor tensors[2] = {bytes_in(buffers[0], 16), bytes_in(buffers[1], 16)};
    assert_ok(clq_copy(context, &tensors[0], &tensors[1], &test_error));
    assert_fails(clq_copy(ours, &tensors[0], &tensors[1], &test_error), CLQ_INVALID_ARGUMENT, "another context");
    tensors[0].shape[0] = tensors[1].shape[0] = 17;
    assert_fails(clq_copy(context, &tensors[0], &tensors[1], &test_error), CLQ_INVALID_ARGUMENT, "needs 17");
    clq_buffer_destroy(buffers[0]);
    clq_buffer_destroy(buffers[1]);
    clq_context_destroy(context);
    clq_context_destroy(ours);

    assert_int_equal(cl.EnqueueReadBuffer(queue, memory[1], CL_TRUE, 0, 16, text[1], 0, NULL, NULL), CL_SUCCESS);
    assert_string_equal(text[1], text[0]);
    assert_int_equal(cl.ReleaseMemObject(memory[0]) | cl.ReleaseMemObject(memory[1]) | cl.ReleaseCommandQueue(queue) |
                         cl.ReleaseCommandQueue(unordered) | cl.ReleaseContext(theirs),
                     CL_SUCCESS);
}

static void our_buffer_lasts_while_a_caller_retains_it(void **state)
{
    (void)state;
    clq_context *context = open_device(NULL, NULL);
    const clqi_opencl *cl = &context->device->cl;
    clq_buffer *buffer;
    char text[5] = "";
    assert_ok(clq_buffer_create(context, 64 << 20, &buffer, &test_error));
    assert_ok(clq_buffer_write(buffer, 0, "kept", 5, &test_error));
    cl_mem memory = clq_buffer_opencl(buffer);
    assert_int_equal(cl->RetainMemObject(memory), CL_SUCCESS);
    clq_buffer_destroy(buffer);
    assert_int_equal(cl->EnqueueReadBuffer(clq_context_queue(context), memory, CL_TRUE, 0, 5, text, 0, NULL, NULL), 0);
    assert_string_equal(text, "kept");
    cl->ReleaseMemObject(memory);
    assert_fails(clq_buffer_create(context, UINT64_MAX, &buffer, &test_error), CLQ_OUT_OF_MEMORY, "largest buffer");
    clq_context_destroy(context);
}

enum {
    TILE_BYTES = 1 << 16,
};

typedef struct worker {
    pthread_t thread;
    clq_context *context;
    clqi_pinned tiles[2];
    int first_value;
    int right_copies;
} worker;

static void *copy_tiles(void *argument)
{
    worker *self = argument;
    const clq_tensor source = bytes_at(self->tiles[0].host, TILE_BYTES);
    const clq_tensor target = bytes_at(self->tiles[1].host, TILE_BYTES);
    for (int turn = 0; turn < 50; turn++) {
        memset(source.data, self->first_value + turn, TILE_BYTES);
        self->right_copies +=
            clq_copy(self->context, &source, &target, NULL) == CLQ_OK && !memcmp(source.data, target.data, TILE_BYTES);
    }
    return NULL;
}

static void siblings_work_at_once(void **state)
{
    (void)state;
    clq_context *contexts[] = {open_device(NULL, "discrete"), open_device(NULL, NULL), open_reference()};
    for (size_t c = 0; c < CLQI_COUNT(contexts); c++) {
        worker workers[3] = {{.first_value = 0}, {.first_value = 60}, {.first_value = 120}};
        for (worker *each = workers; each < workers + 3; each++) {
            assert_ok(clqi_context_open_sibling(contexts[c], 0, &each->context, &test_error));
            assert_int_equal(clqi_context_verify(each->context), clqi_context_verify(contexts[c]));
            for (int i = 0; i < 2; i++)
                assert_ok(clqi_pinned_allocate(contexts[c], TILE_BYTES, &each->tiles[i], &test_error));
            assert_int_equal(each->tiles[0].memory != NULL, !clq_context_device(contexts[c])->shares_host_memory);
            assert_int_equal(pthread_create(&each->thread, NULL, copy_tiles, each), 0);
        }
        for (worker *each = workers; each < workers + 3; each++) {
            pthread_join(each->thread, NULL);
            assert_int_equal(each->right_copies, 50);
            clqi_pinned_free(&each->tiles[0]);
            clqi_pinned_free(&each->tiles[1]);
            clq_context_destroy(each->context);
        }
        clq_context_destroy(contexts[c]);
    }
}

/* The bits of 2^-126 times a half. */
static uint32_t halve_least_normal(const char *simulate)
{
    static const char text[] = "__kernel void halve(__global float *x) { x[0] *= x[1]; x[1] = EXACT_FLOAT; }";
    clq_context *context = open_device(NULL, simulate);
    float values[2] = {0x1p-126F, 0.5F};
    clqi_program *program;
    clqi_argument argument = {0};
    assert_ok(clqi_program_build(context->device, text, "", &program, &test_error));
    assert_ok(clqi_memory_create(context->device, sizeof values, &argument.memory, &test_error));
    assert_ok(clqi_memory_write(argument.memory, 0, values, sizeof values, &test_error));
    assert_ok(clqi_program_run(context->device, program, &(clqi_launch){"halve", {1}, {1}}, 1, &argument, 1, NULL,
                               &test_error));
    assert_ok(clqi_memory_read(argument.memory, 0, values, sizeof values, &test_error));
    assert_int_equal(values[1], clq_context_device(context)->exact_float);
    clqi_memory_release(argument.memory);
    clqi_program_release(program);
    clq_context_destroy(context);
    uint32_t bits;
    memcpy(&bits, values, sizeof bits);
    return bits;
}

static void the_simulation_really_flushes_subnormals(void **state)
{
    (void)state;
    assert_int_equal(halve_least_normal(""), 0x00400000);
    assert_int_equal(halve_least_normal("inexact-float"), 0);
}

/* E4M3's 1.0 under the scale byte 0 is 2^-127, a subnormal. */
static void a_callers_float_mode_changes_nothing(void **state)
{
    (void)state;
    clq_context *contexts[] = {open_reference(), open_device(NULL, NULL)};
    for (size_t c = 0; c < CLQI_COUNT(contexts); c++) {
        uint8_t codes[32];
        uint8_t scale = 0;
        uint32_t bits[32];
        clq_quantized quantized;
        const clq_tensor output = {CLQ_F32, 1, {32}, .data = bits};
        memset(codes, 0x38, sizeof codes);
        assert_ok(clq_quantized_describe(&output, CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp8"), &quantized, &test_error));
        quantized.codes.data = codes;
        quantized.scales.data = &scale;
        fesetround(FE_DOWNWARD);
#ifdef __SSE__
        _mm_setcsr(_mm_getcsr() | 0x8040);
#endif
        const clq_status status = clq_dequantize(contexts[c], &quantized, &output, &test_error);
        bool is_kept = fegetround() == FE_DOWNWARD;
#ifdef __SSE__
        is_kept &= (_mm_getcsr() & 0x8040) == 0x8040;
#endif
        fesetenv(FE_DFL_ENV);
        assert_ok(status);
        assert_true(is_kept);
        assert_int_equal(bits[31], 0x00400000);
        clq_context_destroy(contexts[c]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_options_are_refused),
        cmocka_unit_test(options_from_older_and_newer_headers_work),
        cmocka_unit_test(a_forced_variant_is_used),
        cmocka_unit_test(a_callers_queue_and_buffers_work),
        cmocka_unit_test(our_buffer_lasts_while_a_caller_retains_it),
        cmocka_unit_test(siblings_work_at_once),
        cmocka_unit_test(the_simulation_really_flushes_subnormals),
        cmocka_unit_test(a_callers_float_mode_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
