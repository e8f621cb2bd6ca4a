/* A report of live bytes in Prometheus's text format. A figure that is not known is left out. */
#pragma once

#include "command/report/report.h"

/* Has the signature of a report format, and always returns 0. */
int metrics_write(struct report *report);
