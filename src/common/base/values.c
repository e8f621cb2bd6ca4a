#include "common/base/values.h"

#include <signal.h>
#include <string.h>

enum { MAX_VALUE = 64 };

struct suffix {
    const char *name;
    uint64_t scale;
};

static bool is_space(char letter)
{
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

const char *values_trim(const char *text, size_t *length)
{
    while (is_space(*text))
        text++;
    *length = strlen(text);
    while (*length > 0 && is_space(text[*length - 1]))
        --*length;
    return text;
}

/* Trims the text and puts it in lower case. A value too long to be valid becomes empty. */
static void normalize(const char *text, char plain[MAX_VALUE])
{
    size_t length;
    text = values_trim(text, &length);
    memset(plain, 0, MAX_VALUE);
    for (size_t i = 0; i < length && length < MAX_VALUE; i++)
        plain[i] = (char)(text[i] >= 'A' && text[i] <= 'Z' ? text[i] - 'A' + 'a' : text[i]);
}

static bool parse_scaled(const char *text, const struct suffix *units, size_t unit_count,
                         uint64_t *result)
{
    char plain[MAX_VALUE];
    normalize(text, plain);
    const char *at = plain;
    uint64_t digits = 0;
    uint64_t divisor = 1;
    bool any = false;
    for (bool fraction = false; is_digit(*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        if (digits > INT64_MAX / 10 || divisor > INT64_MAX / 10)
            return false;
        digits = digits * 10 + (uint64_t)(*at - '0');
        divisor *= fraction ? 10 : 1;
        any = true;
    }
    while (is_space(*at))
        at++;
    for (size_t i = 0; any && i < unit_count; i++) {
        if (strcmp(at, units[i].name) != 0)
            continue;
        __uint128_t value = (__uint128_t)digits * units[i].scale / divisor;
        /* A fraction of the smallest unit is a typing error. So is a value that rounds down to 0,
         * which for many options means "off". */
        bool partial = units[i].scale == 1 && digits % divisor != 0;
        if (value > INT64_MAX || partial || (value == 0 && digits != 0))
            return false;
        *result = (uint64_t)value;
        return true;
    }
    return false;
}

bool values_size(const char *text, uint64_t *result)
{
    static const struct suffix units[] = {
        {"", 1},      {"b", 1},         {"k", KIB},        {"kb", KIB},        {"kib", KIB},
        {"m", MIB},   {"mb", MIB},      {"mib", MIB},      {"g", GIB},         {"gb", GIB},
        {"gib", GIB}, {"t", GIB * KIB}, {"tb", GIB * KIB}, {"tib", GIB * KIB}, {"ki", KIB},
        {"mi", MIB},  {"gi", GIB},      {"ti", GIB * KIB},
    };
    return parse_scaled(text, units, COUNT_OF(units), result);
}

bool values_time(const char *text, uint64_t *result)
{
    static const struct suffix units[] = {
        {"", SECOND},       {"ms", MILLISECOND},  {"s", SECOND},        {"sec", SECOND},
        {"m", 60 * SECOND}, {"min", 60 * SECOND}, {"h", 3600 * SECOND}, {"d", 86400 * SECOND},
    };
    return parse_scaled(text, units, COUNT_OF(units), result);
}

bool values_share(const char *text, uint64_t *result)
{
    static const struct suffix units[] = {{"", VALUES_WHOLE / 100}, {"%", VALUES_WHOLE / 100}};
    uint64_t fraction;
    if (!parse_scaled(text, &(struct suffix){"", VALUES_WHOLE}, 1, &fraction) ||
        fraction > VALUES_WHOLE)
        return parse_scaled(text, units, COUNT_OF(units), result);
    *result = fraction;
    return true;
}

bool values_count(const char *text, uint64_t *result)
{
    return parse_scaled(text, &(struct suffix){"", 1}, 1, result);
}

bool values_choice(const char *text, const char *const *words, uint64_t *result)
{
    char plain[MAX_VALUE];
    normalize(text, plain);
    for (uint64_t i = 0; words[i] != NULL; i++) {
        if (strcmp(plain, words[i]) == 0) {
            *result = i;
            return true;
        }
    }
    return false;
}

bool values_is_word(const char *text, const char *word)
{
    return values_choice(text, (const char *const[]){word, NULL}, &(uint64_t){0});
}

bool values_switch(const char *text, uint64_t *result)
{
    static const char *const words[] = {"0", "1", "false", "true", "no", "yes", "off", "on", NULL};
    uint64_t position;
    if (!values_choice(text, words, &position))
        return false;
    *result = position % 2;
    return true;
}

/* RTMIN, RTMIN+N, RTMAX or RTMAX-N; 0 for anything else. */
static uint64_t real_time_signal(const char *name)
{
    bool from_min = strncmp(name, "rtmin", 5) == 0;
    if (!from_min && strncmp(name, "rtmax", 5) != 0)
        return 0;
    uint64_t distance = 0;
    if (name[5] != '\0' &&
        (name[5] != (from_min ? '+' : '-') || !values_count(name + 6, &distance)))
        return 0;
    if (distance > (uint64_t)(SIGRTMAX - SIGRTMIN))
        return 0;
    return from_min ? (uint64_t)SIGRTMIN + distance : (uint64_t)SIGRTMAX - distance;
}

bool values_signal(const char *text, uint64_t *result)
{
    /* Signals that cannot be caught, and those that report a fault, are left out. */
    static const struct {
        const char *name;
        uint64_t number;
    } names[] = {
        {"none", 0},       {"hup", SIGHUP},       {"int", SIGINT},   {"quit", SIGQUIT},
        {"usr1", SIGUSR1}, {"usr2", SIGUSR2},     {"alrm", SIGALRM}, {"term", SIGTERM},
        {"cont", SIGCONT}, {"tstp", SIGTSTP},     {"ttin", SIGTTIN}, {"ttou", SIGTTOU},
        {"urg", SIGURG},   {"xcpu", SIGXCPU},     {"prof", SIGPROF}, {"winch", SIGWINCH},
        {"io", SIGIO},     {"vtalrm", SIGVTALRM}, {"pwr", SIGPWR},   {"stkflt", SIGSTKFLT},
    };
    char plain[MAX_VALUE];
    normalize(text, plain);
    const char *name = strncmp(plain, "sig", 3) == 0 ? plain + 3 : plain;
    uint64_t number = 0;
    bool numeric = values_count(plain, &number);
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (numeric ? number == names[i].number : strcmp(name, names[i].name) == 0) {
            *result = names[i].number;
            return true;
        }
    }
    if (!numeric)
        number = real_time_signal(name);
    if (number < (uint64_t)SIGRTMIN || number > (uint64_t)SIGRTMAX)
        return false;
    *result = number;
    return true;
}
