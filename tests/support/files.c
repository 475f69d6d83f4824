#include "support/files.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "base/tensor.h"
#include "io/path.h"
#include "io/safetensors.h"
#include "io/tensor_file.h"
#include "reference/floats.h"

static char scratch[PATH_MAX];
static char first_folder[PATH_MAX];
static void **kept;
static size_t kept_count;

int enter_scratch_folder(void **state)
{
    (void)state;
    const char *base = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/clquant-test-XXXXXX", base && base[0] == '/' ? base : "/tmp");
    return getcwd(first_folder, sizeof first_folder) && mkdtemp(scratch) ? chdir(scratch) : -1;
}

int leave_scratch_folder(void **state)
{
    (void)state;
    while (kept_count)
        free(kept[--kept_count]);
    free(kept);
    kept = NULL;
    return chdir(first_folder) == 0 && clqi_path_remove(scratch, NULL) == CLQ_OK ? 0 : -1;
}

void *free_after_test(void *memory)
{
    void **grown = realloc(kept, (kept_count + 1) * sizeof *grown);
    assert_non_null(grown);
    assert_non_null(memory);
    kept = grown;
    kept[kept_count++] = memory;
    return memory;
}

static clqi_file create(const char *path)
{
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%.*s", (int)(clqi_path_name(path) - path), path);
    clqi_file file;
    assert_ok(clqi_folder_make(folder, &test_error));
    assert_ok(clqi_file_open_writable(path, NULL, &file, &test_error));
    assert_ok(clqi_file_resize(&file, 0, &test_error));
    return file;
}

void write_file(const char *path, const void *contents, size_t bytes)
{
    clqi_file file = create(path);
    assert_ok(clqi_file_write(&file, 0, contents, bytes, &test_error));
    clqi_file_close(&file);
}

void write_text(const char *path, const char *text)
{
    write_file(path, text, strlen(text));
}

char *read_file(const char *path, size_t *bytes)
{
    char *contents = NULL;
    assert_ok(clqi_file_load(path, SIZE_MAX - 1, &contents, bytes, &test_error));
    return free_after_test(contents);
}

bool path_exists(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0;
}

size_t count_entries(const char *folder)
{
    clqi_listing listing;
    assert_ok(clqi_folder_list(folder, &listing, &test_error));
    const size_t count = listing.count;
    clqi_listing_free(&listing);
    return count;
}

void assert_same_file(const char *path, const char *other_path)
{
    size_t sizes[2] = {0};
    char *contents[2] = {0};
    assert_ok(clqi_file_load(path, SIZE_MAX - 1, &contents[0], &sizes[0], &test_error));
    assert_ok(clqi_file_load(other_path, SIZE_MAX - 1, &contents[1], &sizes[1], &test_error));
    const bool are_same = sizes[0] == sizes[1] && memcmp(contents[0], contents[1], sizes[0]) == 0;
    free(contents[0]);
    free(contents[1]);
    if (!are_same)
        fail_msg("%s and %s differ", path, other_path);
}

static void write_gaussian(const clqi_file *file, const clqi_stored_tensor *tensor, clq_dtype dtype)
{
    uint64_t state = 0;
    for (const char *at = tensor->name; *at; at++)
        state = clqi_random(&state) + (unsigned char)*at;
    void *values = malloc(tensor->bytes + 1);
    assert_non_null(values);
    for (uint64_t i = 0; i < tensor->count; i++)
        clqi_store_float(values, dtype, i, clqi_random_normal(&state));
    assert_ok(clqi_file_write(file, tensor->offset, values, tensor->bytes, &test_error));
    free(values);
}

void write_safetensors(const char *path, const test_tensor *tensors, size_t count)
{
    clqi_tensor_table table = {0};
    for (size_t i = 0; i < count; i++) {
        clqi_stored_dtype dtype;
        assert_true(clqi_stored_dtype_find(tensors[i].dtype, &dtype));
        assert_ok(
            clqi_tensor_table_add(&table, tensors[i].name, dtype, tensors[i].rank, tensors[i].shape, &test_error));
    }
    clqi_file file = create(path);
    assert_ok(clqi_safetensors_begin(&table, &file, &test_error));
    for (size_t i = 0; i < count; i++) {
        const clqi_stored_tensor *tensor = &table.tensors[i];
        const clq_dtype dtype = clqi_stored_dtype_native(tensor->dtype);
        if (tensors[i].data)
            assert_ok(clqi_file_write(&file, tensor->offset, tensors[i].data, tensor->bytes, &test_error));
        else if (clqi_dtype_is_float(dtype))
            write_gaussian(&file, tensor, dtype);
    }
    clqi_file_close(&file);
    clqi_tensor_table_free(&table);
}

void write_raw_safetensors(const char *path, const char *header, const void *data, size_t data_bytes)
{
    const uint64_t length = strlen(header);
    clqi_file file = create(path);
    assert_ok(clqi_file_write(&file, 0, &length, sizeof length, &test_error));
    assert_ok(clqi_file_write(&file, sizeof length, header, length, &test_error));
    assert_ok(clqi_file_write(&file, sizeof length + length, data, data ? data_bytes : 0, &test_error));
    assert_ok(clqi_file_resize(&file, sizeof length + length + data_bytes, &test_error));
    clqi_file_close(&file);
}

test_tensor read_tensor(const char *path, const char *name)
{
    clqi_tensor_file file;
    assert_ok(clqi_tensor_file_open(path, NULL, &file, &test_error));
    const clqi_stored_tensor *stored = clqi_tensor_table_find(&file.table, name);
    if (!stored)
        print_error("%s has no tensor '%s'\n", path, name);
    assert_non_null(stored);
    void *data = free_after_test(malloc(stored->bytes + 1));
    assert_ok(clqi_tensor_file_read(&file, stored, 0, data, stored->bytes, &test_error));
    test_tensor tensor = {name, clqi_stored_dtype_name(stored->dtype), stored->rank, {0}, data, stored->bytes};
    memcpy(tensor.shape, stored->shape, sizeof tensor.shape);
    clqi_tensor_file_close(&file);
    return tensor;
}

bool has_tensor(const char *path, const char *name)
{
    clqi_tensor_file file;
    assert_ok(clqi_tensor_file_open(path, NULL, &file, &test_error));
    const bool is_there = clqi_tensor_table_find(&file.table, name);
    clqi_tensor_file_close(&file);
    return is_there;
}

const char *read_metadata(const char *path, const char *key)
{
    clqi_tensor_file file;
    assert_ok(clqi_tensor_file_open(path, NULL, &file, &test_error));
    const char *value = clqi_tensor_table_metadata(&file.table, key);
    value = value ? free_after_test(strdup(value)) : NULL;
    clqi_tensor_file_close(&file);
    return value;
}
