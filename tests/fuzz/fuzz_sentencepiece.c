/* A tokenizer.model. */
#include "fuzz/support.h"
#include "io/sentencepiece.h"
#include "support/gguf.h"

void fuzz_prepare(void)
{
    const test_bytes seed = small_sentencepiece();
    fuzz_seed(seed.data, seed.length);
}

bool fuzz_one(const char *text, size_t bytes)
{
    clqi_sentencepiece model;
    const bool is_accepted = succeeds(clqi_sentencepiece_parse(text, bytes, &model, &test_error));
    for (size_t i = 0; is_accepted && i < model.count; i++) {
        const clqi_token *piece = &model.pieces[i];
        require(piece->length > 0 && piece->text > text && piece->length <= bytes - (size_t)(piece->text - text));
        require(piece->type >= CLQI_TOKEN_NORMAL && piece->type <= CLQI_TOKEN_BYTE);
    }
    free(model.pieces);
    return is_accepted;
}
