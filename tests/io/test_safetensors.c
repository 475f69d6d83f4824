#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/size.h"
#include "io/limits.h"
#include "io/safetensors.h"
#include "io/tensor_file.h"
#include "support/files.h"

#define ENTRY(name, dtype, shape, offsets) \
    "\"" name "\":{\"dtype\":\"" dtype "\",\"shape\":[" shape "],\"data_offsets\":[" offsets "]}"

static clq_status open_file(const char *path)
{
    clqi_tensor_file file;
    const clq_status status = clqi_tensor_file_open(path, NULL, &file, &test_error);
    clqi_tensor_file_close(&file);
    return status;
}

static void unusual_files_are_read(void **state)
{
    (void)state;
    write_raw_safetensors(
        "a.safetensors",
        "{" ENTRY("late", "F32", "", "3,7") "," ENTRY("early", "U8", "3", "0,3") "," ENTRY(
            "empty", "C64", "0,5", "3,3") "," ENTRY("nibbles", "F4", "2,2", "7,9") ","
                                                                                   "\"__metadata__\":null} \n",
        "abc\0\0\xC0\x3Fxy", 9);
    clqi_tensor_file file;
    assert_ok(clqi_tensor_file_open("a.safetensors", NULL, &file, &test_error));
    const char *const in_data_order[] = {"early", "empty", "late", "nibbles"};
    assert_int_equal(file.table.count, 4);
    for (size_t i = 0; i < 4; i++)
        assert_ptr_equal(clqi_tensor_table_find(&file.table, in_data_order[i]), &file.table.tensors[i]);
    float scalar = 0;
    assert_ok(clqi_tensor_file_read_floats(&file, &file.table.tensors[2], 0, &scalar, 1, &test_error));
    assert_true(scalar == 1.5F);
    assert_fails(clqi_tensor_file_read_floats(&file, &file.table.tensors[2], 1, &scalar, 1, &test_error),
                 CLQ_INVALID_ARGUMENT, "overruns");
    clqi_tensor_file_close(&file);

    write_raw_safetensors("no-suffix", "{\"__metadata__\":{}}", NULL, 0);
    assert_ok(open_file("no-suffix"));
}

