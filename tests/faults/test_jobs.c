/* Fails each allocation, file operation and OpenCL call of a small job in turn. The job must give an error or the right
 * result, leave no output after an error, work again afterwards, and hold nothing at the end. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/size.h"
#include "faults/injection.h"
#include "io/file.h"
#include "io/path.h"
#include "support/files.h"

/* A job writes the file or folder out/result, or fills `values`. */
typedef clq_status (*job)(clq_context *context, clq_error *error);

static const char result_path[] = "out/result";
static int32_t values[2 * 3 * 5 * 5];

static uint64_t mix(uint64_t digest, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        digest ^= ((const unsigned char *)bytes)[i];
        digest = clqi_random(&digest);
    }
    return digest;
}

static uint64_t mix_file(uint64_t digest, const char *path)
{
    char *contents;
    size_t bytes;
    assert_ok(clqi_file_load(path, 1 << 20, &contents, &bytes, &test_error));
    digest = mix(mix(digest, path, strlen(path)), contents, bytes);
    free(contents);
    return digest;
}

static uint64_t digest_of_result(void)
{
    uint64_t digest = mix(0, values, sizeof values);
    if (!clqi_path_is_folder(result_path))
        return path_exists(result_path) ? mix_file(digest, result_path) : digest;
    clqi_listing listing;
    assert_ok(clqi_folder_list(result_path, &listing, &test_error));
    for (size_t i = 0; i < listing.count; i++) {
        clqi_text path = {0};
        clqi_text_append(&path, "%s/%s", result_path, listing.names[i]);
        digest = mix_file(digest, path.chars);
    }
    clqi_listing_free(&listing);
    return digest;
}

static void clear_result(void)
{
    assert_ok(clqi_path_remove("out", &test_error));
    memset(values, 0, sizeof values);
}

typedef struct series {
    job run;
    clq_context *context;
    uint64_t expected;
    uint64_t errors, faults;
} series;

/* What is wrong with how a job ended, or NULL. */
static const char *judge(const series *trials, clq_status status, const clq_error *error)
{
    if (status == CLQ_OK)
        return digest_of_result() == trials->expected ? NULL : "it succeeded with a wrong result";
    if (error->status != status || !error->message[0])
        return "its error is not filled in";
    /* Only the last sync can fail after the rename, and then the output is whole. */
    if (path_exists(result_path))
        return digest_of_result() == trials->expected ? NULL : "it failed and left a wrong output";
    if (trials->run(trials->context, &test_error) != CLQ_OK)
        return test_error.message;
    return digest_of_result() == trials->expected ? NULL : "the next run gave a wrong result";
}

/* False once the job makes no more calls than `number`. */
static bool run_trial(series *trials, uint64_t number, bool persists)
{
    clq_error error = {0};
    clear_result();
    alarm(300);
    injection_arm(number, persists);
    const clq_status status = trials->run(trials->context, &error);
    const char *call = injection_disarm();
    const char *fault = call || status == CLQ_OK ? judge(trials, status, &error) : "it failed unprovoked";
    alarm(0);
    trials->errors += status != CLQ_OK;
    if (fault && trials->faults++ < 10)
        print_error("call %" PRIu64 "%s, %s (\"%s\"): %s\n", number, persists ? " and on" : "", call ? call : "none",
                    error.message, fault);
    return call != NULL;
}

/* A `simulate` of NULL gives the job no context. */
static void fail_each_call(job run, const char *simulate, bool also_persists)
{
    series trials = {.run = run};
    clq_context *reference = open_reference();
    clear_result();
    assert_ok(run(simulate ? reference : NULL, &test_error));
    trials.expected = digest_of_result();
    clq_context_destroy(reference);

    injection_watch(true);
    if (simulate) {
        assert_ok(clq_context_create(CLQ_CONTEXT_OPTIONS(.device = "cpu", .simulate = simulate), &trials.context,
                                     &test_error));
        run_trial(&trials, UINT64_MAX, false);
    }
    uint64_t calls = 0;
    while (run_trial(&trials, calls, false))
        calls++;
    for (uint64_t number = 0; also_persists && run_trial(&trials, number, true);)
        number++;
    clq_context_destroy(trials.context);
    injection_watch(false);
    print_message("%" PRIu64 " calls, %" PRIu64 " errors\n", calls, trials.errors);
    assert_string_equal(injection_take_leaks(5000).chars, "");
    assert_int_equal(trials.faults, 0);
    assert_true(calls > 10 && trials.errors > 10);
}

