/* Convolution and GEMM. */
#ifndef CLQUANT_CONVOLUTION_H
#define CLQUANT_CONVOLUTION_H

#include "clquant/context.h"

#endif
