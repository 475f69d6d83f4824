/* Whether llama.cpp will load a GGUF model. */
#ifndef CLQI_CONTAINERS_GGUF_CHECK_H
#define CLQI_CONTAINERS_GGUF_CHECK_H

#include "model/findings.h"

extern const char *const clqi_gguf_loaders[];

/* A header that cannot be parsed is a failure; any other fault is a finding. */
clq_status clqi_gguf_check(const char *path, bool headers_only, const clqi_notifier *notifier, clqi_findings *findings,
                           clq_error *error);

#endif
