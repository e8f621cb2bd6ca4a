#include "command/cli/view.h"

#include "command/analyze/roots.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/profile/filter.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"
#include "common/base/options.h"
#include "common/base/text.h"
#include "common/base/values.h"

#include <string.h>
#include <unistd.h>

enum { FORMAT = 256, TYPE, FOCUS, IGNORE, TAG, BY, TOP, WRAPPER, NO_WRAPPERS, ROOTS };

static const struct option FLAGS[] = {
    {"format", required_argument, NULL, FORMAT},
    {"output", required_argument, NULL, 'o'},
    {"type", required_argument, NULL, TYPE},
    {"focus", required_argument, NULL, FOCUS},
    {"ignore", required_argument, NULL, IGNORE},
    {"tag", required_argument, NULL, TAG},
    {"by", required_argument, NULL, BY},
    {"top", required_argument, NULL, TOP},
    {"wrapper", required_argument, NULL, WRAPPER},
    {"no-wrappers", no_argument, NULL, NO_WRAPPERS},
    {"roots", required_argument, NULL, ROOTS},
    {"help", no_argument, NULL, FLAGS_HELP},
    {0},
};

static const char HELP[] =
    "  -o, --output FILE  Write to this file.\n"
    "  --type TYPE        inuse_space (the default), inuse_objects, alloc_space,\n"
    "                     alloc_objects, peak_space, temp_objects, mapped_space or\n"
    "                     pinned_space; or cpu, wall or delay, for those events.\n"
    "  --focus REGEX      Keep only stacks with a function, file or module that matches.\n"
    "  --ignore REGEX     Drop those stacks.\n"
    "  --tag KEY=VALUE    Keep only samples with this label: thread=worker, bytes=1k:64k.\n"
    "  --by LABEL         Group by a label: thread, bytes, age, trend, held_by, process...\n"
    "  --roots NAMES      Treat these functions as roots, with commas between; or auto.\n"
    "  --top N            Entries in each list; 0 for all. The default is 10, or 100 in JSON.\n"
    "  --wrapper GLOB     Blame the callers of these functions, as for operator new.\n"
    "  --no-wrappers      Look through none of the built-in wrappers.\n";

enum { NAMES_SIZE = 256 };

static const char *list_formats(char buffer[NAMES_SIZE])
{
    struct text names = text_in(buffer, NAMES_SIZE);
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        TEXT_JOIN(&names, i > 0 ? ", " : "", FORMATS[i]->name);
    return buffer;
}

static bool choose_format(struct view *view, const char *name)
{
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        if (strcasecmp(name, FORMATS[i]->name) == 0)
            return (view->format = FORMATS[i]) != NULL;
    char names[NAMES_SIZE];
    return !terminal_complain("there is no format '%s'; the formats are %s", name,
                              list_formats(names));
}

static const struct format *format_for(const char *path)
{
    const char *extension = path != NULL ? strrchr(path, '.') : NULL;
    for (size_t i = 0; extension != NULL && i < FORMAT_COUNT; i++)
        if (strcasecmp(extension, FORMATS[i]->extension) == 0)
            return FORMATS[i];
    return FORMATS[0];
}

static bool take_flag(struct view *view, int flag)
{
    switch (flag) {
    case FORMAT:
        return choose_format(view, optarg);
    case 'o':
        view->path = optarg;
        return true;
    case TYPE:
        view->type = strcmp(optarg, "lock") == 0 ? "delay" : optarg;
        return true;
    case ROOTS:
        view->roots = optarg;
        return true;
    case BY:
        view->by = optarg;
        return true;
    case FOCUS:
        *VECTOR_ADD(&view->focus) = optarg;
        return true;
    case IGNORE:
        *VECTOR_ADD(&view->ignore) = optarg;
        return true;
    case WRAPPER:
        *VECTOR_ADD(&view->blame.wrappers) = optarg;
        return true;
    case NO_WRAPPERS:
        view->blame.off = true;
        return true;
    case TAG:
        *VECTOR_ADD(&view->tags) = optarg;
        return strchr(optarg, '=') != NULL ||
               !terminal_complain("--tag %s is not valid: expected KEY=VALUE", optarg);
    case TOP:
        return flags_top(optarg, &view->top);
    default:
        return false;
    }
}

int view_parse(struct view *view, int argc, char **argv, const char *usage, const char *examples)
{
    for (int flag; (flag = flags_next(argc, argv, ":ho:", FLAGS)) != FLAGS_END;) {
        if (flag == FLAGS_HELP) {
            char names[NAMES_SIZE];
            printf("%s\nOptions:\n  --format FORMAT    %s.\n%21sThe default is text, or what the "
                   "output's extension names.\n%s\nExamples:\n%s",
                   usage, list_formats(names), "", HELP, examples);
            return 0;
        }
        if (!take_flag(view, flag))
            return STATUS_BAD_INPUT;
    }
    if (view->format == NULL)
        view->format = format_for(view->path);
    if (view->top == 0)
        view->top = view->format == &JSON_FORMAT ? 100 : 10;
    if (view->path == NULL && view->format->is_binary && isatty(STDOUT_FILENO))
        return terminal_complain("the %s format is binary; give -o FILE", view->format->name);
    return VIEW_GO_ON;
}

