/* Output that appears whole or not at all.
 *
 * The file or folder DIR/NAME is built as DIR/.NAME.partial/new, synced, and renamed into place. The work folder is
 * locked, so a second run aimed at the same output fails, and the next run finds what a killed one left. */
#ifndef CLQI_IO_OUTPUT_H
#define CLQI_IO_OUTPUT_H

#include "io/file.h"

typedef struct clqi_output_options {
    bool force;  /* replace what exists. An empty folder needs no force, and a link is never replaced */
    bool resume; /* keep what an earlier run left in the work folder */
    /* The output may not be, or contain, any of these, even with force. NULL entries are skipped. */
    const char *const *inputs;
    size_t input_count;
    /* This guards against a mistyped path: force replaces a folder only if it is an earlier output, or holds nothing
     * but earlier outputs. An earlier output has a file whose name ends with this text. For ".safetensors", clquant
     * must have written every such file. For any other ending, all files must share the extension. NULL allows any
     * folder. */
    const char *replaces_folder_with;
    /* If there are any, a folder output is only where these files are built. They end up beside its path, which then
     * names nothing but the work folder. Of the parts of a split model, the first appears last. */
    const char *const *loose_files;
    size_t loose_file_count;
} clqi_output_options;

/* {0} is closed. */
typedef struct clqi_output {
    char *path;   /* as the caller gave it, without trailing slashes */
    char *work;   /* the work folder; a journal may go here, but not as "new", "old", "moving", "discarded" or "lock" */
    char *staged; /* the file or folder that becomes `path` */
    clqi_file lock;
    clqi_file file; /* of a file output: write here */
    bool is_folder;
    bool is_loose;
    bool force;
    bool keep_work; /* set it to leave the work folder for a resumed run, unless the output is committed */
} clqi_output;

/* Makes the checks of the two functions below and touches nothing. Use it for a dry run, or before long work. */
clq_status clqi_output_check(const char *path, bool is_folder, const clqi_output_options *options, clq_error *error);

/* Whether a run that was stopped has left its work for this path. */
bool clqi_output_is_unfinished(const char *path);

/* These create missing parent folders. Call clqi_output_close() even if they fail. */
clq_status clqi_output_open_file(const char *path, const clqi_output_options *options, clqi_output *output,
                                 clq_error *error);
clq_status clqi_output_open_folder(const char *path, const clqi_output_options *options, clqi_output *output,
                                   clq_error *error);

/* Opens `name` in a folder output, keeping what a resumed run wrote to it. The name is checked, so it may come from a
 * file. The caller closes `file`. */
clq_status clqi_output_add(const clqi_output *output, const char *name, clqi_file *file, clq_error *error);

/* Does the same, and writes the whole file from memory. */
clq_status clqi_output_add_bytes(const clqi_output *output, const char *name, const void *source, uint64_t bytes,
                                 clq_error *error);

/* Empties the work folder, so that a resumed run can start again. */
clq_status clqi_output_restart(clqi_output *output, clq_error *error);

/* Fails unless the file system has room for `bytes` more. */
clq_status clqi_output_check_space(const clqi_output *output, uint64_t bytes, clq_error *error);

/* Syncs everything staged and moves it into place. */
clq_status clqi_output_commit(clqi_output *output, clq_error *error);

/* Removes the work folder, and with it an output that was not committed. */
void clqi_output_close(clqi_output *output);

/* Writes one file from memory, with every step from opening to closing. */
clq_status clqi_output_save(const char *path, const clqi_output_options *options, const void *source, uint64_t bytes,
                            clq_error *error);

#endif
