#include "containers/gguf/splitters.h"

#include <string.h>

#include "base/size.h"

#define WORDS "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|"
#define UPPER "[\\p{Lu}\\p{Lt}\\p{Lm}\\p{Lo}\\p{M}]"
#define LOWER "[\\p{Ll}\\p{Lm}\\p{Lo}\\p{M}]"
#define CASED_WORDS "[^\\r\\n\\p{L}\\p{N}]?" UPPER "*" LOWER "+|[^\\r\\n\\p{L}\\p{N}]?" UPPER "+" LOWER "*|"
#define REST(after_symbols) "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n" after_symbols "]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

static const struct {
    const char *name;
    const char *expression;
    bool ignores_merges; /* a word that is a token is taken whole */
} splitters[] = {
    {"qwen2", WORDS "\\p{N}" REST(""), false},
    {"llama-bpe", WORDS "\\p{N}{1,3}" REST(""), true},
    {"smaug-bpe", WORDS "\\p{N}{1,3}" REST(""), false},
    {"tekken", CASED_WORDS "\\p{N}" REST("/"), true},
};

bool clqi_json_is_text(const json_t *value, const char *text)
{
    return json_is_string(value) && strcmp(json_string_value(value), text) == 0;
}

static bool has_type(const json_t *step, const char *type)
{
    return clqi_json_is_text(json_object_get(step, "type"), type);
}

/* NULL past the last. */
static const json_t *step_at(const json_t *tokenizer, const char *stage, size_t index)
{
    static const char *const lists[] = {"normalizers", "pretokenizers", "processors"};
    const json_t *whole = json_object_get(tokenizer, stage);
    for (size_t i = 0; i < CLQI_COUNT(lists); i++) {
        if (json_object_get(whole, lists[i]))
            return json_array_get(json_object_get(whole, lists[i]), index);
    }
    return index == 0 && json_is_object(whole) ? whole : NULL;
}

const json_t *clqi_tokenizer_step(const json_t *tokenizer, const char *stage, const char *type)
{
    for (size_t i = 0; step_at(tokenizer, stage, i); i++) {
        if (has_type(step_at(tokenizer, stage, i), type))
            return step_at(tokenizer, stage, i);
    }
    return NULL;
}

static const char *splitter_of_expression(const json_t *split, bool ignores_merges)
{
    /* Keeping each match apart is the same as removing all that lies between matches, when they cover the text. */
    const bool is_inverted = json_is_true(json_object_get(split, "invert"));
    if (!clqi_json_is_text(json_object_get(split, "behavior"), is_inverted ? "Removed" : "Isolated"))
        return NULL;
    const json_t *expression = json_object_get(json_object_get(split, "pattern"), "Regex");
    for (size_t i = 0; i < CLQI_COUNT(splitters); i++) {
        if (clqi_json_is_text(expression, splitters[i].expression) && splitters[i].ignores_merges == ignores_merges)
            return splitters[i].name;
    }
    return NULL;
}

const char *clqi_splitter_of(const json_t *tokenizer)
{
    const json_t *normalizer = step_at(tokenizer, "normalizer", 0);
    if (normalizer && (!has_type(normalizer, "NFC") || step_at(tokenizer, "normalizer", 1)))
        return NULL;
    const json_t *first = step_at(tokenizer, "pre_tokenizer", 0), *second = step_at(tokenizer, "pre_tokenizer", 1);
    const json_t *bytes = second ? second : first;
    if (step_at(tokenizer, "pre_tokenizer", 2) || !has_type(bytes, "ByteLevel") ||
        json_is_true(json_object_get(bytes, "add_prefix_space")))
        return NULL;
    const bool ignores_merges = json_is_true(json_object_get(json_object_get(tokenizer, "model"), "ignore_merges"));
    if (json_is_false(json_object_get(bytes, "use_regex")))
        return has_type(first, "Split") ? splitter_of_expression(first, ignores_merges) : NULL;
    if (ignores_merges)
        return NULL;
    if (!second)
        return "gpt-2";
    return has_type(first, "Digits") && json_is_true(json_object_get(first, "individual_digits")) ? "smollm" : NULL;
}
