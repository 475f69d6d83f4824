#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/random.h"
#include "base/size.h"
#include "support/command.h"

#define CALIBRATE "calibrate" ON_QUICK_DEVICE

static void write_npy(const char *path, const char *descr, const char *order, const char *shape, const void *data,
                      size_t bytes)
{
    char file[256] = "\x93NUMPY\1\0\x76";
    char dictionary[118];
    snprintf(dictionary, sizeof dictionary, "{'descr': '%s', 'fortran_order': %s, 'shape': %s, }", descr, order, shape);
    snprintf(file + 10, 119, "%-117s\n", dictionary);
    memcpy(file + 128, data, bytes);
    write_file(path, file, 128 + bytes);
}

static void write_samples(const char *folder, size_t first, size_t count, size_t size)
{
    static float values[4096];
    for (size_t i = first; i < first + count; i++) {
        char path[64];
        uint64_t seed = i;
        for (size_t k = 0; k < size; k++)
            values[k] = clqi_random_normal(&seed) * (float)(1 + i % 5);
        snprintf(path, sizeof path, "%s/%05zu.bin", folder, i);
        write_file(path, values, size * sizeof *values);
    }
}

static double field(const char *text, const char *tensor, const char *key)
{
    json_t *table = parse_json(text);
    const json_t *value = json_object_get(json_object_get(json_object_get(table, "tensors"), tensor), key);
    const double number = json_is_number(value) ? json_number_value(value) : NAN;
    json_decref(table);
    return number;
}

static void every_kind_of_sample_is_read(void **state)
{
    (void)state;
    write_file("s/a.bin", (float[]){1, -2}, 8);
    write_file("s/empty.bin", "", 0);
    write_npy("s/b.npy", ">f4", "False", "(2,)", "\x40\x40\0\0\xC0\xA0\0\0", 8); /* 3, -5 */
    write_npy("s/onnx::Add_7/0.NPY", "<f8", "True", "(2, 2)", (double[]){0.5, 7, -1, 0}, 32);
    write_npy("s/block/relu/0.npy", "<f2", "False", "()", "\0\x42", 2); /* 3 */
    const test_tensor named[] = {{"fc", "BF16", 1, {2}, (uint16_t[]){0x4120, 0x7FC0}, 0},
                                 {"ids", "I64", 1, {2}, NULL, 0}};
    write_safetensors("s/c.safetensors", named, 2);
    write_npy("s/mask/0.npy", "|u1", "False", "(4,)", "abcd", 4);
    write_text("s/.DS_Store", "x");
    write_text("s/._a.bin", "x");
    write_text("s/README.md", "x");
    assert_int_equal(symlink("..", "s/block/up"), 0);

    const command_result result = assert_runs(CALIBRATE "s --name image -o t.json");
    const char *table = read_file("t.json", NULL);
    assert_true(field(table, "image", "min") == -5 && field(table, "image", "max") == 3 &&
                field(table, "image", "count") == 4);
    assert_true(field(table, "onnx::Add_7", "max") == 7 && field(table, "onnx::Add_7", "count") == 4);
    assert_true(field(table, "block/relu", "max") == 3 && field(table, "fc", "max") == 10 &&
                isnan(field(table, "ids", "max")));
    assert_contains(result.out, "7 samples");
    assert_contains(result.out, "4 hidden or unrelated files skipped");
    assert_contains(result.err, "'fc' (1 NaN, 0 infinite)");
    assert_contains(result.err, "'ids' (I64) in s/c.safetensors");
    assert_contains(result.err, "at most 3 samples");

    write_file("half.bin", (uint16_t[]){0x4200, 0, 0}, 6);
    assert_true(field(assert_runs(CALIBRATE "half.bin --dtype f16 --json").out, "input", "max") == 3);
    assert_true(field(assert_runs(CALIBRATE "s/b.npy --ignore-beyond 4 --json").out, "input", "high") == 3);
}

