/* GGUF headers, of one file or of a split model. The data is read and written with io/file.h, at the offsets here. */
#ifndef CLQI_IO_GGUF_H
#define CLQI_IO_GGUF_H

#include "base/text.h"
#include "clquant/gguf_types.h"
#include "io/gguf_keys.h"
#include "io/model_folder.h"

enum {
    CLQI_GGUF_MAX_RANK = 4,
    CLQI_GGUF_MAX_NAME_BYTES = 63,
    CLQI_GGUF_MAX_PARTS = 65535,
};

/* Every type that a file can hold: the public ones, and those without a scheme, which are floats, integers and the
 * types that can only be copied. NULL for an unknown id or name. A name may be in any letter case. */
const clq_gguf_type *clqi_gguf_type_of_id(uint64_t id);
const clq_gguf_type *clqi_gguf_type_named(const char *name);

/* These map F32, F16 and BF16. Any other type gives CLQ_DTYPE_DEFAULT. */
const clq_gguf_type *clqi_gguf_type_of_dtype(clq_dtype dtype);
clq_dtype clqi_gguf_type_dtype(const clq_gguf_type *type);

typedef struct clqi_gguf_tensor {
    const char *name;
    const clq_gguf_type *type;
    uint32_t rank;
    uint64_t shape[CLQI_GGUF_MAX_RANK]; /* row-major, which is the reverse of the file's order */
    uint64_t rows;                      /* the product of every axis but the last */
    uint64_t columns;
    uint64_t row_bytes;
    size_t part;     /* of a split model; it never falls from one tensor to the next */
    uint64_t offset; /* from the first byte of that file */
} clqi_gguf_tensor;

/* Starts as {0}. */
typedef struct clqi_gguf {
    clqi_gguf_keys keys; /* without those of the split, which reading and writing deal with */
    clqi_gguf_tensor *tensors;
    size_t count;
    size_t capacity;
    json_t *indices;   /* by name */
    clqi_shard *parts; /* the files that were read; their tables are empty */
    size_t part_count;
} clqi_gguf;

/* Appends a tensor to part 0, copying its name. It may move gguf->tensors. */
clq_status clqi_gguf_add(clqi_gguf *gguf, const char *name, const clq_gguf_type *type, uint32_t rank,
                         const uint64_t *shape, clq_error *error);

/* NULL if there is none. Constant time. */
const clqi_gguf_tensor *clqi_gguf_find(const clqi_gguf *gguf, const char *name);

/* `general.alignment`, or its default; 0 if it is no u32 power of two. */
uint64_t clqi_gguf_alignment(const clqi_gguf_keys *keys);

void clqi_gguf_free(clqi_gguf *gguf);

/* Whether the path is named as a GGUF file, or is a file that starts as one. */
bool clqi_is_gguf(const char *path);

/* Reads and checks the header of the file, and of every other part if it is one of a split model. Call
 * clqi_gguf_free() even if this fails. */
clq_status clqi_gguf_open(const char *path, clqi_gguf *gguf, clq_error *error);

/* Parses a whole file from memory. Its tensors are appended as those of `part`, and all its keys go to `keys`. */
clq_status clqi_gguf_parse(const char *file, uint64_t bytes, size_t part, clqi_gguf_keys *keys, clqi_gguf *gguf,
                           clq_error *error);

/* Appends "-00001-of-00003.gguf" for part 0 of 3, and ".gguf" for the only part. */
void clqi_gguf_append_suffix(clqi_writer *name, size_t part, size_t part_count);

/* How much of the path comes before such a suffix. */
size_t clqi_gguf_stem_length(const char *path);

typedef struct clqi_gguf_plan {
    char *header; /* goes at offset 0. Release it with free() */
    size_t header_bytes;
    uint64_t file_bytes;
} clqi_gguf_plan;

/* Sets the offsets of the part's tensors, and makes its header. */
clq_status clqi_gguf_plan_file(clqi_gguf *gguf, size_t part, size_t part_count, clqi_gguf_plan *plan, clq_error *error);

/* Gives each tensor its part, so that no file has more than `max_bytes` or `max_tensors`, unless one tensor alone is
 * too large. A limit of 0 is none. */
clq_status clqi_gguf_split(clqi_gguf *gguf, uint64_t max_bytes, uint64_t max_tensors, size_t *part_count,
                           clq_error *error);

#endif