static clq_status quantize_checkpoint(clq_context *context, clq_error *error)
{
    clq_checkpoint_report *report = NULL;
    const clq_status status = clq_quantize_checkpoint(
        context, "model", result_path,
        CLQ_CHECKPOINT_OPTIONS(.scheme = "mxfp4", .ignore = (const char *[]){"re:.*down_proj", NULL},
                               .tile_bytes = 4096),
        &report, error);
    clq_checkpoint_report_destroy(report);
    return status;
}

static void write_model(void)
{
    const test_tensor tensors[] = {
        {"model.layers.0.mlp.down_proj.weight", "BF16", 2, {32, 32}, NULL, 0},
        {"model.layers.0.self_attn.o_proj.weight", "BF16", 2, {64, 64}, NULL, 0},
    };
    write_safetensors("model/model.safetensors", tensors, CLQI_COUNT(tensors));
    write_text("model/config.json", "{\"model_type\": \"llama\", \"rope_theta\": 1e4}");
    write_text("model/tokenizer.json", "{}");
}

static void a_checkpoint(void **state)
{
    (void)state;
    write_model();
    fail_each_call(quantize_checkpoint, "discrete", true);
}

static clq_status quantize_in_two_passes(clq_context *context, clq_error *error)
{
    return clq_quantize_checkpoint(context, "model", result_path,
                                   CLQ_CHECKPOINT_OPTIONS(.scheme = "nvfp4", .scale_rule = CLQ_RULE_MAX,
                                                          .ignore = (const char *[]){"down_proj", NULL}),
                                   NULL, error);
}

static clq_status dequantize_checkpoint(clq_context *context, clq_error *error)
{
    return clq_dequantize_checkpoint(context, "quantized", result_path, NULL, NULL, error);
}

static void a_checkpoint_there_and_back(void **state)
{
    (void)state;
    write_model();
    fail_each_call(quantize_in_two_passes, "", false);
    assert_int_equal(rename(result_path, "quantized"), 0);
    fail_each_call(dequantize_checkpoint, "", false);
}

static clq_status cast(clq_context *context, clq_error *error)
{
    clq_cast_report *report = NULL;
    const clq_status status = clq_cast(
        context, "in.safetensors", result_path,
        CLQ_CAST_OPTIONS(.format = CLQ_QUANTIZE_OPTIONS(.scheme = "mxfp4"), .tile_bytes = 4096), &report, error);
    clq_cast_report_destroy(report);
    return status;
}

static clq_status dequantize_file(clq_context *context, clq_error *error)
{
    return clq_dequantize_file(context, "cast.safetensors", result_path, NULL, NULL, error);
}

static void a_cast(void **state)
{
    (void)state;
    const test_tensor tensors[] = {{"weight", "BF16", 2, {64, 64}, NULL, 0}, {"ids", "I32", 1, {3}, NULL, 0}};
    write_safetensors("in.safetensors", tensors, CLQI_COUNT(tensors));
    fail_each_call(cast, "", true);
    assert_int_equal(rename(result_path, "cast.safetensors"), 0);
    fail_each_call(dequantize_file, "discrete", false);
}

