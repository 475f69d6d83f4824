/* The encoder that rounds with calibration data: a weighted scale search, and error feedback between columns. */
#ifndef CLQI_ENCODE_FEEDBACK_H
#define CLQI_ENCODE_FEEDBACK_H

#include "clquant/rounding.h"
#include "encode/encoder.h"

typedef struct clqi_feedback_encoder {
    clqi_encoder base;
    const clq_rounding *rounding;
    const size_t *stage; /* the tensors that read its input, in the order of its matrices */
} clqi_feedback_encoder;

/* It encodes only the tensors of `stage`, and keeps both arguments. */
clqi_feedback_encoder clqi_feedback_encoder_of(const clq_rounding *rounding, const size_t *stage);

#endif
