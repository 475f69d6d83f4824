#ifndef CLQI_IO_SAME_FILE_H
#define CLQI_IO_SAME_FILE_H

#include <stdbool.h>
#include <sys/stat.h>

/* Whether two paths lead to one file or folder, through any links. */
static inline bool clqi_path_is_same(const char *path, const char *other_path)
{
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino;
}

#endif
