/* The live form of the HTML report, for the HTTP server. Both return 0, as a format's `write`. */
#pragma once

#include "command/report/report.h"

/* The page, and the data that it keeps fetching from `page.json` beside it. */
int html_live_page(struct report *report);
int html_live_data(struct report *report);
