#include "base/utf8.h"

size_t clqi_utf8_decode(const char *text, uint32_t *point)
{
    static const uint32_t least_of_length[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *point = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
        return 0;
    const size_t length = bytes[0] < 0xE0 ? 2 : bytes[0] < 0xF0 ? 3 : 4;
    *point &= 0x7FU >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *point = *point << 6 | (bytes[i] & 0x3FU);
    }
    const bool is_surrogate = *point >= 0xD800 && *point <= 0xDFFF;
    return *point < least_of_length[length] || *point > 0x10FFFF || is_surrogate ? 0 : length;
}

bool clqi_is_utf8(const char *text)
{
    while (*text) {
        uint32_t point = 0;
        const size_t length = clqi_utf8_decode(text, &point);
        if (length == 0)
            return false;
        text += length;
    }
    return true;
}
