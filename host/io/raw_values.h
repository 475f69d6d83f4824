/* Noticing that a headerless file does not hold what the user said. */
#ifndef CLQI_IO_RAW_VALUES_H
#define CLQI_IO_RAW_VALUES_H

#include "base/notify.h"
#include "io/tensor_file.h"

/* Warns, and returns true, if a headerless file is being read as f32 but starts like f64. */
bool clqi_warn_of_raw_f64(const clqi_tensor_file *file, const clqi_notifier *notifier);

/* torch.save() is often given a name that ends in .bin, and its bytes would pass for floats. */
clq_status clqi_check_not_archive(const clqi_file *file, clq_error *error);

#endif
