/* Scratch files. Every function fails the test if it cannot do its job. */
#ifndef CLQ_TESTS_FILES_H
#define CLQ_TESTS_FILES_H

#include "io/tensor_table.h"
#include "support/check.h"

/* A cmocka setup and teardown: the test runs inside a new empty folder, so it can use short relative paths. */
int enter_scratch_folder(void **state);
int leave_scratch_folder(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch_folder, leave_scratch_folder)

/* Keeps `memory` until the scratch folder is left, then frees it. What the functions below return is kept so. */
void *free_after_test(void *memory);

/* These create missing folders. */
void write_file(const char *path, const void *contents, size_t bytes);
void write_text(const char *path, const char *text);

/* Followed by a zero byte. `bytes` may be NULL. */
char *read_file(const char *path, size_t *bytes);

/* Does not follow a link. */
bool path_exists(const char *path);

/* Hidden ones included. */
size_t count_entries(const char *folder);

void assert_same_file(const char *path, const char *other_path);

typedef struct test_tensor {
    const char *name;
    const char *dtype; /* as safetensors spells it: "BF16" */
    uint32_t rank;
    uint64_t shape[CLQ_MAX_RANK];
    const void *data; /* to write: NULL gives Gaussian F32, F16 or BF16 values seeded by the name, or else zeros */
    uint64_t bytes;   /* when read */
} test_tensor;

void write_safetensors(const char *path, const test_tensor *tensors, size_t count);

/* Any header, valid or not, and then `data`, which may be NULL for zeros. */
void write_raw_safetensors(const char *path, const char *header, const void *data, size_t data_bytes);

/* Its data is aligned. */
test_tensor read_tensor(const char *path, const char *name);
bool has_tensor(const char *path, const char *name);

/* NULL if there is none. */
const char *read_metadata(const char *path, const char *key);

#endif
