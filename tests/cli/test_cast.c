/* cast and dequantize, as a user runs them. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/size.h"
#include "support/command.h"

#define CAST "cast" ON_QUICK_DEVICE
#define DEQUANTIZE "dequantize" ON_QUICK_DEVICE

static void assert_tensor(const char *path, const char *name, const char *dtype, const void *data, size_t bytes)
{
    const test_tensor tensor = read_tensor(path, name);
    assert_string_equal(tensor.dtype, dtype);
    assert_int_equal(tensor.bytes, bytes);
    assert_memory_equal(tensor.data, data, bytes);
}

static void an_unaligned_file_goes_to_the_device_and_back(void **state)
{
    (void)state;
    const float block[2][32] = {{0.25F, 0.75F, 1.25F, 1.75F, 2.5F, 3.5F, 5, 6, -0.25F, 0.25000006F}, {NAN}};
    char data[3 + sizeof block] = "abc";
    memcpy(data + 3, block, sizeof block);
    const char *header =
        "{\"__metadata__\":{\"by\":\"me\"},\"ids\":{\"dtype\":\"U8\",\"shape\":[3],\"data_offsets\":[0,3]},"
        "\"w\":{\"dtype\":\"F32\",\"shape\":[2,32],\"data_offsets\":[3,259]}}  ";
    assert_int_equal(strlen(header) % 4, 2);
    write_raw_safetensors("in.safetensors", header, data, sizeof data);
    const command_result result = assert_runs("cast in.safetensors -o q.safetensors --scheme mxfp4 --verify all");
    assert_string_equal(result.err, "");
    assert_contains(result.out, "mxfp4, even rule");
    assert_memory_equal(read_tensor("q.safetensors", "w.codes").data, "\x20\x42\x64\x76\x18\0", 6);
    assert_tensor("q.safetensors", "w.scales", "U8", "\x7F\xFF", 2);
    assert_tensor("q.safetensors", "ids", "U8", "abc", 3);

    assert_runs("dequantize q.safetensors -o d.safetensors");
    const float *values = read_tensor("d.safetensors", "w").data;
    assert_memory_equal(values, ((float[]){0, 1, 1, 2, 2, 4, 4, 6, -0.0F, 0.5F}), 40);
    assert_true(isnan(values[63]));
    assert_tensor("d.safetensors", "ids", "U8", "abc", 3);
    assert_string_equal(read_metadata("d.safetensors", "by"), "me");
    assert_null(read_metadata("d.safetensors", "clquant.cast"));
    assert_runs(DEQUANTIZE "q.safetensors -o d.bin --tensor w --dtype bf16");
    assert_memory_equal(read_file("d.bin", NULL), "\0\0\x80\x3F", 4);
    assert_exits(2, "--tensor", DEQUANTIZE "q.safetensors -o d.npy");
}

static void without_a_driver_it_warns_and_gives_the_same_bytes(void **state)
{
    (void)state;
    assert_runs("cast --generate mixed --shape 8x96 -s mxfp4 -o device.safetensors" ON_DEVICE);
    const command_result result =
        run_shell("mkdir none; env -u OCL_ICD_FILENAMES OCL_ICD_VENDORS=$PWD/none $CLQUANT cast "
                  "--generate mixed --shape 8x96 -s mxfp4 -o host.safetensors");
    check_command(result, 0, "warning", __FILE__, __LINE__);
    assert_same_file("device.safetensors", "host.safetensors");
}

static void the_report_puts_the_worst_first(void **state)
{
    (void)state;
    const test_tensor tensors[] = {{"count", "I64", .rank = 0},
                                   {"exact", "F32", 1, {2}, .data = (float[]){3, 4}},
                                   {"rounded", "F32", 1, {2}, .data = (float[]){4.5F, -1.125F}}};
    write_safetensors("in.safetensors", tensors, CLQI_COUNT(tensors));
    json_t *report = parse_json(assert_runs(CAST "in.safetensors -o q.safetensors -s mxfp4 --json").out);
    const char *names[3] = {0};
    double snr_db = 0;
    assert_int_equal(json_unpack(report, "{s[{ss sf}{ss sn}{ss sn}]}", "tensors", "name", &names[0], "snr_db", &snr_db,
                                 "name", &names[1], "snr_db", "name", &names[2], "format"),
                     0);
    assert_string_equal(names[0], "rounded");
    assert_string_equal(names[1], "exact");
    assert_float_equal(snr_db, 20 * log10(9), 1e-4);
    json_decref(report);
}

static void given_scales_are_used(void **state)
{
    (void)state;
    write_file("in.bin", (float[]){-9, 1, 2.25F, 200}, 16);
    assert_runs(CAST "in.bin --dtype f32 --shape 2x2 -s uint8 --scale 0.5 --zero-point 10 --raw -o raw");
    assert_memory_equal(read_file("raw/codes.bin", NULL), "\0\x0C\x0E\xFF", 4);
    assert_memory_equal(read_file("raw/multipliers.bin", NULL), ((float[]){2, 2}), 8);
    assert_memory_equal(read_file("raw/zero_points.bin", NULL), ((int32_t[]){10, 10}), 8);
    assert_same_file("raw/input.bin", "in.bin");
    assert_int_equal(count_entries("raw"), 5);
    assert_runs(CAST "in.bin --dtype f32 --shape 2x2 -s uint8 --scales raw -o q.safetensors");
    assert_tensor("q.safetensors", "input.codes", "U8", "\0\x0C\x0E\xFF", 4);

    write_safetensors("s.safetensors", &(test_tensor){"x.scales", "F32", 1, {2}, .data = (float[]){1, 4}}, 1);
    assert_runs(CAST "in.bin --dtype f32 --shape 2x2 -t x -s int8 --scales s.safetensors -o r.safetensors");
    assert_tensor("r.safetensors", "x.codes", "I8", "\xF7\1\1\x32", 4);
    assert_exits(1, "'x.scales' is F32 [2], and should be F32 [4, 1]",
                 CAST "in.bin --dtype f32 --shape 4x1 -t x -s int8 --scales s.safetensors -o t.safetensors");
}

static void a_check_names_the_rule_that_would_match(void **state)
{
    (void)state;
    assert_runs(CAST "--generate boundary --shape 4x128 --dtype bf16 -s mxfp8 --scale-rule floor --raw -o mine");
    assert_contains(assert_runs(CAST "--check mine --shape 4x128 --dtype bf16 -s mxfp8 --scale-rule floor").out,
                    "all 16 blocks");
    const char *out = assert_exits(1, "mine differs in", CAST "--check mine --shape 4x128 --dtype bf16 -s mxfp8").out;
    assert_contains(out, "The first wrong block is block");
    assert_contains(out, "Every block would match with --scale-rule floor.");
    assert_exits(1, "mine/codes.bin: it has 512 bytes", CAST "--check mine --shape 4x128 --dtype bf16 -s mxfp4");

    /* 0.5 + 2^-24 rounds up alone, but is a tie once the zero point has been added to it. */
    write_file("theirs/input.bin", (float[]){-128, 127, 0.50000006F}, 12);
    write_file("theirs/codes.bin", "\0\xFF\x80", 3);
    assert_exits(1, "theirs/scales.bin", CAST "--check theirs --dtype f32 -s uint8");
    write_file("theirs/multipliers.bin", &(float){1}, 4);
    out = assert_exits(1, "1 of 1 blocks", CAST "--check theirs --dtype f32 -s uint8").out;
    assert_contains(out, "0x3f000001 (0.50000006)        0x81     0x80  <-");
    assert_contains(out, "Every block would match with --arithmetic reciprocal.");

    write_file("swapped/input.bin", (float[]){6, 1}, 8);
    write_file("swapped/codes.bin", "\x72", 1);
    write_file("swapped/scales.bin", "\x7F", 1);
    assert_contains(assert_exits(1, "differs", CAST "--check swapped --dtype f32 -s mxfp4 --json").out,
                    "halves of each byte");
}

