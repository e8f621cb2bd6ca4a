#include "command/analyze/suppressions.h"

#include "command/util/text_file.h"
#include "common/base/values.h"

#include <string.h>
#include <strings.h>

#define KIND "leak"

/* Cuts off a comment. Returns a copy of the pattern, or NULL if the line is not leak:PATTERN. */
static char *pattern_in(char *line)
{
    for (char *mark = line; (mark = strchr(mark + 1, '#')) != NULL;)
        if (mark[-1] == ' ' || mark[-1] == '\t')
            *mark-- = '\0';
    if (strncasecmp(line, KIND, strlen(KIND)) != 0)
        return NULL;
    size_t length;
    const char *rest = values_trim(line + strlen(KIND), &length);
    if (*rest != ':')
        return NULL;
    rest = values_trim(rest + 1, &length);
    return length > 0 ? memory_format("%.*s", (int)length, rest) : NULL;
}

char *suppressions_read(struct suppressions *suppressions, const char *path)
{
    AUTO(text_file_free) struct text_file lines;
    const char *cause = text_file_read(path, &lines);
    if (cause != NULL)
        return memory_format("cannot read %s: %s", path, cause);
    for (size_t i = 0; i < lines.list.count; i++) {
        char *line = lines.list.at[i];
        if (line[0] == '\0' || line[0] == '#')
            continue;
        char *pattern = pattern_in(line);
        if (pattern == NULL)
            return memory_format("%s:%zu: expected " KIND ":PATTERN, and found '%.80s'", path,
                                 i + 1, line);
        *VECTOR_ADD(&suppressions->list) = (struct suppression){pattern, false};
    }
    return NULL;
}

static bool matches(const char *pattern, const char *text)
{
    bool at_start = *pattern == '^';
    const char *end = text + strlen(text);
    for (pattern += at_start; end != text || *pattern != '\0'; at_start = false) {
        size_t length = strcspn(pattern, "*");
        if (pattern[length] == '\0' && length > 0 && pattern[length - 1] == '$') {
            size_t left = (size_t)(end - text);
            return (at_start ? left == length - 1 : left >= length - 1) &&
                   memcmp(end - (length - 1), pattern, length - 1) == 0;
        }
        const char *found = memmem(text, (size_t)(end - text), pattern, length);
        if (found == NULL || (at_start && found != text))
            return false;
        if (pattern[length] == '\0')
            break;
        text = found + length;
        pattern += length + 1;
    }
    return true;
}

static bool matches_text(const char *pattern, const struct profile *profile, text_id text)
{
    return text != 0 && matches(pattern, profile_string(profile, text));
}

static bool matches_location(const char *pattern, const struct profile *profile,
                             const struct location *location)
{
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct function *function =
            profile_function_at(profile, profile->lines.at[location->first_line + i].function);
        if (matches_text(pattern, profile, function->name) ||
            matches_text(pattern, profile, function->file))
            return true;
    }
    return location->mapping != 0 &&
           matches_text(pattern, profile, profile->mappings.at[location->mapping - 1].path);
}

bool suppressions_match(struct suppressions *suppressions, const struct profile *profile,
                        uint32_t stack)
{
    bool any = false;
    for (; stack != 0; stack = profile->stacks.at[stack].caller)
        VECTOR_FOR_EACH (suppression, &suppressions->list)
            if (!(any && suppression->is_used) &&
                matches_location(suppression->pattern, profile,
                                 profile_location_of(profile, stack)))
                any = suppression->is_used = true;
    return any;
}

void suppressions_free(struct suppressions *suppressions)
{
    VECTOR_FOR_EACH (suppression, &suppressions->list)
        free(suppression->pattern);
    free(suppressions->list.at);
}
