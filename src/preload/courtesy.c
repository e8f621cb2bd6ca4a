#include "preload/courtesy.h"

#include "preload/clocks.h"
#include "preload/engine.h"
#include "preload/host.h"
#include "preload/warn.h"

#include <sys/signalfd.h>
#include <sys/time.h>

typedef sighandler_t handler_setter(int number, sighandler_t handler);

static struct {
    ENGINE_POINTER(sigaction)
    ENGINE_POINTER(setitimer)
    ENGINE_POINTER(sigwait)
    ENGINE_POINTER(sigwaitinfo)
    ENGINE_POINTER(sigtimedwait)
    ENGINE_POINTER(signalfd)
    handler_setter *signal, *sysv_signal, *sigset;
} real;

void courtesy_yield(void)
{
    clocks_stop(true);
    if (gate.header != NULL)
        STORE(&gate.header->queue.yielded, 1);
    WARN_ONCE(WARNING_TIME, host.name, " uses SIGPROF itself, so it gets no more CPU samples");
}

/* Many programs reset every signal, and want nothing of this one. */
static bool stays_ours(int number, bool changes, sighandler_t handler)
{
    if (number != SIGPROF || !clocks_are_running())
        return false;
    if (changes && handler != SIG_DFL)
        courtesy_yield();
    return !changes || handler == SIG_DFL;
}

static int hook_sigaction(int number, const struct sigaction *action, struct sigaction *previous)
{
    if (!stays_ours(number, action != NULL, action != NULL ? action->sa_handler : SIG_DFL))
        return real.sigaction(number, action, previous);
    if (previous != NULL)
        *previous = clocks_previous_action();
    return 0;
}

#define SETTER_HOOK(name)                                                                          \
    static sighandler_t hook_##name(int number, sighandler_t handler)                              \
    {                                                                                              \
        return stays_ours(number, true, handler) ? SIG_DFL : real.name(number, handler);           \
    }

SETTER_HOOK(signal)
SETTER_HOOK(sysv_signal)
SETTER_HOOK(sigset)

static int hook_setitimer(__itimer_which_t which, const struct itimerval *timer,
                          struct itimerval *previous)
{
    if (which == ITIMER_PROF && timer != NULL && timerisset(&timer->it_value) &&
        clocks_are_running())
        courtesy_yield();
    return real.setitimer(which, timer, previous);
}

/* Among a few signals, it is one that the host expects. Among nearly all, it is not. */
static const sigset_t *without_ours(const sigset_t *set, sigset_t *copy)
{
    enum { FEW = 8 };
    if (set == NULL || sigismember(set, SIGPROF) != 1 || !clocks_are_running())
        return set;
    if (__builtin_popcountl(set->__val[0]) <= FEW) {
        courtesy_yield();
        return set;
    }
    *copy = *set;
    sigdelset(copy, SIGPROF);
    return copy;
}

static int hook_sigwait(const sigset_t *set, int *number)
{
    return real.sigwait(without_ours(set, &(sigset_t){0}), number);
}

static int hook_sigwaitinfo(const sigset_t *set, siginfo_t *signal)
{
    return real.sigwaitinfo(without_ours(set, &(sigset_t){0}), signal);
}

static int hook_sigtimedwait(const sigset_t *set, siginfo_t *signal, const struct timespec *time)
{
    return real.sigtimedwait(without_ours(set, &(sigset_t){0}), signal, time);
}

static int hook_signalfd(int fd, const sigset_t *set, int flags)
{
    return real.signalfd(fd, without_ours(set, &(sigset_t){0}), flags);
}

void courtesy_hook(void)
{
    static const struct engine_hook hooks[] = {
        ENGINE_HOOK(sigaction),
        ENGINE_HOOK(signal),
        ENGINE_HOOK(sysv_signal),
        ENGINE_HOOK(sigset),
        ENGINE_HOOK(setitimer),
        ENGINE_HOOK(sigwait),
        ENGINE_HOOK(sigwaitinfo),
        ENGINE_HOOK(sigtimedwait),
        ENGINE_HOOK(signalfd),
        {"__sysv_signal", (void *)hook_sysv_signal, &real.sysv_signal},
        {"bsd_signal", (void *)hook_signal, &real.signal},
    };
    engine_redirect(hooks, COUNT_OF(hooks));
}
