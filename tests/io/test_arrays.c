/* .npy and headerless files. tests/interop/test_files.py reads what NumPy itself writes. */
#include <string.h>

#include "base/size.h"
#include "io/tensor_file.h"
#include "io/writer.h"
#include "support/files.h"

static void write_npy(const char *dictionary, const void *data, size_t bytes)
{
    clqi_writer file = {0};
    clqi_write_bytes(&file, "\x93NUMPY\2", 8);
    clqi_write_bytes(&file, &(uint32_t){(uint32_t)strlen(dictionary)}, 4);
    clqi_write_text(&file, dictionary);
    clqi_write_bytes(&file, data, bytes);
    write_file("a.npy", free_after_test(file.chars), file.length);
}

static clq_status open_file(const char *path, const clqi_tensor_hints *hints)
{
    clqi_tensor_file file;
    const clq_status status = clqi_tensor_file_open(path, hints, &file, &test_error);
    clqi_tensor_file_close(&file);
    return status;
}

static void fortran_order_and_big_endian_are_undone(void **state)
{
    (void)state;
    /* Element [i, j, k] is 100 i + 10 j + k, and i varies fastest. */
    write_npy("{'descr': '>u2', 'fortran_order': True, 'shape': (2, 3, 2), }\n",
              "\0\0\0\x64\0\x0A\0\x6E\0\x14\0\x78\0\1\0\x65\0\x0B\0\x6F\0\x15\0\x79", 24);
    const uint16_t expected[] = {0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121};
    clqi_tensor_file file;
    assert_ok(clqi_tensor_file_open("a.npy", NULL, &file, &test_error));
    for (size_t first = 0; first < CLQI_COUNT(expected); first++) {
        uint16_t values[CLQI_COUNT(expected)];
        assert_ok(clqi_tensor_file_read(&file, file.table.tensors, 2 * first, values, 24 - 2 * first, &test_error));
        assert_memory_equal(values, expected + first, 24 - 2 * first);
    }
    clqi_tensor_file_close(&file);
}

static void doubles_are_rounded_and_opaque_pairs_are_bf16(void **state)
{
    (void)state;
    write_npy("{\"shape\":(2L,),\"fortran_order\":False,\"descr\":\"<f8\"}", (double[]){0.1, -1 - 0x1.8p-23}, 16);
    clqi_tensor_file file;
    float values[2];
    assert_ok(clqi_tensor_file_open("a.npy", &(clqi_tensor_hints){.name = "x"}, &file, &test_error));
    assert_string_equal(file.table.tensors[0].name, "x");
    assert_ok(clqi_tensor_file_read_floats(&file, file.table.tensors, 0, values, 2, &test_error));
    assert_memory_equal(values, ((float[]){0.1F, -1 - 0x1p-22F}), sizeof values);
    clqi_tensor_file_close(&file);

    write_npy("{'descr': '<V2', 'fortran_order': False, 'shape': ()}", "\x80\x3F", 2);
    assert_string_equal(read_tensor("a.npy", "input").dtype, "BF16");
}

static void each_flaw_is_named(void **state)
{
    (void)state;
    static const struct {
        const char *dictionary;
        clq_status status;
        const char *message;
    } cases[] = {
        {"{'descr':'<f4','fortran_order':False,'shape':(2,)}", CLQ_BAD_INPUT, "truncated: it has 4 bytes"},
        {"{'descr':'<f2','fortran_order':False,'shape':(1,)}", CLQ_BAD_INPUT, "F16 [1] needs 2"},
        {"{'descr':'|O','fortran_order':False,'shape':()}", CLQ_UNSUPPORTED, "dtype '|O'"},
        {"{'descr':[('a','<f4')],'fortran_order':False,'shape':()}", CLQ_UNSUPPORTED, "records"},
        {"{'descr':'<f4','fortran_order':False,'shape':(1,1,1,1,1,1,1,1,1)}", CLQ_BAD_INPUT, "limit of 8"},
        {"{'descr':'<f4','fortran_order':False,'shape':(18446744073709551617,)}", CLQ_BAD_INPUT, "overflows"},
        {"{'descr':'<f4','fortran_order':False,'shape':(-1,)}", CLQ_BAD_INPUT, "corrupt"},
        {"{'descr':'<f4','shape':(1,)}", CLQ_BAD_INPUT, "corrupt"},
        {"{'descr':'<f4','fortran_order':False,'shape':(),'shape':(1,)}", CLQ_BAD_INPUT, "corrupt"},
    };
    for (size_t i = 0; i < CLQI_COUNT(cases); i++) {
        write_npy(cases[i].dictionary, "abcd", 4);
        assert_fails(open_file("a.npy", NULL), cases[i].status, cases[i].message);
        assert_memory_equal(test_error.message, "a.npy: ", 7);
    }
    write_text("a.npy", "1.0, 2.0, 3.0\n");
    assert_fails(open_file("a.npy", NULL), CLQ_BAD_INPUT, "not a .npy file");
}

static void a_headerless_file_must_fit_its_hints(void **state)
{
    (void)state;
    write_text("a.bin", "abcdef");
    assert_fails(open_file("a.bin", NULL), CLQ_INVALID_ARGUMENT, "--dtype");
    assert_fails(open_file("a.bin", &(clqi_tensor_hints){.dtype = CLQ_F32}), CLQ_BAD_INPUT,
                 "not a whole number of f32");
    assert_ok(open_file("a.bin", &(clqi_tensor_hints){.dtype = CLQ_F16}));
    assert_fails(open_file("a.bin", &(clqi_tensor_hints){NULL, CLQ_F16, 2, (uint64_t[]){2, 2}}), CLQ_BAD_INPUT,
                 "a.bin: it has 6 bytes of data, and F16 [2, 2] needs 8");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(fortran_order_and_big_endian_are_undone),
        scratch_test(doubles_are_rounded_and_opaque_pairs_are_bf16),
        scratch_test(each_flaw_is_named),
        scratch_test(a_headerless_file_must_fit_its_hints),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
