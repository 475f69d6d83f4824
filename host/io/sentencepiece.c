#include "io/sentencepiece.h"

#include <math.h>
#include <stdlib.h>

#include "io/cursor.h"
#include "io/limits.h"

enum wire_type {
    VARINT = 0,
    FIXED_64 = 1,
    DELIMITED = 2,
    FIXED_32 = 5,
};

/* A field's number and wire type, as the file joins them. */
enum tag {
    MODEL_PIECE = 1 << 3 | DELIMITED,
    MODEL_TRAINER = 2 << 3 | DELIMITED,
    MODEL_NORMALIZER = 3 << 3 | DELIMITED,
    PIECE_TEXT = 1 << 3 | DELIMITED,
    PIECE_SCORE = 2 << 3 | FIXED_32,
    PIECE_TYPE = 3 << 3 | VARINT,
    TRAINER_MODEL_TYPE = 3 << 3 | VARINT,
    NORMALIZER_CHARACTER_MAP = 2 << 3 | DELIMITED,
    NORMALIZER_ADDS_PREFIX = 3 << 3 | VARINT,
    NORMALIZER_REMOVES_SPACES = 4 << 3 | VARINT,
};

enum {
    MODEL_TYPE_BPE = 2
};

typedef struct field {
    uint64_t tag;
    uint64_t number;      /* of a varint */
    clqi_cursor contents; /* of any other */
} field;

static uint64_t take_varint(clqi_cursor *cursor)
{
    uint64_t number = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        const uint64_t byte = clqi_cursor_number(cursor, 1);
        number |= (byte & 0x7F) << shift;
        if (byte < 0x80)
            return number;
    }
    cursor->ran_out = true;
    return 0;
}

/* False at the end of the message, and for a malformed field, which leaves `ran_out` set. */
static bool take_field(clqi_cursor *message, field *next)
{
    if (message->left == 0)
        return false;
    *next = (field){.tag = take_varint(message)};
    const uint64_t wire = next->tag & 7;
    if (wire == VARINT) {
        next->number = take_varint(message);
    } else if (wire == DELIMITED || wire == FIXED_32 || wire == FIXED_64) {
        next->contents.left = wire == DELIMITED ? take_varint(message) : wire == FIXED_32 ? 4 : 8;
        next->contents.at = clqi_cursor_take(message, next->contents.left);
    } else {
        message->ran_out = true;
    }
    return !message->ran_out;
}

static clq_status parse_piece(clqi_cursor message, size_t id, clqi_token *piece, clq_error *error)
{
    *piece = (clqi_token){0};
    uint64_t type = CLQI_TOKEN_NORMAL;
    for (field next; take_field(&message, &next);) {
        if (next.tag == PIECE_TEXT) {
            piece->text = next.contents.at;
            piece->length = next.contents.left;
        } else if (next.tag == PIECE_SCORE) {
            memcpy(&piece->score, next.contents.at, sizeof piece->score);
        } else if (next.tag == PIECE_TYPE) {
            type = next.number;
        }
    }
    if (message.ran_out || !piece->length || isnan(piece->score) || type < CLQI_TOKEN_NORMAL || type > CLQI_TOKEN_BYTE)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "piece %zu has no valid text, score and type", id);
    piece->type = (clqi_token_type)type;
    return CLQ_OK;
}

static bool parse_trainer(clqi_cursor message, clqi_sentencepiece *model)
{
    for (field next; take_field(&message, &next);) {
        if (next.tag == TRAINER_MODEL_TYPE)
            model->is_bpe = next.number == MODEL_TYPE_BPE;
    }
    return !message.ran_out;
}

static bool parse_normalizer(clqi_cursor message, clqi_sentencepiece *model)
{
    bool maps_characters = false, removes_spaces = true;
    for (field next; take_field(&message, &next);) {
        if (next.tag == NORMALIZER_CHARACTER_MAP)
            maps_characters = next.contents.left > 0;
        else if (next.tag == NORMALIZER_ADDS_PREFIX)
            model->adds_space_prefix = next.number != 0;
        else if (next.tag == NORMALIZER_REMOVES_SPACES)
            removes_spaces = next.number != 0;
    }
    model->normalizes = maps_characters || removes_spaces;
    return !message.ran_out;
}

clq_status clqi_sentencepiece_parse(const char *file, size_t bytes, clqi_sentencepiece *model, clq_error *error)
{
    *model = (clqi_sentencepiece){.adds_space_prefix = true};
    clqi_cursor message = {.at = file, .left = bytes};
    size_t count = 0;
    bool is_sound = true;
    for (field next; is_sound && take_field(&message, &next);) {
        count += next.tag == MODEL_PIECE;
        if (next.tag == MODEL_TRAINER)
            is_sound = parse_trainer(next.contents, model);
        else if (next.tag == MODEL_NORMALIZER)
            is_sound = parse_normalizer(next.contents, model);
    }
    if (!is_sound || message.ran_out || count == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated, or not a SentencePiece model");
    if (count > CLQI_MAX_TOKENS)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it has %zu pieces; the limit is %d", count, CLQI_MAX_TOKENS);
    model->pieces = calloc(count, sizeof *model->pieces);
    if (!model->pieces)
        return CLQI_OUT_OF_MEMORY(error);
    message = (clqi_cursor){.at = file, .left = bytes};
    for (field next; take_field(&message, &next);) {
        if (next.tag != MODEL_PIECE)
            continue;
        CLQI_TRY(parse_piece(next.contents, model->count, &model->pieces[model->count], error));
        model->count++;
    }
    return CLQ_OK;
}
