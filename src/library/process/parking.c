#include "library/process/parking.h"

#include "common/base/compiler.h"
#include "common/base/lock.h"
#include "common/base/os.h"
#include "library/link/scan_info.h"

#include <signal.h>

#define GRACE (100 * MILLISECOND)

/* The signal is queued, and each copy goes to a thread that does not yet block it. So threads park
 * each other, and no list of them is needed. */
enum { FIRST_COPIES = 16, FURTHER_COPIES = 2 };

struct kernel_action {
    void (*handler)(int, siginfo_t *, void *);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static _Atomic uint64_t release_time;

static void send(int copies)
{
    for (long pid = OS_CALL(getpid); copies > 0; copies--)
        OS_CALL(kill, pid, PARKING_SIGNAL);
}

static void park(int number, siginfo_t *information, void *context)
{
    (void)number, (void)information;
    struct ledger_thread thread;
    if (LOAD(&release_time) == OS_FOREVER) {
        send(FURTHER_COPIES);
        scanning_note_parked(&thread, context);
    }
    while (os_now(CLOCK_MONOTONIC) < LOAD(&release_time))
        os_sleep(GRACE);
}

void parking_begin(void)
{
    /* glibc's sigaction refuses this signal. Its own action has the flags and restorer that we
     * need, from the first thread on. */
    struct kernel_action action;
    if (lock_is_needless() ||
        OS_CALL(rt_sigaction, PARKING_SIGNAL, NULL, &action, sizeof action.mask) < 0 ||
        action.restorer == NULL)
        return;
    STORE(&release_time, OS_FOREVER);
    action.handler = park;
    action.mask = UINT64_MAX;
    if (OS_CALL(rt_sigaction, PARKING_SIGNAL, &action, NULL, sizeof action.mask) == 0)
        send(FIRST_COPIES);
}

void parking_end(void)
{
    scanning_after_exit();
    STORE(&release_time, os_now(CLOCK_MONOTONIC) + GRACE);
}
