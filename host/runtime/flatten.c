/* Replacing a kernel's #include lines by the embedded headers, since a driver cannot find them on disk. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/runtime.h"
#include "runtime/sources.h"

enum {
    MAX_INCLUDED = 128,
};

typedef struct flattening {
    FILE *output;
    const clqi_kernel_source *included[MAX_INCLUDED];
    size_t count;
} flattening;

/* Returns the embedded file that a line includes, or NULL. */
static const clqi_kernel_source *included_by(const char *line)
{
    static const char directive[] = "#include \"";
    line += strspn(line, " \t");
    if (strncmp(line, directive, strlen(directive)) != 0)
        return NULL;
    const char *name = line + strlen(directive);
    const size_t length = strcspn(name, "\"\n");
    for (const clqi_kernel_source *source = clqi_kernel_sources; source->name; source++)
        if (strlen(source->name) == length && strncmp(source->name, name, length) == 0)
            return source;
    return NULL;
}

static bool is_first_sight(flattening *state, const clqi_kernel_source *source)
{
    for (size_t i = 0; i < state->count; i++)
        if (state->included[i] == source)
            return false;
    if (state->count == MAX_INCLUDED)
        return false;
    state->included[state->count++] = source;
    return true;
}

static void mark_line(const flattening *state, size_t number, const char *name)
{
    fprintf(state->output, "#line %zu \"", number);
    for (; *name; name++)
        fputc(*name == '"' || *name == '\\' ? '_' : *name, state->output);
    fputs("\"\n", state->output);
}

/* NOLINTNEXTLINE(misc-no-recursion): each file is entered once. */
static void flatten(flattening *state, const char *name, const char *line)
{
    mark_line(state, 1, name);
    for (size_t number = 1; *line; number++) {
        const size_t length = strcspn(line, "\n");
        const clqi_kernel_source *header = included_by(line);
        if (header && is_first_sight(state, header)) {
            flatten(state, header->name, header->text);
            fputc('\n', state->output);
            mark_line(state, number, name);
        }
        fwrite(line, 1, header ? 0 : length, state->output);
        fputc('\n', state->output);
        line += length + (line[length] == '\n');
    }
}

clq_status clqi_kernel_source_flatten(const char *name, const char *text, char **flat, clq_error *error)
{
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    size_t bytes;
    *flat = NULL;
    flattening state = {.output = open_memstream(flat, &bytes)};
    if (!state.output)
        return CLQI_OUT_OF_MEMORY(error);
    flatten(&state, name, strncmp(text, byte_order_mark, 3) == 0 ? text + 3 : text);
    const bool has_failed = ferror(state.output);
    if (fclose(state.output) == 0 && !has_failed && *flat)
        return CLQ_OK;
    free(*flat);
    *flat = NULL;
    return CLQI_OUT_OF_MEMORY(error);
}
