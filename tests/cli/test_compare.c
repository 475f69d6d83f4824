#include <math.h>
#include <string.h>

#include "base/size.h"
#include "support/command.h"

#define COMPARE "compare" ON_QUICK_DEVICE

static json_t *tensor_in(json_t *report, size_t index)
{
    return json_array_get(json_object_get(report, "tensors"), index);
}

static const char *text_in(json_t *report, size_t index, const char *key)
{
    return json_string_value(json_object_get(tensor_in(report, index), key));
}

static double number_in(json_t *report, size_t index, const char *key)
{
    return json_number_value(json_object_get(tensor_in(report, index), key));
}

static void errors_and_the_first_position_are_reported(void **state)
{
    (void)state;
    static const float first[3][1000] = {{NAN, -0.0F, 3}, [2][7] = 4};
    static const float second[3][1000] = {{NAN, 0, 3}, [1][999] = 0.3F, [2][7] = 4.4F};
    write_safetensors("a.safetensors", &(test_tensor){"w", "F32", 2, {3, 1000}, .data = first}, 1);
    write_safetensors("b.safetensors", &(test_tensor){"w", "F32", 2, {3, 1000}, .data = second}, 1);
    assert_contains(assert_runs(COMPARE "a.safetensors b.safetensors").out,
                    "20.00 dB         0.4    0.0667%  [1, 999]: 0 and 0.3");
    assert_string_equal(assert_runs(COMPARE "a.safetensors a.safetensors --exact").out, "Tensors: 1 equal.\n");
    assert_exits(1, "tensor 'w'", COMPARE "a.safetensors b.safetensors --exact");
    assert_exits(1, "does not reach 21 dB", COMPARE "a.safetensors b.safetensors --min-snr 21");
    assert_runs(COMPARE "a.safetensors b.safetensors --min-snr 19");

    write_file("b.bin", second, sizeof second);
    assert_contains(assert_runs(COMPARE "b.bin a.safetensors --dtype f32").out, "[1, 999]");
    assert_exits(0, "--dtype and --shape have no effect", COMPARE "a.safetensors b.safetensors --shape 3x1000");
}

static void every_kind_of_difference_is_told_apart(void **state)
{
    (void)state;
    const test_tensor first[] = {
        {"same", "BF16", 1, {1}, .data = "\xC0\x3F"},
        {"nan", "F32", 1, {2}, .data = (float[]){1, 2}},
        {"long", "I64", 0, .data = &(int64_t){INT64_MAX}},
        {"signed", "I8", 0, .data = "\xFF"},
        {"shape", "U8", 2, .shape = {2, 3}},
        {"opaque", "F4", 1, {4}, .data = "ab"},
        {"dtype", "F8_E8M0", .rank = 0},
        {"gone", "U8", .rank = 0},
    };
    const test_tensor second[] = {
        {"same", "F64", 1, {1}, .data = &(double){1.5}},
        {"nan", "F32", 1, {2}, .data = (float[]){1, NAN}},
        {"long", "I64", 0, .data = &(int64_t){INT64_MAX - 1}},
        {"signed", "F32", 0, .data = &(float){-1}},
        {"shape", "U8", 2, .shape = {3, 2}},
        {"opaque", "F4", 1, {4}, .data = "ac"},
        {"dtype", "U8", .rank = 0},
        {"new", "U8", .rank = 0},
    };
    write_safetensors("a.safetensors", first, CLQI_COUNT(first));
    write_safetensors("b.safetensors", second, CLQI_COUNT(second));
    static const char *const expected[][2] = {
        {"new", "only_in_second"},  {"gone", "only_in_first"}, {"dtype", "dtypes_differ"},
        {"shape", "shapes_differ"}, {"nan", "values_differ"},  {"opaque", "values_differ"},
        {"long", "values_differ"},  {"same", "equal"},         {"signed", "equal"},
    };
    json_t *report = parse_json(assert_runs(COMPARE "a.safetensors b.safetensors --json").out);
    for (size_t i = 0; i < CLQI_COUNT(expected); i++) {
        assert_string_equal(text_in(report, i, "name"), expected[i][0]);
        assert_string_equal(text_in(report, i, "comparison"), expected[i][1]);
    }
    json_decref(report);
    assert_contains(assert_runs(COMPARE "a.safetensors b.safetensors").out, "2 equal, 3 different");
    assert_exits(1, "'nan'", COMPARE "a.safetensors b.safetensors -t nan -t same --min-snr -100");
    assert_exits(2, "b.safetensors: there is no tensor 'gone'", COMPARE "a.safetensors b.safetensors -t gone");
    write_safetensors("c.safetensors", &second[7], 1);
    assert_exits(1, "no tensor name in common", COMPARE "a.safetensors c.safetensors");
    assert_exits(1, "absent.npy: cannot open", COMPARE "a.safetensors absent.npy");
}

static void checkpoints_and_cast_files_compare_by_value(void **state)
{
    (void)state;
    const test_tensor tensors[] = {{"model.layers.0.mlp.down_proj.weight", "BF16", 2, .shape = {1100, 1024}},
                                   {"model.norm.weight", "BF16", 1, .shape = {64}}};
    write_safetensors("model/model.safetensors", tensors, CLQI_COUNT(tensors));
    write_text("model/config.json", "{\"model_type\": \"llama\"}");
    assert_runs("quantize model -o quantized --scheme mxfp4" ON_QUICK_DEVICE);
    json_t *report = parse_json(assert_runs(COMPARE "model quantized --json").out);
    assert_string_equal(text_in(report, 0, "name"), tensors[0].name);
    assert_float_equal(number_in(report, 0, "snr_db"), 19.01, 0.15);
    assert_string_equal(text_in(report, 1, "comparison"), "equal");
    json_decref(report);

    assert_contains(assert_runs("dequantize quantized -o plain" ON_QUICK_DEVICE).out, "1 of 2 tensors");
    assert_exits(2, "is a folder", "dequantize quantized/model.safetensors -o a.safetensors" ON_QUICK_DEVICE);
    assert_exits(1, "already quantized", "cast quantized/model.safetensors -o a -s int8" ON_QUICK_DEVICE);
    assert_runs(COMPARE "quantized/model.safetensors plain --exact");
    assert_runs("cast model/model.safetensors -o cast.safetensors -s mxfp4 --layout swizzled" ON_QUICK_DEVICE);
    assert_runs(COMPARE "cast.safetensors quantized --exact -t %s", tensors[0].name);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(errors_and_the_first_position_are_reported),
        scratch_test(every_kind_of_difference_is_told_apart),
        scratch_test(checkpoints_and_cast_files_compare_by_value),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