static void each_flaw_is_named(void **state)
{
    (void)state;
    static const struct {
        const char *header;
        size_t data_bytes;
        const char *message;
    } cases[] = {
        {"{" ENTRY("w", "F32", "2", "0,8") "}", 7, "truncated: tensor 'w'"},
        {"{" ENTRY("w", "F32", "2", "0,8") "}", 9, "last 1 bytes belong to no tensor"},
        {"{" ENTRY("w", "F32", "2", "1,9") "}", 9, "1 bytes before tensor 'w'"},
        {"{" ENTRY("w", "F32", "2", "0,8") "," ENTRY("v", "U8", "2", "7,9") "}", 9, "'w' and 'v' overlap"},
        {"{" ENTRY("w", "F32", "3", "0,8") "}", 8, "shape and dtype need 12"},
        {"{" ENTRY("w", "F24", "2", "0,6") "}", 6, "'w' has the dtype 'F24', which safetensors does not define"},
        {"{" ENTRY("w", "F4", "3", "0,2") "}", 2, "whole byte"},
        {"{" ENTRY("w", "U8", "-1", "0,1") "}", 1, "not a list of sizes"},
        {"{" ENTRY("w", "U8", "1.0", "0,1") "}", 1, "not a list of sizes"},
        {"{" ENTRY("w", "U8", "1", "1,0") "}", 1, "data_offsets"},
        {"{" ENTRY("w", "U8", "1", "0,1,2") "}", 1, "data_offsets"},
        {"{" ENTRY("w", "U8", "4294967296,4294967296", "0,0") "}", 0, "overflows"},
        {"{" ENTRY("w", "U8", "1,1,1,1,1,1,1,1,1", "0,1") "}", 1, "rank 9; the limit is 8"},
        {"{" ENTRY("w", "U8", "1", "0,1") "," ENTRY("w", "U8", "1", "0,1") "}", 1, "duplicate"},
        {"{\"w\\u001b[2J\":5}", 0, "tensor 'w?[2J' has no dtype"},
        {"{\"__metadata__\":{\"k\":1}}", 0, "'k' is not a string"},
        {"{\"__metadata__\":[]}", 0, "not an object"},
        {"[]", 0, "not a JSON object"},
        {"{\"w\":", 0, "header is corrupt"},
        {"", 0, "header is corrupt"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        write_raw_safetensors("bad.safetensors", cases[i].header, NULL, cases[i].data_bytes);
        assert_fails(open_file("bad.safetensors"), CLQ_BAD_INPUT, cases[i].message);
        assert_memory_equal(test_error.message, "bad.safetensors: ", 17);
    }
}

static void other_files_are_recognised(void **state)
{
    (void)state;
    write_text("a.safetensors", "version https://git-lfs.github.com/spec/v1\n");
    assert_fails(open_file("a.safetensors"), CLQ_BAD_INPUT, "git lfs pull");
    write_text("a.safetensors", "PK\3\4 and so on");
    assert_fails(open_file("a.safetensors"), CLQ_BAD_INPUT, "PyTorch pickle");
    write_file("a.safetensors", &(uint64_t){CLQI_MAX_JSON_BYTES + 1}, 8);
    assert_fails(open_file("a.safetensors"), CLQ_BAD_INPUT, "the limit is 100000000");
    assert_int_equal(mkfifo("pipe.safetensors", 0600), 0);
    assert_fails(open_file("pipe.safetensors"), CLQ_IO_ERROR, "a pipe");
    assert_fails(open_file("."), CLQ_IO_ERROR, "a folder");
}

static void every_truncation_is_refused(void **state)
{
    (void)state;
    size_t bytes = 0;
    write_safetensors("whole.safetensors", &(test_tensor){"w", "F16", 1, .shape = {4}}, 1);
    const char *whole = read_file("whole.safetensors", &bytes);
    while (bytes-- > 0) {
        write_file("cut.safetensors", whole, bytes);
        assert_fails(open_file("cut.safetensors"), CLQ_BAD_INPUT, "truncated");
    }
}

static void wider_dtypes_are_written_first(void **state)
{
    (void)state;
    static const char expected[] = "\xD8\0\0\0\0\0\0\0{\"__metadata__\":{\"format\":\"pt\",\"k\":\"\\\"\"}," ENTRY(
        "c", "I64", "", "0,8") "," ENTRY("b", "BF16", "1,3", "8,14") "," ENTRY("a\\n", "U8", "3", "14,17") "}";
    clqi_tensor_table table = {0};
    clqi_safetensors_plan plan;
    assert_ok(clqi_tensor_table_add(&table, "a\n", CLQI_STORED_U8, 1, (uint64_t[]){3}, &test_error));
    assert_ok(clqi_tensor_table_add(&table, "b", CLQI_STORED_BF16, 2, (uint64_t[]){1, 3}, &test_error));
    assert_ok(clqi_tensor_table_add(&table, "c", CLQI_STORED_I64, 0, NULL, &test_error));
    assert_fails(clqi_tensor_table_add(&table, "c", CLQI_STORED_I64, 0, NULL, &test_error), CLQ_BAD_INPUT,
                 "two tensors");
    assert_ok(clqi_tensor_table_set_metadata(&table, "k", "\"", &test_error));
    assert_ok(clqi_safetensors_plan_file(&table, &plan, &test_error));
    const size_t padded = clqi_round_up(sizeof expected - 1, 8);
    assert_int_equal(plan.header_bytes, padded);
    assert_int_equal((uint8_t)plan.header[0], padded - 8);
    assert_memory_equal(plan.header + 1, expected + 1, sizeof expected - 2);
    assert_int_equal(strspn(plan.header + sizeof expected - 1, " "), padded - (sizeof expected - 1));
    assert_int_equal(table.tensors[0].offset, padded + 14);
    assert_int_equal(plan.file_bytes, padded + 17);
    free(plan.header);
    clqi_tensor_table_free(&table);
}

static void many_tensors_round_trip(void **state)
{
    (void)state;
    clqi_tensor_table table = {0};
    clqi_tensor_table again;
    clqi_safetensors_plan plan;
    for (int i = 0; i < 100000; i++) {
        char name[32];
        snprintf(name, sizeof name, "layers.%d.weight", i);
        assert_ok(clqi_tensor_table_add(&table, name, i % 2 ? CLQI_STORED_F32 : CLQI_STORED_U8, 0, NULL, &test_error));
    }
    assert_ok(clqi_safetensors_plan_file(&table, &plan, &test_error));
    assert_ok(clqi_safetensors_parse(plan.header, plan.header_bytes, plan.header_bytes + 250000, &again, &test_error));
    for (size_t i = 0; i < table.count; i++)
        assert_int_equal(clqi_tensor_table_find(&again, table.tensors[i].name)->offset, table.tensors[i].offset);
    free(plan.header);
    clqi_tensor_table_free(&table);
    clqi_tensor_table_free(&again);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(unusual_files_are_read),         scratch_test(each_flaw_is_named),
        scratch_test(other_files_are_recognised),     scratch_test(every_truncation_is_refused),
        scratch_test(wider_dtypes_are_written_first), scratch_test(many_tensors_round_trip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
