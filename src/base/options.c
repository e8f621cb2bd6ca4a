#include "base/options.h"

#include "base/compiler.h"
#include "base/values.h"

#include <string.h>

enum { LONGEST_NAME = 48, LONGEST_QUOTE = 80, MOST_SLIPS = 2 };

static bool parse_unwinder(const char *text, uint64_t *result)
{
    return values_choice(text, (const char *const[]){"fast", "libunwind", "check", NULL}, result);
}

#define OPTION(field) .name = #field, .offset = offsetof(struct options, field)
#define SWITCH                                                                                     \
    .placeholder = "SWITCH", .accepts = "1 or 0, true or false, yes or no, on or off",             \
    .parse = values_switch, .highest = 1

const struct option_spec OPTION_SPECS[] = {
    {
        OPTION(dir),
        .placeholder = "FOLDER",
        .default_value = ".",
        .help = "Where profiles go. Created if missing.",
        .accepts = "a folder's path of up to 3800 bytes",
        .highest = 3800,
    },
    {
        OPTION(interval),
        .placeholder = "TIME",
        .default_value = "60s",
        .help = "Time between periodic dumps, also while the program is idle. 0: none.",
        .accepts = "0, or a time of at least 10ms such as 250ms, 30s, 5m or 1h",
        .parse = values_time,
        .lowest = 10 * MILLISECOND,
        .highest = INT64_MAX,
        .zero_is_off = true,
    },
    {
        OPTION(signal),
        .placeholder = "SIGNAL",
        .default_value = "USR2",
        .help = "The signal that asks for a dump, by name or number, or none.",
        .accepts = "none, or a signal that is safe to catch such as USR1, SIGUSR2, 12 or RTMIN+3",
        .parse = values_signal,
        .highest = INT_MAX,
    },
    {
        OPTION(sample),
        .placeholder = "SIZE",
        .default_value = "0",
        .help = "Mean bytes between samples. 0: record every block.",
        .accepts = "0, or a size of up to 1G such as 512k",
        .parse = values_size,
        .highest = GIB,
    },
    {
        OPTION(depth),
        .placeholder = "N",
        .default_value = "256",
        .help = "Most frames in a stack. A cut stack keeps its innermost frames.",
        .accepts = "a whole number from 1 to 16384",
        .parse = values_count,
        .lowest = 1,
        .highest = 16384,
    },
    {
        OPTION(children),
        SWITCH,
        .default_value = "1",
        .help = "Whether forked and executed children are profiled.",
    },
    {
        OPTION(only),
        .placeholder = "GLOB",
        .default_value = "*",
        .help = "Profile only programs whose name matches this glob.",
        .accepts = "a glob of up to 255 bytes",
        .highest = NAME_MAX,
    },
    {
        OPTION(active),
        SWITCH,
        .default_value = "1",
        .help = "0: stay dormant, and record nothing.",
    },
    {
        OPTION(max_memory),
        .placeholder = "SIZE",
        .default_value = "4G",
        .help = "Most memory the ledger may use. Past it, losses are counted.",
        .accepts = "a size from 1M to 1T, such as 512M or 1.5G",
        .parse = values_size,
        .lowest = MIB,
        .highest = KIB * GIB,
    },
    {
        OPTION(unwinder),
        .placeholder = "KIND",
        .default_value = "fast",
        .help = "fast; libunwind, to step every frame with it; or check, to compare the two.",
        .accepts = "fast, libunwind or check",
        .parse = parse_unwinder,
        .highest = UNWINDER_CHECK,
    },
    {
        OPTION(quiet),
        SWITCH,
        .default_value = "0",
        .help = "1: no warnings on standard error.",
    },
};

const size_t OPTION_COUNT = COUNT_OF(OPTION_SPECS);

void options_set_defaults(struct options *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        options_set(options, &OPTION_SPECS[i], OPTION_SPECS[i].default_value);
}

bool options_set(struct options *options, const struct option_spec *spec, const char *value)
{
    char *field = (char *)options + spec->offset;
    if (spec->parse == NULL) {
        size_t length;
        value = values_trim(value, &length);
        if (length == 0 || length > spec->highest)
            return false;
        memcpy(field, value, length);
        field[length] = '\0';
        return true;
    }
    uint64_t number;
    if (!spec->parse(value, &number) || number > spec->highest)
        return false;
    if (number < spec->lowest && !(number == 0 && spec->zero_is_off))
        return false;
    memcpy(field, &number, sizeof number);
    return true;
}

static char upper(char letter)
{
    return (char)(letter >= 'a' && letter <= 'z' ? letter - 'a' + 'A' : letter);
}

void options_add_variable_name(struct text *text, const struct option_spec *spec)
{
    text_add(text, OPTIONS_PREFIX);
    for (const char *at = spec->name; *at != '\0'; at++)
        text_add_bytes(text, &(char){upper(*at)}, 1);
}

/* The edit distance between a typed name and an option's, whatever their case. */
static size_t slips_between(const char *typed, size_t length, const char *name)
{
    size_t row[LONGEST_NAME + 1];
    if (length > LONGEST_NAME)
        return SIZE_MAX;
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name != '\0'; name++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t replace = diagonal + (upper(typed[i - 1]) != upper(*name));
            diagonal = row[i];
            row[i] = MIN(replace, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

static void add_quote(struct text *text, const char *bytes, size_t length)
{
    text_add_escaped(text, bytes, MIN(length, (size_t)LONGEST_QUOTE));
    if (length > LONGEST_QUOTE)
        text_add(text, "...");
}

bool options_set_variable(struct options *options, const char *entry, struct text *complaint)
{
    const char *name = entry + strlen(OPTIONS_PREFIX);
    size_t length = strcspn(name, "=");
    const char *value = name + length + (name[length] == '=');
    const struct option_spec *nearest = NULL;
    size_t fewest = MOST_SLIPS + 1;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        size_t slips = slips_between(name, length, OPTION_SPECS[i].name);
        if (slips < fewest) {
            fewest = slips;
            nearest = &OPTION_SPECS[i];
        }
    }
    size_t value_length;
    values_trim(value, &value_length);
    /* An empty variable is the usual way to unset one in a unit file or a container. */
    if (fewest == 0 && (value_length == 0 || options_set(options, nearest, value)))
        return true;

    add_quote(complaint, entry, strlen(entry));
    if (fewest == 0) {
        TEXT_JOIN(complaint, " is not valid: expected ", nearest->accepts, "; using ",
                  nearest->default_value);
    } else if (nearest != NULL) {
        text_add(complaint, " is not an option and is ignored; did you mean ");
        options_add_variable_name(complaint, nearest);
        text_add(complaint, "?");
    } else {
        text_add(complaint, " is not an option and is ignored; the options are");
        for (size_t i = 0; i < OPTION_COUNT; i++)
            TEXT_JOIN(complaint, i == 0 ? " " : ", ", OPTION_SPECS[i].name);
    }
    return false;
}
