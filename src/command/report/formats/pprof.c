/* The profile itself, as merged and filtered. */
#include "command/profile/pprof_write.h"
#include "command/report/report.h"

static int write_pprof(struct report *report)
{
    report->query.profile->default_type =
        report->query.profile->types.at[report->query.type.index].name;
    return pprof_write(report->query.profile, fileno(report->output));
}

const struct format PPROF_FORMAT = {"pprof", ".gz", .write = write_pprof, .is_binary = true};
