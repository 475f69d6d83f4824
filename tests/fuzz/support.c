#include "fuzz/support.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void leave(void)
{
    leave_scratch_folder(NULL);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    /* Outside a test, cmocka's assertions would otherwise exit without a word. */
    require(setenv("CMOCKA_TEST_ABORT", "1", 1) == 0);
    require(enter_scratch_folder(NULL) == 0 && atexit(leave) == 0);
    fuzz_prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_one((const char *)data, size);
    return 0;
}

void fuzz_seed(const void *data, size_t bytes)
{
    static int count;
    require(fuzz_one(data, bytes));
    const char *corpus = getenv("CLQ_FUZZ_CORPUS");
    char path[PATH_MAX];
    if (corpus) {
        snprintf(path, sizeof path, "%s/seed-%d", corpus, count++);
        write_file(path, data, bytes);
    }
}

void fuzz_seed_file(const char *path)
{
    size_t bytes = 0;
    const char *contents = read_file(path, &bytes);
    fuzz_seed(contents, bytes);
}

clq_context *fuzz_context(void)
{
    static clq_context *context;
    if (!context)
        context = open_reference();
    return context;
}

bool succeeds(clq_status status)
{
    if (status == CLQ_OK)
        return true;
    clq_error printable = test_error;
    clq_make_printable(printable.message);
    require(test_error.status == status && test_error.message[0]);
    require(strcmp(printable.message, test_error.message) == 0);
    return false;
}

void fuzz_fail(const char *condition, const char *file, int line)
{
    fprintf(stderr, "%s:%d: expected %s (the last error: %s)\n", file, line, condition, test_error.message);
    abort();
}

fuzz_part fuzz_take(fuzz_part *rest)
{
    const fuzz_part part = {rest->text, strnlen(rest->text, rest->bytes)};
    const size_t taken = part.bytes + (part.bytes < rest->bytes);
    *rest = (fuzz_part){rest->text + taken, rest->bytes - taken};
    return part;
}
