/* The profile itself, as merged and filtered. */
#include "command/profile/pprof_write.h"
#include "command/report/report.h"

static int format_pprof(struct report *report)
{
    report->profile->default_type = report->profile->types.at[report->gauge.type].name;
    return pprof_write(report->profile, fileno(report->output));
}

const struct format PPROF_FORMAT = {"pprof", ".gz", .write = format_pprof, .is_binary = true};
