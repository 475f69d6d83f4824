/* Quantizing and dequantizing a model. */
#ifndef CLQUANT_CHECKPOINT_H
#define CLQUANT_CHECKPOINT_H

#include "clquant/context.h"

#endif
