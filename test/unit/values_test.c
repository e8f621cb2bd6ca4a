/* Every spelling of sizes, times, switches and signals; and text that stays text. */
#include "common/base/text.h"
#include "common/base/values.h"
#include "unit.h"

#include <signal.h>
#include <string.h>

#define REFUSED UINT64_MAX

struct spelling {
    const char *text;
    uint64_t value;
};

static void assert_reads(bool (*read)(const char *, uint64_t *), const struct spelling *spellings)
{
    for (; spellings->text != NULL; spellings++) {
        uint64_t value = REFUSED;
        if (read(spellings->text, &value) != (spellings->value != REFUSED) ||
            value != spellings->value)
            fail_msg("'%s' was read as %llu", spellings->text, (unsigned long long)value);
    }
}

TEST(sizes_are_powers_of_1024)
{
    static const struct spelling sizes[] = {
        {"524288", 524288},
        {"512k", 524288},
        {"512KB", 524288},
        {" 512 KiB\r\n", 524288},
        {"1.5G", 1610612736},
        {".5m", 524288},
        {"0", 0},
        {"", REFUSED},
        {"k", REFUSED},
        {"-1", REFUSED},
        {"1,5G", REFUSED},
        {"1.5", REFUSED},
        {"1.2.3k", REFUSED},
        {"5 bananas", REFUSED},
        {"99999999999T", REFUSED},
        {"99999999999999999999", REFUSED},
        {NULL, 0},
    };
    assert_reads(values_size, sizes);
}

TEST(times_are_seconds_unless_they_have_a_unit)
{
    static const struct spelling times[] = {
        {"250ms", 250000000},
        {"30s", 30000000000},
        {"5M", 300000000000},
        {"1h", 3600000000000},
        {" 30 ", 30000000000},
        {"0.5 s", 500000000},
        {"0", 0},
        {"1h30m", REFUSED},
        {"0.0000000001", REFUSED},
        {"s", REFUSED},
        {NULL, 0},
    };
    assert_reads(values_time, times);
}

TEST(switches_have_four_spellings)
{
    static const struct spelling switches[] = {
        {"1", 1},  {"0", 0},   {"TRUE", 1},    {"false", 0},     {" Yes", 1}, {"no ", 0},
        {"on", 1}, {"oFF", 0}, {"2", REFUSED}, {"o n", REFUSED}, {NULL, 0},
    };
    assert_reads(values_switch, switches);
}

TEST(signals_go_by_name_or_number_and_must_be_safe_to_catch)
{
    const struct spelling signals[] = {
        {"USR2", SIGUSR2},
        {"sigusr1", SIGUSR1},
        {"12", SIGUSR2},
        {"None", 0},
        {"SIGRTMAX-1", (uint64_t)SIGRTMAX - 1},
        {"40", 40},
        {"9", REFUSED},
        {"SEGV", REFUSED},
        {"32", REFUSED},
        {"65", REFUSED},
        {"RTMIN+99", REFUSED},
        {NULL, 0},
    };
    assert_reads(values_signal, signals);
}

TEST(control_codes_and_broken_utf8_are_escaped)
{
    static const char *const cases[][2] = {
        {"caf\xc3\xa9 \xf0\x9f\x98\x80", "caf\xc3\xa9 \xf0\x9f\x98\x80"},
        {"\x1b[0m\n\x7f", "\\x1b[0m\\x0a\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},
        {"\xc0\xaf", "\\xc0\\xaf"},
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},
        {"\xe2\x82", "\\xe2\\x82"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char buffer[64];
        struct text text = TEXT_IN(buffer);
        text_add_escaped(&text, cases[i][0], strlen(cases[i][0]));
        assert_string_equal(buffer, cases[i][1]);
    }
}
