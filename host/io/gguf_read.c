/* Parsing a GGUF header, and following a split model through its parts. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/size.h"
#include "io/gguf.h"
#include "io/limits.h"
#include "io/path.h"

#define PART_PATTERN "-00000-of-00000"

static clq_status check_start(clqi_cursor *cursor, clq_error *error)
{
    static const char pointer[] = "version https://git-lfs";
    if (cursor->left >= strlen(pointer) && memcmp(cursor->at, pointer, strlen(pointer)) == 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is a Git LFS pointer; run 'git lfs pull' to fetch the file");
    const char *magic = clqi_cursor_take(cursor, 4);
    if (!magic || memcmp(magic, "GGUF", 4) != 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, magic ? "it is not a GGUF file" : "it is empty or truncated");
    const uint64_t version = clqi_cursor_number(cursor, 4);
    if (cursor->ran_out || cursor->left < 16)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated within its header");
    if (version == 0x02000000 || version == 0x03000000)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "it is a big-endian GGUF file; convert it with gguf-convert-endian");
    if (version != 2 && version != 3)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "its GGUF version is %" PRIu64 "; clquant reads 2 and 3", version);
    return CLQ_OK;
}

static clq_status parse_tensor(clqi_cursor *cursor, uint64_t index, size_t part, clqi_gguf *gguf, clq_error *error)
{
    uint64_t length = 0, shape[CLQI_GGUF_MAX_RANK] = {0};
    const char *text = clqi_gguf_take_string(cursor, &length);
    if (!text)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated within the name of tensor %" PRIu64, index);
    if (length == 0 || length > CLQI_GGUF_MAX_NAME_BYTES || memchr(text, 0, length))
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the name of tensor %" PRIu64 " is empty, not text or over %d bytes",
                         index, CLQI_GGUF_MAX_NAME_BYTES);
    char name[CLQI_GGUF_MAX_NAME_BYTES + 1] = "";
    memcpy(name, text, length);
    const uint32_t rank = (uint32_t)clqi_cursor_number(cursor, 4);
    if (rank > CLQI_GGUF_MAX_RANK)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' has rank %u; the limit is %d", name, rank,
                         CLQI_GGUF_MAX_RANK);
    for (uint32_t axis = rank; axis > 0; axis--)
        shape[axis - 1] = clqi_cursor_number(cursor, 8);
    const uint64_t id = clqi_cursor_number(cursor, 4);
    const uint64_t offset = clqi_cursor_number(cursor, 8);
    if (cursor->ran_out)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is truncated within the entry of tensor '%s'", name);
    const clq_gguf_type *type = clqi_gguf_type_of_id(id);
    if (!type)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "tensor '%s' has the unknown type %" PRIu64, name, id);
    CLQI_TRY(clqi_gguf_add(gguf, name, type, rank, shape, error));
    gguf->tensors[gguf->count - 1].part = part;
    gguf->tensors[gguf->count - 1].offset = offset;
    return CLQ_OK;
}

/* Checks the offsets of the tensors from `first` on, and makes them count from the file's first byte. */
static clq_status place_tensors(clqi_gguf *gguf, size_t first, uint64_t data_start, uint64_t alignment,
                                uint64_t file_bytes, clq_error *error)
{
    uint64_t expected = 0;
    for (size_t i = first; i < gguf->count; i++) {
        clqi_gguf_tensor *tensor = &gguf->tensors[i];
        const uint64_t bytes = tensor->rows * tensor->row_bytes;
        if (tensor->offset < expected)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' overlaps the one before it, '%s'", tensor->name,
                             tensor[-1].name);
        if (tensor->offset > expected)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' is at offset %" PRIu64 ", but belongs at %" PRIu64,
                             tensor->name, tensor->offset, expected);
        tensor->offset += data_start;
        if (tensor->offset + bytes > file_bytes)
            return CLQI_FAIL(error, CLQ_BAD_INPUT,
                             "it is truncated: it has %" PRIu64 " bytes, and tensor '%s' ends at byte %" PRIu64,
                             file_bytes, tensor->name, tensor->offset + bytes);
        expected += clqi_round_up(bytes, alignment);
    }
    return CLQ_OK;
}

clq_status clqi_gguf_parse(const char *file, uint64_t bytes, size_t part, clqi_gguf_keys *keys, clqi_gguf *gguf,
                           clq_error *error)
{
    clqi_cursor cursor = {.at = file, .left = clqi_min(bytes, CLQI_MAX_GGUF_HEADER_BYTES)};
    CLQI_TRY(check_start(&cursor, error));
    const uint64_t tensor_count = clqi_cursor_number(&cursor, 8);
    const uint64_t key_count = clqi_cursor_number(&cursor, 8);
    if (tensor_count > CLQI_MAX_TENSORS)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it claims %" PRIu64 " tensors; the limit is %d", tensor_count,
                         CLQI_MAX_TENSORS);
    CLQI_TRY(clqi_gguf_keys_parse(&cursor, key_count, keys, error));
    const uint64_t alignment = clqi_gguf_alignment(keys);
    if (!alignment)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "key 'general.alignment': it is not a u32 power of two");
    const size_t first = gguf->count;
    for (uint64_t i = 0; i < tensor_count; i++)
        CLQI_TRY(parse_tensor(&cursor, i, part, gguf, error));
    return place_tensors(gguf, first, clqi_round_up((uint64_t)(cursor.at - file), alignment), alignment, bytes, error);
}

