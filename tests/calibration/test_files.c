/* States and tables as bytes. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "io/calibration_table.h"
#include "support/calibration.h"
#include "support/command.h"

static const char odd_name[] = "(Unnamed Layer* 4) [Fully Connected]_output";

static clq_calibrator *two_tensors(clq_context *context, const char *second_name)
{
    clq_calibrator *calibrator = make_calibrator(context, 256);
    observe_values(calibrator, second_name, CLQ_F32, (float[]){-3, 0, 2, NAN}, 4);
    observe_values(calibrator, odd_name, CLQ_F32, (float[]){0, 0}, 2);
    return calibrator;
}

static clq_calibration *table_of(const char *second_name, const clq_calibrate_options *options)
{
    clq_context *context = open_reference();
    clq_calibrator *calibrator = two_tensors(context, second_name);
    clq_calibration *table = NULL;
    assert_ok(clq_calibrator_compute(calibrator, options, &table, &test_error));
    clq_calibrator_destroy(calibrator);
    clq_context_destroy(context);
    return table;
}

/* Laid out by hand from docs/calibration.md: files of this version must load for ever. */
static void the_state_has_its_documented_layout(void **state)
{
    (void)state;
    struct __attribute__((packed)) {
        char magic[8];
        uint32_t version, bins;
        float ignore_beyond;
        uint32_t tensors, name_bytes;
        char name[1];
        uint64_t count, zeros, nans, infinities, ignored;
        float min, max;
        int32_t width_exponent;
        uint32_t lengths[2], unused;
        uint64_t negative[2], positive[129], checksum;
    } file = {"CLQSTATE", 1, 256, 0,   1, 1,        "x", 3,      1,           1,
              0,          0, -1,  128, 0, {2, 129}, 0,   {0, 1}, {[128] = 1}, 0xCBF29CE484222325U};
    uint64_t hash = file.checksum;
    for (size_t i = 0; i < sizeof file - 8; i++)
        hash = (hash ^ ((unsigned char *)&file)[i]) * 0x100000001B3U;
    file.checksum = hash;
    write_file("expected", &file, sizeof file);

    clq_context *context = open_reference();
    clq_calibrator *calibrator = make_calibrator(context, 256), *loaded = NULL;
    observe_values(calibrator, "x", CLQ_F32, (float[]){-1, 0, 128, NAN}, 4);
    assert_ok(clq_calibrator_save(calibrator, "saved", false, &test_error));
    assert_same_file("saved", "expected");
    assert_fails(clq_calibrator_save(calibrator, "saved", false, &test_error), CLQ_OUTPUT_EXISTS, "saved");
    assert_ok(clq_calibrator_load(context, "expected", &loaded, &test_error));
    assert_same_state(loaded, calibrator);
    clq_calibrator_destroy(loaded);
    clq_calibrator_destroy(calibrator);
    clq_context_destroy(context);
}

static void any_cut_or_flipped_bit_of_a_state_is_refused(void **state)
{
    (void)state;
    clq_context *context = open_reference();
    clq_calibrator *calibrator = two_tensors(context, "x"), *loaded = NULL;
    unsigned char bytes[4096] = {0};
    size_t size = 0;
    assert_fails(clq_calibrator_serialize(calibrator, bytes, 10, &size, &test_error), CLQ_INVALID_ARGUMENT, "needs");
    assert_ok(clq_calibrator_serialize(calibrator, bytes, sizeof bytes, &size, &test_error));
    for (size_t at = 0; at < size; at++) {
        assert_fails(clq_calibrator_deserialize(context, bytes, at, &loaded, &test_error), CLQ_BAD_INPUT, "state");
        bytes[at] ^= 1 << at % 8;
        assert_int_not_equal(clq_calibrator_deserialize(context, bytes, size, &loaded, &test_error), CLQ_OK);
        assert_null(loaded);
        bytes[at] ^= 1 << at % 8;
    }
    assert_fails(clq_calibrator_deserialize(context, bytes, size + 1, &loaded, &test_error), CLQ_BAD_INPUT, "follows");
    bytes[size - 16]++;
    assert_fails(clq_calibrator_deserialize(context, bytes, size, &loaded, &test_error), CLQ_BAD_INPUT,
                 "'x' contradict");
    bytes[8] = 2;
    assert_fails(clq_calibrator_deserialize(context, bytes, size, &loaded, &test_error), CLQ_UNSUPPORTED, "version 2");
    clq_calibrator_destroy(calibrator);
    clq_context_destroy(context);
}

