#include "model/loader_names.h"

#include <stdio.h>
#include <string.h>

#include "model/names.h"

/* Loaders of multimodal models disagree on the order of these two. */
static const char to_inner_text_model[] = "^language_model.model>model.language_model";
static const char to_outer_text_model[] = "^model.language_model>language_model.model";

static const char digits[] = "0123456789";

/* The end of the parts at `name` that match `from`; NULL if they do not. */
static const char *match(const char *from, const char *name)
{
    for (; *from != '>'; from++) {
        if (*from == '$')
            return *name ? NULL : name;
        const size_t length = *from == '#' ? strspn(name, digits) : *name == *from;
        if (!length)
            return NULL;
        name += length;
    }
    return *name == '\0' || *name == '.' ? name : NULL;
}

static const char *next_number(const char *part)
{
    while (*part && strspn(part, digits) != strcspn(part, ".")) {
        part += strcspn(part, ".");
        part += *part == '.';
    }
    return part;
}

static void replace(char *name, const char *start, const char *end, const char *to)
{
    char made[2 * CLQI_LOADER_NAME_BYTES];
    size_t length = (size_t)(start - name);
    memcpy(made, name, length);
    for (const char *number = start; *to && *to != ' ' && length < CLQI_LOADER_NAME_BYTES; to++) {
        if (*to != '#') {
            made[length++] = *to;
            continue;
        }
        for (number = next_number(number); *number && *number != '.'; number++)
            made[length++] = *number;
        number += *number == '.';
    }
    if (length + strlen(end) >= CLQI_LOADER_NAME_BYTES)
        return;
    memcpy(made + length, end, strlen(end) + 1);
    memcpy(name, made, strlen(made) + 1);
}

static void apply_rule(const char *rule, char *name)
{
    const bool is_at_start = *rule == '^';
    for (const char *part = name; part; part = is_at_start ? NULL : strchr(part, '.')) {
        part += *part == '.';
        const char *end = match(rule + is_at_start, part);
        if (end) {
            replace(name, part, end, strchr(rule, '>') + 1);
            return;
        }
    }
}

static void apply_rules(const char *rules, char *name)
{
    for (const char *rule = rules; rule; rule = strchr(rule, ' ')) {
        rule += *rule == ' ';
        apply_rule(rule, name);
    }
}

static void split_at_bars(clqi_names *names, char *bar)
{
    const char *first = names->names[0];
    const char *dot = memrchr(first, '.', (size_t)(bar - first));
    const int parent = dot ? (int)(dot + 1 - first) : 0;
    for (const char *at = bar; at && names->count < CLQI_MAX_LOADER_NAMES; at = strchr(at + 1, '|')) {
        char *name = names->names[names->count++];
        const size_t length = strcspn(at + 1, "|");
        memcpy(name, first, (size_t)parent);
        memcpy(name + parent, at + 1, length);
        name[(size_t)parent + length] = '\0';
    }
    *bar = '\0';
    names->is_split = true;
}

static void add_alternative(clqi_names *names, const char *rule, bool is_likelier)
{
    memcpy(names->names[1], names->names[0], strlen(names->names[0]) + 1);
    apply_rule(rule, names->names[is_likelier ? 0 : 1]);
    names->count += strcmp(names->names[0], names->names[1]) != 0;
}

void clqi_loader_names(const clqi_family *family, clqi_loader loader, const char *module, size_t length,
                       clqi_names *names)
{
    char *name = names->names[0];
    (void)snprintf(name, CLQI_LOADER_NAME_BYTES, "%.*s", (int)length, module);
    names->count = 1;
    names->is_split = false;
    if (loader == CLQI_VLLM) {
        apply_rules(family->vllm_renames, name);
        add_alternative(names, to_outer_text_model, true);
    } else if (loader == CLQI_TRANSFORMERS_5 && clqi_family_fuses_experts(family) &&
               clqi_experts_length(name, length)) {
        names->count = 0;
    } else if (loader == CLQI_TRANSFORMERS_5 && (family->renames || (family->traits & CLQI_TESTED))) {
        apply_rules(family->renames, name);
        char *bar = strchr(name, '|');
        if (bar && !memchr(module, '|', length))
            split_at_bars(names, bar);
    } else {
        add_alternative(names, to_inner_text_model, family->renames != NULL);
    }
}
