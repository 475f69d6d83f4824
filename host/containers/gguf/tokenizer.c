#include "containers/gguf/tokenizer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "base/text.h"
#include "containers/gguf/splitters.h"
#include "containers/gguf/vocabulary.h"
#include "io/json.h"
#include "io/limits.h"

typedef struct conversion {
    const clqi_tokenizer_request *request;
    clqi_tokenizer_files files;
    clqi_vocabulary vocabulary;
    clqi_gguf_keys *keys;
    bool is_byte_level;
} conversion;

static void set_flag(const conversion *job, const char *key, bool value)
{
    clqi_gguf_set_integer(job->keys, key, CLQI_GGUF_BOOL, value);
}

static clq_status take_byte_level(conversion *job, clq_error *error)
{
    const char *splitter = job->request->splitter ? job->request->splitter : clqi_splitter_of(job->files.tokenizer);
    if (!splitter)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "its pre_tokenizer and normalizer match no splitter that clquant knows in llama.cpp, and a "
                         "wrong one would tokenize badly. If llama.cpp has this one, name it with --override-kv "
                         "tokenizer.ggml.pre=str:NAME; or convert the model with convert_hf_to_gguf.py, and quantize "
                         "that file");
    CLQI_TRY(clqi_vocabulary_take_json(&job->vocabulary, &job->files, error));
    clqi_gguf_set_string(job->keys, "tokenizer.ggml.model", "gpt2");
    clqi_gguf_set_string(job->keys, "tokenizer.ggml.pre", splitter);
    clqi_gguf_set_array(job->keys, "tokenizer.ggml.merges", CLQI_GGUF_STRING, job->files.merge_count,
                        &job->files.merges);
    if (clqi_tokenizer_step(job->files.tokenizer, "normalizer", "NFC"))
        set_flag(job, "tokenizer.ggml.normalizer.nfc", true);
    return CLQ_OK;
}

static bool adds_space_prefix(const conversion *job, bool by_default)
{
    const json_t *tokenizer = job->files.tokenizer, *stated = json_object_get(job->files.settings, "add_prefix_space");
    const json_t *metaspace = clqi_tokenizer_step(tokenizer, "pre_tokenizer", "Metaspace");
    if (json_is_boolean(stated))
        return json_is_true(stated);
    if (metaspace)
        return !clqi_json_is_text(json_object_get(metaspace, "prepend_scheme"), "never") &&
               !json_is_false(json_object_get(metaspace, "add_prefix_space"));
    return tokenizer ? clqi_tokenizer_step(tokenizer, "normalizer", "Prepend") != NULL : by_default;
}

static void describe_pieces(const conversion *job, bool has_prefix_by_default)
{
    uint64_t id = 0;
    if (!clqi_vocabulary_find(&job->vocabulary, "<0xFF>", &id))
        clqi_warn(job->request->notifier,
                  "the tokenizer has no byte tokens, so llama.cpp fails on a character that the vocabulary lacks");
    clqi_gguf_set_string(job->keys, "tokenizer.ggml.model", "llama");
    clqi_gguf_set_string(job->keys, "tokenizer.ggml.pre", "default");
    set_flag(job, "tokenizer.ggml.add_space_prefix", adds_space_prefix(job, has_prefix_by_default));
}

static clq_status take_sentencepiece(conversion *job, clq_error *error)
{
    clqi_sentencepiece model;
    clq_status status = clqi_sentencepiece_parse(job->files.pieces, job->files.pieces_bytes, &model, error);
    if (status == CLQ_OK)
        status = clqi_vocabulary_take_pieces(&job->vocabulary, &model, error);
    free(model.pieces);
    CLQI_TRY(status);
    if (!model.is_bpe || model.normalizes)
        clqi_warn(job->request->notifier,
                  "tokenizer.model %s, which llama.cpp does not do for this family, so some text tokenizes otherwise",
                  model.is_bpe ? "normalizes text" : "chooses pieces by the unigram method");
    describe_pieces(job, model.adds_space_prefix && !job->request->is_gemma);
    return CLQ_OK;
}

