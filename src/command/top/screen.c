#include "command/top/screen.h"

#include "command/util/memory.h"
#include "command/util/shared_library.h"
#include "command/util/terminal.h"
#include "common/base/text.h"

#include <fcntl.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <term.h>
#include <unistd.h>
#include <wchar.h>

// clang-format off
#define FUNCTIONS(F) \
    F(setupterm) F(tigetstr) F(initscr) F(endwin) F(isendwin) F(cbreak) F(noecho) \
    F(keypad) F(nodelay) F(set_escdelay) F(curs_set) F(start_color) F(use_default_colors) \
    F(init_pair) F(wgetch) F(getmaxx) F(getmaxy) F(werase) F(wrefresh) F(clearok) F(wattrset) \
    F(mvwaddnwstr)
// clang-format on

enum { ESCAPE_MILLISECONDS = 50, CONTROL_L = 12, DELETE = 127, COLOUR_STEP = SCREEN_GREW };

/* ncurses has a handler for SIGTSTP, but loses the signal if it comes during a refresh. */
static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

static struct {
    FUNCTIONS(LIBRARY_POINTER)
} curses;

static struct {
    WINDOW *window;
    bool colour;
    int errors; /* standard error, while it is kept off the screen; or -1 */
    sigset_t mask;
    volatile sig_atomic_t fatal_signal;
    volatile sig_atomic_t suspending;
} screen;

static void on_signal(int number)
{
    if (number == SIGTSTP)
        screen.suspending = true;
    else
        screen.fatal_signal = number;
}

/* Blocks the signals, so that handlers, including that of ncurses for resizing, run only within
 * screen_wait. */
static void take_signals(void)
{
    sigset_t held;
    sigemptyset(&held);
    sigaddset(&held, SIGWINCH);
    for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
        sigaddset(&held, SIGNALS[i]);
        if (signal(SIGNALS[i], on_signal) == SIG_IGN)
            signal(SIGNALS[i], SIG_IGN);
    }
    pthread_sigmask(SIG_BLOCK, &held, &screen.mask);
}

/* The C locale names no encoding, so UTF-8 is assumed, as the other commands do. */
static void choose_locale(void)
{
    const char *name = setlocale(LC_CTYPE, "");
    if (name == NULL || strcmp(name, "C") == 0)
        setlocale(LC_CTYPE, "C.UTF-8");
}

static char *check_terminal(void)
{
    const char *kind = getenv("TERM");
    int error;
    /* With LINES and COLUMNS set, ncurses would ignore a change of the window's size. */
    unsetenv("LINES");
    unsetenv("COLUMNS");
    if (kind == NULL || kind[0] == '\0')
        return memory_copy_string("TERM is not set; set it, or use --format text");
    if (curses.setupterm(kind, STDOUT_FILENO, &error) != OK)
        return memory_format("the terminal type '%s' is unknown; set TERM, or use --format text",
                             kind);
    if (curses.tigetstr("cup") == NULL)
        return memory_format("a terminal of type '%s' cannot move its cursor; use --format text",
                             kind);
    if (!isatty(STDIN_FILENO) && freopen("/dev/tty", "r", stdin) == NULL)
        return memory_copy_string("there is no terminal to read keys from; use --format text");
    return NULL;
}

static void hide_errors(void)
{
    int nowhere = isatty(STDERR_FILENO) ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;
    screen.errors = nowhere >= 0 ? fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0) : -1;
    if (screen.errors >= 0)
        dup2(nowhere, STDERR_FILENO);
    if (nowhere >= 0)
        close(nowhere);
}

char *screen_open(void)
{
    static const char *const names[] = {FUNCTIONS(LIBRARY_NAME) NULL};
    const char *problem = shared_library_load("libncursesw.so.6", names, &curses);
    if (problem != NULL)
        return memory_format("cannot load ncurses (Debian's libncursesw6): %s", problem);
    choose_locale();
    char *error = check_terminal();
    if (error != NULL)
        return error;
    take_signals();
    screen.window = curses.initscr();
    hide_errors();
    curses.cbreak();
    curses.noecho();
    curses.keypad(screen.window, true);
    curses.nodelay(screen.window, true);
    curses.set_escdelay(ESCAPE_MILLISECONDS);
    curses.curs_set(0);
    screen.colour = terminal_has_colour(stdout) && curses.start_color() == OK &&
                    curses.use_default_colors() == OK;
    if (screen.colour) {
        curses.init_pair(SCREEN_GREW / COLOUR_STEP, COLOR_RED, -1);
        curses.init_pair(SCREEN_SHRANK / COLOUR_STEP, COLOR_CYAN, -1);
        curses.init_pair(SCREEN_NOTICE / COLOUR_STEP, COLOR_YELLOW, -1);
    }
    return NULL;
}

