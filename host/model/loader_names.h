/* The names under which loaders know a module. They match `targets` and `ignore` against these, not the file's.
 *
 * A family's renames are rules FROM>TO, applied in order. Each replaces the first run of whole dotted parts that it
 * matches. In FROM, ^ and $ tie it to the name's ends, and # is any number, which TO repeats. Bars in TO's last part
 * give the modules that a layer is split into, as in "qkv>q_proj|k_proj|v_proj". */
#ifndef CLQI_MODEL_LOADER_NAMES_H
#define CLQI_MODEL_LOADER_NAMES_H

#include "io/limits.h"
#include "model/family.h"

typedef enum clqi_loader {
    CLQI_TRANSFORMERS_4,
    CLQI_TRANSFORMERS_5,
    CLQI_VLLM,
    CLQI_LOADER_COUNT,
} clqi_loader;

enum {
    CLQI_MAX_LOADER_NAMES = 4,
    CLQI_LOADER_NAME_BYTES = CLQI_MAX_NAME_BYTES + 256,
};

typedef struct clqi_names {
    size_t count;  /* 0 for an expert that the loader stacks with others, and never matches */
    bool is_split; /* all the names are real. Otherwise only one is, and the likeliest is first */
    char names[CLQI_MAX_LOADER_NAMES][CLQI_LOADER_NAME_BYTES];
} clqi_names;

/* `module` is the first `length` bytes of a tensor's name. */
void clqi_loader_names(const clqi_family *family, clqi_loader loader, const char *module, size_t length,
                       clqi_names *names);

#endif