static clq_status take_byte_fallback(conversion *job, clq_error *error)
{
    CLQI_TRY(clqi_vocabulary_take_json(&job->vocabulary, &job->files, error));
    describe_pieces(job, true);
    return clqi_vocabulary_score_by_merges(&job->vocabulary, &job->files, error);
}

static clq_status take_tokens(conversion *job, clq_error *error)
{
    const json_t *tokenizer = job->files.tokenizer, *model = json_object_get(tokenizer, "model");
    if (!tokenizer && !job->files.pieces)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED,
                         "%s: it has neither tokenizer.json nor tokenizer.model, and a GGUF file needs the tokenizer. "
                         "To write one, run AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER)",
                         job->files.folder);
    /* GPT-2's file is older than the model's type. */
    const bool is_bpe = json_object_get(model, "merges") != NULL;
    job->is_byte_level = is_bpe && clqi_tokenizer_step(tokenizer, "pre_tokenizer", "ByteLevel");
    const bool uses_pieces = job->files.pieces && !job->is_byte_level;
    clq_status status = CLQ_OK;
    if (job->is_byte_level)
        status = take_byte_level(job, error);
    else if (uses_pieces)
        status = take_sentencepiece(job, error);
    else if (is_bpe && json_is_true(json_object_get(model, "byte_fallback")))
        status = take_byte_fallback(job, error);
    else
        status = CLQI_FAIL(error, CLQ_UNSUPPORTED,
                           "it is neither byte-level BPE nor BPE with byte fallback. If llama.cpp's "
                           "convert_hf_to_gguf.py converts the model, quantize that file");
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s/tokenizer.%s", job->files.folder, uses_pieces ? "model" : "json");
    return status;
}

/* `role` is as in "bos_token". */
static bool find_special(const conversion *job, const char *role, uint64_t *id)
{
    clqi_text name = {0};
    clqi_text_append(&name, "%s_token", role);
    const json_t *const namings[] = {job->files.settings, job->files.special_tokens};
    for (size_t i = 0; i < CLQI_COUNT(namings); i++) {
        const json_t *token = json_object_get(namings[i], name.chars);
        const json_t *text = json_is_object(token) ? json_object_get(token, "content") : token;
        if (clqi_vocabulary_find(&job->vocabulary, json_string_value(text), id))
            return true;
    }
    clqi_text_append(&name, "_id");
    const json_t *const configs[] = {job->request->config, json_object_get(job->request->config, "text_config")};
    for (size_t i = 0; i < CLQI_COUNT(configs); i++) {
        const json_t *ids = json_object_get(configs[i], name.chars);
        if (clqi_json_get_unsigned(json_is_array(ids) ? json_array_get(ids, 0) : ids, id) &&
            *id < job->vocabulary.count)
            return true;
    }
    return false;
}

static bool is_added_by_class(const conversion *job, bool is_first)
{
    const json_t *stated = json_object_get(job->files.settings, is_first ? "add_bos_token" : "add_eos_token");
    const char *class_name = json_string_value(json_object_get(job->files.settings, "tokenizer_class"));
    if (json_is_boolean(stated) || !is_first || job->is_byte_level)
        return json_is_true(stated);
    return !job->files.tokenizer || (class_name && (strstr(class_name, "Llama") || strstr(class_name, "Gemma")));
}