static void a_tensor_in_only_some_samples_is_reported(void **state)
{
    (void)state;
    const test_tensor tensors[] = {{"always", "F32", 1, {8}, NULL, 0}, {"expert", "F32", 1, {8}, NULL, 0}};
    write_safetensors("s/0.safetensors", tensors, 2);
    assert_null(strstr(assert_runs(CALIBRATE "s").err, "only some"));
    write_safetensors("s/1.safetensors", tensors, 1);
    assert_contains(assert_runs(CALIBRATE "s").err, "only some samples have 'expert' (1 of 2)\n");
}

static void bad_input_is_named_and_nothing_is_written(void **state)
{
    (void)state;
    write_text("empty/notes.txt", "x");
    write_samples("odd", 0, 2, 4);
    write_text("odd/z.bin", "12345");
    write_file("nan/0.bin", (float[]){NAN, NAN}, 8);
    write_npy("bytes.npy", "|u1", "False", "(4,)", "abcd", 4);
    write_npy("short.npy", "<f4", "False", "(4,)", "abcd", 4);
    write_text("nothing.bin", "");
    write_text("torch.bin", "PK\3\4abcd");
    static const char *const cases[][2] = {
        {"empty", "empty: it has no samples"},
        {"missing", "missing: "},
        {"odd", "odd/z.bin: its 5 bytes"},
        {"nan", "nan/0.bin: tensor 'input' has no finite value"},
        {"nothing.bin", "nothing.bin: tensor 'input' is empty"},
        {"bytes.npy", "bytes.npy: its values are U8"},
        {"short.npy", "short.npy: it is truncated"},
        {"torch.bin", "torch.bin: it is a zip archive"},
        {"empty/notes.txt", "notes.txt: a sample is"},
        {"--load-state short.npy", "short.npy: it is not a calibration state"},
    };
    const size_t entries = count_entries(".");
    for (size_t i = 0; i < CLQI_COUNT(cases); i++)
        assert_exits(1, cases[i][1], CALIBRATE "%s -o t.json --plot p.svg", cases[i][0]);
    assert_int_equal(count_entries("."), entries);
}

