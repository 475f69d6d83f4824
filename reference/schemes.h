/* The scheme table, and the element formats it is made of. */
#ifndef CLQI_REFERENCE_SCHEMES_H
#define CLQI_REFERENCE_SCHEMES_H

#include "clquant/quantize.h"

typedef struct clqi_element {
    uint32_t bits;
    /* The magnitude that a group's extreme is scaled to: a float format's largest value, or an integer one's span. */
    float max;

    bool is_integer;
    int32_t low, high;
    /* A search's candidates are the plain scale over this apart; 0 if it has none. A finer grid gains less by clipping.
     */
    int32_t search_denominator, signed_denominator;

    int32_t mantissa_bits;
    int32_t min_exponent, max_exponent; /* of normal values */
    uint32_t max_code;                  /* codes above it are NaN, */
    bool has_infinity;                  /* except that the first may be infinity */
} clqi_element;

typedef struct clqi_scheme {
    clq_scheme_info info;
    const clqi_element *element;
    const clqi_element *asymmetric_element; /* NULL if the scheme cannot have zero points */
    uint32_t layouts;                       /* a bit for each clq_layout besides rows */
} clqi_scheme;

extern const clqi_element clqi_e4m3;

/* NULL past the table's end. */
const clqi_scheme *clqi_scheme_at(size_t index);

static inline bool clqi_has_zero_points(const clqi_element *element)
{
    return element->is_integer && element->low == 0;
}

/* The bits that a stored code takes up. A 6-bit float has a byte to itself. */
static inline uint32_t clqi_code_bits(const clqi_element *element)
{
    return element->is_integer || element->bits == 4 ? element->bits : 8;
}

/* The fewest codes that fill whole bytes. */
static inline uint32_t clqi_codes_in_whole_bytes(const clqi_element *element)
{
    const uint32_t bits = clqi_code_bits(element);
    return bits % 2 ? 8 : bits % 4 ? 4 : 8 / bits;
}

/* Whether it is int4, or like int4 in another width. */
static inline bool clqi_is_grouped_integer(const clq_scheme_info *scheme)
{
    return scheme->is_integer && scheme->block_columns != 0;
}

#endif
