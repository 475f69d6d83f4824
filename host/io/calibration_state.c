#include "io/calibration_state.h"

#include <inttypes.h>
#include <string.h>

#include "base/size.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie in memory");

static const char magic[8] = {'C', 'L', 'Q', 'S', 'T', 'A', 'T', 'E'};
static const uint32_t version = 1;

typedef struct record {
    uint64_t count, zeros, nans, infinities, ignored;
    float min, max;
    int32_t width_exponent;
    uint32_t lengths[2];
    uint32_t unused;
} record;

/* FNV-1a. */
static uint64_t checksum(const unsigned char *source, size_t bytes)
{
    uint64_t hash = 0xCBF29CE484222325U;
    for (size_t i = 0; i < bytes; i++)
        hash = (hash ^ source[i]) * 0x100000001B3U;
    return hash;
}

static void put(clqi_state_writer *writer, const void *source, size_t bytes)
{
    if (writer->target)
        memcpy(writer->target + writer->bytes, source, bytes);
    writer->bytes += bytes;
}

void clqi_state_write_header(clqi_state_writer *writer, const clqi_state_header *header)
{
    put(writer, magic, sizeof magic);
    put(writer, &version, sizeof version);
    put(writer, header, sizeof *header);
}

void clqi_state_write_histogram(clqi_state_writer *writer, const clq_histogram *histogram)
{
    const uint64_t *sides[] = {histogram->negative, histogram->positive};
    record fields = {
        .count = histogram->count,
        .zeros = histogram->zeros,
        .nans = histogram->nans,
        .infinities = histogram->infinities,
        .ignored = histogram->ignored,
        .min = histogram->min,
        .max = histogram->max,
        .width_exponent = histogram->width_exponent,
        .lengths = {histogram->bins, histogram->bins},
    };
    for (size_t side = 0; side < 2; side++)
        while (fields.lengths[side] && !sides[side][fields.lengths[side] - 1])
            fields.lengths[side]--;
    const uint32_t name_bytes = (uint32_t)strlen(histogram->name);
    put(writer, &name_bytes, sizeof name_bytes);
    put(writer, histogram->name, name_bytes);
    put(writer, &fields, sizeof fields);
    for (size_t side = 0; side < 2; side++)
        put(writer, sides[side], fields.lengths[side] * sizeof(uint64_t));
}

void clqi_state_write_end(clqi_state_writer *writer)
{
    const uint64_t sum = writer->target ? checksum(writer->target, writer->bytes) : 0;
    put(writer, &sum, sizeof sum);
}

static clq_status take(clqi_state_reader *reader, void *target, size_t bytes, clq_error *error)
{
    if (bytes > reader->bytes - reader->at)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the state is truncated");
    memcpy(target, reader->source + reader->at, bytes);
    reader->at += bytes;
    return CLQ_OK;
}

clq_status clqi_state_read_header(clqi_state_reader *reader, clqi_state_header *header, clq_error *error)
{
    if (reader->bytes < sizeof magic || memcmp(reader->source, magic, sizeof magic) != 0)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "it is not a calibration state");
    reader->at = sizeof magic;
    uint32_t found;
    CLQI_TRY(take(reader, &found, sizeof found, error));
    if (found != version)
        return CLQI_FAIL(error, CLQ_UNSUPPORTED, "the state has version %" PRIu32 ", and clquant %s reads %" PRIu32,
                         found, clq_version(), version);
    return take(reader, header, sizeof *header, error);
}

clq_status clqi_state_read_name(clqi_state_reader *reader, clq_error *error)
{
    uint32_t bytes;
    CLQI_TRY(take(reader, &bytes, sizeof bytes, error));
    const size_t kept = clqi_min(bytes, CLQI_MAX_NAME_BYTES);
    CLQI_TRY(take(reader, reader->name, kept, error));
    reader->name[kept] = '\0';
    return strlen(reader->name) == bytes ? CLQ_OK : CLQI_FAIL(error, CLQ_BAD_INPUT, "a name in the state is damaged");
}

clq_status clqi_state_read_histogram(clqi_state_reader *reader, clq_histogram *histogram, uint64_t *counts,
                                     clq_error *error)
{
    record fields;
    CLQI_TRY(take(reader, &fields, sizeof fields, error));
    for (size_t side = 0; side < 2; side++) {
        if (fields.lengths[side] > histogram->bins)
            return CLQI_FAIL(error, CLQ_BAD_INPUT, "tensor '%s' has more counts than bins", reader->name);
        CLQI_TRY(take(reader, counts + side * histogram->bins, fields.lengths[side] * sizeof *counts, error));
    }
    histogram->count = fields.count;
    histogram->zeros = fields.zeros;
    histogram->nans = fields.nans;
    histogram->infinities = fields.infinities;
    histogram->ignored = fields.ignored;
    histogram->min = fields.min;
    histogram->max = fields.max;
    histogram->width_exponent = fields.width_exponent;
    return CLQ_OK;
}

clq_status clqi_state_read_end(clqi_state_reader *reader, clq_error *error)
{
    const uint64_t expected = checksum(reader->source, reader->at);
    uint64_t found;
    CLQI_TRY(take(reader, &found, sizeof found, error));
    if (found != expected)
        return CLQI_FAIL(error, CLQ_BAD_INPUT, "the state is damaged: its checksum is wrong");
    return reader->at == reader->bytes ? CLQ_OK : CLQI_FAIL(error, CLQ_BAD_INPUT, "other data follows the state");
}
