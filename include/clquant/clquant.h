/* The whole public API, except opencl.h, which needs OpenCL's own headers. */
#ifndef CLQUANT_CLQUANT_H
#define CLQUANT_CLQUANT_H

#include "clquant/bench.h"
#include "clquant/budget.h"
#include "clquant/calibrate.h"
#include "clquant/cast.h"
#include "clquant/check.h"
#include "clquant/checkpoint.h"
#include "clquant/compare.h"
#include "clquant/context.h"
#include "clquant/convolution.h"
#include "clquant/gguf_types.h"
#include "clquant/job.h"
#include "clquant/model.h"
#include "clquant/quantize.h"
#include "clquant/rounding.h"
#include "clquant/status.h"
#include "clquant/tensor.h"

#endif
