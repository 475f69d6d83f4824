/* The progress bar, on stderr when that is a terminal. */
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/call.h"

enum {
    BAR_CELLS = 20,
    USUAL_WIDTH = 80,
};

static const double redraw_seconds = 0.1;

static struct {
    const char *unit;
    bool has_started;
    bool is_shown;
    double start_time;
    double drawn_time;
    uint64_t start_done; /* a resumed job starts part way, and that part must not count towards the rate */
    clq_progress last;
} bar;

int cli_terminal_width(int descriptor)
{
    struct winsize size;
    if (ioctl(descriptor, TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col ? size.ws_col : USUAL_WIDTH;
}

void cli_progress_unit(const char *unit)
{
    bar.unit = unit;
}

void cli_progress_clear(void)
{
    if (bar.is_shown)
        fputs("\r\033[K", stderr);
    bar.is_shown = false;
}

static void describe_pace(const clq_progress *progress, double now, char *text, size_t capacity)
{
    const double rate = (double)(progress->done - bar.start_done) / (now - bar.start_time);
    if (rate <= 0 || progress->done > progress->total)
        return;
    const cli_label left = cli_seconds((double)(progress->total - progress->done) / rate);
    if (bar.unit)
        snprintf(text, capacity, "%.1f %.32s/s, %.32s left", rate, bar.unit, left.text);
    else
        snprintf(text, capacity, "%.32s/s, %.32s left", cli_bytes((uint64_t)rate).text, left.text);
}

static void draw(const clq_progress *progress, double now, int width)
{
    const double share = progress->done < progress->total ? (double)progress->done / (double)progress->total : 1;
    char cells[BAR_CELLS + 1] = {0};
    memset(cells, '-', BAR_CELLS);
    memset(cells, '#', (size_t)(share * BAR_CELLS));
    char pace[128] = "";
    describe_pace(progress, now, pace, sizeof pace);
    char line[512];
    snprintf(line, sizeof line, "[%s] %3d%%  %s  %s", cells, (int)(share * 100), pace, progress->item);
    /* A line that wrapped could not be redrawn. */
    if ((size_t)width <= sizeof line)
        line[width - 1] = '\0';
    clq_make_printable(line);
    fflush(stdout);
    fprintf(stderr, "\r%s\033[K", line);
    bar.is_shown = true;
}

bool cli_progress_update(void *call, const clq_progress *progress)
{
    const double now = cli_now();
    if (!bar.has_started || progress->total != bar.last.total || progress->done < bar.last.done) {
        bar.has_started = true;
        bar.start_time = bar.drawn_time = now;
        bar.start_done = progress->done;
    }
    bar.last = *progress;
    if (now - bar.drawn_time >= redraw_seconds) {
        bar.drawn_time = now;
        const char *terminal = getenv("TERM");
        const int width = cli_terminal_width(STDERR_FILENO);
        if (width && !cli_given(call, "quiet") && !(terminal && strcmp(terminal, "dumb") == 0))
            draw(progress, now, width);
    }
    return !cli_interrupted();
}
