#include "cli/same_path.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct place {
    char existing[PATH_MAX]; /* the longest start of a path that exists, resolved */
    const char *rest;
} place;

static void locate(const char *path, place *found)
{
    char start[PATH_MAX];
    for (size_t length = strnlen(path, PATH_MAX - 1);; length--) {
        if (length && path[length] && path[length - 1] != '/')
            continue;
        snprintf(start, sizeof start, "%.*s", (int)length, path);
        found->rest = path + length;
        if (realpath(length ? start : ".", found->existing))
            return;
        found->existing[0] = '\0';
        if (length == 0)
            return;
    }
}

bool cli_is_same_path(const char *path, const char *other_path)
{
    place one, other;
    locate(path, &one);
    locate(other_path, &other);
    return strcmp(one.existing, other.existing) == 0 && strcmp(one.rest, other.rest) == 0;
}
