#include "containers/gguf/tokenizer_files.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "io/file.h"
#include "io/json.h"
#include "io/limits.h"
#include "io/path.h"

#define JSON_SPACE " \t\r\n"

/* Leaves `contents` NULL if there is no such file. */
static clq_status load_file(const char *folder, const char *name, uint64_t limit, char **contents, size_t *bytes,
                            clq_error *error)
{
    char *path = clqi_path_join(folder, name);
    clq_status status = path ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    if (path && clqi_path_is_file(path))
        status = clqi_file_load(path, limit, contents, bytes, error);
    free(path);
    return status;
}

static clq_status load_json(const char *folder, const char *name, json_t **object, clq_error *error)
{
    char *path = clqi_path_join(folder, name);
    clq_status status = path ? CLQ_OK : CLQI_OUT_OF_MEMORY(error);
    if (path && clqi_path_is_file(path))
        status = clqi_json_load(path, object, error);
    free(path);
    return status;
}

/* Reads it as Python reads text, with any line ending as a newline. An editor's byte-order mark is dropped. */
static clq_status load_template(const char *folder, const char *name, char **text, clq_error *error)
{
    size_t bytes = 0, length = 0;
    CLQI_TRY(load_file(folder, name, CLQI_MAX_JSON_BYTES, text, &bytes, error));
    char *chars = *text;
    if (!chars)
        return CLQ_OK;
    if (strlen(chars) != bytes || !clqi_is_utf8(chars))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s/%s: it is not UTF-8 text", folder, name);
    for (size_t i = strncmp(chars, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0; i < bytes; i++) {
        if (chars[i] != '\r')
            chars[length++] = chars[i];
        else if (chars[i + 1] != '\n')
            chars[length++] = '\n';
    }
    chars[length] = '\0';
    return CLQ_OK;
}

static bool append_merge(const json_t *merge, clqi_writer *merges)
{
    const json_t *first = json_array_get(merge, 0), *second = json_array_get(merge, 1);
    if (json_is_string(merge)) {
        clqi_gguf_write_string(merges, json_string_value(merge), json_string_length(merge));
        return strchr(json_string_value(merge), ' ') != NULL;
    }
    if (json_array_size(merge) != 2 || !json_is_string(first) || !json_is_string(second))
        return false;
    clqi_gguf_write_number(merges, json_string_length(first) + 1 + json_string_length(second), 8);
    clqi_write_text(merges, json_string_value(first));
    clqi_write_text(merges, " ");
    clqi_write_text(merges, json_string_value(second));
    return true;
}

/* What follows the bracket that opens the list of merges; NULL if there is none. A token "merges" has a number. */
static char *find_merges(char *text)
{
    static const char key[] = "\"merges\"";
    for (char *at = strstr(text, key); at; at = strstr(at, key)) {
        at += strlen(key);
        at += strspn(at, JSON_SPACE ":");
        if (*at == '[')
            return at + 1;
    }
    return NULL;
}

/* Reads the merges one at a time and cuts them out of the text. Parsed whole, Gemma's would take 150 MB. */
static clq_status extract_merges(char *text, size_t *bytes, clqi_tokenizer_files *files, clq_error *error)
{
    char *start = find_merges(text), *at = start;
    if (!start)
        return CLQ_OK;
    for (at += strspn(at, JSON_SPACE); *at != ']'; at += strspn(at, JSON_SPACE ",")) {
        json_error_t problem;
        json_t *merge =
            json_loadb(at, *bytes - (size_t)(at - text), JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &problem);
        const bool is_sound = append_merge(merge, &files->merges);
        json_decref(merge);
        if (!is_sound)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "merge %" PRIu64 " is truncated, or is not two tokens",
                             files->merge_count);
        files->merge_count++;
        at += problem.position;
    }
    memmove(start, at, *bytes - (size_t)(at - text));
    *bytes -= (size_t)(at - start);
    return files->merges.failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static clq_status load_tokenizer(clqi_tokenizer_files *files, clq_error *error)
{
    char *text = NULL;
    size_t bytes = 0;
    CLQI_TRY(load_file(files->folder, "tokenizer.json", CLQI_MAX_JSON_BYTES, &text, &bytes, error));
    if (!text)
        return CLQ_OK;
    clq_status status = extract_merges(text, &bytes, files, error);
    if (status == CLQ_OK)
        status = clqi_json_parse(text, bytes, &files->tokenizer, error);
    free(text);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s/tokenizer.json", files->folder);
    return status;
}

clq_status clqi_tokenizer_files_load(const char *folder, clqi_tokenizer_files *files, clq_error *error)
{
    *files = (clqi_tokenizer_files){.folder = folder};
    CLQI_TRY(load_tokenizer(files, error));
    CLQI_TRY(load_json(folder, "tokenizer_config.json", &files->settings, error));
    CLQI_TRY(load_json(folder, "special_tokens_map.json", &files->special_tokens, error));
    CLQI_TRY(load_json(folder, "added_tokens.json", &files->added_tokens, error));
    CLQI_TRY(load_json(folder, "chat_template.json", &files->chat, error));
    CLQI_TRY(load_template(folder, "chat_template.jinja", &files->chat_template, error));
    CLQI_TRY(load_template(folder, "additional_chat_templates/tool_use.jinja", &files->tool_template, error));
    return load_file(folder, "tokenizer.model", CLQI_MAX_SENTENCEPIECE_BYTES, &files->pieces, &files->pieces_bytes,
                     error);
}

void clqi_tokenizer_files_free(const clqi_tokenizer_files *files)
{
    json_decref(files->tokenizer);
    json_decref(files->settings);
    json_decref(files->special_tokens);
    json_decref(files->added_tokens);
    json_decref(files->chat);
    free(files->merges.chars);
    free(files->chat_template);
    free(files->tool_template);
    free(files->pieces);
}
