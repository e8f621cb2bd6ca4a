/* The table of the formats of `report` and `diff`. Each is defined in the file of its name in
 * formats/, and none of those may include this header. */
#pragma once

#include "command/report/report.h"

extern const struct format TEXT_FORMAT, TREE_FORMAT, COLLAPSED_FORMAT, JSON_FORMAT, PPROF_FORMAT,
    SVG_FORMAT, HTML_FORMAT, TRACE_FORMAT, JFR_FORMAT;

/* The first is the default. */
extern const struct format *const FORMATS[];
extern const size_t FORMAT_COUNT;
