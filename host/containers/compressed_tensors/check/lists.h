/* `targets` and `ignore`, matched as each loader matches them. */
#ifndef CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_LISTS_H
#define CLQI_CONTAINERS_COMPRESSED_TENSORS_CHECK_LISTS_H

#include "containers/compressed_tensors/check/groups.h"
#include "containers/compressed_tensors/matcher.h"

typedef struct clqi_config_lists {
    const clqi_groups *groups;
    clqi_matcher **matchers; /* each group's targets, then `ignore` */
    json_t *names;           /* every name that was looked up, as keys */
    json_t *used;            /* and every entry that matched one */
} clqi_config_lists;

typedef struct clqi_match {
    const clqi_group *group; /* NULL if the module is ignored, or no group quantizes its weight */
    const char *entry;       /* that decided; NULL if none matched */
    bool is_by_class;
} clqi_match;

/* A wrong expression is CLQ_INVALID_ARGUMENT. Call clqi_config_lists_close() even if this fails. */
clq_status clqi_config_lists_open(const clqi_groups *groups, clqi_config_lists *lists, clq_error *error);
void clqi_config_lists_close(clqi_config_lists *lists);

/* `class_name` is what the module is in that loader, or NULL if no usual target would name it. */
clq_status clqi_config_lists_match(clqi_config_lists *lists, clqi_loader loader, const char *name,
                                   const char *class_name, clqi_match *match, clq_error *error);

/* Reports the entries that fit none of the names that were looked up. */
clq_status clqi_config_lists_report_unused(const clqi_config_lists *lists, clqi_findings *findings, clq_error *error);

#endif