static clq_status calibrate(clq_context *context, clq_error *error)
{
    clq_dataset *dataset = NULL;
    clq_calibrator *calibrator = NULL;
    clq_calibration *table = NULL;
    clq_status status = clq_dataset_open(context, (const char *[]){"samples"}, 1, NULL, &dataset, error);
    if (status == CLQ_OK)
        status = clq_calibrator_create(context, CLQ_CALIBRATOR_OPTIONS(.bins = 256), &calibrator, error);
    if (status == CLQ_OK)
        status = clq_calibrator_observe_dataset(calibrator, dataset, NULL, error);
    if (status == CLQ_OK)
        status = clq_calibrator_compute(calibrator, CLQ_CALIBRATE_OPTIONS(.method = CLQ_METHOD_KL, .bits = 4), &table,
                                        error);
    if (status == CLQ_OK)
        status = clq_calibration_save(table, result_path, NULL, error);
    clq_calibration_destroy(table);
    clq_calibrator_destroy(calibrator);
    clq_dataset_close(dataset);
    return status;
}

static void a_calibration(void **state)
{
    (void)state;
    const test_tensor tensors[] = {{"a", "F32", 1, {20000}, NULL, 0}, {"b", "F32", 1, {100}, NULL, 0}};
    write_safetensors("samples/0.safetensors", tensors, 2);
    write_safetensors("samples/1.safetensors", tensors, 1);
    fail_each_call(calibrate, "discrete", true);
}

static clq_status convolve(clq_context *context, clq_error *error)
{
    uint8_t image[2 * 4 * 7 * 7];
    int8_t weights[3 * 4 * 3 * 3];
    for (size_t i = 0; i < sizeof image; i++)
        image[i] = (uint8_t)(37 * i);
    memcpy(weights, image + 11, sizeof weights);
    clq_layer *layer = NULL;
    clq_status status =
        clq_conv_create(context, &(clq_tensor){CLQ_I8, 4, {3, 4, 3, 3}, .data = weights}, NULL, NULL, &layer, error);
    if (status == CLQ_OK)
        status = clq_layer_run(layer, &(clq_tensor){CLQ_U8, 4, {2, 4, 7, 7}, .data = image},
                               &(clq_tensor){CLQ_I32, 4, {2, 3, 5, 5}, .data = values}, error);
    clq_layer_destroy(layer);
    return status;
}

static void a_convolution(void **state)
{
    (void)state;
    fail_each_call(convolve, "", true);
    fail_each_call(convolve, "discrete", true);
}

/* Opening a device, building, the self-check and a fallback, which the jobs above have behind them. */
static clq_status start_and_copy(clq_context *none, clq_error *error)
{
    char source[sizeof values] = "from nothing";
    clq_context *context = none;
    clq_status status = clq_context_create(
        CLQ_CONTEXT_OPTIONS(.device = "cpu", .verify = CLQ_VERIFY_ALL, .simulate = "discrete"), &context, error);
    if (status == CLQ_OK)
        status = clq_copy(context, &(clq_tensor){CLQ_U8, 1, {sizeof values}, .data = source},
                          &(clq_tensor){CLQ_U8, 1, {sizeof values}, .data = values}, error);
    clq_context_destroy(context);
    return status;
}

static void a_first_use(void **state)
{
    (void)state;
    fail_each_call(start_and_copy, NULL, false);
}

static void a_leak_is_seen(void **state)
{
    (void)state;
    injection_watch(true);
    clq_context *context = open_device(NULL, NULL);
    injection_watch(false);
    const clqi_text leaks = injection_take_leaks(0);
    assert_true(strstr(leaks.chars, "malloc") && strstr(leaks.chars, "clCreateCommandQueue"));
    clq_context_destroy(context);
}

int main(int count, char **arguments)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_leak_is_seen),
        scratch_test(a_checkpoint),
        scratch_test(a_checkpoint_there_and_back),
        scratch_test(a_cast),
        scratch_test(a_calibration),
        scratch_test(a_convolution),
        scratch_test(a_first_use),
    };
    if (count > 1)
        cmocka_set_test_filter(arguments[1]);
    injection_start();
    return cmocka_run_group_tests(tests, NULL, NULL);
}
