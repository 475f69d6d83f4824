#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/size.h"

enum {
    HUGE_PAGE = 2 << 20,
};

void *clqi_allocate(uint64_t bytes)
{
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : CLQI_VECTOR_ALIGNMENT;
    void *memory = NULL;
    if (bytes > PTRDIFF_MAX || posix_memalign(&memory, alignment, clqi_max(bytes, 1)) != 0)
        return NULL;
    if (alignment == HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

clq_status clqi_scratch_reserve(clqi_scratch *scratch, uint64_t bytes, clq_error *error)
{
    if (scratch->data && bytes <= scratch->capacity)
        return CLQ_OK;
    free(scratch->data);
    scratch->data = clqi_allocate(bytes);
    scratch->capacity = bytes;
    return scratch->data ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}
