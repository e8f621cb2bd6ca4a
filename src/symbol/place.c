#include "symbol/place.h"

struct line place_line(struct profile *profile, const struct symbol_line *line)
{
    struct function function = {
        .name = profile_text(profile, line->name),
        .system_name = profile_text(profile, line->system_name),
        .file = profile_text(profile, line->file),
        .start_line = line->start_line,
    };
    return (struct line){profile_function(profile, function), line->line};
}

struct line place_marker(struct profile *profile, const char *name)
{
    return place_line(profile, &(struct symbol_line){.name = name, .system_name = "", .file = ""});
}
