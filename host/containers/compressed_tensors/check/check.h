/* Holding a compressed-tensors checkpoint against what its loaders expect. docs/check.md lists the rules. */
#ifndef CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_CHECK_H
#define CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_CHECK_H

#include "model/findings.h"
#include "model/sink.h"

/* In the order of clqi_loader, and ending with NULL. */
extern const char *const clqi_compressed_tensors_loaders[];

/* `path` is a folder or a name in the hub cache. */
clq_status clqi_compressed_tensors_check(const char *path, bool headers_only, const clqi_notifier *notifier,
                                         clqi_findings *findings, clq_error *error);

/* Warns of what is wrong with the headers and config that this sink is about to write. */
clq_status clqi_compressed_tensors_check_sink(const clqi_sink *sink, const clqi_notifier *notifier, clq_error *error);

#endif
