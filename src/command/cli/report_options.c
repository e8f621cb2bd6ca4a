#include "command/cli/report_options.h"

#include "command/analyze/roots.h"
#include "command/cli/flags.h"
#include "command/cli/output.h"
#include "command/profile/facts.h"
#include "command/profile/filter.h"
#include "command/source/sources.h"
#include "command/util/terminal.h"
#include "common/base/options.h"

#include <string.h>
#include <unistd.h>

enum { FORMAT = FLAGS_FIRST_LONG, TYPE, FOCUS, IGNORE, TAG, BY, TOP, WRAPPER, NO_WRAPPERS, ROOTS };

static const struct option FLAGS[] = {
    {"format", required_argument, NULL, FORMAT},   {"output", required_argument, NULL, 'o'},
    {"type", required_argument, NULL, TYPE},       {"focus", required_argument, NULL, FOCUS},
    {"ignore", required_argument, NULL, IGNORE},   {"tag", required_argument, NULL, TAG},
    {"by", required_argument, NULL, BY},           {"top", required_argument, NULL, TOP},
    {"wrapper", required_argument, NULL, WRAPPER}, {"no-wrappers", no_argument, NULL, NO_WRAPPERS},
    {"roots", required_argument, NULL, ROOTS},     FLAGS_HELP_AND_END,
};

/* It follows the line of --format. */
static const char HELP[] =
    "                     The default is text, or what the output's extension names.\n"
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

static const char *list_formats(void)
{
    static char buffer[256];
    struct text names = TEXT_IN(buffer);
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        TEXT_JOIN(&names, i > 0 ? ", " : "", FORMATS[i]->name);
    return buffer;
}

static const struct format *format_named(const char *name)
{
    for (size_t i = 0; i < FORMAT_COUNT; i++)
        if (strcasecmp(name, FORMATS[i]->name) == 0)
            return FORMATS[i];
    exit(terminal_complain("there is no format '%s'; the formats are %s", name, list_formats()));
}

static const struct format *format_for_path(const char *path)
{
    const char *extension = path != NULL ? strrchr(path, '.') : NULL;
    for (size_t i = 0; extension != NULL && i < FORMAT_COUNT; i++)
        if (strcasecmp(extension, FORMATS[i]->extension) == 0)
            return FORMATS[i];
    return FORMATS[0];
}

static void take_flag(struct report_options *options, int flag)
{
    if (flag == FORMAT)
        options->format = format_named(optarg);
    else if (flag == 'o')
        options->path = optarg;
    else if (flag == TYPE)
        options->type = strcmp(optarg, "lock") == 0 ? "delay" : optarg;
    else if (flag == ROOTS)
        options->roots = optarg;
    else if (flag == BY)
        options->by = optarg;
    else if (flag == TOP)
        options->top = flags_top();
    else if (flag == FOCUS)
        *VECTOR_ADD(&options->focus) = optarg;
    else if (flag == IGNORE)
        *VECTOR_ADD(&options->ignore) = optarg;
    else if (flag == WRAPPER)
        *VECTOR_ADD(&options->blame.wrappers) = optarg;
    else if (flag == NO_WRAPPERS)
        options->blame.off = true;
    else if (flag == TAG && strchr(optarg, '=') != NULL)
        *VECTOR_ADD(&options->tags) = optarg;
    else
        flags_refuse_value("tag", optarg, "KEY=VALUE");
}

struct report_options report_options_parse(int argc, char **argv, const char *usage,
                                           const char *examples)
{
    struct report_options options = {0};
    char *help = memory_format("%s\nOptions:\n  --format FORMAT    %s.\n%s\nExamples:\n%s", usage,
                               list_formats(), HELP, examples);
    for (int flag; (flag = flags_next(argc, argv, ":ho:", FLAGS, help)) != FLAGS_END;)
        take_flag(&options, flag);
    if (options.format == NULL)
        options.format = format_for_path(options.path);
    if (options.top == 0)
        options.top = options.format == &JSON_FORMAT ? 100 : 10;
    if (options.path == NULL && options.format->is_binary && isatty(STDOUT_FILENO))
        exit(terminal_complain("the %s format is binary; give -o FILE", options.format->name));
    options.events = options.type == NULL && options.format->shows_time
                         ? EVENTS_OF_TIME
                         : sources_event_of(options.type);
    return options;
}

