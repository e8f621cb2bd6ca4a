#include "common/base/options.h"

#include "common/base/listen_address.h"
#include "common/base/values.h"

#include <string.h>

enum { MAX_NAME = 48, MAX_QUOTE = 80, MAX_TYPOS = 2 };

static bool parse_unwinder(const char *text, uint64_t *result)
{
    return values_choice(text, (const char *const[]){"fast", "libunwind", "check", NULL}, result);
}

const char *const EVENT_NAMES[] = {"heap", "cpu", "wall", "lock", NULL};

static bool parse_events(const char *text, uint64_t *result)
{
    uint64_t events = 0;
    for (size_t length; *(text += strspn(text, ", \t\r\n")) != '\0'; text += length) {
        char word[MAX_NAME] = "";
        uint64_t bit;
        length = strcspn(text, ", \t\r\n");
        memcpy(word, text, MIN(length, sizeof word - 1));
        if (!values_choice(word, EVENT_NAMES, &bit))
            return false;
        events |= 1U << bit;
    }
    *result = events;
    return true;
}

static bool parse_keep(const char *text, uint64_t *result)
{
    return values_choice(text, (const char *const[]){"all", NULL}, result) ||
           values_count(text, result);
}

static bool is_address(const char *text)
{
    return listen_address_parse(text, &(union listen_address){0});
}

#define FOLDER                                                                                     \
    .placeholder = "FOLDER", .accepts = "a folder's path of up to 3800 bytes", .max = 3800
#define OPTION(field) .name = #field, .offset = offsetof(struct options, field)
#define COUNT .placeholder = "N", .parse = values_count
#define SIZE .placeholder = "SIZE", .parse = values_size
#define TIME .placeholder = "TIME", .parse = values_time
#define SWITCH                                                                                     \
    .placeholder = "SWITCH", .accepts = "1 or 0, true or false, yes or no, on or off",             \
    .parse = values_switch, .max = 1, .is_switch = true

const struct option_spec OPTION_SPECS[] = {
    {
        OPTION(dir),
        FOLDER,
        .default_value = ".",
        .help = "Where profiles go, for children too. Created if missing.",
    },
    {
        OPTION(interval),
        TIME,
        .default_value = "60s",
        .help = "Time between periodic dumps, also while the program is idle. 0: none.",
        .accepts = "0, or a time of at least 10ms such as 250ms, 30s, 5m or 1h",
        .min = 10 * MILLISECOND,
        .max = INT64_MAX,
        .zero_is_off = true,
    },
    {
        OPTION(signal),
        .placeholder = "SIGNAL",
        .default_value = "USR2",
        .help = "The signal that asks for a dump.",
        .accepts = "none, or a signal that is safe to catch such as USR1, SIGUSR2, 12 or RTMIN+3",
        .parse = values_signal,
        .max = INT_MAX,
    },
    {
        OPTION(sample),
        SIZE,
        .default_value = "0",
        .help = "Mean bytes between samples. 0 records every block; 512k suits production.",
        .accepts = "0, or a size of up to 1G such as 512k",
        .max = GIB,
    },
    {
        OPTION(seed),
        COUNT,
        .default_value = "0",
        .help = "Makes sampling pick the same blocks in each run of a deterministic program. 0: "
                "random.",
        .accepts = "a whole number",
        .max = INT64_MAX,
    },
    {
        OPTION(depth),
        COUNT,
        .default_value = "256",
        .help = "Most frames in a stack. A cut stack keeps its innermost frames.",
        .accepts = "a whole number from 1 to 16384",
        .min = 1,
        .max = 16384,
    },
    {
        OPTION(keep),
        .placeholder = "N",
        .default_value = "20",
        .help = "Automatic dumps kept for each process. They thin out with age.",
        .accepts = "a whole number up to 100000, or 0 for all",
        .parse = parse_keep,
        .max = 100000,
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
        .max = NAME_MAX,
    },
    {
        OPTION(active),
        SWITCH,
        .default_value = "1",
        .help = "0: stay dormant, with no automatic or final profiles, until heapledger start.",
    },
    {
        OPTION(max_memory),
        SIZE,
        .default_value = "4G",
        .help = "Most memory that recording may use in each process. Past it, losses are counted.",
        .accepts = "a size from 1M to 1T, such as 512M or 1.5G",
        .min = MIB,
        .max = KIB * GIB,
    },
    {
        OPTION(unwinder),
        .placeholder = "KIND",
        .default_value = "fast",
        .help = "libunwind steps every frame, about 100 times slower. check compares the two ways.",
        .accepts = "fast, libunwind or check",
        .parse = parse_unwinder,
        .max = UNWINDER_CHECK,
    },
    {
        OPTION(growth),
        SIZE,
        .default_value = "off",
        .help = "Dump each time the live heap passes its last such mark by this size.",
        .accepts = "off, or a size of at least 4k such as 100M",
        .min = 4 * KIB,
        .max = KIB * KIB * GIB,
        .zero_is_off = true,
    },
    {
        OPTION(near_limit),
        .placeholder = "SHARE",
        .default_value = "90%",
        .help = "Dump when the cgroup's memory use passes this share of its limit.",
        .accepts = "off, or a share from 2% to 100% such as 90%",
        .parse = values_share,
        .min = VALUES_WHOLE / 50,
        .max = VALUES_WHOLE,
        .zero_is_off = true,
    },
    {
        OPTION(cgroup),
        FOLDER,
        .default_value = "auto",
        .help = "The folder to read that limit and use from. auto: the program's own cgroup and "
                "its ancestors.",
        .is_optional = true,
    },
    {
        OPTION(ledger_dir),
        FOLDER,
        .default_value = "none",
        .help = "Keep the ledger in a file here, for heapledger recover. Created if missing.",
        .is_optional = true,
    },
    {
        OPTION(listen),
        .placeholder = "ADDRESS",
        .default_value = "none",
        .help = "Serve HTTP on this address. A bare port means loopback.",
        .accepts = LISTEN_ADDRESS_FORMS,
        .max = NAME_MAX,
        .is_optional = true,
        .check = is_address,
    },
    {
        OPTION(scan),
        SWITCH,
        .default_value = "0",
        .help = "Find unreachable blocks at exit.",
    },
    {
        OPTION(events),
        .placeholder = "LIST",
        .default_value = "heap",
        .help = "What to profile.",
        .accepts = "any of heap, cpu, wall and lock, with commas between",
        .parse = parse_events,
        .min = 1,
        .max = UINT32_MAX,
    },
    {
        OPTION(tick),
        TIME,
        .default_value = "10ms",
        .help = "The sampling period of cpu and wall.",
        .accepts = "a time from 1ms to 10s, such as 10ms",
        .min = MILLISECOND,
        .max = 10 * SECOND,
    },
    {
        OPTION(roots),
        .placeholder = "NAMES",
        .default_value = "none",
        .help = "Functions to treat as roots, with commas between; or auto.",
        .accepts = "auto, or function names of up to 1024 bytes in all",
        .max = OPTIONS_MAX_LIST,
        .is_optional = true,
    },
    {
        OPTION(quiet),
        SWITCH,
        .default_value = "0",
        .help = "1: no warnings from the library, and no summary from run.",
    },
};

