/* Each method has a row of its own under the histogram, so that ranges that coincide can still be read. */
#include "io/calibration_plot.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "base/text.h"
#include "io/writer.h"

enum {
    PANEL_WIDTH = 820,
    PANEL_HEIGHT = 310,
    LEFT = 96,
    RIGHT = 530,
    TOP = 52,
    BOTTOM = 192,
    FIRST_ROW = 230,
    ROW_HEIGHT = 19,
    MOST_BARS = 217,
    MOST_NAME_BYTES = 84,
    MOST_IN_ONE_COLUMN = 4,
};

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const colours[CLQI_PLOTTED_METHODS] = {"#555555", "#0072b2", "#d55e00", "#009e73"};
static const char *const dashes[CLQI_PLOTTED_METHODS] = {"none", "6 3", "2 2", "8 3 2 3"};

typedef struct axes {
    double low, high;
    int64_t first_bar, bar_count, bins_per_bar; /* bar 0 starts at zero */
    int decades;
} axes;

static uint64_t bar_height(const clq_histogram *histogram, const axes *scale, int64_t bar)
{
    const uint64_t *side = bar < 0 ? histogram->negative : histogram->positive;
    const int64_t first = (bar < 0 ? -bar - 1 : bar) * scale->bins_per_bar;
    uint64_t sum = 0;
    for (int64_t bin = first; bin < first + scale->bins_per_bar && bin < histogram->bins; bin++)
        sum += side[bin];
    return sum;
}

static axes axes_for(const clq_histogram *histogram)
{
    const double width = ldexp(1, histogram->width_exponent);
    const int64_t below = histogram->min < 0 ? (int64_t)(-histogram->min / width) + 1 : 0;
    const int64_t above = histogram->max > 0 ? (int64_t)(histogram->max / width) + 1 : 0;
    if (below + above == 0)
        return (axes){.low = -1, .high = 1, .decades = 1};
    axes scale = {.bins_per_bar = (int64_t)clqi_divide_up((uint64_t)(below + above), MOST_BARS), .decades = 1};
    scale.first_bar = -((below + scale.bins_per_bar - 1) / scale.bins_per_bar);
    scale.bar_count = (above + scale.bins_per_bar - 1) / scale.bins_per_bar - scale.first_bar;
    const double bar_width = width * (double)scale.bins_per_bar, margin = bar_width * (double)scale.bar_count / 50;
    scale.low = (double)scale.first_bar * bar_width - margin;
    scale.high = (double)(scale.first_bar + scale.bar_count) * bar_width + margin;
    for (int64_t bar = scale.first_bar; bar < scale.first_bar + scale.bar_count; bar++)
        while ((double)bar_height(histogram, &scale, bar) > pow(10, scale.decades))
            scale.decades++;
    return scale;
}

static double x_of(const axes *scale, double value)
{
    return LEFT + (RIGHT - LEFT) * fmin(fmax((value - scale->low) / (scale->high - scale->low), 0), 1);
}

/* The axis is logarithmic. It starts half a decade under 1, so that a single value shows. */
static double y_of(const axes *scale, double count)
{
    return count ? BOTTOM - (BOTTOM - TOP) * (log10(count) + 0.5) / (scale->decades + 0.5) : BOTTOM;
}

static void write_grid(clqi_writer *writer, const axes *scale)
{
    for (int decade = 0; decade <= scale->decades; decade += scale->decades / 6 + 1) {
        const double y = y_of(scale, pow(10, decade));
        clqi_write_format(writer, "<path d='M%d %.1fH%d' stroke='#e4e4e4'/>", LEFT, y, RIGHT);
        clqi_write_format(writer, "<text x='%d' y='%.1f' text-anchor='end' fill='#555'>%s%d</text>\n", LEFT - 6, y + 4,
                          decade > 3 ? "1e" : "", decade > 3 ? decade : (int)pow(10, decade));
    }
    const double rough = (scale->high - scale->low) / 7, unit = pow(10, floor(log10(rough)));
    const double step = unit * (rough > 5 * unit ? 10 : rough > 2 * unit ? 5 : 2);
    for (int tick = (int)ceil(scale->low / step); tick * step <= scale->high; tick++) {
        const double x = x_of(scale, tick * step);
        clqi_write_format(writer, "<path d='M%.1f %dv4' stroke='#555'/>", x, BOTTOM);
        clqi_write_format(writer, "<text x='%.1f' y='%d' text-anchor='middle' fill='#555'>%g</text>\n", x, BOTTOM + 17,
                          tick * step);
    }
    clqi_write_format(writer, "<path d='M%d %dH%d' stroke='#555'/>", LEFT, BOTTOM, RIGHT);
    clqi_write_format(writer,
                      "<text transform='translate(40 %d) rotate(-90)' text-anchor='middle' fill='#555'>"
                      "values per bar</text>\n",
                      (TOP + BOTTOM) / 2);
}

static void write_bars(clqi_writer *writer, const clq_histogram *histogram, const axes *scale)
{
    const double bar_width = ldexp((double)scale->bins_per_bar, histogram->width_exponent);
    clqi_write_format(writer, "<path fill='#b4c3d4' d='M%.1f %d", x_of(scale, (double)scale->first_bar * bar_width),
                      BOTTOM);
    for (int64_t bar = scale->first_bar; bar < scale->first_bar + scale->bar_count; bar++)
        clqi_write_format(writer, "V%.1fH%.1f", y_of(scale, (double)bar_height(histogram, scale, bar)),
                          x_of(scale, (double)(bar + 1) * bar_width));
    clqi_write_format(writer, "V%dz'/>\n", BOTTOM);
}

