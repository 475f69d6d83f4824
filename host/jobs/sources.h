/* Choosing the container that reads a path, and reading a source from the calling thread. */
#ifndef CLQI_JOBS_SOURCES_H
#define CLQI_JOBS_SOURCES_H

#include "base/notify.h"
#include "io/tensor_file.h"
#include "runner/cut.h"

/* Call clqi_source_close() even if these fail. The second also takes tensor files, and `hints` may be NULL. */
clq_status clqi_open_model(const char *path, clqi_source **source, clq_error *error);
clq_status clqi_open_model_or_file(const char *path, const clqi_tensor_hints *hints, clqi_source **source,
                                   clq_error *error);

/* Whether it is the table of a quantized checkpoint's shard. */
bool clqi_has_quantized_layers(const clqi_tensor_table *table);

/* Reads the tile of a few MiB that starts at `first` into `scratch`. With `dtype` u8 it reads a verbatim tensor's
 * bytes. */
clq_status clqi_read_next(const clqi_source *source, clqi_reader *reader, size_t tensor, clq_dtype dtype,
                          uint64_t first, clqi_scratch *scratch, clq_tensor *values, clq_error *error);

/* Warns if the source is a headerless file whose values do not look like the dtype that was given. */
void clqi_warn_of_wrong_dtype(const clqi_source *source, const clqi_notifier *notifier);

#endif
