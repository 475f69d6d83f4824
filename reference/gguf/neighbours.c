#include "reference/gguf/neighbours.h"

#include <math.h>

#include "reference/floats.h"

enum {
    NEIGHBOURS = 12,
};

/* In units of s and t. Where a type has only d and m, a unit moves the outer levels by `f16_move` of a step. */
typedef struct move {
    int32_t wider, lower;
} move;

static const float f16_move = 0.2F;
static const move moves[2][NEIGHBOURS] = {
    {{0, 0}, {1, 0}, {-1, 0}, {2, 0}, {-2, 0}, {3, 0}, {-3, 0}, {4, 0}, {-4, 0}, {5, 0}, {-5, 0}, {6, 0}},
    {{0, 0}, {1, 0}, {-1, 0}, {0, 1}, {0, -1}, {2, 1}, {2, -1}, {-2, 1}, {-2, -1}, {3, 0}, {1, 2}, {1, -2}},
};

uint32_t clqi_gguf_neighbour_count(const clqi_gguf_type *type)
{
    return type->scaling == CLQI_GGUF_E8M0 || type->codes.low.bits == 8 ? 1 : NEIGHBOURS;
}

static float clamp(float value, float least, float greatest)
{
    return value < least ? least : value > greatest ? greatest : value;
}

static float nearest_f16(float value)
{
    return clqi_round_to_dtype(clamp(value, -65504, 65504), CLQ_F16);
}

static int32_t nearest_scale(const clqi_gguf_type *type, float value)
{
    return (int32_t)rintf(clamp(value, (float)type->scales.least, (float)type->scales.greatest));
}

/* A wider grid with a minimum keeps its centre. */
void clqi_gguf_move_run(const clqi_gguf_type *type, const clqi_gguf_block *searched, uint32_t run, uint32_t neighbour,
                        clqi_gguf_block *moved)
{
    const move by = moves[type->has_minimum][neighbour];
    const float half_width = 0.5F * (float)(type->codes.greatest - type->codes.least);
    const float d = searched->d;
    const float m = searched->m;
    moved->d = d;
    moved->m = m;
    if (type->scaling == CLQI_GGUF_F16) {
        moved->d = nearest_f16(d * (1 + f16_move * (float)by.wider / half_width));
        if (type->has_minimum)
            moved->m = nearest_f16(m - (moved->d - d) * half_width - f16_move * (float)by.lower * d);
        return;
    }
    const int32_t s = searched->s[run];
    moved->s[run] = nearest_scale(type, (float)(s < 0 ? s - by.wider : s + by.wider));
    if (type->has_minimum)
        moved->t[run] =
            nearest_scale(type, (float)(searched->t[run] + by.lower) + (float)(moved->s[run] - s) * d * half_width / m);
}
