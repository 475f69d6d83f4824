/* Whatever parses must be written back as the same values. */
#include "fuzz/support.h"
#include "io/json.h"

void fuzz_prepare(void)
{
    fuzz_seed_text("\xEF\xBB\xBF{\"a\": [1, -2.5e-05, true, null, {}], \"b\": \"\\u00e9\\n\\\\u0000\\\"\"}");
    fuzz_seed_text("[NaN, Infinity, -Infinity, 1e999, 1000000000000000019884624838656, 9223372036854775807, 5e-324]");
}

bool fuzz_one(const char *text, size_t bytes)
{
    json_t *value = NULL;
    json_t *strict = NULL;
    if (!succeeds(clqi_json_parse(text, bytes, &value, &test_error)))
        return false;
    if (succeeds(clqi_json_parse_strict(text, bytes, &strict, &test_error)))
        require(json_equal(value, strict));
    char *written = NULL;
    size_t written_bytes = 0;
    json_t *again = NULL;
    require(succeeds(clqi_json_format(value, (int)(bytes % 2), &written, &written_bytes, &test_error)));
    require(succeeds(clqi_json_parse(written, written_bytes, &again, &test_error)));
    require(json_equal(value, again));
    json_decref(again);
    json_decref(strict);
    json_decref(value);
    free(written);
    return true;
}
