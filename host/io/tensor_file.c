#include "io/tensor_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/float_mode.h"
#include "base/size.h"
#include "base/tensor.h"
#include "io/limits.h"
#include "io/npy.h"
#include "io/path.h"
#include "io/safetensors.h"

enum {
    DOUBLES_AT_ONCE = 4096,
};

bool clqi_is_tensor_file_name(const char *path)
{
    return clqi_path_has_suffix(path, ".safetensors") || clqi_path_has_suffix(path, ".npy") ||
           clqi_path_has_suffix(path, ".bin");
}

bool clqi_is_foreign_file_name(const char *path)
{
    return clqi_path_has_suffix(path, ".pt") || clqi_path_has_suffix(path, ".pth") ||
           clqi_path_has_suffix(path, ".npz") || clqi_path_has_suffix(path, ".gguf");
}

/* A headerless file of the wrong size most often has another dtype. */
static const char *dtype_hint(const clqi_tensor_file *file, uint64_t count)
{
    if (file->format != CLQI_FORMAT_RAW || count == 0 || file->file.size % count)
        return "";
    switch (file->file.size / count) {
    case 2:
        return "; that size fits f16 or bf16";
    case 4:
        return "; that size fits f32";
    case 8:
        return "; that size fits f64, which must be saved as f32 or as a .npy file";
    default:
        return "";
    }
}

static clq_status add_only_tensor(clqi_tensor_file *file, const char *name, const clqi_npy_header *header,
                                  clq_error *error)
{
    CLQI_TRY(
        clqi_tensor_table_add(&file->table, name ? name : "input", header->dtype, header->rank, header->shape, error));
    clqi_stored_tensor *tensor = &file->table.tensors[0];
    tensor->offset = header->data_offset;
    const uint64_t present = file->file.size - tensor->offset;
    if (present == tensor->bytes)
        return CLQ_OK;
    clqi_text shape = {0};
    clqi_text_append_list(&shape, tensor->shape, tensor->rank);
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "%sit has %" PRIu64 " bytes of data, and %s %s needs %" PRIu64 "%s",
                     present < tensor->bytes && file->format == CLQI_FORMAT_NPY ? "it is truncated: " : "", present,
                     clqi_stored_dtype_name(tensor->dtype), shape.chars, tensor->bytes,
                     dtype_hint(file, tensor->count));
}

static clq_status describe_npy(clqi_tensor_file *file, const char *start, size_t bytes, const char *name,
                               clq_error *error)
{
    clqi_npy_header header;
    CLQI_TRY(clqi_npy_parse(start, bytes, &header, error));
    file->big_endian = header.big_endian;
    file->fortran_order = header.fortran_order && header.rank > 1;
    return add_only_tensor(file, name, &header, error);
}

static clq_status describe_raw(clqi_tensor_file *file, const clqi_tensor_hints *hints, clq_error *error)
{
    const size_t element_bytes = clq_dtype_size(hints->dtype);
    if (element_bytes == 0 || hints->rank > CLQ_MAX_RANK)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "it is not a safetensors or .npy file; for a headerless one, give --dtype and --shape");
    if (hints->rank == 0 && file->file.size % element_bytes)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its %" PRIu64 " bytes are not a whole number of %s values",
                         file->file.size, clq_dtype_name(hints->dtype));
    clqi_npy_header header = {.dtype = clqi_stored_dtype_of(hints->dtype),
                              .rank = hints->rank ? hints->rank : 1,
                              .shape = {file->file.size / element_bytes}};
    for (uint32_t axis = 0; axis < hints->rank; axis++)
        header.shape[axis] = hints->shape[axis];
    return add_only_tensor(file, hints->name, &header, error);
}

static clq_status detect_format(clqi_tensor_file *file, const clqi_tensor_hints *hints, clq_error *error)
{
    const char *path = file->file.path;
    char start[9] = {0};
    if (clqi_path_has_suffix(path, ".safetensors")) {
        file->format = CLQI_FORMAT_SAFETENSORS;
        return CLQ_OK;
    }
    CLQI_TRY(clqi_file_read(&file->file, 0, start, clqi_min(sizeof start, file->file.size), error));
    if (clqi_path_has_suffix(path, ".npy") || clqi_npy_has_magic(start, sizeof start))
        file->format = CLQI_FORMAT_NPY;
    else if (hints->dtype == CLQ_DTYPE_DEFAULT && start[7] == 0 && start[8] == '{')
        file->format = CLQI_FORMAT_SAFETENSORS;
    else
        file->format = CLQI_FORMAT_RAW;
    return CLQ_OK;
}

static clq_status describe(clqi_tensor_file *file, const clqi_tensor_hints *hints, clq_error *error)
{
    CLQI_TRY(detect_format(file, hints, error));
    if (file->format == CLQI_FORMAT_SAFETENSORS)
        return clqi_safetensors_read(&file->file, &file->table, error);
    const size_t bytes = file->format == CLQI_FORMAT_NPY ? clqi_min(file->file.size, CLQI_MAX_NPY_HEADER_BYTES) : 0;
    char *start = malloc(bytes + 1);
    clq_status status = start ? clqi_file_read(&file->file, 0, start, bytes, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK) {
        status = file->format == CLQI_FORMAT_NPY ? describe_npy(file, start, bytes, hints->name, error)
                                                 : describe_raw(file, hints, error);
        if (status != CLQ_OK)
            clqi_error_prefix(error, "%s", file->file.path);
    }
    free(start);
    return status == CLQ_OK && file->fortran_order ? clqi_file_map(&file->file, error) : status;
}

