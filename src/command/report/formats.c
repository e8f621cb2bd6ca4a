#include "command/report/formats.h"

const struct format *const FORMATS[] = {&TEXT_FORMAT, &TREE_FORMAT,  &COLLAPSED_FORMAT,
                                        &JSON_FORMAT, &PPROF_FORMAT, &SVG_FORMAT,
                                        &HTML_FORMAT, &TRACE_FORMAT, &JFR_FORMAT};
const size_t FORMAT_COUNT = COUNT_OF(FORMATS);
