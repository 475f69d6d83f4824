#include "io/sizes.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/size.h"
#include "clquant/budget.h"

enum {
    MOST_DIGITS = 18,
};

/* A decimal number, held exactly, so that neither the locale nor rounding can move a limit. */
typedef struct decimal {
    uint64_t digits, divisor;
    const char *unit;
} decimal;

static decimal read_decimal(const char *text)
{
    decimal number = {.divisor = 1};
    bool has_point = false;
    for (int count = 0; count < MOST_DIGITS && (isdigit((unsigned char)*text) || (*text == '.' && !has_point));
         text++, count++) {
        number.divisor *= has_point ? 10 : 1;
        number.digits = *text == '.' ? number.digits : number.digits * 10 + (uint64_t)(*text - '0');
        has_point |= *text == '.';
    }
    number.unit = text + (*text == ' ');
    return number;
}

/* It gives 0 for more than any disk holds. */
static uint64_t times(decimal number, uint64_t factor)
{
    const __uint128_t product = (__uint128_t)number.digits * factor / number.divisor;
    return product <= INT64_MAX ? (uint64_t)product : 0;
}

bool clqi_parse_bits_per_weight(const char *text, uint64_t weights, uint64_t *bytes)
{
    const decimal number = read_decimal(text);
    *bytes = times(number, weights) / 8;
    return number.digits > 0 && strcasecmp(number.unit, "bpw") == 0;
}

clq_status clq_bytes_parse(const char *text, uint64_t *bytes, clq_error *error)
{
    if (!text || !bytes)
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "a size and a place for its bytes are needed");
    static const char letters[] = "KMGT";
    const decimal number = read_decimal(text);
    const char *letter = *number.unit ? strchr(letters, toupper((unsigned char)*number.unit)) : NULL;
    const bool is_binary = letter && strcasecmp(number.unit + 1, "iB") == 0;
    uint64_t factor = 1;
    for (const char *power = letters; letter && power <= letter; power++)
        factor *= is_binary ? 1024 : 1000;
    const char *rest = letter ? number.unit + 1 + is_binary : number.unit;
    *bytes = times(number, factor);
    if (*bytes == 0 || (*rest && strcasecmp(rest, "B") != 0))
        return CLQI_FAIL(error, CLQ_INVALID_ARGUMENT, "'%s' is not a size such as 500M, 5.5GB or 80MiB", text);
    return CLQ_OK;
}
