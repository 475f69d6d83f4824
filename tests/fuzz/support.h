/* What the fuzz targets share. A target runs inside a scratch folder, and defines the first two functions. */
#ifndef CLQ_TESTS_FUZZ_SUPPORT_H
#define CLQ_TESTS_FUZZ_SUPPORT_H

#include "support/files.h"

/* Called once, before any input. */
void fuzz_prepare(void);

/* `text` has exactly `bytes`, and no zero after them. Returns whether it was accepted, as every seed must be. */
bool fuzz_one(const char *text, size_t bytes);

/* These add a valid input to the corpus, which is the folder $CLQ_FUZZ_CORPUS. */
void fuzz_seed(const void *data, size_t bytes);
void fuzz_seed_file(const char *path);
#define fuzz_seed_text(literal) fuzz_seed((literal), sizeof(literal) - 1)

/* On the reference. */
clq_context *fuzz_context(void);

/* Whether the call succeeded. A failure must have left a printable message in test_error. */
bool succeeds(clq_status status);

/* Ends the run as a finding. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(#condition, __FILE__, __LINE__))
_Noreturn void fuzz_fail(const char *condition, const char *file, int line);

/* Takes the part of an input up to its next zero byte. */
typedef struct fuzz_part {
    const char *text;
    size_t bytes;
} fuzz_part;

fuzz_part fuzz_take(fuzz_part *rest);

#endif
