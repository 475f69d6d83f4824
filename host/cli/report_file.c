/* Saving a report, and never over a part of a model. */
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/checkpoint_report.h"

#define REPORT_START "{\n  \"version\": 1,\n  \"dry_run\""

static const char *name_of(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static bool has_sibling(const char *path, const char *name, int permission)
{
    char sibling[PATH_MAX + 16];
    (void)snprintf(sibling, sizeof sibling, "%.*s%s", (int)(name_of(path) - path), path, name);
    return access(sibling, permission) == 0;
}

static bool is_report(const char *path)
{
    char start[sizeof REPORT_START] = "";
    FILE *file = fopen(path, "r");
    const bool is_empty = file && fread(start, 1, sizeof start - 1, file) == 0;
    if (file)
        (void)fclose(file);
    return is_empty || strcmp(start, REPORT_START) == 0;
}

static bool is_part_of_a_model(const cli_call *call, const char *path, const struct stat *file)
{
    static const char *const names[] = {"config.json",   "*_config.json", "tokenizer*",
                                        "*.safetensors", "*.index.json",  "*.gguf"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (fnmatch(names[i], name_of(path), 0) == 0)
            return true;
    }
    const char *inputs[] = {cli_operands(call).items[0],    cli_text(call, "activations"),
                            cli_text(call, "calibration"),  cli_text(call, "imatrix"),
                            cli_text(call, "save-imatrix"), cli_text(call, "recipe"),
                            cli_text(call, "save-recipe"),  cli_text(call, "plot")};
    for (size_t i = 0; file && i < sizeof inputs / sizeof *inputs; i++) {
        struct stat input;
        if (inputs[i] && stat(inputs[i], &input) == 0 && input.st_dev == file->st_dev && input.st_ino == file->st_ino)
            return true;
    }
    return file && has_sibling(path, "config.json", F_OK) && !is_report(path);
}

/* Whether the first `length` bytes of `path` are the output, or a folder above it: those come with the job. */
static bool comes_with_output(const cli_call *call, const char *path, size_t length)
{
    const char *output = cli_given(call, "dry-run") ? NULL : cli_text(call, "output");
    return output && length > 0 && strncmp(output, path, length) == 0 && strchr("/", output[length]);
}

static bool is_stream(const char *path)
{
    struct stat file;
    return stat(path, &file) == 0 && !S_ISDIR(file.st_mode) &&
           (!S_ISREG(file.st_mode) || fnmatch("/dev/std*", path, 0) == 0 || fnmatch("/dev/fd/*", path, 0) == 0);
}

clq_status cli_report_file_check(const cli_call *call, clq_error *error)
{
    const char *path = cli_text(call, "report");
    struct stat file;
    const bool exists = stat(path, &file) == 0;
    if (is_stream(path))
        return CLQ_OK;
    if ((exists && S_ISDIR(file.st_mode)) || !*name_of(path) || comes_with_output(call, path, strlen(path)))
        return CLI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: the report is a file, but this is a folder", path);
    if (is_part_of_a_model(call, path, exists ? &file : NULL))
        return CLI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: the report would replace a model's file; choose another name",
                        path);
    if (exists && !cli_given(call, "force"))
        return CLI_FAIL(error, CLQ_OUTPUT_EXISTS, "%s: it already exists; use --force to replace it", path);
    const size_t folder_length = name_of(path) > path ? (size_t)(name_of(path) - path) - 1 : 0;
    if (!comes_with_output(call, path, folder_length) && !has_sibling(path, ".", W_OK))
        return CLI_FAIL(error, CLQ_IO_ERROR, "%s: cannot create: %s", path, strerror(errno));
    return CLQ_OK;
}

static clq_status save(const char *path, const json_t *value, clq_error *error)
{
    const bool is_direct = is_stream(path);
    char partial[PATH_MAX + 32];
    (void)snprintf(partial, sizeof partial, "%s.%ld.partial", path, (long)getpid());
    FILE *file = fopen(is_direct ? path : partial, is_direct ? "a" : "w");
    const bool is_written =
        file && json_dumpf(value, file, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) == 0 && fputc('\n', file) > 0;
    if (file && fclose(file) == 0 && is_written && (is_direct || rename(partial, path) == 0))
        return CLQ_OK;
    const int cause = errno;
    unlink(partial);
    return CLI_FAIL(error, CLQ_IO_ERROR, "%s: cannot write: %s", path, strerror(cause));
}

clq_status cli_report_file_save(const cli_call *call, json_t *value, clq_error *error)
{
    /* Again, since the output has appeared meanwhile. */
    clq_status status = value ? cli_report_file_check(call, error) : CLI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK)
        status = save(cli_text(call, "report"), value, error);
    json_decref(value);
    return status;
}
