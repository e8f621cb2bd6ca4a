/* Writes what is growing or lost, with the evidence. */
#pragma once

#include "command/analyze/leaks.h"

void leaks_text(struct report *report);

/* One line for the site that grows fastest and one for what is lost, if there is either. */
bool leaks_mention(struct report *report);

/* The top sites, each with its stack. */
void leaks_print_losses(struct report *report, const loss_list *losses);

/* One object: see doc/leaks.md. */
void leaks_json(struct report *report);
void leaks_put_losses(struct report *report, const loss_list *losses);