static void bad_input_gets_one_message_and_leaves_nothing(void **state)
{
    (void)state;
    const test_tensor tensors[] = {{"w", "F32", 2, .shape = {64, 64}},
                                   {"bias", "F32", 1, {2}, .data = (float[]){1, INFINITY}},
                                   {"w.codes", "I32", .rank = 0}};
    write_safetensors("in.safetensors", tensors, CLQI_COUNT(tensors));
    write_file("cut.safetensors", read_file("in.safetensors", NULL), 1000);
    write_text("taken", "kept");
    assert_runs(CAST "in.safetensors -t w -s int8 -o q.safetensors");
    static const struct {
        int status;
        const char *arguments, *message;
    } cases[] = {
        {1, CAST "absent.safetensors -o out -s int8", "absent.safetensors: cannot open"},
        {1, CAST "cut.safetensors -o out -s int8", "cut.safetensors: it is truncated"},
        {1, CAST "in.safetensors -o out -s int8 -t w -t bias", "tensor 'bias': the value at [1] is infinite"},
        {1, CAST "in.safetensors -o out -s mxfp8", "two tensors are named 'w.codes'"},
        {1, CAST "in.safetensors -o out -s int8 -t w.codes", "no F32"},
        {1, CAST "in.safetensors -o taken -s int8 -t w", "taken: it already exists"},
        {1, CAST "in.safetensors -o ./in.safetensors -s int8 -t w --force", "replace the input"},
        {1, CAST "q.safetensors -o out -s int8", "already quantized"},
        {2, CAST "in.safetensors -o out -s int8 -t v", "no tensor 'v'; it has w, bias"},
        {2, CAST "in.safetensors -o out -s int8 --raw", "--tensor"},
        {2, CAST "in.safetensors -o out -s int8 --axis 1", "tensor 'bias': there is no axis 1"},
        {2, CAST "in.safetensors -o out -s int8 --axis 0 --per-tensor", "only one of"},
        {2, CAST "in.safetensors -o out -s mxfp4 --layout nz", "mxfp4 has no layout 'nz'"},
        {2, CAST "in.safetensors -o out -s mxfp4 --scale 2", "no given scales"},
        {2, CAST "in.safetensors -o out -s int8 --scale 2 --zero-point 1", "no zero point"},
        {2, CAST "in.safetensors -o out -s int8 --dtype f16", "its own dtype"},
        {2, CAST "in.safetensors -o out.npy -s int8", "--raw"},
        {2, CAST "in.safetensors -o out -s int8 --generate normal", "either an input file or a pattern"},
        {2, CAST "in.safetensors -s int8", "-o OUT"},
        {2, CAST "taken -o out -s int8", "--dtype"},
        {2, CAST ". -o out -s int8", "it is a folder"},
        {2, CAST "-o out -s int8 --generate normal", "--shape"},
        {2, CAST "-o out -s int8 --generate normal --shape 4x", "as in 128x256"},
        {2, CAST "-o out -s int8 --generate noise --shape 4", "choose from normal, rounding"},
        {2, CAST "-o out -s int8 --generate normal --shape 4 -t \"$(printf '\\377')\"", "not UTF-8"},
        {1, CAST "-o out -s int8 --generate normal --shape 50000000x50000000", "not enough space"},
        {1, DEQUANTIZE "in.safetensors -o out", "nothing to dequantize"},
        {2, DEQUANTIZE "q.safetensors -o out.pt", "writes a .safetensors, .npy or .bin"},
        {1, DEQUANTIZE "q.safetensors -o taken", "already exists"},
        {2, DEQUANTIZE "q.safetensors -o out --dtype u8", "choose from f32, f16, bf16"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        const command_result result = assert_exits(cases[i].status, cases[i].message, "%s", cases[i].arguments);
        assert_null(strstr(result.err + 1, "clquant: "));
        assert_int_equal(count_entries("."), 4);
    }
    check_command(run_shell("ulimit -f 2; $CLQUANT " CAST "in.safetensors -t w -s int8 --raw -o out"), 1,
                  "out/codes.bin: cannot write", __FILE__, __LINE__);
    assert_int_equal(count_entries("."), 4);
    assert_string_equal(read_file("taken", NULL), "kept");
}

static void write_cast_file(int version, const char *more, int columns)
{
    char header[1024];
    snprintf(header, sizeof header,
             "{\"__metadata__\":{\"clquant.cast\":\"{\\\"version\\\":%d,\\\"tensors\\\":{\\\"w\\\":{\\\"dtype\\\":"
             "\\\"f32\\\","
             "\\\"shape\\\":[%d],\\\"scheme\\\":\\\"mxfp8\\\",\\\"grouping\\\":\\\"columns\\\"%s}}}\"},"
             "\"w.codes\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]},"
             "\"w.scales\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[1,2]}}",
             version, columns, more);
    write_raw_safetensors("q.safetensors", header, "\x38\0", 2);
}

static void version_1_metadata_is_read_and_checked(void **state)
{
    (void)state;
    write_cast_file(2, "", 1);
    assert_exits(1, "needs a newer clquant", DEQUANTIZE "q.safetensors -o out");
    write_cast_file(1, "", 2);
    assert_exits(1, "'w.codes' is U8 [1], and should be U8 [2]", DEQUANTIZE "q.safetensors -o out");
    write_cast_file(1, ",\\\"rotated\\\":true", 1);
    assert_exits(1, "the metadata of tensor 'w' is invalid", DEQUANTIZE "q.safetensors -o out");
    write_cast_file(1, "", 1);
    assert_runs(DEQUANTIZE "q.safetensors -o out");
    assert_tensor("out", "w", "F32", &(uint32_t){0x00400000}, 4);
}

static void memory_does_not_grow_with_the_file(void **state)
{
    (void)state;
    uint64_t peaks[2];
    for (int i = 0; i < 2; i++) {
        write_text("in.bin", "");
        assert_int_equal(truncate("in.bin", (off_t)(i ? 512 : 32) << 20), 0);
        /* ASan would keep freed memory. */
        const command_result result =
            run_shell("ASAN_OPTIONS=$ASAN_OPTIONS:quarantine_size_mb=0 exec $CLQUANT cast in.bin "
                      "--dtype f32 -s mxfp4 -o q.safetensors -f");
        peaks[i] = check_command(result, 0, NULL, __FILE__, __LINE__).peak_bytes;
    }
    assert_true(peaks[1] < peaks[0] + (48 << 20));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(an_unaligned_file_goes_to_the_device_and_back),
        scratch_test(without_a_driver_it_warns_and_gives_the_same_bytes),
        scratch_test(the_report_puts_the_worst_first),
        scratch_test(given_scales_are_used),
        scratch_test(a_check_names_the_rule_that_would_match),
        scratch_test(bad_input_gets_one_message_and_leaves_nothing),
        scratch_test(version_1_metadata_is_read_and_checked),
        scratch_test(memory_does_not_grow_with_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
