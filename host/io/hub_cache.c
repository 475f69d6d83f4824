/* Finding a model that huggingface_hub has downloaded. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "io/model_folder.h"
#include "io/path.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static void append_cache_folder(clqi_text *path)
{
    static const char *const places[][2] = {
        {"HF_HUB_CACHE", ""},
        {"HUGGINGFACE_HUB_CACHE", ""},
        {"HF_HOME", "/hub"},
        {"XDG_CACHE_HOME", "/huggingface/hub"},
        {"HOME", "/.cache/huggingface/hub"},
    };
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *value = variable(places[i][0]);
        if (!value)
            continue;
        const bool is_in_home = strncmp(value, "~/", 2) == 0 && variable("HOME");
        clqi_text_append(path, "%s%s%s", is_in_home ? variable("HOME") : "", value + is_in_home, places[i][1]);
        return;
    }
}

/* The length of the part of a name that starts at `text`. */
static int part_length(const char *text)
{
    const size_t length = strspn(text, NAME_CHARACTERS);
    return *text == '.' || length > 96 ? 0 : (int)length;
}

/* A revision may have several parts, as refs/pr/1 does. */
static bool is_revision(const char *text)
{
    while (part_length(text) && text[part_length(text)] == '/')
        text += part_length(text) + 1;
    return part_length(text) && text[part_length(text)] == '\0';
}

/* A branch, a tag or a pull request is a file that holds a commit. Any other revision is taken for a commit. */
static clq_status append_snapshot(clqi_text *path, const char *revision, clq_error *error)
{
    clqi_text reference = *path;
    clqi_text_append(&reference, "/refs/%s", revision);
    if (!clqi_path_is_file(reference.chars)) {
        clqi_text_append(path, "/snapshots/%s", revision);
        return CLQ_OK;
    }
    char *commit = NULL;
    size_t bytes = 0;
    CLQI_TRY(clqi_file_load(reference.chars, 256, &commit, &bytes, error));
    const int length = part_length(commit);
    clqi_text_append(path, "/snapshots/%.*s", length, commit);
    free(commit);
    return length ? CLQ_OK : CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: it names no snapshot", reference.chars);
}

clqi_text clqi_hub_download_command(const char *name)
{
    const int length = (int)strcspn(name, "@");
    clqi_text command = {0};
    clqi_text_append(&command, "hf download %.*s", length, name);
    if (name[length])
        clqi_text_append(&command, " --revision %s", name + length + 1);
    return command;
}

clq_status clqi_hub_cache_find(const char *name, char **path, clq_error *error)
{
    const int first = part_length(name);
    const int second = first && name[first] == '/' ? part_length(name + first + 1) : 0;
    const int length = second ? first + 1 + second : first;
    const char *revision = name[length] == '@' ? name + length + 1 : "main";
    const bool is_hub_name = first && (name[length] == '\0' || name[length] == '@') && is_revision(revision) &&
                             !clqi_path_has_suffix(name, ".safetensors");
    if (!is_hub_name)
        return CLQI_FAIL(error, CLQ_IO_ERROR, "%s: no such file or folder", name);

    clqi_text cache = {0};
    append_cache_folder(&cache);
    clqi_text snapshot = cache;
    clqi_text_append(&snapshot, "/models--%.*s", first, name);
    if (second)
        clqi_text_append(&snapshot, "--%.*s", second, name + first + 1);
    CLQI_TRY(append_snapshot(&snapshot, revision, error));
    if (!clqi_path_is_folder(snapshot.chars))
        return CLQI_FAIL(error, CLQ_IO_ERROR,
                         "%s: no such file or folder, and no such model in the Hugging Face cache (%s). To download "
                         "it, run: %s",
                         name, cache.chars, clqi_hub_download_command(name).chars);
    *path = strdup(snapshot.chars);
    return *path ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
}
