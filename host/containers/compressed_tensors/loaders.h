/* What the loaders of compressed-tensors take: the planning half of its clqi_container. */
#ifndef CLQI_COMPRESSED_TENSORS_LOADERS_H
#define CLQI_COMPRESSED_TENSORS_LOADERS_H

#include "model/sink.h"

const char *clqi_why_loaders_need_floats(const clqi_model *model, size_t tensor);
const char *clqi_why_loaders_misread(const clqi_model *model, size_t tensor, const clqi_format *format);

/* Fills the sink's notes. */
void clqi_note_loading(clqi_sink *sink);

#endif
