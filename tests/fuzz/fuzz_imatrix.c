/* An importance matrix, in either format. */
#include <math.h>

#include "fuzz/support.h"
#include "io/imatrix.h"
#include "support/gguf.h"

void fuzz_prepare(void)
{
    const test_bytes seeds[] = {small_imatrix(), small_legacy_imatrix()};
    for (size_t i = 0; i < sizeof seeds / sizeof *seeds; i++)
        fuzz_seed(seeds[i].data, seeds[i].length);
}

bool fuzz_one(const char *text, size_t bytes)
{
    clqi_imatrix imatrix;
    const bool is_accepted = succeeds(clqi_imatrix_parse(text, bytes, &imatrix, &test_error));
    for (size_t i = 0; is_accepted && i < imatrix.count; i++) {
        const clqi_imatrix_entry *entry = &imatrix.entries[i];
        require(entry->experts && entry->columns && clqi_imatrix_find(&imatrix, entry->name) == entry);
        for (uint64_t j = 0; j < entry->experts * entry->columns; j++)
            require(isfinite(entry->mean_squares[j]) && entry->mean_squares[j] >= 0);
    }
    clqi_imatrix_free(&imatrix);
    return is_accepted;
}
