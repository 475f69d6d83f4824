/* Quantizing and dequantizing tensor files. */
#ifndef CLQUANT_CAST_H
#define CLQUANT_CAST_H

#include "clquant/context.h"

#endif
