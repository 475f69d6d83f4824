/* The names of schemes, rules, layouts and arithmetics. */
#include <strings.h>

#include "base/size.h"
#include "base/text.h"
#include "clquant/gguf_types.h"
#include "reference/schemes.h"

enum {
    MAX_SCHEMES = 64,
};

static const char *const rule_names[] = {
    [CLQ_RULE_FLOOR] = "floor", [CLQ_RULE_RCEIL] = "rceil",   [CLQ_RULE_EVEN] = "even",
    [CLQ_RULE_MAX] = "max",     [CLQ_RULE_SEARCH] = "search", [CLQ_RULE_SIGNED] = "signed",
};
static const char *const layout_names[] = {
    [CLQ_LAYOUT_ROWS] = "rows",
    [CLQ_LAYOUT_NZ] = "nz",
    [CLQ_LAYOUT_SWIZZLED] = "swizzled",
};
static const char *const arithmetic_names[] = {
    [CLQ_ARITHMETIC_DIVIDE] = "divide",
    [CLQ_ARITHMETIC_RECIPROCAL] = "reciprocal",
};

const clq_scheme_info *clq_scheme_at(size_t index)
{
    const clqi_scheme *scheme = clqi_scheme_at(index);
    return scheme ? &scheme->info : NULL;
}

clq_status clq_scheme_find(const char *name, const clq_scheme_info **scheme, clq_error *error)
{
    const char *names[MAX_SCHEMES] = {0};
    for (size_t i = 0; i < MAX_SCHEMES && clq_scheme_at(i); i++)
        names[i] = clq_scheme_at(i)->name;
    size_t index;
    const clq_status status = clqi_parse_name("scheme", name, names, MAX_SCHEMES, &index, error);
    if (status != CLQ_OK && clq_gguf_type_of_scheme(name))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT,
                         "%s is one of GGUF's types, which only a .gguf file stores: `clquant quantize MODEL -o "
                         "NAME.gguf` writes one",
                         clq_gguf_type_of_scheme(name)->scheme);
    CLQI_TRY(status);
    *scheme = clq_scheme_at(index);
    return CLQ_OK;
}

/* What NPU kernels' documents call two of the rules. */
static const char *usual_rule_name(const char *name)
{
    return !name ? NULL : strcasecmp(name, "ocp") == 0 ? "floor" : strcasecmp(name, "nv") == 0 ? "rceil" : name;
}

clq_status clq_scale_rule_parse(const char *name, clq_scale_rule *rule, clq_error *error)
{
    size_t index;
    CLQI_TRY(clqi_parse_name("scale rule", usual_rule_name(name), rule_names, CLQI_COUNT(rule_names), &index, error));
    *rule = (clq_scale_rule)index;
    return CLQ_OK;
}

clq_status clq_layout_parse(const char *name, clq_layout *layout, clq_error *error)
{
    size_t index;
    CLQI_TRY(clqi_parse_name("layout", name, layout_names, CLQI_COUNT(layout_names), &index, error));
    *layout = (clq_layout)index;
    return CLQ_OK;
}

clq_status clq_arithmetic_parse(const char *name, clq_arithmetic *arithmetic, clq_error *error)
{
    size_t index;
    CLQI_TRY(clqi_parse_name("arithmetic", name, arithmetic_names, CLQI_COUNT(arithmetic_names), &index, error));
    *arithmetic = (clq_arithmetic)index;
    return CLQ_OK;
}

const char *clq_scale_rule_name(clq_scale_rule rule)
{
    return (size_t)rule < CLQI_COUNT(rule_names) ? rule_names[rule] : NULL;
}

const char *clq_layout_name(clq_layout layout)
{
    return (size_t)layout < CLQI_COUNT(layout_names) ? layout_names[layout] : NULL;
}

const char *clq_arithmetic_name(clq_arithmetic arithmetic)
{
    return (size_t)arithmetic < CLQI_COUNT(arithmetic_names) ? arithmetic_names[arithmetic] : NULL;
}