/* The token that starts or ends a text, and whether tokenizing adds it. */
static void put_boundary(const conversion *job, bool is_first)
{
    const json_t *processor = clqi_tokenizer_step(job->files.tokenizer, "post_processor", "TemplateProcessing");
    const json_t *items = json_object_get(processor, "single");
    const json_t *item = json_array_get(items, is_first ? 0 : json_array_size(items) - 1);
    const char *added = json_string_value(json_object_get(json_object_get(item, "SpecialToken"), "id"));
    uint64_t id = 0;
    const bool is_in_template = clqi_vocabulary_find(&job->vocabulary, added, &id);
    const bool exists = is_in_template || find_special(job, is_first ? "bos" : "eos", &id);
    if (exists)
        clqi_gguf_set_integer(job->keys, is_first ? "tokenizer.ggml.bos_token_id" : "tokenizer.ggml.eos_token_id",
                              CLQI_GGUF_U32, id);
    set_flag(job, is_first ? "tokenizer.ggml.add_bos_token" : "tokenizer.ggml.add_eos_token",
             processor ? is_in_template : exists && is_added_by_class(job, is_first));
}

static void put_special_tokens(const conversion *job)
{
    uint64_t id = 0;
    put_boundary(job, true);
    put_boundary(job, false);
    if (find_special(job, "unk", &id))
        clqi_gguf_set_integer(job->keys, "tokenizer.ggml.unknown_token_id", CLQI_GGUF_U32, id);
    if (find_special(job, "pad", &id))
        clqi_gguf_set_integer(job->keys, "tokenizer.ggml.padding_token_id", CLQI_GGUF_U32, id);
}

static const char *template_named(const json_t *templates, const char *name)
{
    for (size_t i = 0; i < json_array_size(templates); i++) {
        const json_t *entry = json_array_get(templates, i);
        if (clqi_json_is_text(json_object_get(entry, "name"), name))
            return json_string_value(json_object_get(entry, "template"));
    }
    return strcmp(name, "default") == 0 ? json_string_value(templates) : NULL;
}

/* llama.cpp reads two: the default one, and the one for tools. */
static void put_chat_templates(const conversion *job)
{
    const clqi_tokenizer_files *files = &job->files;
    const json_t *templates = json_object_get(files->chat ? files->chat : files->settings, "chat_template");
    const char *usual = files->chat_template ? files->chat_template : template_named(templates, "default");
    const char *for_tools = files->chat_template ? files->tool_template : template_named(templates, "tool_use");
    if (usual)
        clqi_gguf_set_string(job->keys, "tokenizer.chat_template", usual);
    if (for_tools)
        clqi_gguf_set_string(job->keys, "tokenizer.chat_template.tool_use", for_tools);
}

static clq_status convert(conversion *job, clq_error *error)
{
    CLQI_TRY(clqi_tokenizer_files_load(job->request->folder, &job->files, error));
    CLQI_TRY(take_tokens(job, error));
    CLQI_TRY(clqi_vocabulary_take_added(&job->vocabulary, &job->files, error));
    if (job->vocabulary.left_out)
        clqi_warn(job->request->notifier,
                  "the embedding has no row for %" PRIu64 " of the tokenizer's added tokens, "
                  "so the file lacks them",
                  job->vocabulary.left_out);
    const clq_status status = clqi_vocabulary_write(&job->vocabulary, !job->is_byte_level, job->keys, error);
    if (status != CLQ_OK)
        clqi_error_prefix(error, "%s", job->files.folder);
    put_special_tokens(job);
    put_chat_templates(job);
    return status;
}

clq_status clqi_gguf_convert_tokenizer(const clqi_tokenizer_request *request, clqi_gguf_keys *keys, clq_error *error)
{
    if (request->token_count == 0 || request->token_count > CLQI_MAX_TOKENS)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: the embedding has %" PRIu64 " rows; the limit is %d",
                         request->folder, request->token_count, CLQI_MAX_TOKENS);
    conversion job = {.request = request, .keys = keys, .vocabulary.count = request->token_count};
    job.vocabulary.tokens = calloc(request->token_count, sizeof *job.vocabulary.tokens);
    const clq_status status = job.vocabulary.tokens ? convert(&job, error) : CLQI_OUT_OF_MEMORY(error);
    clqi_tokenizer_files_free(&job.files);
    free(job.vocabulary.tokens);
    return status;
}
