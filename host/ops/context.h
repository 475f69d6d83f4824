/* What jobs may know of a context. */
#ifndef CLQI_OPS_CONTEXT_H
#define CLQI_OPS_CONTEXT_H

#include "base/notify.h"

const clqi_notifier *clqi_context_notifier(const clq_context *context);

/* Never CLQ_VERIFY_DEFAULT. */
clq_verify clqi_context_verify(const clq_context *context);

#endif
