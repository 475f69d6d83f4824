#include "io/npy.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"
#include "io/limits.h"
#include "io/writer.h"

static const char magic[] = "\x93NUMPY";

enum {
    MAGIC_BYTES = sizeof magic - 1,
    PREFIX_BYTES = MAGIC_BYTES + 4, /* of version 1, with the version and the length */
    DATA_ALIGNMENT = 64,
};

static const struct {
    const char *code;
    clqi_stored_dtype dtype;
} codes[] = {
    {"f2", CLQI_STORED_F16},  {"f4", CLQI_STORED_F32}, {"f8", CLQI_STORED_F64}, {"V2", CLQI_STORED_BF16},
    {"i1", CLQI_STORED_I8},   {"i2", CLQI_STORED_I16}, {"i4", CLQI_STORED_I32}, {"i8", CLQI_STORED_I64},
    {"u1", CLQI_STORED_U8},   {"u2", CLQI_STORED_U16}, {"u4", CLQI_STORED_U32}, {"u8", CLQI_STORED_U64},
    {"b1", CLQI_STORED_BOOL}, {"c8", CLQI_STORED_C64},
};

/* The header is a Python dictionary with three keys. */
typedef struct cursor {
    const char *at;
    const char *end;
} cursor;

static void skip_spaces(cursor *text)
{
    while (text->at < text->end && (*text->at == ' ' || (*text->at >= '\t' && *text->at <= '\r')))
        text->at++;
}

static bool take(cursor *text, const char *expected)
{
    skip_spaces(text);
    const size_t length = strlen(expected);
    if ((size_t)(text->end - text->at) < length || memcmp(text->at, expected, length) != 0)
        return false;
    text->at += length;
    return true;
}

static bool take_string(cursor *text, char *value, size_t capacity)
{
    if (!take(text, "'") && !take(text, "\""))
        return false;
    const char *close = memchr(text->at, text->at[-1], (size_t)(text->end - text->at));
    if (!close || (size_t)(close - text->at) >= capacity)
        return false;
    memcpy(value, text->at, (size_t)(close - text->at));
    value[close - text->at] = '\0';
    text->at = close + 1;
    return true;
}

static bool take_size(cursor *text, uint64_t *size)
{
    skip_spaces(text);
    const char *start = text->at;
    for (*size = 0; text->at < text->end && *text->at >= '0' && *text->at <= '9'; text->at++)
        *size = clqi_add(clqi_multiply(*size, 10), (uint64_t)(*text->at - '0'));
    const bool has_digits = text->at > start;
    take(text, "L"); /* Python 2's long integers */
    return has_digits;
}

static clq_status corrupt(clq_error *error)
{
    return CLQI_FAIL(error, CLQ_BAD_INPUT, "its .npy header is corrupt");
}

static clq_status parse_dtype(cursor *text, clqi_npy_header *header, clq_error *error)
{
    char name[32] = "";
    if (take(text, "["))
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it holds records; save each field as a plain array");
    if (!take_string(text, name, sizeof name))
        return corrupt(error);
    header->big_endian = name[0] == '>';
    const char *code = name + (name[0] && strchr("<>|=", name[0]));
    for (size_t i = 0; i < CLQI_COUNT(codes); i++) {
        if (strcmp(code, codes[i].code) == 0) {
            header->dtype = codes[i].dtype;
            return CLQ_OK;
        }
    }
    return CLQI_FAIL(error, CLQ_UNSUPPORTED, "its dtype '%s' cannot be read; save it as float32", name);
}

static clq_status parse_order(cursor *text, clqi_npy_header *header, clq_error *error)
{
    header->fortran_order = take(text, "True");
    return header->fortran_order || take(text, "False") ? CLQ_OK : corrupt(error);
}

static clq_status parse_shape(cursor *text, clqi_npy_header *header, clq_error *error)
{
    if (!take(text, "("))
        return corrupt(error);
    for (bool has_comma = true; !take(text, ")"); has_comma = take(text, ",")) {
        if (header->rank == CLQ_MAX_RANK)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "its rank is past the limit of %d", CLQ_MAX_RANK);
        if (!has_comma || !take_size(text, &header->shape[header->rank++]))
            return corrupt(error);
    }
    return CLQ_OK;
}