static int choose_type(const struct report_options *options, const struct profile *profile)
{
    const char *name = options->type;
    int type = profile_find_type(
        profile, name != NULL ? name : profile_string(profile, profile->default_type));
    if (type >= 0 || name == NULL)
        return type >= 0 ? type : (int)profile->types.count - 1;
    char buffer[512];
    struct text names = TEXT_IN(buffer);
    for (size_t i = 0; i < profile->types.count; i++)
        TEXT_JOIN(&names, i > 0 ? ", " : "", profile_string(profile, profile->types.at[i].name));
    exit(terminal_complain(
        "there is no sample type '%s'; %s %s", name,
        options->tags.count > 0 ? "with that --tag there are only" : "this profile has", buffer));
}

static void apply_pattern(struct profile *profile, const char *flag, const char *text,
                          bool keep_matches)
{
    regex_t pattern;
    int error = regcomp(&pattern, text, REG_EXTENDED | REG_NOSUB);
    if (error != 0) {
        char cause[128];
        regerror(error, &pattern, cause, sizeof cause);
        exit(terminal_complain("%s %s is not a valid regular expression: %s", flag, text, cause));
    }
    filter_by_frame(profile, &pattern, keep_matches);
    regfree(&pattern);
    facts_add(profile, FACT_FILTER, "%s %s", flag, text);
}

static void require_label(const struct profile *profile, const char *key)
{
    if (profile->samples.count > 0 && !filter_knows_label(profile, key))
        exit(terminal_complain("no sample has a label '%s'", key));
}

static void apply_tag(struct profile *profile, const char *tag)
{
    char *key = memory_copy_string(tag);
    char *value = key + strcspn(key, "=");
    *value++ = '\0';
    require_label(profile, key);
    if (!filter_by_label(profile, key, value))
        flags_refuse_value("tag", tag, "a number or a range, such as bytes=1k:64k or age=10s:");
    facts_add(profile, FACT_FILTER, "--tag %s", tag);
    free(key);
}

/* Turns the hidden fact that a type was not measured into a warning, which every format shows. */
static void warn_if_unmeasured(struct profile *profile, const char *type)
{
    for (size_t i = 0; i < profile->facts.count; i++) {
        const char *reason = fact_why_unmeasured(&profile->facts.at[i], type);
        if (reason != NULL)
            facts_add(profile, FACT_WARNING, "%s is not measured: %s", type, reason);
    }
}

static void require_timeline(const struct report_options *options, const struct profile *profile)
{
    const char *cause =
        options->is_diff ? "a difference has none"
        : options->focus.count + options->ignore.count + options->tags.count > 0
            ? "it cannot be filtered; leave out --focus, --ignore and --tag"
        : profile->events.count + profile->moments.count == 0
            ? "this profile has none; record one with: heapledger run --events heap,cpu,lock"
            : NULL;
    if (cause != NULL)
        exit(terminal_complain("the %s format shows a timeline, and %s", options->format->name,
                               cause));
}

int report_options_write(const struct report_options *options, struct profile *profile)
{
    if (options->roots != NULL)
        roots_apply(profile, options->roots);
    if (options->format->shows_time)
        require_timeline(options, profile);
    if (options->by != NULL)
        require_label(profile, options->by);
    for (size_t i = 0; i < options->tags.count; i++)
        apply_tag(profile, options->tags.at[i]);
    for (size_t i = 0; i < options->focus.count; i++)
        apply_pattern(profile, "--focus", options->focus.at[i], true);
    for (size_t i = 0; i < options->ignore.count; i++)
        apply_pattern(profile, "--ignore", options->ignore.at[i], false);
    int type = choose_type(options, profile);
    warn_if_unmeasured(profile, profile_string(profile, profile->types.at[type].name));
    struct output output = output_open(options->path);
    struct report report = report_open(profile, type, &options->blame, output.file);
    report.query.by = options->by;
    report.query.is_diff = options->is_diff;
    report.query.ignores_lines = options->ignores_lines;
    report.top = options->top;
    return output_close(output, options->format->write(&report));
}
