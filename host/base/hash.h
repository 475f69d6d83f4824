/* A hash for naming and checking cached files. Stored names depend on it, so it must not change. */
#ifndef CLQI_BASE_HASH_H
#define CLQI_BASE_HASH_H

#include <string.h>

#include "base/random.h"

static inline uint64_t clqi_hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        hash ^= ((const unsigned char *)bytes)[i];
        hash = clqi_random(&hash);
    }
    return hash;
}

static inline uint64_t clqi_hash_text(uint64_t hash, const char *text)
{
    return clqi_hash_bytes(hash, text, strlen(text));
}

#endif
