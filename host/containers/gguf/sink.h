/* Writing a GGUF model, in one file or in several. */
#ifndef CLQI_CONTAINERS_GGUF_SINK_H
#define CLQI_CONTAINERS_GGUF_SINK_H

#include "containers/gguf/source.h"
#include "model/sink.h"

/* Takes over `output`, whose keys, types and parts are set. Each file's name is `stem` and a suffix; with a NULL `stem`
 * the one file is the job's whole output. Call clqi_sink_close() even if this fails. */
clq_status clqi_gguf_sink_open(const clqi_gguf_source *source, const clqi_plan *plan, clqi_gguf *output,
                               size_t part_count, const char *stem, clqi_sink **sink, clq_error *error);

#endif
