#include "library/record/warn.h"

#include "common/base/os.h"
#include "common/ledger/contexts.h"
#include "library/record/host.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

enum { LONGEST_WARNING = 768 }; /* it is built on the host's stack */

static struct {
    dev_t device;
    ino_t inode;
} warnings;

void warn_init(void)
{
    struct stat file;
    if (OS_CALL(fstat, STDERR_FILENO, &file) == 0) {
        warnings.device = file.st_dev;
        warnings.inode = file.st_ino;
    }
}

/* A log that a server has opened in its place is opened for appending. */
static bool is_for_messages(void)
{
    struct stat file;
    struct termios terminal;
    if (OS_CALL(fstat, STDERR_FILENO, &file) < 0)
        return false;
    return (file.st_dev == warnings.device && file.st_ino == warnings.inode) ||
           (OS_CALL(fcntl, STDERR_FILENO, F_GETFL) & O_APPEND) ||
           OS_CALL(ioctl, STDERR_FILENO, TCGETS, &terminal) == 0;
}

static void write_harmlessly(const struct text *line)
{
    struct pollfd output = {.fd = STDERR_FILENO, .events = POLLOUT};
    struct timespec patience = {.tv_nsec = 100 * MILLISECOND};
    uint64_t mask = os_block_signals();
    uint64_t pending = 0;
    OS_CALL(rt_sigpending, &pending, sizeof pending);
    long result = OS_CALL(ppoll, &output, 1, &patience, NULL, sizeof mask);
    if (result != 0)
        result = OS_CALL(write, STDERR_FILENO, line->start, line->length);
    uint64_t raised = result == -EPIPE   ? 1U << (SIGPIPE - 1)
                      : result == -EFBIG ? 1U << (SIGXFSZ - 1)
                                         : 0;
    if (raised & ~pending)
        OS_CALL(rt_sigtimedwait, &raised, NULL, &(struct timespec){0}, sizeof raised);
    os_restore_signals(mask);
}

void warn_all(const char *const *parts)
{
    if (host.options.quiet || !is_for_messages())
        return;
    char buffer[LONGEST_WARNING];
    struct text line = text_in(buffer, sizeof buffer - 1);
    text_add(&line, "heapledger: ");
    for (; *parts != NULL; parts++) {
        /* A long path must not push the cause out. */
        size_t length = strlen(*parts);
        size_t shown = MIN(length, sizeof buffer / 2);
        text_add_escaped(&line, *parts, shown);
        text_add(&line, shown < length ? "..." : "");
    }
    buffer[line.length++] = '\n';
    write_harmlessly(&line);
}

bool warn_was_given(enum warning kind)
{
    return LOAD(&host.tree.told) >> kind & 1;
}

bool warn_is_first(enum warning kind)
{
    return !warn_was_given(kind) && !(atomic_fetch_or(&host.tree.told, 1U << kind) >> kind & 1);
}

void warn_of_blindness(const char *warning)
{
    host.warning = warning;
    STORE(&gate.header->warning, contexts_text(&host.ledger, warning));
    WARN_ONCE(WARNING_EMPTY, warning);
}

void warn_for_dumper(struct ledger_header *header)
{
    uint32_t posted = NOTICE_POSTED;
    if (LOAD(&header->notice_state) != posted ||
        !atomic_compare_exchange_strong(&header->notice_state, &posted, NOTICE_PRINTING))
        return;
    header->notice[sizeof header->notice - 1] = '\0';
    header->notice_cause[sizeof header->notice_cause - 1] = '\0';
    WARN(header->notice, header->notice_cause);
    RELEASE(&header->notice_state, NOTICE_NONE);
}