void screen_close(void)
{
    if (!curses.isendwin())
        curses.endwin();
    if (screen.errors >= 0) {
        dup2(screen.errors, STDERR_FILENO);
        close(screen.errors);
    }
    if (screen.fatal_signal != 0) {
        signal(screen.fatal_signal, SIG_DFL);
        raise(screen.fatal_signal);
    }
    pthread_sigmask(SIG_SETMASK, &screen.mask, NULL);
}

static void suspend(void)
{
    sigset_t held;
    screen.suspending = false;
    curses.endwin();
    signal(SIGTSTP, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &screen.mask, &held);
    raise(SIGTSTP);
    pthread_sigmask(SIG_SETMASK, &held, NULL);
    signal(SIGTSTP, on_signal);
    if (screen.fatal_signal == 0)
        screen_show();
}

bool screen_wait(int descriptor)
{
    struct pollfd events[] = {
        {.fd = STDIN_FILENO, .events = POLLIN},
        {.fd = STDOUT_FILENO},
        {.fd = descriptor, .events = POLLIN},
    };
    ppoll(events, COUNT_OF(events), &(struct timespec){.tv_nsec = SECOND / 2}, &screen.mask);
    if (screen.suspending)
        suspend();
    return screen.fatal_signal == 0 && ((events[0].revents | events[1].revents) & ~POLLIN) == 0;
}

int screen_key(void)
{
    int key = curses.wgetch(screen.window);
    if (key == CONTROL_L)
        curses.clearok(screen.window, true);
    if (key == '\b' || key == DELETE)
        return KEY_BACKSPACE;
    return key == '\n' ? KEY_ENTER : key;
}

void screen_erase(int *height, int *width)
{
    curses.werase(screen.window);
    *height = curses.getmaxy(screen.window);
    *width = curses.getmaxx(screen.window);
}

void screen_show(void)
{
    curses.wrefresh(screen.window);
}

static wchar_t printable_or(wchar_t character, wchar_t substitute)
{
    char bytes[MB_LEN_MAX];
    bool showable =
        wcwidth(character) >= 0 && wcrtomb(bytes, character, &(mbstate_t){0}) != (size_t)-1;
    return showable ? character : substitute;
}

/* Steps over one character. Texts are UTF-8 whatever the locale is. */
static wchar_t next_character(const char **text)
{
    size_t size = text_printable(*text, strnlen(*text, 4));
    unsigned code = (unsigned char)*(*text)++;
    if (size <= 1)
        return size == 1 ? (wchar_t)code : L'?';
    code &= 0x7fU >> size;
    while (--size > 0)
        code = code << 6 | ((unsigned char)*(*text)++ & 0x3fU);
    return printable_or((wchar_t)code, L'?');
}

int screen_columns(const char *text)
{
    int used = 0;
    while (*text != '\0')
        used += wcwidth(next_character(&text));
    return used;
}

size_t screen_fitting(const char *text, int room)
{
    const char *end = text;
    for (const char *at = text; *at != '\0' && (room -= wcwidth(next_character(&at))) >= 0;)
        end = at;
    return (size_t)(end - text);
}

static void set_style(unsigned style)
{
    curses.wattrset(screen.window, (int)(screen.colour ? style : style & ~A_COLOR));
}

int screen_put(int row, int column, int room, unsigned style, const char *text)
{
    room = MIN(room, curses.getmaxx(screen.window) - column);
    if (room <= 0)
        return 0;
    bool cut = text[screen_fitting(text, room)] != '\0';
    const char *end = text + screen_fitting(text, room - cut);
    AUTO_FREE wchar_t *characters = NEW(wchar_t, (size_t)(end - text) + 2);
    size_t count = 0;
    while (text < end)
        characters[count++] = next_character(&text);
    if (cut)
        characters[count++] = printable_or(L'…', L'>');
    set_style(style);
    curses.mvwaddnwstr(screen.window, row, column, characters, (int)count);
    return wcswidth(characters, count);
}

void screen_fill(int row, unsigned style)
{
    set_style(style);
    for (int column = curses.getmaxx(screen.window); column-- > 0;)
        curses.mvwaddnwstr(screen.window, row, column, L" ", 1);
}