const size_t OPTION_COUNT = COUNT_OF(OPTION_SPECS);

const struct option_spec *options_find(const char *name)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        if (strcmp(OPTION_SPECS[i].name, name) == 0)
            return &OPTION_SPECS[i];
    return NULL;
}

void options_set_defaults(struct options *options)
{
    for (size_t i = 0; i < OPTION_COUNT; i++)
        options_set(options, &OPTION_SPECS[i], OPTION_SPECS[i].default_value);
}

static bool is_word(const char *text, const char *word)
{
    return values_choice(text, (const char *const[]){word, NULL}, &(uint64_t){0});
}

static bool set_text(char *field, const struct option_spec *spec, const char *value)
{
    size_t length;
    value = values_trim(value, &length);
    if (spec->is_optional && is_word(value, spec->default_value))
        length = 0;
    else if (length == 0 || length > spec->max || (spec->check != NULL && !spec->check(value)))
        return false;
    memcpy(field, value, length);
    field[length] = '\0';
    return true;
}

bool options_set(struct options *options, const struct option_spec *spec, const char *value)
{
    char *field = (char *)options + spec->offset;
    if (spec->parse == NULL)
        return set_text(field, spec, value);
    uint64_t number = 0;
    bool is_off = spec->zero_is_off && (is_word(value, "off") || is_word(value, "none"));
    if (!is_off && (!spec->parse(value, &number) || number > spec->max))
        return false;
    if (number < spec->min && !(number == 0 && spec->zero_is_off))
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
static size_t edit_distance(const char *typed, size_t length, const char *name)
{
    size_t row[MAX_NAME + 1];
    if (length > MAX_NAME)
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
    text_add_escaped(text, bytes, MIN(length, (size_t)MAX_QUOTE));
    if (length > MAX_QUOTE)
        text_add(text, "...");
}

enum option_outcome options_set_variable(struct options *options, const char *entry,
                                         const struct option_spec **spec, struct text *message)
{
    const char *name = entry + strlen(OPTIONS_PREFIX);
    size_t length = strcspn(name, "=");
    const char *value = name + length + (name[length] == '=');
    const struct option_spec *nearest = NULL;
    size_t min_distance = MAX_TYPOS + 1;
    for (size_t i = 0; i < OPTION_COUNT; i++) {
        size_t distance = edit_distance(name, length, OPTION_SPECS[i].name);
        if (distance < min_distance) {
            min_distance = distance;
            nearest = &OPTION_SPECS[i];
        }
    }
    *spec = min_distance == 0 ? nearest : NULL;
    size_t value_length;
    values_trim(value, &value_length);
    /* An empty variable is the usual way to unset one in a unit file or a container. */
    if (min_distance == 0 && (value_length == 0 || options_set(options, nearest, value)))
        return OPTION_SET;

    add_quote(message, entry, strlen(entry));
    if (min_distance == 0) {
        TEXT_JOIN(message, " is not valid: expected ", nearest->accepts);
        return OPTION_INVALID;
    }
    if (nearest != NULL) {
        text_add(message, " is not an option and is ignored; did you mean ");
        options_add_variable_name(message, nearest);
        text_add(message, "?");
    } else {
        text_add(message, " is not an option and is ignored; the options are");
        for (size_t i = 0; i < OPTION_COUNT; i++)
            TEXT_JOIN(message, i == 0 ? " " : ", ", OPTION_SPECS[i].name);
    }
    return OPTION_UNKNOWN;
}
