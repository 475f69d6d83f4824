/* clq_job and clq_model: a job that its caller drives, and reading weights. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "base/size.h"
#include "support/models.h"

#define LAYER "model.layers.0.self_attn."
#define SHARD "out/model.safetensors"

enum {
    WIDTH = 128,
    TOKENS = 300,
};

static const char *const stage[] = {LAYER "q_proj.weight", LAYER "k_proj.weight", LAYER "v_proj.weight", NULL};
static clq_context *context;

static void write_attention(void)
{
    WRITE_MODEL("model", LLAMA_CONFIG, MATRIX(LAYER "q_proj", WIDTH, WIDTH), MATRIX(LAYER "k_proj", WIDTH, WIDTH),
                MATRIX(LAYER "v_proj", WIDTH, WIDTH), MATRIX("model.embed_tokens", WIDTH, WIDTH));
}

static clq_tensor new_matrix(uint64_t rows)
{
    return (clq_tensor){CLQ_F32, 2, {rows, WIDTH}, .data = free_after_test(calloc(rows * WIDTH, sizeof(float)))};
}

/* Neighbouring inputs are correlated, so that feedback changes the codes. */
static clq_rounding *make_rounding(void)
{
    const clq_tensor inputs = new_matrix(TOKENS);
    uint64_t seed = 1;
    float value = 0;
    for (size_t i = 0; i < TOKENS * WIDTH; i++)
        ((float *)inputs.data)[i] = value = 0.9F * value + clqi_random_normal(&seed);
    clq_moments *moments = NULL;
    clq_rounding *rounding = NULL;
    assert_ok(clq_moments_create(context, CLQ_MOMENTS_OPTIONS(.inputs = WIDTH), &moments, &test_error));
    assert_ok(clq_moments_add(moments, CLQ_ACTIVATION_BATCH(.inputs = &inputs), &test_error));
    assert_ok(clq_rounding_create(moments, NULL, &rounding, &test_error));
    clq_moments_destroy(moments);
    return rounding;
}

static clq_job *open_job(const clq_checkpoint_options *options, bool has_cache)
{
    clq_job *job = NULL;
    assert_ok(clq_job_open(context, "model", "out", options,
                           CLQ_JOB_OPTIONS(.calibration = "{\"tokens\": 1}", .fp8_kv_cache = has_cache), &job,
                           &test_error));
    return job;
}

static clq_tensor round_whole(clq_job *job, const clq_rounding *rounding, const char *name)
{
    const clq_tensor weights = new_matrix(WIDTH);
    clq_quantized whole;
    assert_ok(clq_model_read(clq_job_model(job), name, &weights, &test_error));
    assert_ok(clq_quantized_describe(&weights, clq_job_find(job, name)->format, &whole, &test_error));
    assert_ok(clq_quantized_allocate(&whole, &test_error));
    assert_ok(clq_quantize_rounded(context, rounding, 0, 0, &weights, NULL, &whole, &test_error));
    assert_ok(clq_dequantize(context, &whole, &weights, &test_error));
    clq_quantized_free(&whole);
    return weights;
}

static void tiles_give_the_whole_matrix_and_the_output_holds_it(void **state)
{
    (void)state;
    write_attention();
    clq_rounding *rounding = make_rounding();
    const char *const schemes[] = {"int4", "W4A16_ASYM", "mxfp4", "fp8-block", "W8A8", "int8"};
    for (size_t i = 0; i < CLQI_COUNT(schemes); i++) {
        clq_job *job = open_job(CLQ_CHECKPOINT_OPTIONS(.scheme = schemes[i], .tile_bytes = 100, .force = true), false);
        const clq_tensor expected = round_whole(job, rounding, stage[1]), found = new_matrix(WIDTH);
        assert_fails(clq_job_read_written(job, stage[1], &found, &test_error), CLQ_INVALID_ARGUMENT,
                     "not been written");
        assert_ok(clq_job_run(job, stage, rounding, &test_error));
        assert_ok(clq_job_read_written(job, stage[1], &found, &test_error));
        assert_memory_equal(found.data, expected.data, clq_tensor_bytes(&found));
        assert_ok(clq_job_finish(job, NULL, &test_error));
        clq_job_close(job);

        clq_model *output = NULL;
        memset(found.data, 0, clq_tensor_bytes(&found));
        assert_ok(clq_model_open(context, "out", &output, &test_error));
        assert_ok(clq_model_read(output, stage[1], &found, &test_error));
        assert_memory_equal(found.data, expected.data, clq_tensor_bytes(&found));
        clq_model_close(output);
    }
    clq_rounding_destroy(rounding);
}

