#include "command/report/report.h"

enum { DEFAULT_TOP = 10 };

void report_init(struct report *report, struct profile *profile, int type,
                 const struct blame_options *blame)
{
    *report = (struct report){.profile = profile, .top = DEFAULT_TOP};
    gauge_init(&report->gauge, profile, type);
    blame_init(&report->blame, profile, blame);
}

void report_free(struct report *report)
{
    gauge_free(&report->gauge);
    blame_free(&report->blame);
}

char *report_title(const struct report *report)
{
    const struct profile *profile = report->profile;
    const char *command = profile_find_comment(profile, "command");
    const char *processes = profile_find_comment(profile, "processes");
    if (report->is_diff)
        return memory_copy_string("What changed between two profiles");
    if (processes != NULL)
        return memory_format("%lu processes", strtoul(processes, NULL, 10));
    if (command == NULL && profile->mappings.count > 0 && profile->mappings.at[0].path != 0)
        command = profile_string(profile, profile->mappings.at[0].path);
    return memory_copy_string(command != NULL ? command : "A profile");
}

bool report_is_notice(const char *comment)
{
    static const char *const in_title[] = {"command", "trigger", "parent"};
    for (size_t i = 0; i < COUNT_OF(in_title); i++)
        if (profile_comment_value(comment, in_title[i]) != NULL)
            return false;
    return comment[0] != '#';
}

#define ADDRESS_OF(name) &name##_FORMAT,
const struct format *const FORMATS[] = {FORMAT_LIST(ADDRESS_OF)};
const size_t FORMAT_COUNT = COUNT_OF(FORMATS);
