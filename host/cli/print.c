/* Results, warnings and errors, safe for a terminal whatever names they hold. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/call.h"

enum {
    LONGEST_FORMAT = 2048,
    LONGEST_PRINT = 16384,
};

void cli_error_set(clq_error *error, clq_status status, const char *format, ...)
{
    if (!error)
        return;
    /* The arguments may include the old message. */
    clq_error filled = {.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(filled.message, sizeof filled.message, format, arguments);
    va_end(arguments);
    clq_make_printable(filled.message);
    *error = filled;
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wformat-nonliteral"

/* Only the format's own newlines may reach the terminal. To find them, this formats a second time with spaces in their
 * place, and sees where the two texts differ. */
static void print_safely(FILE *stream, const char *format, va_list arguments)
{
    char flat_format[LONGEST_FORMAT];
    char text[LONGEST_PRINT];
    char flat[LONGEST_PRINT];
    snprintf(flat_format, sizeof flat_format, "%s", format);
    for (char *at = flat_format; (at = strchr(at, '\n'));)
        *at = ' ';
    va_list again;
    va_copy(again, arguments);
    vsnprintf(text, sizeof text, format, arguments);
    vsnprintf(flat, sizeof flat, flat_format, again);
    va_end(again);
    clq_make_printable(flat);
    for (size_t i = 0; flat[i]; i++)
        if (text[i] == '\n' && flat[i] == ' ')
            flat[i] = '\n';
    cli_progress_clear();
    fputs(flat, stream);
}

#pragma GCC diagnostic pop

void cli_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_safely(stdout, format, arguments);
    va_end(arguments);
}

void cli_summary(const cli_call *call, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!cli_given(call, "quiet"))
        print_safely(stdout, format, arguments);
    va_end(arguments);
}

void cli_warn(const char *format, ...)
{
    cli_progress_clear();
    fputs("clquant: warning: ", stderr);
    va_list arguments;
    va_start(arguments, format);
    print_safely(stderr, format, arguments);
    va_end(arguments);
    fputs("\n", stderr);
}

clq_status cli_print_json(json_t *value, clq_error *error)
{
    /* The text is ASCII, so that no name can put a control character on a terminal. */
    char *text = value ? json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_ENCODE_ANY) : NULL;
    json_decref(value);
    if (!text)
        return CLI_OUT_OF_MEMORY(error);
    cli_progress_clear();
    puts(text);
    free(text);
    return CLQ_OK;
}

json_t *cli_json_real(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *cli_json_text(const char *text)
{
    if (!text)
        return json_null();
    json_t *value = json_string(text);
    char *mended = value ? NULL : strdup(text);
    if (mended) {
        clq_make_printable(mended);
        value = json_string(mended);
    }
    free(mended);
    return value;
}

void cli_json_append(json_t **array, json_t *value)
{
    if (json_array_append_new(*array, value) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

json_t *cli_json_shape(const uint64_t *shape, uint32_t rank)
{
    json_t *sizes = json_array();
    for (uint32_t axis = 0; axis < rank; axis++)
        cli_json_append(&sizes, json_integer((json_int_t)shape[axis]));
    return sizes;
}

static CLI_PRINTF(1) cli_label label(const char *format, ...)
{
    cli_label made;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(made.text, sizeof made.text, format, arguments);
    va_end(arguments);
    return made;
}

cli_label cli_bytes(uint64_t bytes)
{
    if (bytes < 1024)
        return label("%" PRIu64 " B", bytes);
    const char *prefix = "KMGTPE";
    double size = (double)bytes / 1024;
    for (; size >= 1023.5; prefix++)
        size /= 1024;
    return label("%.*f %ciB", size < 9.995 ? 2 : size < 99.95 ? 1 : 0, size, *prefix);
}

cli_label cli_seconds(double seconds)
{
    if (seconds < 0.9995)
        return label("%.*f ms", seconds < 0.00995 ? 2 : 0, seconds * 1000);
    if (seconds < 59.95)
        return label("%.1f s", seconds);
    const long long whole = llround(seconds);
    if (whole < 3600)
        return label("%lld min %02lld s", whole / 60, whole % 60);
    return label("%lld h %02lld min", whole / 3600, whole / 60 % 60);
}

cli_label cli_decibels(double snr_db)
{
    return isnan(snr_db) ? label("-") : snr_db == INFINITY ? label("exact") : label("%.2f dB", snr_db);
}

cli_label cli_shape(const uint64_t *shape, uint32_t rank)
{
    cli_label sizes = {0};
    for (uint32_t axis = 0; axis < rank; axis++)
        sizes = label("%s%s%" PRIu64, sizes.text, axis ? ", " : "", shape[axis]);
    return label("[%s]", sizes.text);
}

double cli_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