static int choose_type(const struct view *view, const struct profile *profile)
{
    int type = profile_find_type(
        profile, view->type != NULL ? view->type : profile_string(profile, profile->default_type));
    if (type >= 0 || view->type == NULL)
        return type >= 0 ? type : (int)profile->types.count - 1;
    char buffer[512];
    struct text names = TEXT_IN(buffer);
    for (size_t i = 0; i < profile->types.count; i++)
        TEXT_JOIN(&names, i > 0 ? ", " : "", profile_string(profile, profile->types.at[i].name));
    terminal_complain("there is no sample type '%s'; %s %s", view->type,
                      view->tags.count > 0 ? "with that --tag there are only" : "this profile has",
                      buffer);
    return -1;
}

static bool apply_pattern(struct profile *profile, const char *flag, const char *text,
                          bool keep_matches)
{
    regex_t pattern;
    int error = regcomp(&pattern, text, REG_EXTENDED | REG_NOSUB);
    if (error != 0) {
        char cause[128];
        regerror(error, &pattern, cause, sizeof cause);
        return !terminal_complain("%s %s is not a valid regular expression: %s", flag, text, cause);
    }
    filter_by_frame(profile, &pattern, keep_matches);
    regfree(&pattern);
    profile_comment(profile, "filter: %s %s", flag, text);
    return true;
}

static bool check_label(const struct profile *profile, const char *key)
{
    return profile->samples.count == 0 || filter_knows_label(profile, key) ||
           !terminal_complain("no sample has a label '%s'", key);
}

static bool apply_tag(struct profile *profile, const char *tag)
{
    char *key = memory_copy_string(tag);
    char *value = key + strcspn(key, "=");
    *value++ = '\0';
    bool known = check_label(profile, key) &&
                 (filter_by_label(profile, key, value) ||
                  !terminal_complain("--tag %s is not valid: expected a number or a range, such as "
                                     "bytes=1k:64k or age=10s:",
                                     tag));
    profile_comment(profile, "filter: --tag %s", tag);
    free(key);
    return known;
}

static bool apply_filters(const struct view *view, struct profile *profile)
{
    bool applied = view->by == NULL || check_label(profile, view->by);
    for (size_t i = 0; applied && i < view->tags.count; i++)
        applied = apply_tag(profile, view->tags.at[i]);
    for (size_t i = 0; applied && i < view->focus.count; i++)
        applied = apply_pattern(profile, "--focus", view->focus.at[i], true);
    for (size_t i = 0; applied && i < view->ignore.count; i++)
        applied = apply_pattern(profile, "--ignore", view->ignore.at[i], false);
    return applied;
}

static void show_if_unmeasured(struct profile *profile, const char *type)
{
    for (size_t i = 0, count = profile->comments.count; i < count; i++) {
        const char *value =
            profile_comment_value(profile_string(profile, profile->comments.at[i]), "unmeasured");
        const char *reason = value != NULL ? profile_comment_value(value, type) : NULL;
        if (reason != NULL)
            profile_comment(profile, "warning: %s is not measured: %s", type, reason);
    }
}

static bool check_time(const struct view *view, const struct profile *profile)
{
    const char *cause =
        view->is_diff ? "a difference has none"
        : view->focus.count + view->ignore.count + view->tags.count > 0
            ? "it cannot be filtered; leave out --focus, --ignore and --tag"
        : profile->events.count + profile->moments.count == 0
            ? "this profile has none; record one with: heapledger run --events heap,cpu,lock"
            : NULL;
    return !view->format->shows_time || cause == NULL ||
           !terminal_complain("the %s format shows a timeline, and %s", view->format->name, cause);
}

int view_show(const struct view *view, struct profile *profile)
{
    if (view->roots != NULL)
        roots_apply(profile, view->roots);
    int type =
        check_time(view, profile) && apply_filters(view, profile) ? choose_type(view, profile) : -1;
    struct output output;
    if (type < 0 || !output_open(&output, view->path))
        return STATUS_BAD_INPUT;
    show_if_unmeasured(profile, profile_string(profile, profile->types.at[type].name));
    struct report report = report_open(profile, type, &view->blame, output.file);
    report.query.by = view->by;
    report.top = view->top;
    report.query.is_diff = view->is_diff;
    report.query.ignores_lines = view->ignores_lines;
    int error = view->format->write(&report);
    report_free(&report);
    return output_close(&output, error);
}

void view_free(struct view *view)
{
    free(view->focus.at);
    free(view->ignore.at);
    free(view->tags.at);
    free(view->blame.wrappers.at);
}

unsigned view_events(const struct view *view)
{
    return view->type == NULL && view->format->shows_time ? EVENTS_OF_TIME
                                                          : sources_event_of(view->type);
}
