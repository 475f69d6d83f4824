/* The scheme names that llm-compressor and model cards use. */
#include "base/size.h"
#include "support/models.h"

static void each_is_a_scheme_with_options(void **state)
{
    (void)state;
    static const char *const meanings[][2] = {
        {"W4A16", "int4"},      {"w4a16_asym", "int4 --asymmetric"},
        {"W8A16", "int8"},      {"w8a8", "int8 --activations dynamic"},
        {"FP8_DYNAMIC", "fp8"}, {"Fp8_Block", "fp8-block"},
        {"NVFP4A16", "nvfp4"},  {"MXFP4A16", "mxfp4"},
        {"MXFP8A16", "mxfp8"},  {"W2A16", "int2"},
        {"w7a16", "int7"},
    };
    write_llama("model", 128);
    for (size_t i = 0; i < CLQI_COUNT(meanings); i++) {
        assert_exits(0, "", "quantize model -o usual --force --device reference -s %s", meanings[i][0]);
        assert_exits(0, "", "quantize model -o own --force --device reference -s %s", meanings[i][1]);
        assert_same_folder("usual", "own");
    }
    assert_exits(2, "W8A8 says other activations",
                 "quantize model -o no --device reference -s W8A8 --activations none");
    assert_exits(2, "int8 is named twice", "quantize model -o no --device reference -s W8A8,int8");
}

static void one_output_can_have_a_scheme_twice(void **state)
{
    (void)state;
    write_llama("model", 128);
    assert_exits(0, "", "quantize model -o out --device reference -s W8A8 --layer-scheme mlp=W8A16");
    json_t *config = read_json("out/config.json");
    const json_t *groups = json_object_get(json_object_get(config, "quantization_config"), "config_groups");
    assert_int_equal(json_object_size(groups), 2);
    assert_string_equal(json_string_value(json_object_get(json_object_get(groups, "group_0"), "format")),
                        "int-quantized");
    assert_string_equal(json_string_value(json_object_get(json_object_get(groups, "group_1"), "format")),
                        "pack-quantized");
    json_decref(config);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_is_a_scheme_with_options),
        scratch_test(one_output_can_have_a_scheme_twice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
