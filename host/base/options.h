/* Reading an options struct from a caller built against an older or newer header. */
#ifndef CLQI_BASE_OPTIONS_H
#define CLQI_BASE_OPTIONS_H

#include "base/error.h"

/* Copies `given` (which may be NULL) into `options`, with zeros for the fields it lacks. */
clq_status clqi_options_read(const void *given, void *options, size_t options_size, clq_error *error);

#endif