static void wrong_usage_is_refused(void **state)
{
    (void)state;
    write_samples("s", 0, 1, 4);
    static const char *const cases[][2] = {
        {"", "give a folder"},
        {"s --percentile 0", "from 50 to 100, not 0"},
        {"s --percentile 101", "from 50 to 100, not 101"},
        {"s --bins 300", "power of two"},
        {"s --bits 0", "from 2 to 8"},
        {"s --ignore-beyond -1", "positive"},
        {"s --max-clipped 1", "under 1"},
        {"s --method best", "minmax, percentile, kl, mse"},
        {"s --method-for kl", "PATTERN=METHOD"},
        {"s --dtype i8", "f32, f16 or bf16"},
        {"s --format tensorrt --asymmetric", "symmetric 8-bit"},
        {"s --format tensorrt --tensorrt-header 8601", "must start with TRT-"},
        {"s --format tensorrt --json", "both want stdout"},
        {"s -o new/x --plot s/../new/x --force", "both"},
        {"s --plot x.png", "takes an .svg file"},
        {"s -o x --plot x", "both x"},
        {"s -o ./s/00000.bin --force", "would replace a sample"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++)
        assert_exits(2, cases[i][1], CALIBRATE "%s", cases[i][0]);
    write_text("t.json", "mine");
    assert_exits(1, "t.json", CALIBRATE "s -o t.json --save-state state");
    assert_true(strcmp(read_file("t.json", NULL), "mine") == 0 && !path_exists("state"));
    assert_string_equal(assert_runs(CALIBRATE "s -o t.json --force --quiet").out, "");
    assert_true(field(read_file("t.json", NULL), "input", "count") == 4);
}

static void states_and_devices_give_the_same_table(void **state)
{
    (void)state;
    write_samples("a", 0, 15, 4096);
    write_samples("b", 15, 25, 4096);
    const command_result whole =
        assert_runs(CALIBRATE "a b --name input --method entropy --bins 2048 -o whole.json --save-state whole");
    assert_string_equal(whole.err, "");
    assert_contains(whole.out, "input   kl");
    assert_runs("calibrate b --bins 2048 --save-state b.state");
    assert_runs("calibrate a --load-state b.state --method-for 'in*=kl' -o parts.json --save-state parts");
    assert_same_file("parts.json", "whole.json");
    assert_same_file("parts", "whole");
    const command_result two = run_shell("POCL_DEVICES='pthread pthread' $CLQUANT calibrate b a --device all "
                                         "--method kl --bins 2048 -o two.json");
    assert_int_equal(two.status, 0);
    assert_same_file("two.json", "whole.json");
    assert_contains(two.err, "2 folders are pooled");
    assert_exits(2, "would replace a state", CALIBRATE "--load-state b.state -o ./b.state --force");
    assert_exits(1, "b.state: a state with 2048 bins", CALIBRATE "a --load-state b.state --bins 4096");
    assert_contains(assert_runs(CALIBRATE "--load-state whole --format tensorrt").out, "Calibration2\ninput: 3e");
}

/* Workers share such a file, and its stretches end inside tensors of different widths. */
static void a_large_file_is_counted_once(void **state)
{
    (void)state;
    const test_tensor tensors[] = {
        {"a", "BF16", 1, {3}, NULL, 0}, {"b", "F64", 1, {9000001}, NULL, 0}, {"c", "F32", 1, {5}, NULL, 0}};
    write_raw_safetensors("big.safetensors",
                          "{\"a\":{\"dtype\":\"BF16\",\"shape\":[3],\"data_offsets\":[0,6]},"
                          "\"b\":{\"dtype\":\"F64\",\"shape\":[9000001],\"data_offsets\":[6,72000014]},"
                          "\"c\":{\"dtype\":\"F32\",\"shape\":[5],\"data_offsets\":[72000014,72000034]}}",
                          NULL, 72000034);
    const char *table = assert_runs(CALIBRATE "big.safetensors --json").out;
    for (size_t i = 0; i < CLQI_COUNT(tensors); i++)
        assert_true(field(table, tensors[i].name, "count") == (double)tensors[i].shape[0]);
}

/* The 10,000 samples hold 39 MiB. Their names take 0.6, and whether a second worker gets any work moves the peak by 3.
 */
static void memory_does_not_grow_with_the_samples(void **state)
{
    (void)state;
    write_samples("few", 0, 100, 1024);
    write_samples("many", 0, 10000, 1024);
    const uint64_t few = assert_runs("calibrate few --method kl --device reference").peak_bytes;
    const uint64_t many = assert_runs("calibrate many --method kl --device reference").peak_bytes;
    print_message("peak memory: %zu KiB for 100 samples, %zu KiB for 10,000\n", (size_t)few >> 10, (size_t)many >> 10);
#ifndef __SANITIZE_ADDRESS__ /* which holds on to freed memory */
    assert_true(many < few + (8 << 20));
#endif
}

static uint64_t peak_bytes_for(size_t tensor_count)
{
    test_tensor *tensors = free_after_test(calloc(tensor_count, sizeof *tensors));
    for (size_t i = 0; i < tensor_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "t%zu", i);
        tensors[i] = (test_tensor){free_after_test(strdup(name)), "BF16", 1, .shape = {512}};
    }
    write_safetensors("a.safetensors", tensors, tensor_count);
    const command_result result =
        assert_runs("calibrate a.safetensors a.safetensors a.safetensors a.safetensors --device reference --json");
    assert_true(field(result.out, "t77", "count") == 4 * 512);
    return result.peak_bytes;
}

static void a_tensor_takes_one_histogram_of_memory(void **state)
{
    (void)state;
    const uint64_t few = peak_bytes_for(100), many = peak_bytes_for(1100);
    print_message("peak memory: %zu KiB for each further tensor\n", (size_t)(many - few) / 1000 >> 10);
#ifndef __SANITIZE_ADDRESS__
    assert_true(many - few < UINT64_C(1000) * (80 << 10));
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(every_kind_of_sample_is_read),
        scratch_test(a_tensor_in_only_some_samples_is_reported),
        scratch_test(bad_input_is_named_and_nothing_is_written),
        scratch_test(wrong_usage_is_refused),
        scratch_test(states_and_devices_give_the_same_table),
        scratch_test(a_large_file_is_counted_once),
        scratch_test(memory_does_not_grow_with_the_samples),
        scratch_test(a_tensor_takes_one_histogram_of_memory),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