bool clqi_is_gguf(const char *path)
{
    clqi_file file;
    char magic[4] = "";
    if (clqi_path_has_suffix(path, ".gguf"))
        return !clqi_path_is_folder(path);
    if (clqi_path_is_file(path) && clqi_file_open(path, &file, NULL) == CLQ_OK) {
        clqi_file_read(&file, 0, magic, sizeof magic, NULL);
        clqi_file_close(&file);
    }
    return memcmp(magic, "GGUF", sizeof magic) == 0;
}

void clqi_gguf_append_suffix(clqi_writer *name, size_t part, size_t part_count)
{
    if (part_count > 1)
        clqi_write_format(name, "-%05zu-of-%05zu", part + 1, part_count);
    clqi_write_text(name, ".gguf");
}

static size_t length_without_extension(const char *path)
{
    return strlen(path) - (clqi_path_has_suffix(path, ".gguf") ? strlen(".gguf") : 0);
}

size_t clqi_gguf_stem_length(const char *path)
{
    const size_t length = length_without_extension(path), numbers = strlen(PART_PATTERN);
    for (size_t i = 0; i < numbers; i++) {
        const int c = length > numbers ? (unsigned char)path[length - numbers + i] : 0;
        if (PART_PATTERN[i] == '0' ? c < '0' || c > '9' : c != PART_PATTERN[i])
            return length;
    }
    return length - numbers;
}

typedef struct split_keys {
    uint64_t part;
    uint64_t part_count;
    uint64_t tensor_count;
} split_keys;

static clq_status take_split_keys(clqi_gguf_keys *keys, split_keys *split, clq_error *error)
{
    const char *const names[] = {"split.no", "split.count", "split.tensors.count"};
    uint64_t *const values[] = {&split->part, &split->part_count, &split->tensor_count};
    *split = (split_keys){0};
    for (size_t i = 0; i < CLQI_COUNT(names); i++) {
        clqi_gguf_value_type type;
        if (clqi_gguf_get_type(keys, names[i], &type) && !clqi_gguf_get_unsigned(keys, names[i], values[i]))
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "key '%s': it is not a count", names[i]);
        clqi_gguf_remove(keys, names[i]);
    }
    /* A merged file keeps the keys, with a count of 0. */
    split->part_count = clqi_max(split->part_count, 1);
    if (split->part_count > CLQI_GGUF_MAX_PARTS || split->part >= split->part_count)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it claims to be part %" PRIu64 " of %" PRIu64, split->part + 1,
                         split->part_count);
    return CLQ_OK;
}

/* Appends the file as the next part. */
static clq_status read_part(const char *path, clqi_gguf *gguf, split_keys *split, clq_error *error)
{
    clqi_shard *parts = realloc(gguf->parts, (gguf->part_count + 1) * sizeof *parts);
    if (!parts)
        return CLQI_OUT_OF_MEMORY(error);
    gguf->parts = parts;
    clqi_file file;
    CLQI_TRY(clqi_file_open(path, &file, error));
    const size_t part = gguf->part_count++;
    parts[part] = (clqi_shard){.path = strdup(path), .size = file.size, .modified_ns = file.modified_ns};
    clqi_gguf_keys later_keys = {0};
    clqi_gguf_keys *keys = part == 0 ? &gguf->keys : &later_keys;
    clq_status status = parts[part].path ? clqi_file_map(&file, error) : CLQI_OUT_OF_MEMORY(error);
    if (status == CLQ_OK) {
        parts[part].name = clqi_path_name(parts[part].path);
        status = clqi_gguf_parse(file.mapping, file.size, part, keys, gguf, error);
        if (status == CLQ_OK)
            status = take_split_keys(keys, split, error);
        if (status != CLQ_OK)
            clqi_error_prefix(error, "%s", path);
    }
    clqi_gguf_keys_free(&later_keys);
    clqi_file_close(&file);
    return status;
}

static clq_status read_sibling(const char *given, const split_keys *expected, clqi_gguf *gguf, clq_error *error)
{
    const size_t part = gguf->part_count;
    clqi_writer writer = {0};
    clqi_write_bytes(&writer, given, clqi_gguf_stem_length(given));
    clqi_gguf_append_suffix(&writer, part, expected->part_count);
    char *path = NULL;
    CLQI_TRY(clqi_writer_finish(&writer, &path, NULL, error));
    split_keys split = {0};
    clq_status status = clqi_path_is_file(path)
                            ? read_part(path, gguf, &split, error)
                            : CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: this part of the model is missing", path);
    if (status == CLQ_OK && (split.part != part || split.part_count != expected->part_count ||
                             split.tensor_count != expected->tensor_count))
        status = CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: its keys say that it is another part, or of another model", path);
    free(path);
    return status;
}

clq_status clqi_gguf_open(const char *path, clqi_gguf *gguf, clq_error *error)
{
    *gguf = (clqi_gguf){0};
    split_keys split = {0};
    CLQI_TRY(read_part(path, gguf, &split, error));
    if (split.part_count == 1)
        return CLQ_OK;
    if (clqi_gguf_stem_length(path) == length_without_extension(path))
        return CLQI_FAIL(error, CLQ_BAD_INPUT,
                         "%s: it is part %" PRIu64 " of a split model, so its name must end with -%05" PRIu64
                         "-of-%05" PRIu64 ".gguf",
                         path, split.part + 1, split.part + 1, split.part_count);
    if (split.part != 0)
        clqi_gguf_free(gguf);
    while (gguf->part_count < split.part_count)
        CLQI_TRY(read_sibling(path, &split, gguf, error));
    if (gguf->count != split.tensor_count)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "%s: its parts hold %zu tensors, but should hold %" PRIu64, path,
                         gguf->count, split.tensor_count);
    return CLQ_OK;
}
