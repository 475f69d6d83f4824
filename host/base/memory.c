#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/size.h"

enum {
    VECTOR_ALIGNMENT = 128,
    HUGE_PAGE = 2 << 20,
};

void *clqi_allocate(uint64_t bytes)
{
    const size_t alignment = bytes >= HUGE_PAGE ? HUGE_PAGE : VECTOR_ALIGNMENT;
    void *memory = NULL;
    if (bytes > PTRDIFF_MAX || posix_memalign(&memory, alignment, clqi_max(bytes, 1)) != 0)
        return NULL;
    if (alignment == HUGE_PAGE)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}
