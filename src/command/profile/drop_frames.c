/* pprof drops the outermost frame that matches, with all that it calls. A pattern such as std::.*
 * would so drop the program's code under std::sort or std::thread. Instead this names the wrappers
 * that lead to no such code in this profile. */
#include "command/profile/drop_frames.h"

#include "command/profile/blame.h"
#include "command/profile/wrappers.h"
#include "common/base/text.h"

#include <string.h>

/* Go refuses an expression of a few megabytes. */
enum { MAX_EXPRESSION = 256 * 1024 };

enum drop_state { DROP_UNDECIDED, DROP_KEPT, DROP_LISTED };

static void remove_bracketed(char *name, char opening, char closing)
{
    char *start = name;
    int depth = 0;
    for (char *at = name; *at != '\0' && depth >= 0;) {
        if (*at == opening && depth++ == 0)
            start = at;
        if (*at == closing && --depth == 0)
            at = memmove(start, at + 1, strlen(at + 1) + 1);
        else
            at++;
    }
}

/* pprof matches a name without a leading dot and without its parameters. One that looks like C++
 * and has no mangled form also loses its template arguments. The caller frees the result. */
static char *matched_name(const struct profile *profile, uint32_t function)
{
    static const char anonymous[] = "(anonymous namespace)";
    static const char call[] = "operator()";
    const struct function *record = profile_function_at(profile, function);
    const char *start = profile_string(profile, record->name);
    char *name = memory_copy_string(start + (start[0] == '.'));
    if (record->name == record->system_name && strstr(start, ".<") == NULL &&
        (strpbrk(start, "<>[]") != NULL || strstr(start, "::") != NULL)) {
        remove_bracketed(name, '(', ')');
        remove_bracketed(name, '<', '>');
    }
    for (char *at = name; (at = strchr(at, '(')) != NULL; at++) {
        size_t before = strlen("operator");
        if (!text_starts_with(at, anonymous) &&
            !((size_t)(at - name) >= before && text_starts_with(at - before, call))) {
            *at = '\0';
            break;
        }
    }
    return name;
}

/* pprof sees only these stacks, and not those of the history, which are cut short. */
static bool *stacks_in_samples(const struct profile *profile)
{
    bool *in_sample = NEW(bool, profile->stacks.count);
    VECTOR_FOR_EACH (sample, &profile->samples)
        for (uint32_t at = sample->stack; at != 0 && !in_sample[at];
             at = profile->stacks.at[at].caller)
            in_sample[at] = true;
    return in_sample;
}

/* Keeps each function that is blamed, or that leads to one that is. */
static void keep_blamed(const struct profile *profile, const bool *in_sample,
                        enum drop_state *states)
{
    struct blame blame = blame_make(profile, NULL);
    AUTO_FREE bool *leads_to_blamed = NEW(bool, profile->stacks.count);
    for (size_t i = profile->stacks.count; i-- > 1;) {
        if (!in_sample[i])
            continue;
        const struct location *location = profile_location_of(profile, (uint32_t)i);
        bool is_kept = leads_to_blamed[i];
        for (uint32_t at = location->first_line; at < location->first_line + location->line_count;
             at++) {
            is_kept |= at + 1 == blame.lines[i];
            if (is_kept)
                states[profile->lines.at[at].function] = DROP_KEPT;
        }
        leads_to_blamed[profile->stacks.at[i].caller] |= is_kept;
    }
    free(blame.is_wrapper);
    free(blame.lines);
}

struct drop_list {
    const struct profile *profile;
    struct interner kept_names;
    VECTOR(char) expression;
};

static void append(struct drop_list *list, const char *text)
{
    for (; *text != '\0'; text++)
        *VECTOR_ADD(&list->expression) = *text;
}

static enum drop_state decide(struct drop_list *list, uint32_t function)
{
    AUTO_FREE char *name = matched_name(list->profile, function);
    if (name[0] == '\0' || strchr(name, '\\') != NULL || interner_has(&list->kept_names, name) ||
        list->expression.count + strlen(name) > MAX_EXPRESSION)
        return DROP_KEPT;
    append(list, "|\\Q");
    append(list, name);
    append(list, "\\E");
    return DROP_LISTED;
}

char *drop_frames_of(const struct profile *profile)
{
    AUTO_FREE enum drop_state *states = NEW(enum drop_state, profile->functions.items.count + 1);
    struct drop_list list = {.profile = profile};
    append(&list, WRAPPERS_DROP_FRAMES);
    AUTO_FREE bool *in_sample = stacks_in_samples(profile);
    keep_blamed(profile, in_sample, states);
    for (uint32_t id = 1; id <= profile->functions.items.count; id++) {
        AUTO_FREE char *name = states[id] == DROP_KEPT ? matched_name(profile, id) : NULL;
        if (name != NULL)
            interner_string(&list.kept_names, name);
    }
    /* Only the outermost wrapper of each stack needs to be named. */
    AUTO_FREE bool *is_dropped = NEW(bool, profile->stacks.count);
    for (uint32_t i = 1; i < profile->stacks.count; i++) {
        const struct location *location = profile_location_of(profile, i);
        is_dropped[i] = is_dropped[profile->stacks.at[i].caller];
        for (uint32_t j = location->line_count; j-- > 0 && in_sample[i] && !is_dropped[i];) {
            uint32_t function = profile->lines.at[location->first_line + j].function;
            if (states[function] == DROP_UNDECIDED)
                states[function] = decide(&list, function);
            is_dropped[i] = states[function] == DROP_LISTED;
        }
    }
    interner_free(&list.kept_names);
    *VECTOR_ADD(&list.expression) = '\0';
    return list.expression.at;
}
