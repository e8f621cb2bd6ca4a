/* The parts of a report for a terminal. */
#pragma once

#include "command/analyze/lists.h"

/* The title, the heap's totals and the notices. */
void text_summary(struct report *report);
void text_totals(struct report *report);

/* The top entries whose sign is `sign`, or all for 0, and then the sum of the rest. */
void text_entries(struct report *report, const struct list *list, int sign,
                  void (*print_entry)(const struct report *, struct site));

/* The top sites, under a heading. */
void text_sites(struct report *report, const char *heading);

void text_heading(const struct report *report, const char *heading, const char *model);

/* The rest of a line. */
void text_site(const struct report *report, struct site site);

/* A line for each of the nearest frames above a stack's site. */
void text_callers(const struct report *report, uint32_t stack, int indent);

/* Escape codes, or nothing where there is no colour. */
enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_GREW, STYLE_SHRANK, STYLE_NOTICE };
const char *text_style(const struct report *report, enum style style);

/* An amount and its share of `whole`, or in a difference its old and new values, in columns. */
void text_amount(const struct report *report, struct amount amount, int64_t whole);
