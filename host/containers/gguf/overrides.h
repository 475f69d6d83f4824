/* Keys that the user sets. */
#ifndef CLQI_CONTAINERS_GGUF_OVERRIDES_H
#define CLQI_CONTAINERS_GGUF_OVERRIDES_H

#include "io/gguf_keys.h"

/* Each text is KEY=TYPE:VALUE, the type being int, float, bool or str. The list ends with NULL, and may be NULL. A key
 * that exists keeps its type, since llama.cpp refuses a known key of another. */
clq_status clqi_gguf_override_keys(const char *const *texts, clqi_gguf_keys *keys, clq_error *error);

#endif