static void a_json_table_reads_back(void **state)
{
    (void)state;
    const char *name = "onnx::Add_7 \"\\\n\xC3\xA9";
    clq_calibration *table = table_of(name, CLQ_CALIBRATE_OPTIONS(.asymmetric = true, .bits = 4)), *loaded = NULL;
    assert_ok(clq_calibration_save(table, "table.json", NULL, &test_error));
    json_t *document = parse_json(read_file("table.json", NULL));
    json_t *expected = json_pack("{sssisbsfsisfsfsfsfsisfsn}", "method", "minmax", "bits", 4, "symmetric", 0, "scale",
                                 1.0, "zero_point", 0, "low", 0.0, "high", 0.0, "min", 0.0, "max", 0.0, "count", 2,
                                 "clipped_fraction", 0.0, "sqnr_db");
    assert_true(json_equal(json_object_get(json_object_get(document, "tensors"), odd_name), expected));
    json_decref(expected);
    json_decref(document);

    assert_ok(clq_calibration_load("table.json", &loaded, &test_error));
    const clq_range *range = clq_calibration_find(loaded, name);
    assert_non_null(range);
    assert_true(range->scale == 5.0F / 15 && range->zero_point == 9 && range->low == -3 && range->count == 3);
    assert_ok(clq_calibration_save(loaded, "again.json", NULL, &test_error));
    assert_same_file("table.json", "again.json");
    clq_calibration_destroy(loaded);
    clq_calibration_destroy(table);
}

static void a_table_may_be_written_by_hand(void **state)
{
    (void)state;
    static const char *const wrong[][2] = {
        {"[]", "not a calibration table"},
        {"{\"version\": 1, \"tensors\": {\"a\": 3}}", "'a': it has no \"scale\""},
        {"{\"version\": 1, \"tensors\": {\"a\": {\"scale\": NaN}}}", "\"scale\" must be a number"},
        {"{\"version\": 1, \"tensors\": {\"a\": {\"scale\": 0}}}", "\"scale\" must be a number"},
        {"{\"version\": 1, \"tensors\": {\"a\": {\"scale\": 1, \"zero_point\": 3}}}", "\"zero_point\""},
        {"{\"version\": 1, \"tensors\": {\"a\": {\"scale\": 1, \"method\": 3}}}", "\"method\""},
    };
    clq_calibration *table = NULL;
    for (size_t i = 0; i < CLQI_COUNT(wrong); i++)
        assert_fails(clqi_table_parse(wrong[i][0], strlen(wrong[i][0]), &table, &test_error), CLQ_BAD_INPUT,
                     wrong[i][1]);
    write_text("new.json", "{\"version\": 2, \"tensors\": {}}");
    assert_fails(clq_calibration_load("new.json", &table, &test_error), CLQ_UNSUPPORTED,
                 "new.json: the table's version");
    write_text("t.json",
               "\xEF\xBB\xBF{\"tensors\": {\"b\": {\"scale\": 2},\r\n\"a\": {\"scale\": 0.5}}, \"version\": 1}");
    assert_ok(clq_calibration_load("t.json", &table, &test_error));
    assert_true(clq_calibration_at(table, 0)->high == 63.5 && clq_calibration_find(table, "b")->low == -254);
    clq_calibration_destroy(table);
    write_text("t.json", "{\"version\": 1, \"tensors\": {\"a\": {\"low\": 1, \"high\": 3}, "
                         "\"b\": {\"low\": -1, \"high\": 3, \"symmetric\": false}}}");
    assert_ok(clq_calibration_load("t.json", &table, &test_error));
    assert_true(clq_calibration_at(table, 0)->scale == 3.0F / 127 && clq_calibration_at(table, 0)->low == -3);
    assert_true(clq_calibration_at(table, 1)->scale == 4.0F / 255 && clq_calibration_at(table, 1)->zero_point == 64);
    clq_calibration_destroy(table);
}

static void tensorrt_takes_what_it_can_hold(void **state)
{
    (void)state;
    clq_table_options options = *CLQ_TABLE_OPTIONS(.format = CLQ_TABLE_TENSORRT);
    const char *text = NULL;
    clq_calibration *table = table_of("onnx::Add_7", NULL);
    assert_ok(clq_calibration_text(table, &options, &text, &test_error));
    assert_string_equal(text, "TRT-8601-EntropyCalibration2\n"
                              "(Unnamed Layer* 4) [Fully Connected]_output: 3f800000\n"
                              "onnx::Add_7: 3cc18306\n");
    options.tensorrt_header = "TRT-100300-MinMaxCalibration";
    assert_ok(clq_calibration_text(table, &options, &text, &test_error));
    assert_contains(text, "TRT-100300-MinMaxCalibration\n(");
    clq_calibration_destroy(table);

    table = table_of("two\nlines", NULL);
    assert_fails(clq_calibration_save(table, "cache", &options, &test_error), CLQ_UNSUPPORTED, "'two?lines'");
    clq_calibration_destroy(table);
    table = table_of("x", CLQ_CALIBRATE_OPTIONS(.bits = 4));
    assert_fails(clq_calibration_save(table, "cache", &options, &test_error), CLQ_UNSUPPORTED, "symmetric 8-bit");
    clq_calibration_destroy(table);
    assert_int_equal(count_entries("."), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(the_state_has_its_documented_layout),
        cmocka_unit_test(any_cut_or_flipped_bit_of_a_state_is_refused),
        scratch_test(a_json_table_reads_back),
        scratch_test(a_table_may_be_written_by_hand),
        scratch_test(tensorrt_takes_what_it_can_hold),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
