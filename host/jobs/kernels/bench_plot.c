/* A benchmark as an SVG bar chart: each variant's share of the device's limit. */
#include <math.h>
#include <string.h>

#include "base/size.h"
#include "jobs/kernels/bench_views.h"

enum {
    MARGIN = 20,
    HEADER_HEIGHT = 112,
    CASE_HEIGHT = 32,
    ROW_HEIGHT = 20,
    BAR_HEIGHT = 14,
    CHART_WIDTH = 480,
    FIGURES_WIDTH = 170,
    LETTER_WIDTH = 8,
};

static const char default_colour[] = "#1f63b5";
static const char other_colour[] = "#a5bbd6";

typedef struct chart {
    clqi_writer *svg;
    int left; /* of the bars */
    int height;
    double most; /* the share at their right edge */
    bool has_baseline;
} chart;

static double baseline_share(const clqi_contest *contest, const clqi_entry *entry)
{
    return entry->baseline > 0 ? contest->bound.seconds / entry->baseline : 0;
}

static chart lay_out(const clqi_bench *bench, clqi_writer *svg)
{
    chart plan = {.svg = svg, .height = HEADER_HEIGHT + MARGIN, .most = 1};
    size_t longest = 20;
    for (const clqi_contest *contest = bench->contests; contest; contest = contest->next) {
        plan.height += CASE_HEIGHT + ROW_HEIGHT * (int)contest->count;
        for (const clqi_entry *entry = contest->entries; entry < contest->entries + contest->count; entry++) {
            longest = clqi_max(longest, strlen(entry->variant));
            if (entry->failure.status != CLQ_OK)
                continue;
            plan.most = fmax(plan.most, fmax(clqi_share(contest, entry), baseline_share(contest, entry)));
            plan.has_baseline |= entry->baseline > 0;
        }
    }
    plan.left = MARGIN + LETTER_WIDTH * (int)longest;
    return plan;
}

static double x_of(const chart *plan, double share)
{
    return plan->left + CHART_WIDTH * share / plan->most;
}

static void write_label(clqi_writer *svg, double x, int y, const char *attributes, const char *text)
{
    clqi_write_format(svg, "<text x=\"%.1f\" y=\"%d\"%s>", x, y, attributes);
    clqi_write_xml_text(svg, text);
    clqi_write_text(svg, "</text>\n");
}

static void write_box(clqi_writer *svg, double x, int y, double width, int height, const char *colour)
{
    clqi_write_format(svg, "<rect x=\"%.1f\" y=\"%d\" width=\"%.1f\" height=\"%d\" fill=\"%s\"/>\n", x, y, width,
                      height, colour);
}

static void write_header(const chart *plan, const clqi_bench *bench, const clq_device_info *device)
{
    clqi_text title = {0};
    clqi_text_append(&title, "Share of the measured limit of %s", device->name);
    write_label(plan->svg, MARGIN, 30, " font-size=\"16\" font-weight=\"bold\"", title.chars);
    clqi_write_format(plan->svg, "<text x=\"%d\" y=\"50\" fill=\"#555\">Limits: ", MARGIN);
    clqi_write_limits(plan->svg, &bench->limits);
    clqi_write_text(plan->svg, "</text>\n");
    write_box(plan->svg, MARGIN, 63, BAR_HEIGHT, BAR_HEIGHT, default_colour);
    write_label(plan->svg, MARGIN + 20, 74, "", "default variant");
    write_box(plan->svg, MARGIN + 140, 63, BAR_HEIGHT, BAR_HEIGHT, other_colour);
    write_label(plan->svg, MARGIN + 160, 74, "", "other variants");
    if (plan->has_baseline) {
        write_box(plan->svg, MARGIN + 280, 61, 2, BAR_HEIGHT + 4, "#d9730d");
        write_label(plan->svg, MARGIN + 290, 74, "", "baseline");
    }
}

static void write_grid(const chart *plan, int top, int height, bool has_labels)
{
    const int step = plan->most > 2 ? 100 * (int)ceil(plan->most / 8) : 25;
    for (int percent = 0; percent <= 100 * plan->most; percent += step) {
        const double x = x_of(plan, percent / 100.0);
        clqi_text label = {0};
        clqi_text_append(&label, "%d%%", percent);
        write_box(plan->svg, x - 0.5, top, 1, height, percent == 100 ? "#888" : "#ddd");
        if (has_labels)
            write_label(plan->svg, x, HEADER_HEIGHT - 6, " text-anchor=\"middle\" fill=\"#555\"", label.chars);
    }
}

static void write_row(const chart *plan, int top, const clqi_contest *contest, const clqi_entry *entry)
{
    const int text_y = top + BAR_HEIGHT;
    write_label(plan->svg, plan->left - 8, text_y, " text-anchor=\"end\"", entry->variant);
    if (entry->failure.status != CLQ_OK) {
        write_label(plan->svg, plan->left + 6, text_y, " fill=\"#b3261e\"", "failed its check: not ranked");
        return;
    }
    const double share = clqi_share(contest, entry);
    write_box(plan->svg, plan->left, top + 3, fmax(1, x_of(plan, share) - plan->left), BAR_HEIGHT,
              entry->is_default ? default_colour : other_colour);
    if (entry->baseline > 0)
        write_box(plan->svg, x_of(plan, baseline_share(contest, entry)) - 1, top + 1, 2, BAR_HEIGHT + 4, "#d9730d");
    clqi_write_format(plan->svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%.0f%%</text>\n",
                      plan->left + CHART_WIDTH + 55, text_y, 100 * share);
    clqi_write_format(plan->svg, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">",
                      plan->left + CHART_WIDTH + FIGURES_WIDTH - MARGIN, text_y);
    clqi_write_rate(plan->svg, contest, entry);
    clqi_write_text(plan->svg, "</text>\n");
}

void clqi_bench_write_plot(const clqi_bench *bench, const clq_device_info *device, clqi_writer *svg)
{
    const chart plan = lay_out(bench, svg);
    const int width = plan.left + CHART_WIDTH + FIGURES_WIDTH;
    clqi_write_format(svg,
                      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" viewBox=\"0 0 %d %d\" "
                      "font-family=\"sans-serif\" font-size=\"12\" fill=\"#222\">\n",
                      width, plan.height, width, plan.height);
    write_box(svg, 0, 0, width, plan.height, "#fff");
    write_header(&plan, bench, device);
    int top = HEADER_HEIGHT;
    for (const clqi_contest *contest = bench->contests; contest; contest = contest->next) {
        clqi_text heading = {0};
        clqi_text_append(&heading, "%s %s, against %s", contest->operation, contest->name.chars,
                         contest->bound.is_memory ? "copy" : "peak");
        top += CASE_HEIGHT;
        write_label(svg, MARGIN, top - 7, " font-weight=\"bold\"", heading.chars);
        write_grid(&plan, top, ROW_HEIGHT * (int)contest->count, contest == bench->contests);
        for (size_t i = 0; i < contest->count; i++, top += ROW_HEIGHT)
            write_row(&plan, top, contest, &contest->entries[i]);
    }
    clqi_write_text(svg, "</svg>\n");
}
