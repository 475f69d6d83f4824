#include "cli/cli.h"

const char *cli_scheme_choice(size_t index)
{
    return clq_scheme_at(index) ? clq_scheme_at(index)->name : NULL;
}

const char *cli_scale_rule_choice(size_t index)
{
    return clq_scale_rule_name((clq_scale_rule)(CLQ_RULE_FLOOR + index));
}

const char *cli_float_dtype_choice(size_t index)
{
    return CLQ_F32 + index <= CLQ_BF16 ? clq_dtype_name((clq_dtype)(CLQ_F32 + index)) : NULL;
}
