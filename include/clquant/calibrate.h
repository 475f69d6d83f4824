/* Calibrating activation ranges. */
#ifndef CLQUANT_CALIBRATE_H
#define CLQUANT_CALIBRATE_H

#include "clquant/context.h"

#endif
