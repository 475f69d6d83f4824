#include "containers/gguf/vocabulary.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/text.h"
#include "io/json.h"

#define SPACE_MARK "\xE2\x96\x81"
#define WIDE_BAR "\xEF\xBD\x9C"
#define ADDED_SCORE (-1000.0F)
#define GAP_SCORE (-10000.0F)
#define UNMERGED_SCORE (-1e9F)

static clq_status check_id(const clqi_vocabulary *vocabulary, uint64_t id, clq_error *error)
{
    if (id < vocabulary->count)
        return CLQ_OK;
    return CLQI_FAIL(error, CLQ_BAD_INPUT,
                     "it has a token numbered %" PRIu64 ", but the embedding has only %" PRIu64
                     " rows, so it is another model's tokenizer",
                     id, vocabulary->count);
}

clq_status clqi_vocabulary_take_pieces(clqi_vocabulary *vocabulary, const clqi_sentencepiece *model, clq_error *error)
{
    CLQI_TRY(check_id(vocabulary, model->count - 1, error));
    memcpy(vocabulary->tokens, model->pieces, model->count * sizeof *model->pieces);
    return CLQ_OK;
}

clq_status clqi_vocabulary_take_json(clqi_vocabulary *vocabulary, const clqi_tokenizer_files *files, clq_error *error)
{
    json_t *ids = json_object_get(json_object_get(files->tokenizer, "model"), "vocab"), *number = NULL;
    const char *text = NULL;
    if (json_object_size(ids) == 0 || files->merge_count == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has no vocabulary, or no merges");
    json_object_foreach(ids, text, number)
    {
        uint64_t id = 0;
        if (!clqi_json_get_unsigned(number, &id))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "the token '%s' has no number", text);
        CLQI_TRY(check_id(vocabulary, id, error));
        vocabulary->tokens[id] = (clqi_token){text, strlen(text), UNMERGED_SCORE, CLQI_TOKEN_NORMAL};
    }
    return CLQ_OK;
}

static bool is_wrapped(const char *text, const char *start, const char *end)
{
    const size_t length = strlen(text);
    return length >= strlen(start) + strlen(end) && strncmp(text, start, strlen(start)) == 0 &&
           strcmp(text + length - strlen(end), end) == 0;
}

clq_status clqi_vocabulary_score_by_merges(const clqi_vocabulary *vocabulary, const clqi_tokenizer_files *files,
                                           clq_error *error)
{
    const json_t *model = json_object_get(files->tokenizer, "model"), *ids = json_object_get(model, "vocab");
    clqi_cursor merges = {.at = files->merges.chars, .left = files->merges.length};
    clqi_writer joined = {0};
    uint64_t id = 0, length = 0;
    for (uint64_t rank = 0; rank < files->merge_count && !joined.failed; rank++) {
        const char *merge = clqi_gguf_take_string(&merges, &length);
        const size_t first = (size_t)((const char *)memchr(merge, ' ', length) - merge);
        joined.length = 0;
        clqi_write_bytes(&joined, merge, first);
        clqi_write_bytes(&joined, merge + first + 1, length - first - 1);
        if (!joined.failed && clqi_json_get_unsigned(json_object_get(ids, joined.chars), &id) &&
            vocabulary->tokens[id].score < -(float)rank)
            vocabulary->tokens[id].score = -(float)rank;
    }
    free(joined.chars);
    for (id = 0; id < vocabulary->count; id++) {
        clqi_token *token = &vocabulary->tokens[id];
        if (token->length == strlen("<0x00>") && is_wrapped(token->text, "<0x", ">"))
            token->type = CLQI_TOKEN_BYTE;
    }
    if (clqi_vocabulary_find(vocabulary, json_string_value(json_object_get(model, "unk_token")), &id))
        vocabulary->tokens[id].type = CLQI_TOKEN_UNKNOWN;
    return joined.failed ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

/* A negative id is none. Returns false if it is no token. */
static bool add(const clqi_vocabulary *vocabulary, json_int_t id, const char *text, const json_t *details,
                json_t *left_out)
{
    if (id < 0 || !text || !*text)
        return false;
    if ((uint64_t)id >= vocabulary->count) {
        json_object_set_new(left_out, text, json_null());
        return true;
    }
    const bool is_control = json_is_true(json_object_get(details, "special")) || is_wrapped(text, "<|", "|>") ||
                            is_wrapped(text, "<" WIDE_BAR, WIDE_BAR ">") || is_wrapped(text, "<unused", ">");
    vocabulary->tokens[id] =
        (clqi_token){text, strlen(text), ADDED_SCORE, is_control ? CLQI_TOKEN_CONTROL : CLQI_TOKEN_USER_DEFINED};
    return true;
}

static json_int_t id_in(const json_t *number)
{
    return json_is_integer(number) ? json_integer_value(number) : -1;
}

clq_status clqi_vocabulary_take_added(clqi_vocabulary *vocabulary, const clqi_tokenizer_files *files, clq_error *error)
{
    json_t *left_out = json_object(), *value = NULL;
    const char *name = NULL, *faulty = NULL;
    json_object_foreach(files->added_tokens, name, value)
    {
        if (!add(vocabulary, id_in(value), name, NULL, left_out))
            faulty = "added_tokens.json";
    }
    const json_t *listed = json_object_get(files->tokenizer, "added_tokens");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        value = json_array_get(listed, i);
        const char *text = json_string_value(json_object_get(value, "content"));
        if (!add(vocabulary, id_in(json_object_get(value, "id")), text, value, left_out))
            faulty = "tokenizer.json";
    }
    json_t *decoder = json_object_get(files->settings, "added_tokens_decoder");
    json_object_foreach(decoder, name, value)
    {
        const bool is_number = *name && strspn(name, "0123456789") == strlen(name);
        const char *text = json_string_value(json_object_get(value, "content"));
        if (!add(vocabulary, is_number ? strtoll(name, NULL, 10) : -1, text, value, left_out))
            faulty = "tokenizer_config.json";
    }
    vocabulary->left_out = json_object_size(left_out);
    json_decref(left_out);
    if (faulty)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s/%s: an added token lacks its text or number", files->folder, faulty);
    return CLQ_OK;
}

