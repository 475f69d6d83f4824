/* Paths and folders. */
#ifndef CLQI_IO_PATH_H
#define CLQI_IO_PATH_H

#include "base/error.h"

/* Returns "FOLDER/NAME", or NULL if memory runs out. Release it with free(). */
char *clqi_path_join(const char *folder, const char *name);

/* Returns what follows the last slash. */
const char *clqi_path_name(const char *path);

/* Ignores case. `suffix` includes its dot. */
bool clqi_path_has_suffix(const char *path, const char *suffix);

/* These follow links. */
bool clqi_path_is_folder(const char *path);
bool clqi_path_is_file(const char *path);

/* Refuses a name that could leave the folder it is joined to: an empty or absolute one, or one with a "." or ".." part,
 * a backslash or a control character. "a/b" passes. */
clq_status clqi_path_check_inside(const char *name, clq_error *error);

/* Whether `path` is `outer` or lies under it, or would once both exist. */
bool clqi_path_is_within(const char *path, const char *outer);

typedef struct clqi_listing {
    char **names; /* in byte order, without "." and ".." */
    size_t count;
} clqi_listing;

clq_status clqi_folder_list(const char *path, clqi_listing *listing, clq_error *error);
void clqi_listing_free(clqi_listing *listing);

/* Creates a folder and any missing above it. */
clq_status clqi_folder_make(const char *path, clq_error *error);

/* Removes a file, or a folder with all it holds. Follows no link and enters no mount. A missing path is a success. */
clq_status clqi_path_remove(const char *path, clq_error *error);

#endif
