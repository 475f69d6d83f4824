/* A tensor file, or a folder of headerless ones, as a sink. */
#ifndef CLQI_CAST_SINK_H
#define CLQI_CAST_SINK_H

#include "containers/cast/parts.h"
#include "model/sink.h"

/* Call clqi_sink_close() even if opening fails. */

/* A safetensors file with the parts of each quantized tensor, and the others as they are. It copies `metadata`,
 * which may be NULL. With `keeps_input`, a quantized tensor's values are stored beside its parts. */
clq_status clqi_cast_sink_open(const clqi_plan *plan, json_t *metadata, bool keeps_input, clqi_sink **sink,
                               clq_error *error);

/* A folder with a headerless file for each array of the plan's one tensor, which is quantized. */
clq_status clqi_raw_sink_open(const clqi_plan *plan, clqi_sink **sink, clq_error *error);

/* A .npy or headerless file with the plan's one tensor, which is kept. */
clq_status clqi_array_sink_open(const clqi_plan *plan, bool is_npy, clqi_sink **sink, clq_error *error);

/* The whole of a tensor that the plan quantizes. */
clq_quantized clqi_describe_whole(const clqi_plan *plan, size_t tensor);

#endif