static void write_range(clqi_writer *writer, const clqi_plot_panel *panel, const axes *scale, int row)
{
    const clq_range *range = &panel->ranges[row];
    const int y = FIRST_ROW + row * ROW_HEIGHT;
    const double ends[] = {range->low, range->high};
    clqi_write_format(writer, "<g fill='%s'%s>", colours[row],
                      range->method == panel->chosen ? " font-weight='bold'" : "");
    for (size_t i = 0; i < 2; i++)
        if (ends[i] != 0 && ends[i] >= scale->low && ends[i] <= scale->high)
            clqi_write_format(writer, "<path d='M%.1f %dV%d' stroke='%s' stroke-width='1.5' stroke-dasharray='%s'/>",
                              x_of(scale, ends[i]), TOP, BOTTOM, colours[row], dashes[row]);
    clqi_write_format(writer, "<rect x='%.1f' y='%d' width='%.1f' height='6'/>", x_of(scale, range->low), y - 7,
                      fmax(x_of(scale, range->high) - x_of(scale, range->low), 1.5));
    clqi_write_format(writer, "<text x='%d' y='%d' text-anchor='end'>%s</text><text x='%d' y='%d'>", LEFT - 6, y,
                      clq_method_name(range->method), RIGHT + 12, y);
    if (range->symmetric)
        clqi_write_format(writer, "&#177;%.4g</text>", range->high);
    else
        clqi_write_format(writer, "%.3g to %.3g</text>", range->low, range->high);
    clqi_write_format(writer, "<text x='%d' y='%d' text-anchor='end'>%.3f%%</text>", PANEL_WIDTH - 84, y,
                      100 * range->clipped_fraction);
    if (isfinite(range->sqnr_db))
        clqi_write_format(writer, "<text x='%d' y='%d' text-anchor='end'>%.1f dB</text>", PANEL_WIDTH - 16, y,
                          range->sqnr_db);
    clqi_write_text(writer, "</g>\n");
}

static void write_facts(clqi_writer *writer, const clqi_plot_panel *panel)
{
    const clq_histogram *histogram = panel->histogram;
    const struct {
        const char *what;
        uint64_t count;
    } counts[] = {
        {"values", histogram->count},
        {"zeros, not drawn", histogram->zeros},
        {"NaN or infinite", histogram->nans + histogram->infinities},
        {"ignored", histogram->ignored},
    };
    int y = TOP + 10;
    clqi_write_format(writer, "<g fill='#555'><text x='%d' y='%d'>%.5g to %.5g</text>", RIGHT + 12, y, histogram->min,
                      histogram->max);
    for (size_t i = 0; i < CLQI_COUNT(counts); i++)
        if (counts[i].count)
            clqi_write_format(writer, "<text x='%d' y='%d'>%" PRIu64 " %s</text>", RIGHT + 12, y += ROW_HEIGHT,
                              counts[i].count, counts[i].what);
    y = FIRST_ROW - ROW_HEIGHT - 2;
    clqi_write_format(writer, "<text x='%d' y='%d'>%" PRIu32 "-bit range</text>", RIGHT + 12, y, panel->ranges[0].bits);
    clqi_write_format(writer, "<text x='%d' y='%d' text-anchor='end'>clipped</text>", PANEL_WIDTH - 84, y);
    clqi_write_format(writer, "<text x='%d' y='%d' text-anchor='end'>SQNR</text></g>\n", PANEL_WIDTH - 16, y);
}

/* A long name keeps its end, where names differ; a viewer shows the whole of it on hover. */
static void write_name(clqi_writer *writer, const char *name)
{
    const size_t length = strlen(name);
    const char *shown = name + (length > MOST_NAME_BYTES ? length - MOST_NAME_BYTES : 0);
    while ((*shown & 0xC0) == 0x80)
        shown++;
    clqi_write_text(writer, "<title>");
    clqi_write_xml_text(writer, name);
    clqi_write_format(writer, "</title><text x='16' y='30' font-size='14' font-weight='bold'>%s",
                      shown == name ? "" : "&#8230;");
    clqi_write_xml_text(writer, shown);
    clqi_write_text(writer, "</text>\n");
}

clq_status clqi_plot_format(const clqi_plot_panel *panels, size_t count, char **text, size_t *bytes, clq_error *error)
{
    const size_t columns = count > MOST_IN_ONE_COLUMN ? 2 : 1;
    const size_t width = columns * PANEL_WIDTH, height = clqi_max(clqi_divide_up(count, columns), 1) * PANEL_HEIGHT;
    clqi_writer writer = {0};
    clqi_write_format(&writer,
                      "<svg xmlns='http://www.w3.org/2000/svg' width='%zu' height='%zu' viewBox='0 0 %zu %zu' "
                      "font-family='sans-serif' font-size='12'>\n<rect width='100%%' height='100%%' fill='white'/>\n",
                      width, height, width, height);
    for (size_t i = 0; i < count; i++) {
        const axes scale = axes_for(panels[i].histogram);
        clqi_write_format(&writer, "<g transform='translate(%zu %zu)'>", i % columns * PANEL_WIDTH,
                          i / columns * PANEL_HEIGHT);
        write_name(&writer, panels[i].histogram->name);
        write_grid(&writer, &scale);
        write_bars(&writer, panels[i].histogram, &scale);
        write_facts(&writer, &panels[i]);
        for (int row = 0; row < CLQI_PLOTTED_METHODS; row++)
            write_range(&writer, &panels[i], &scale, row);
        clqi_write_text(&writer, "</g>\n");
    }
    clqi_write_text(&writer, "</svg>\n");
    return clqi_writer_finish(&writer, text, bytes, error);
}
