/* Sizes as people write them. */
#ifndef CLQI_IO_SIZES_H
#define CLQI_IO_SIZES_H

#include "base/error.h"

/* Reads bits for each weight, such as 4.25bpw, as the bytes of that many weights. It fails on any other text. */
bool clqi_parse_bits_per_weight(const char *text, uint64_t weights, uint64_t *bytes);

#endif
