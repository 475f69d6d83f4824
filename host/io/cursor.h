/* Reading little-endian fields from memory. */
#ifndef CLQI_IO_CURSOR_H
#define CLQI_IO_CURSOR_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* A read past the end gives zero and is remembered, so a run of reads needs one check. */
typedef struct clqi_cursor {
    const char *at;
    uint64_t left;
    bool ran_out;
} clqi_cursor;

/* The start of the next `bytes`, or NULL. */
static inline const char *clqi_cursor_take(clqi_cursor *cursor, uint64_t bytes)
{
    cursor->ran_out |= bytes > cursor->left || !cursor->at;
    if (cursor->ran_out)
        return NULL;
    cursor->at += bytes;
    cursor->left -= bytes;
    return cursor->at - bytes;
}

/* An unsigned integer of at most 8 bytes. */
static inline uint64_t clqi_cursor_number(clqi_cursor *cursor, size_t bytes)
{
    uint64_t number = 0;
    const char *start = clqi_cursor_take(cursor, bytes);
    if (start)
        memcpy(&number, start, bytes);
    return number;
}

#endif