bool clqi_vocabulary_find(const clqi_vocabulary *vocabulary, const char *text, uint64_t *id)
{
    const size_t length = text ? strlen(text) : 0;
    for (*id = 0; length && *id < vocabulary->count; ++*id) {
        if (vocabulary->tokens[*id].length == length && memcmp(vocabulary->tokens[*id].text, text, length) == 0)
            return true;
    }
    return false;
}

/* llama.cpp looks for a user-defined token in the text as it came, before spaces are replaced by their mark. */
static void write_text(const clqi_token *token, uint64_t id, clqi_writer *texts)
{
    const size_t start = texts->length, mark = strlen(SPACE_MARK);
    clqi_gguf_write_number(texts, 0, 8);
    if (!token->length)
        clqi_write_format(texts, "[PAD%" PRIu64 "]", id);
    for (size_t i = 0; i < token->length; i++) {
        const bool is_space = token->type == CLQI_TOKEN_USER_DEFINED && i + mark <= token->length &&
                              memcmp(token->text + i, SPACE_MARK, mark) == 0;
        clqi_write_bytes(texts, is_space ? " " : token->text + i, 1);
        i += is_space ? mark - 1 : 0;
    }
    const uint64_t length = texts->length - start - 8;
    if (!texts->failed)
        memcpy(texts->chars + start, &length, sizeof length);
}

static int compare_texts(const void *first, const void *second)
{
    const clqi_token *a = first, *b = second;
    return a->length == b->length ? memcmp(a->text, b->text, a->length) : a->length < b->length ? -1 : 1;
}

/* llama.cpp aborts on a text that has two ids. */
static clq_status check_distinct(const clqi_writer *texts, uint64_t count, clq_error *error)
{
    clqi_token *sorted = texts->failed ? NULL : calloc(count + 1, sizeof *sorted);
    if (!sorted)
        return CLQI_OUT_OF_MEMORY(error);
    clqi_cursor cursor = {.at = texts->chars, .left = texts->length};
    for (uint64_t id = 0, length = 0; id < count; id++) {
        sorted[id].text = clqi_gguf_take_string(&cursor, &length);
        sorted[id].length = length;
    }
    qsort(sorted, count, sizeof *sorted, compare_texts);
    clq_status status = CLQ_OK;
    for (uint64_t i = 1; i < count && status == CLQ_OK; i++) {
        if (compare_texts(&sorted[i - 1], &sorted[i]) == 0)
            status = CLQI_FAIL(error, CLQ_UNSUPPORTED, "two tokens are '%.*s', and llama.cpp loads no such vocabulary",
                               (int)clqi_min(sorted[i].length, 100), sorted[i].text);
    }
    free(sorted);
    return status;
}

clq_status clqi_vocabulary_write(const clqi_vocabulary *vocabulary, bool has_scores, clqi_gguf_keys *keys,
                                 clq_error *error)
{
    clqi_writer texts = {0}, types = {0}, scores = {0};
    for (uint64_t id = 0; id < vocabulary->count; id++) {
        const clqi_token *token = &vocabulary->tokens[id];
        const float score = token->length ? token->score : GAP_SCORE;
        write_text(token, id, &texts);
        clqi_gguf_write_number(&types, token->length ? token->type : CLQI_TOKEN_UNUSED, 4);
        if (has_scores)
            clqi_write_bytes(&scores, &score, sizeof score);
    }
    const clq_status status = check_distinct(&texts, vocabulary->count, error);
    clqi_gguf_set_array(keys, "tokenizer.ggml.tokens", CLQI_GGUF_STRING, vocabulary->count, &texts);
    if (has_scores)
        clqi_gguf_set_array(keys, "tokenizer.ggml.scores", CLQI_GGUF_F32, vocabulary->count, &scores);
    clqi_gguf_set_array(keys, "tokenizer.ggml.token_type", CLQI_GGUF_I32, vocabulary->count, &types);
    return status;
}
