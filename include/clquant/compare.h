/* Comparing checkpoints and tensor files. */
#ifndef CLQUANT_COMPARE_H
#define CLQUANT_COMPARE_H

#include "clquant/context.h"

#endif
