/* Files and paths. Every error names the path. */
#ifndef CLQI_IO_FILE_H
#define CLQI_IO_FILE_H

#include "base/error.h"

/* {0} is a closed file. Reads and writes are positional, so threads may share one. */
typedef struct clqi_file {
    char *path; /* for messages; NULL when closed */
    int descriptor;
    uint64_t size; /* when it was opened */
    int64_t modified_ns;
    const void *mapping;
} clqi_file;

/* Opens a regular file to read, following links. */
clq_status clqi_file_open(const char *path, clqi_file *file, clq_error *error);

/* Opens a file to read and write, creating it if need be and keeping what it holds. Never follows a link. Messages call
 * it `shown_as`, if that is not NULL. */
clq_status clqi_file_open_writable(const char *path, const char *shown_as, clqi_file *file, clq_error *error);

/* These transfer all of `bytes`, or fail. */
clq_status clqi_file_read(const clqi_file *file, uint64_t offset, void *target, uint64_t bytes, clq_error *error);
clq_status clqi_file_write(const clqi_file *file, uint64_t offset, const void *source, uint64_t bytes,
                           clq_error *error);
clq_status clqi_file_copy(const clqi_file *source, uint64_t source_offset, const clqi_file *target,
                          uint64_t target_offset, uint64_t bytes, clq_error *error);

clq_status clqi_file_resize(const clqi_file *file, uint64_t bytes, clq_error *error);
clq_status clqi_file_sync(const clqi_file *file, clq_error *error);

/* Starts writing a range to disk without waiting, so that the final sync has little left to do. */
void clqi_file_start_sync(const clqi_file *file, uint64_t offset, uint64_t bytes);

/* Sets file->mapping to the whole file, read-only, until it is closed. It stays NULL for an empty file. */
clq_status clqi_file_map(clqi_file *file, clq_error *error);

/* Takes a range of the mapping out of this process's resident memory. It can still be read. */
void clqi_file_release(const clqi_file *file, uint64_t offset, uint64_t bytes);

/* Closes the file without syncing it. The file may be closed already. */
void clqi_file_close(clqi_file *file);

/* Loads a whole file of at most `limit` bytes, and adds a zero byte. Release it with free(). */
clq_status clqi_file_load(const char *path, uint64_t limit, char **contents, size_t *bytes, clq_error *error);

/* Fails with "PATH: cannot ACTION: what errno says". */
void clqi_error_set_errno(clq_error *error, const char *path, const char *action);
#define CLQI_FAIL_ERRNO(error, path, action) (clqi_error_set_errno((error), (path), (action)), CLQ_IO_ERROR)

#endif