static void only_the_same_calibration_resumes(void **state)
{
    (void)state;
    write_attention();
    const clq_checkpoint_options *options = CLQ_CHECKPOINT_OPTIONS(.scheme = "nvfp4");
    clq_job *job = open_job(options, false);
    assert_ok(clq_job_run(job, stage + 2, NULL, &test_error));
    clq_job_close(job);
    assert_false(path_exists("out"));

    assert_fails(clq_job_open(context, "model", "out", options, CLQ_JOB_OPTIONS(.calibration = "{\"tokens\": 2}"), &job,
                              &test_error),
                 CLQ_OUTPUT_EXISTS, "\"calibration\":{\"tokens\":1}");
    write_text("model/config.json", "{\"model_type\": \"llama\", \"torch_dtype\": \"bfloat16\", \"rope_theta\": 5}");
    assert_fails(clq_job_open(context, "model", "out", options, CLQ_JOB_OPTIONS(.calibration = "{\"tokens\": 1}"), &job,
                              &test_error),
                 CLQ_OUTPUT_EXISTS, "the input has changed");
    write_text("model/config.json", LLAMA_CONFIG);
    job = open_job(options, false);
    assert_true(clq_job_find(job, stage[2])->is_done);
    assert_false(clq_job_find(job, stage[0])->is_done);
    assert_ok(clq_job_finish(job, NULL, &test_error));
    clq_job_close(job);
    assert_contains(read_metadata(SHARD, "clquant.options"), "\"calibration\":{\"tokens\":1}");
}

static float scalar(const char *name)
{
    return *(const float *)read_tensor(SHARD, name).data;
}

static void static_and_cache_scales_come_from_the_caller(void **state)
{
    (void)state;
    write_attention();
    clq_job *job = open_job(CLQ_CHECKPOINT_OPTIONS(.scheme = "fp8", .activations = CLQ_ACTIVATIONS_STATIC), true);
    assert_ok(clq_job_run(job, stage, NULL, &test_error));
    for (size_t i = 0; stage[i]; i++)
        assert_ok(clq_job_set_input_amax(job, stage[i], 448.0F * (float)(i + 1), &test_error));
    assert_fails(clq_job_set_cache_amax(job, stage[1], NAN, &test_error), CLQ_INVALID_ARGUMENT, "k_proj");
    assert_ok(clq_job_set_cache_amax(job, stage[1], 224, &test_error));
    assert_fails(clq_job_finish(job, NULL, &test_error), CLQ_BAD_INPUT,
                 "no range for 1 of the layers: " LAYER "v_proj");
    assert_ok(clq_job_set_cache_amax(job, stage[2], 896, &test_error));
    assert_ok(clq_job_finish(job, NULL, &test_error));
    clq_job_close(job);
    assert_true(scalar(LAYER "q_proj.input_scale") == 3);
    assert_true(scalar(LAYER "k_scale") == 0.5F);
    assert_true(scalar(LAYER "v_scale") == 2);
    assert_contains(read_file("out/config.json", NULL), "\"kv_cache_scheme\"");
}

static void wrong_calls_are_refused_and_change_nothing(void **state)
{
    (void)state;
    write_attention();
    clq_job *job = open_job(CLQ_CHECKPOINT_OPTIONS(.scheme = "int4"), false);
    const clq_tensor too_short = new_matrix(WIDTH - 1);
    assert_fails(clq_job_run(job, (const char *[]){"nothing", NULL}, NULL, &test_error), CLQ_INVALID_ARGUMENT,
                 "there is no tensor 'nothing'");
    assert_fails(clq_job_run(job, (const char *[]){stage[0], stage[0], NULL}, NULL, &test_error), CLQ_INVALID_ARGUMENT,
                 "named twice");
    assert_fails(clq_model_read(clq_job_model(job), stage[0], &too_short, &test_error), CLQ_INVALID_ARGUMENT,
                 "[128, 128]");
    assert_ok(clq_job_finish(job, NULL, &test_error));
    assert_fails(clq_job_run(job, stage, NULL, &test_error), CLQ_INVALID_ARGUMENT, "finished");
    clq_job_close(job);
    assert_fails(clq_job_open(context, "model", "out", CLQ_CHECKPOINT_OPTIONS(.scheme = "int4", .dry_run = true), NULL,
                              &job, &test_error),
                 CLQ_OUTPUT_EXISTS, "out");
    assert_fails(
        clq_job_open(context, "model", "two", CLQ_CHECKPOINT_OPTIONS(.scheme = "int4,fp8"), NULL, &job, &test_error),
        CLQ_INVALID_ARGUMENT, "one scheme");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(tiles_give_the_whole_matrix_and_the_output_holds_it),
        scratch_test(only_the_same_calibration_resumes),
        scratch_test(static_and_cache_scales_come_from_the_caller),
        scratch_test(wrong_calls_are_refused_and_change_nothing),
    };
    assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "reference"), &context, &test_error));
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    clq_context_destroy(context);
    return failures;
}
