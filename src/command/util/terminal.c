#include "command/util/terminal.h"

#include "command/util/memory.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <string.h>
#include <unistd.h>

#define FIRST_PROGRESS (200 * MILLISECOND)
#define NEXT_PROGRESS (100 * MILLISECOND)
#define CLEAR_LINE "\r\033[K"

static struct {
    uint64_t due;
    bool shown;
} progress;

char *terminal_escape(const char *string)
{
    size_t room = strlen(string) * TEXT_ESCAPE_GROWTH + 1;
    struct text escaped = text_in(NEW(char, room), room);
    text_add_escaped(&escaped, string, strlen(string));
    return escaped.start;
}

void terminal_print_path(const char *path)
{
    AUTO_FREE char *escaped = terminal_escape(path);
    puts(escaped);
    fflush(stdout);
}

char *terminal_quote(const char *word)
{
    char *escaped = terminal_escape(word);
    if (strpbrk(escaped, " !\"#$&'()*;<>?[\\]`{|}~") == NULL)
        return escaped;
    size_t room = strlen(escaped) * strlen("'\\''") + sizeof "''";
    struct text quoted = text_in(NEW(char, room), room);
    text_add(&quoted, "'");
    for (const char *at = escaped; *at != '\0'; at++)
        text_add(&quoted, *at == '\'' ? "'\\''" : (const char[]){*at, '\0'});
    text_add(&quoted, "'");
    free(escaped);
    return quoted.start;
}

int terminal_complain(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = memory_format_list(format, arguments);
    va_end(arguments);
    AUTO_FREE char *escaped = terminal_escape(message);
    terminal_end_progress();
    fprintf(stderr, "heapledger: %s\n", escaped);
    return STATUS_BAD_INPUT;
}

int terminal_fail(char *error)
{
    int status = error != NULL ? terminal_complain("%s", error) : 0;
    free(error);
    return status;
}

static bool is_capable_terminal(FILE *output)
{
    const char *kind = getenv("TERM");
    return isatty(fileno(output)) && (kind == NULL || strcmp(kind, "dumb") != 0);
}

bool terminal_has_colour(FILE *output)
{
    const char *refusal = getenv("NO_COLOR");
    return is_capable_terminal(output) && (refusal == NULL || refusal[0] == '\0');
}

void terminal_progress(const char *activity, size_t done, size_t total)
{
    uint64_t now = os_now(CLOCK_MONOTONIC);
    if (progress.due == 0)
        progress.due = is_capable_terminal(stderr) ? now + FIRST_PROGRESS : OS_FOREVER;
    if (now < progress.due)
        return;
    progress.due = now + NEXT_PROGRESS;
    progress.shown = true;
    fprintf(stderr, CLEAR_LINE "%s %zu%%", activity, done * 100 / MAX(total, (size_t)1));
}

void terminal_end_progress(void)
{
    if (progress.shown)
        fputs(CLEAR_LINE, stderr);
    progress.shown = false;
}

void terminal_forbid_progress(void)
{
    progress.due = OS_FOREVER;
}
