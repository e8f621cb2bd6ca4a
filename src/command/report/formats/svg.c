/* A flame graph with no script: callers on top, and each frame's figures in its tooltip. */
#include "command/analyze/call_tree.h"
#include "command/report/markup.h"
#include "common/base/hash.h"
#include "common/base/text.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { WIDTH = 1200, MARGIN = 10, ROW = 17, LINE = 18, NARROWEST_SHARE = 2000 };
#define LETTER_WIDTH 6.7

static void put_colour(const struct report *report, const struct flame *flame, uint32_t index)
{
    const struct flame_node *node = &flame->nodes[index];
    const char *name = flame_name(flame, index);
    if (report->is_diff) {
        double share = (double)node->total.value / fmax((double)node->width, 1);
        int pale = 238 - (int)(110 * fabs(share));
        fprintf(report->output, "rgb(%d,%d,%d)", share > 0 ? 244 : pale, pale + 8,
                share > 0 ? pale : 244);
    } else {
        uint64_t hash = hash_bytes(name, strlen(name));
        fprintf(report->output, "rgb(248,%d,%d)", 160 + (int)(hash % 60),
                90 + (int)(hash / 60 % 50));
    }
}

static void put_label(FILE *output, const char *name, double x, double y, double width)
{
    char *shortened = blame_short_name(name);
    size_t length = text_fitting(shortened, (size_t)fmax((width - 6) / LETTER_WIDTH, 0));
    if (length >= 3 || shortened[length] == '\0') {
        fprintf(output, "<text x=\"%.1f\" y=\"%.0f\">", x + 3, y + 12);
        markup_xml(output, shortened, length);
        fputs("</text>", output);
    }
    free(shortened);
}

static void put_frame(const struct report *report, const struct flame *flame, uint32_t index,
                      double x, double y, double width)
{
    FILE *output = report->output;
    const char *name = flame_name(flame, index);
    struct amount total = flame->nodes[index].total;
    fprintf(output, "<g data-value=\"%" PRId64 "\"><title>", total.value);
    markup_xml(output, name, strlen(name));
    fprintf(
        output,
        " (%s)</title><rect x=\"%.1f\" y=\"%.0f\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"",
        amount_describe(total, report->gauge.unit, report->is_diff).text, x, y,
        fmax(width - 0.5, 0.3), ROW - 1);
    put_colour(report, flame, index);
    fputs("\"/>", output);
    put_label(output, name, x, y, width);
    fputs("</g>\n", output);
}

typedef VECTOR(char *) heading;

static heading make_heading(struct report *report, struct amount total)
{
    heading lines = {0};
    *VECTOR_ADD(&lines) = report_title(report);
    *VECTOR_ADD(&lines) = memory_format(
        "%s: %s%s", report->gauge.name,
        amount_describe(total, report->gauge.unit, report->is_diff).text,
        report->is_diff ? ". Red grew and blue shrank; width is the size of the changes." : "");
    for (size_t i = 0; i < report->profile->comments.count; i++) {
        const char *comment = profile_string(report->profile, report->profile->comments.at[i]);
        if (report_is_notice(comment))
            *VECTOR_ADD(&lines) = memory_copy_string(comment);
    }
    return lines;
}

static int format_svg(struct report *report)
{
    struct flame flame;
    flame_build(&flame, report, true);
    uint64_t narrowest = MAX(flame.nodes[0].width / NARROWEST_SHARE, (uint64_t)1);
    uint32_t deepest = 0;
    for (uint32_t node = 0; (node = flame_next(&flame, node, narrowest)) != 0;)
        deepest = MAX(deepest, flame.nodes[node].depth);
    heading lines = make_heading(report, flame.nodes[0].total);
    size_t top = lines.count * LINE + (size_t)2 * MARGIN;
    fprintf(report->output,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
            "font-family=\"monospace\" "
            "font-size=\"11\" fill=\"#1c2024\">\n<rect width=\"100%%\" height=\"100%%\" "
            "fill=\"#fff\"/>\n",
            WIDTH, top + (size_t)(deepest + 1) * ROW + MARGIN);
    for (size_t i = 0; i < lines.count; i++) {
        fprintf(report->output, "<text x=\"%d\" y=\"%zu\" font-size=\"13\"%s>", MARGIN,
                (i + 1) * LINE + 4, i == 0 ? " font-weight=\"bold\"" : "");
        markup_xml(report->output, lines.at[i], strlen(lines.at[i]));
        fputs("</text>\n", report->output);
        free(lines.at[i]);
    }

    double scale = (WIDTH - 2 * MARGIN) / fmax((double)flame.nodes[0].width, 1);
    double *next_x = NEW(double, deepest + 2); /* by depth */
    uint32_t node = 0;
    do {
        uint32_t depth = flame.nodes[node].depth;
        double width = node == 0 ? WIDTH - 2 * MARGIN : (double)flame.nodes[node].width * scale;
        put_frame(report, &flame, node, (double)MARGIN + next_x[depth], (double)top + depth * ROW,
                  width);
        next_x[depth + 1] = next_x[depth];
        next_x[depth] += width;
    } while ((node = flame_next(&flame, node, narrowest)) != 0);
    fputs("</svg>\n", report->output);
    free(next_x);
    free(lines.at);
    flame_free(&flame);
    return 0;
}

const struct format SVG_FORMAT = {"svg", ".svg", .write = format_svg};
