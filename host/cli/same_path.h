#ifndef CLI_SAME_PATH_H
#define CLI_SAME_PATH_H

#include <stdbool.h>

/* Whether two paths lead to one file, or would once it is written. */
bool cli_is_same_path(const char *path, const char *other_path);

#endif