static clq_status parse_dictionary(cursor *text, clqi_npy_header *header, clq_error *error)
{
    static const struct {
        const char *key;
        clq_status (*parse)(cursor *, clqi_npy_header *, clq_error *);
    } fields[] = {{"descr", parse_dtype}, {"fortran_order", parse_order}, {"shape", parse_shape}};
    unsigned missing = (1U << CLQI_COUNT(fields)) - 1;
    if (!take(text, "{"))
        return corrupt(error);
    for (bool has_comma = true; !take(text, "}"); has_comma = take(text, ",")) {
        char key[16];
        if (!has_comma || !take_string(text, key, sizeof key) || !take(text, ":"))
            return corrupt(error);
        size_t field = 0;
        while (field < CLQI_COUNT(fields) && strcmp(key, fields[field].key) != 0)
            field++;
        if (field == CLQI_COUNT(fields) || !(missing >> field & 1))
            return corrupt(error);
        missing ^= 1U << field;
        CLQI_TRY(fields[field].parse(text, header, error));
    }
    skip_spaces(text);
    return missing == 0 && text->at == text->end ? CLQ_OK : corrupt(error);
}

bool clqi_npy_has_magic(const void *start, size_t bytes)
{
    return bytes >= MAGIC_BYTES && memcmp(start, magic, MAGIC_BYTES) == 0;
}

clq_status clqi_npy_parse(const void *start, size_t bytes, clqi_npy_header *header, clq_error *error)
{
    *header = (clqi_npy_header){0};
    const uint8_t *prefix = start;
    if (!clqi_npy_has_magic(start, bytes))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is not a .npy file");
    if (bytes < PREFIX_BYTES + 2)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated within its header");
    const unsigned version = prefix[MAGIC_BYTES];
    if (version < 1 || version > 3)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "its .npy version is %u; versions 1 to 3 can be read", version);
    const size_t text_offset = version == 1 ? PREFIX_BYTES : PREFIX_BYTES + 2;
    uint64_t length = 0;
    for (size_t i = text_offset; i-- > MAGIC_BYTES + 2;)
        length = length << 8 | prefix[i];
    header->data_offset = text_offset + length;
    if (header->data_offset > CLQI_MAX_NPY_HEADER_BYTES)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "its header claims %" PRIu64 " bytes, and the limit is %d",
                         header->data_offset, CLQI_MAX_NPY_HEADER_BYTES);
    if (header->data_offset > bytes)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated within its header");
    cursor text = {(const char *)start + text_offset, (const char *)start + header->data_offset};
    return parse_dictionary(&text, header, error);
}

clq_status clqi_npy_format(const clq_tensor *tensor, char **header, size_t *bytes, clq_error *error)
{
    size_t row = 0;
    while (codes[row].dtype != clqi_stored_dtype_of(tensor->dtype))
        row++;
    clqi_writer writer = {0};
    clqi_write_text(&writer, magic);
    clqi_write_bytes(&writer, "\1\0\0\0", 4);
    clqi_write_format(&writer, "{'descr': '<%s', 'fortran_order': False, 'shape': (", codes[row].code);
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        clqi_write_format(&writer, "%s%" PRIu64, axis ? ", " : "", tensor->shape[axis]);
    clqi_write_text(&writer, tensor->rank == 1 ? ",), }" : "), }");
    const size_t total = clqi_round_up(writer.length + 1, DATA_ALIGNMENT);
    clqi_write_format(&writer, "%*s", (int)(total - writer.length), "\n");
    CLQI_TRY(clqi_writer_finish(&writer, header, bytes, error));
    (*header)[PREFIX_BYTES - 2] = (char)(total - PREFIX_BYTES);
    (*header)[PREFIX_BYTES - 1] = (char)((total - PREFIX_BYTES) >> 8);
    return CLQ_OK;
}
