#include "containers/compressed_tensors/check/lists.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "containers/compressed_tensors/transformers_faults.h"
#include "model/pattern.h"

static bool is_expression(const char *entry)
{
    return strncmp(entry, "re:", strlen("re:")) == 0;
}

clq_status clqi_config_lists_open(const clqi_groups *groups, clqi_config_lists *lists, clq_error *error)
{
    *lists = (clqi_config_lists){groups, (clqi_matcher **)calloc(groups->count + 1, sizeof(clqi_matcher *)),
                                 json_object(), json_object()};
    if (!lists->matchers || !lists->names || !lists->used)
        return CLQI_OUT_OF_MEMORY(error);
    for (size_t i = 0; i < groups->count; i++)
        CLQI_TRY(clqi_matcher_create(groups->items[i].targets, &lists->matchers[i], error));
    return clqi_matcher_create(groups->ignore, &lists->matchers[groups->count], error);
}

void clqi_config_lists_close(clqi_config_lists *lists)
{
    for (size_t i = 0; lists->matchers && i <= lists->groups->count; i++)
        clqi_matcher_destroy(lists->matchers[i]);
    free((void *)lists->matchers);
    json_decref(lists->names);
    json_decref(lists->used);
}

static clq_status find(clqi_config_lists *lists, size_t list, const char *name, const char **entry, clq_error *error)
{
    CLQI_TRY(clqi_matcher_find(lists->matchers[list], name, entry, error));
    return *entry && json_object_set_new_nocheck(lists->used, *entry, json_null()) ? CLQI_OUT_OF_MEMORY(error) : CLQ_OK;
}

static bool lists_class(const json_t *list, const char *class_name)
{
    for (size_t i = 0; class_name && i < json_array_size(list); i++) {
        if (strcmp(json_string_value(json_array_get(list, i)), class_name) == 0)
            return true;
    }
    return false;
}

/* Whether a later group's entry wins over an earlier one's. In both loaders the same entry belongs to its last group.
 * Otherwise vLLM keeps the config's order, and transformers sorts: names, then expressions. */
static bool outranks(const char *later, const char *earlier, clqi_loader loader)
{
    if (!earlier || strcmp(later, earlier) == 0)
        return true;
    if (loader == CLQI_VLLM)
        return false;
    return is_expression(later) != is_expression(earlier) ? is_expression(earlier) : strcmp(later, earlier) < 0;
}

clq_status clqi_config_lists_match(clqi_config_lists *lists, clqi_loader loader, const char *name,
                                   const char *class_name, clqi_match *match, clq_error *error)
{
    const clqi_groups *groups = lists->groups;
    *match = (clqi_match){0};
    if (json_object_set_new_nocheck(lists->names, name, json_null()))
        return CLQI_OUT_OF_MEMORY(error);
    CLQI_TRY(find(lists, groups->count, name, &match->entry, error));
    if (!match->entry && loader != CLQI_VLLM && lists_class(groups->ignore, class_name))
        match->entry = class_name;
    if (match->entry)
        return CLQ_OK;
    const clqi_group *by_class = NULL;
    for (size_t i = 0; i < groups->count; i++) {
        const char *entry = NULL;
        CLQI_TRY(find(lists, i, name, &entry, error));
        if (entry && outranks(entry, match->entry, loader))
            *match = (clqi_match){&groups->items[i], entry, false};
        if (lists_class(groups->items[i].targets, class_name))
            by_class = &groups->items[i];
    }
    if (!match->group && by_class)
        *match = (clqi_match){by_class, class_name, true};
    if (match->group && match->group->packing == CLQI_PACKING_NONE)
        match->group = NULL;
    return CLQ_OK;
}

/* An entry may have gone unused only because another matched first. */
static clq_status fits_a_name(const clqi_config_lists *lists, const char *entry, bool *fits, clq_error *error)
{
    const bool is_class = isupper((unsigned char)entry[0]) && !strchr(entry, '.');
    *fits = is_class || strcmp(entry, CLQI_NO_EXPERTS) == 0 || json_object_get(lists->used, entry) ||
            json_object_get(lists->names, entry);
    if (*fits || !is_expression(entry))
        return CLQ_OK;
    clqi_pattern *pattern = NULL;
    clq_status status = clqi_pattern_create(entry, strlen(entry), &pattern, error);
    for (void *at = json_object_iter(lists->names); at && !*fits && status == CLQ_OK;
         at = json_object_iter_next(lists->names, at))
        status = clqi_pattern_match(pattern, json_object_iter_key(at), strlen(json_object_iter_key(at)), fits, error);
    clqi_pattern_destroy(pattern);
    return status;
}

clq_status clqi_config_lists_report_unused(const clqi_config_lists *lists, clqi_findings *findings, clq_error *error)
{
    for (size_t list = 0; list <= lists->groups->count; list++) {
        const clqi_group *group = list < lists->groups->count ? &lists->groups->items[list] : NULL;
        const json_t *entries = group ? group->targets : lists->groups->ignore;
        for (size_t i = 0; i < json_array_size(entries) && (!group || group->packing != CLQI_PACKING_NONE); i++) {
            const char *entry = json_string_value(json_array_get(entries, i));
            bool fits = false;
            CLQI_TRY(fits_a_name(lists, entry, &fits, error));
            if (!fits && group)
                clqi_found(findings, CLQI_WARNING_RULE("matches-nothing"), CLQI_IN_ALL, entry,
                           "this target of %s matches no matrix under any loader's names", group->name);
            else if (!fits)
                clqi_found(findings, CLQI_NOTE_RULE("matches-nothing"), CLQI_IN_ALL, entry,
                           "this entry of `ignore` matches no matrix under any loader's names");
        }
    }
    return CLQ_OK;
}
