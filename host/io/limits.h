/* Limits on what is read. Each is far above anything real; a file past one is refused at once. */
#ifndef CLQI_IO_LIMITS_H
#define CLQI_IO_LIMITS_H

enum {
    CLQI_MAX_JSON_BYTES = 100000000, /* a safetensors header, or a JSON file */
    CLQI_MAX_JSON_DEPTH = 64,
    CLQI_MAX_JSON_CONTAINERS = 4000000, /* objects and arrays, which bounds the memory of a parsed document */
    CLQI_MAX_NPY_HEADER_BYTES = 65536,
    CLQI_MAX_TENSORS = 1000000,
    CLQI_MAX_NAME_BYTES = 4096, /* of a tensor */
    CLQI_MAX_GGUF_HEADER_BYTES = 250000000,
    CLQI_MAX_GGUF_KEYS = 65536,
    CLQI_MAX_TOKENS = 4000000,
    CLQI_MAX_SENTENCEPIECE_BYTES = 100000000,
};

#endif
