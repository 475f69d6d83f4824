/* A file; or, if the input starts with a brace, a header, a zero byte and the data. What opens must read. */
#include "fuzz/support.h"
#include "io/npy.h"
#include "io/tensor_file.h"
#include "io/writer.h"

void fuzz_prepare(void)
{
    fuzz_seed_text("{'descr': '>f8', 'fortran_order': True, 'shape': (2, 1, 2), }\n\0abcdefghijklmnopqrstuvwxyz012345");
    fuzz_seed_text("{\"shape\":(3L,),\"descr\":\"|V2\",\"fortran_order\":False}\0abcdef");
    fuzz_seed_text("\x93NUMPY\3\0\x30\0\0\0{'descr':'<i2','fortran_order':False,'shape':()}ab");
}

static bool check_file(const char *contents, size_t bytes)
{
    clqi_npy_header header;
    clqi_tensor_file file;
    if (!succeeds(clqi_npy_parse(contents, bytes, &header, &test_error)))
        return false;
    write_file("input.npy", contents, bytes);
    if (!succeeds(clqi_tensor_file_open("input.npy", NULL, &file, &test_error)))
        return false;
    const clqi_stored_tensor *tensor = &file.table.tensors[0];
    const uint64_t half = tensor->count / 2;
    void *values = malloc(tensor->bytes + 1);
    require(values && tensor->offset + tensor->bytes == bytes);
    require(succeeds(clqi_tensor_file_read(&file, tensor, 0, values, tensor->bytes, &test_error)));
    if (clqi_stored_float_dtype(tensor))
        require(succeeds(clqi_tensor_file_read_floats(&file, tensor, half, values, half, &test_error)));
    free(values);
    clqi_tensor_file_close(&file);
    return true;
}

bool fuzz_one(const char *text, size_t bytes)
{
    if (bytes == 0 || text[0] != '{')
        return check_file(text, bytes);
    fuzz_part data = {text, bytes};
    const uint16_t length = (uint16_t)fuzz_take(&data).bytes;
    clqi_writer file = {0};
    clqi_write_bytes(&file, "\x93NUMPY\1", 8);
    clqi_write_bytes(&file, &length, sizeof length);
    clqi_write_bytes(&file, text, length);
    clqi_write_bytes(&file, data.text, data.bytes);
    require(!file.failed);
    const bool is_accepted = check_file(file.chars, file.length);
    free(file.chars);
    return is_accepted;
}