clq_status clqi_tensor_file_open(const char *path, const clqi_tensor_hints *hints, clqi_tensor_file *file,
                                 clq_error *error)
{
    *file = (clqi_tensor_file){0};
    CLQI_TRY(clqi_file_open(path, &file->file, error));
    const clq_status status = describe(file, hints ? hints : &(clqi_tensor_hints){0}, error);
    if (status != CLQ_OK)
        clqi_tensor_file_close(file);
    return status;
}

void clqi_tensor_file_close(clqi_tensor_file *file)
{
    clqi_file_close(&file->file);
    clqi_tensor_table_free(&file->table);
    *file = (clqi_tensor_file){0};
}

/* Walks the row-major positions from `first`, in a file whose first axis varies fastest. */
static void gather_fortran(const clqi_file *file, const clqi_stored_tensor *tensor, uint64_t first, uint64_t count,
                           size_t width, char *target)
{
    uint64_t strides[CLQ_MAX_RANK];
    uint64_t position[CLQ_MAX_RANK];
    uint64_t offset = tensor->offset;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        strides[axis] = axis ? strides[axis - 1] * tensor->shape[axis - 1] : width;
    for (uint32_t axis = tensor->rank; axis-- > 0; first /= tensor->shape[axis]) {
        position[axis] = first % tensor->shape[axis];
        offset += position[axis] * strides[axis];
    }
    for (uint64_t i = 0; i < count; i++) {
        memcpy(target + i * width, (const char *)file->mapping + offset, width);
        for (uint32_t axis = tensor->rank; axis-- > 0;) {
            offset += strides[axis];
            if (++position[axis] < tensor->shape[axis])
                break;
            offset -= position[axis] * strides[axis];
            position[axis] = 0;
        }
    }
}

static void swap_bytes(char *data, uint64_t bytes, size_t width)
{
    for (char *word = data; word < data + bytes; word += width) {
        for (size_t i = 0; i < width / 2; i++) {
            const char low = word[i];
            word[i] = word[width - 1 - i];
            word[width - 1 - i] = low;
        }
    }
}

clq_status clqi_tensor_file_read(const clqi_tensor_file *file, const clqi_stored_tensor *tensor, uint64_t offset,
                                 void *target, uint64_t bytes, clq_error *error)
{
    const size_t width = clqi_max(clqi_stored_dtype_bits(tensor->dtype) / 8, 1);
    if (clqi_add(offset, bytes) > tensor->bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "%s: a read overruns tensor '%s'", file->file.path, tensor->name);
    if (bytes == 0)
        return CLQ_OK;
    if (file->fortran_order)
        gather_fortran(&file->file, tensor, offset / width, bytes / width, width, target);
    else
        CLQI_TRY(clqi_file_read(&file->file, tensor->offset + offset, target, bytes, error));
    if (file->big_endian)
        swap_bytes(target, bytes, tensor->dtype == CLQI_STORED_C64 ? sizeof(float) : width);
    return CLQ_OK;
}

clq_dtype clqi_stored_float_dtype(const clqi_stored_tensor *tensor)
{
    const clq_dtype native = tensor->dtype == CLQI_STORED_F64 ? CLQ_F32 : clqi_stored_dtype_native(tensor->dtype);
    return clqi_dtype_is_float(native) ? native : CLQ_DTYPE_DEFAULT;
}

static clq_status read_doubles(const clqi_tensor_file *file, const clqi_stored_tensor *tensor, uint64_t first,
                               float *target, uint64_t count, clq_error *error)
{
    double wide[DOUBLES_AT_ONCE] = {0};
    for (uint64_t done = 0; done < count; done += DOUBLES_AT_ONCE) {
        const uint64_t piece = clqi_min(count - done, DOUBLES_AT_ONCE);
        CLQI_TRY(clqi_tensor_file_read(file, tensor, (first + done) * sizeof *wide, wide, piece * sizeof *wide, error));
        for (uint64_t i = 0; i < piece; i++)
            target[done + i] = (float)wide[i];
    }
    return CLQ_OK;
}

clq_status clqi_tensor_file_read_floats(const clqi_tensor_file *file, const clqi_stored_tensor *tensor, uint64_t first,
                                        void *target, uint64_t count, clq_error *error)
{
    const size_t width = clq_dtype_size(clqi_stored_float_dtype(tensor));
    if (width == 0)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "%s: tensor '%s' is %s, not F32, F16, BF16 or F64", file->file.path,
                         tensor->name, clqi_stored_dtype_name(tensor->dtype));
    if (tensor->dtype != CLQI_STORED_F64)
        return clqi_tensor_file_read(file, tensor, first * width, target, count * width, error);
    const fenv_t callers = clqi_float_mode_reset();
    const clq_status status = read_doubles(file, tensor, first, target, count, error);
    clqi_float_mode_restore(&callers);
    return status;
}
