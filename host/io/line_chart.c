#include "io/line_chart.h"

#include <math.h>

#include "base/size.h"
#include "io/writer.h"

enum {
    WIDTH = 820,
    HEIGHT = 300,
    LEFT = 70,
    RIGHT = 690,
    TOP = 40,
    BOTTOM = 250,
    LEGEND_ROWS = 12,
};

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};

typedef struct axis {
    double low, high, step;
} axis;

static bool is_shown(const clqi_chart *chart, clqi_point point)
{
    return !chart->is_logarithmic || point.y > 0;
}

static double height_of(const clqi_chart *chart, clqi_point point)
{
    return chart->is_logarithmic ? log10(point.y) : point.y;
}

/* A step is 1, 2 or 5 times a power of ten. */
static axis axis_over(double low, double high, double least_step)
{
    if (low > high)
        low = high = 0;
    const double wanted = fmax(high > low ? (high - low) / 8 : 1, least_step), power = pow(10, floor(log10(wanted)));
    const double step = power * (wanted <= power ? 1 : wanted <= 2 * power ? 2 : wanted <= 5 * power ? 5 : 10);
    const double start = floor(low / step) * step;
    return (axis){start, fmax(ceil(high / step) * step, start + step), step};
}

static void find_axes(const clqi_chart *chart, axis *x, axis *y)
{
    clqi_point low = {INFINITY, chart->is_logarithmic ? INFINITY : 0}, high = {-INFINITY, -INFINITY};
    for (const clqi_series *series = chart->series; series < chart->series + chart->series_count; series++) {
        for (const clqi_point *point = series->points; point < series->points + series->count; point++) {
            if (!is_shown(chart, *point))
                continue;
            low = (clqi_point){fmin(low.x, point->x), fmin(low.y, height_of(chart, *point))};
            high = (clqi_point){fmax(high.x, point->x), fmax(high.y, height_of(chart, *point))};
        }
    }
    *x = axis_over(low.x, high.x, chart->below_zero ? 1 : 0);
    *y = axis_over(low.y, high.y, chart->is_logarithmic ? 1 : 0);
    if (chart->below_zero)
        *x = (axis){-1.5, fmax(high.x, 0) + 0.5, x->step};
}

static double place(const axis *along, double value, int start, int end)
{
    return start + (end - start) * (value - along->low) / (along->high - along->low);
}

static void write_label(clqi_writer *writer, double x, double y, const char *attributes, const char *text)
{
    clqi_write_format(writer, "<text x='%.1f' y='%.1f' %s>", x, y, attributes);
    clqi_write_xml_text(writer, text);
    clqi_write_text(writer, "</text>\n");
}

static void write_frame(clqi_writer *writer, const clqi_chart *chart, const axis *x, const axis *y)
{
    write_label(writer, LEFT, TOP - 14, "font-weight='bold' font-size='14'", chart->title);
    write_label(writer, (LEFT + RIGHT) / 2.0, BOTTOM + 36, "text-anchor='middle'", chart->x_label);
    for (long i = lround(y->low / y->step); i <= lround(y->high / y->step); i++) {
        const double value = (double)i * y->step, at = place(y, value, BOTTOM, TOP);
        clqi_write_format(writer,
                          "<path d='M%d %.1fH%d' stroke='#ddd'/><text x='%d' y='%.1f' text-anchor='end'>%g</text>\n",
                          LEFT, at, RIGHT, LEFT - 6, at + 4, chart->is_logarithmic ? pow(10, value) : value);
    }
    for (long i = lround(fmax(x->low, 0) / x->step); (double)i * x->step <= x->high + x->step / 1e6; i++)
        clqi_write_format(writer, "<text x='%.1f' y='%d' text-anchor='middle'>%g</text>\n",
                          place(x, (double)i * x->step, LEFT, RIGHT), BOTTOM + 18, (double)i * x->step);
    if (chart->below_zero)
        write_label(writer, place(x, -1, LEFT, RIGHT) + 4, BOTTOM + 18, "text-anchor='end'", chart->below_zero);
}

static void write_series(clqi_writer *writer, const clqi_chart *chart, const clqi_series *series, const axis *x,
                         const axis *y, const char *colour)
{
    clqi_write_format(writer, "<g fill='%s'><polyline fill='none' stroke='%s' stroke-width='1.5' points='", colour,
                      colour);
    const clqi_point *end = series->points + series->count;
    for (const clqi_point *point = series->points; point < end; point++) {
        if (is_shown(chart, *point) && point->x >= 0)
            clqi_write_format(writer, "%.1f,%.1f ", place(x, point->x, LEFT, RIGHT),
                              place(y, height_of(chart, *point), BOTTOM, TOP));
    }
    clqi_write_text(writer, "'/>");
    for (const clqi_point *point = series->points; series->name && point < end; point++) {
        if (is_shown(chart, *point))
            clqi_write_format(writer, "<circle cx='%.1f' cy='%.1f' r='%d'/>", place(x, point->x, LEFT, RIGHT),
                              place(y, height_of(chart, *point), BOTTOM, TOP), series->count > 1 ? 3 : 5);
    }
    clqi_write_text(writer, "</g>\n");
}

static void write_chart(clqi_writer *writer, const clqi_chart *chart)
{
    axis x, y;
    find_axes(chart, &x, &y);
    write_frame(writer, chart, &x, &y);
    size_t named = 0;
    for (const clqi_series *series = chart->series; series < chart->series + chart->series_count; series++) {
        const char *colour = series->name ? colours[named % CLQI_COUNT(colours)] : "#777";
        write_series(writer, chart, series, &x, &y, colour);
        if (!series->name || named++ >= LEGEND_ROWS)
            continue;
        clqi_write_format(writer, "<circle cx='%d' cy='%zu' r='4' fill='%s'/>", RIGHT + 20, TOP + 18 * named - 14,
                          colour);
        write_label(writer, RIGHT + 30, (double)(TOP + 18 * named - 10), "", series->name);
    }
}

clq_status clqi_charts_format(const clqi_chart *charts, size_t count, char **text, clq_error *error)
{
    clqi_writer writer = {0};
    clqi_write_format(&writer,
                      "<svg xmlns='http://www.w3.org/2000/svg' width='%d' height='%zu' font-family='sans-serif' "
                      "font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
                      WIDTH, HEIGHT * count);
    for (size_t i = 0; i < count; i++) {
        clqi_write_format(&writer, "<g transform='translate(0 %zu)'>\n", HEIGHT * i);
        write_chart(&writer, &charts[i]);
        clqi_write_text(&writer, "</g>\n");
    }
    clqi_write_text(&writer, "</svg>\n");
    return clqi_writer_finish(&writer, text, NULL, error);
}
