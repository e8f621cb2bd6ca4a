#include "command/cli/child.h"

#include "common/base/compiler.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HANDLER_PATIENCE_MILLISECONDS = 3000 };

static bool catches(pid_t pid, int number)
{
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "re");
    bool settled = status == NULL;
    while (!settled && fgets(line, sizeof line, status) != NULL) {
        if (text_starts_with(line, "SigCgt:") || text_starts_with(line, "SigIgn:"))
            settled = strtoull(line + strlen("SigCgt:"), NULL, 16) >> (number - 1) & 1;
        settled |= text_starts_with(line, "State:\tZ");
    }
    if (status != NULL)
        fclose(status);
    return settled;
}

static void pass_on(const struct child *child, const siginfo_t *signal, int dump_signal)
{
    /* The terminal signals the whole group, so the child has had it. So has one that signalled its
     * own group. A hang-up goes to the session's leader alone. */
    bool from_terminal =
        signal->si_code == SI_KERNEL && !(signal->si_signo == SIGHUP && getsid(0) == getpid());
    if ((from_terminal && getpgid(child->pid) == getpgrp()) || signal->si_pid == child->pid)
        return;
    /* It would kill a program that has yet to load the library. */
    for (int waited = 0;
         signal->si_signo == dump_signal && waited < HANDLER_PATIENCE_MILLISECONDS &&
         !catches(child->pid, dump_signal);
         waited++)
        os_sleep(MILLISECOND);
    bool whole_group = signal->si_signo == SIGCONT && getpgid(child->pid) == child->pid;
    kill(whole_group ? -child->pid : child->pid, signal->si_signo);
}

static void fill_with_passed_signals(sigset_t *signals)
{
    static const int own[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGSYS, SIGTRAP};
    sigfillset(signals);
    for (size_t i = 0; i < COUNT_OF(own); i++)
        sigdelset(signals, own[i]);
}

/* Moves the terminal between process groups, if `from` has it. SIGTTOU must be blocked. */
static bool hand_terminal(pid_t from, pid_t to)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    bool handed =
        terminal >= 0 && from != to && tcgetpgrp(terminal) == from && tcsetpgrp(terminal, to) == 0;
    if (terminal >= 0)
        close(terminal);
    return handed;
}

/* The shell watches us, so we stop with the program. SIGSTOP is left out: it comes from tools that
 * will continue the program alone. */
static void follow_stop(const struct child *child)
{
    int number = WSTOPSIG(child->status);
    if (number == SIGSTOP)
        return;
    /* It has made a group of its own, which without us would have had the terminal. */
    if (number != SIGTSTP && hand_terminal(getpgrp(), child->pid))
        kill(-child->pid, SIGCONT);
    else
        raise(SIGSTOP);
}

static void attend(struct child *child, const sigset_t *passed, int dump_signal)
{
    for (pid_t changed;
         (changed = waitpid(child->pid, &child->status, WNOHANG | WUNTRACED)) >= 0;) {
        siginfo_t signal;
        if (changed != 0 && !WIFSTOPPED(child->status))
            break;
        if (changed != 0)
            follow_stop(child);
        else if (sigwaitinfo(passed, &signal) > 0 && signal.si_signo != SIGCHLD)
            pass_on(child, &signal, dump_signal);
    }
    hand_terminal(child->pid, getpgrp());
}

int child_run(struct child *child, char **command, struct tree *tree, int dump_signal)
{
    int failure[2];
    if (pipe2(failure, O_CLOEXEC) != 0)
        return -errno;
    sigset_t passed;
    sigset_t original;
    fill_with_passed_signals(&passed);
    sigprocmask(SIG_BLOCK, &passed, &original);
    /* If it were ignored, there would be no status to wait for. */
    sighandler_t on_child = signal(SIGCHLD, SIG_DFL);
    pid_t self = getpid();
    int error = (child->pid = fork()) < 0 ? -errno : 0;
    if (child->pid == 0) {
        /* SIGKILL is the one signal that we cannot pass on. */
        if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != self)
            raise(SIGKILL);
        tree->root = (uint64_t)getpid();
        tree_export(tree);
        signal(SIGCHLD, on_child);
        sigprocmask(SIG_SETMASK, &original, NULL);
        execvp(command[0], command);
        error = -errno;
        _exit(write(failure[1], &error, sizeof error) < 0);
    }
    close(failure[1]);
    if (error == 0 && read(failure[0], &error, sizeof error) != sizeof error)
        error = 0;
    close(failure[0]);
    /* Whoever is at the other end of these must see them close when the program closes them. */
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    dup2(null, STDIN_FILENO);
    if (!child->keeps_output)
        dup2(null, STDOUT_FILENO);
    OS_CALL(close_range, STDERR_FILENO + 1, ~0U, 0);
    if (child->pid > 0)
        attend(child, &passed, dump_signal);
    /* What was meant for the program must not end us, but a new interrupt may. */
    while (sigtimedwait(&passed, NULL, &(struct timespec){0}) > 0)
        continue;
    sigdelset(&passed, SIGINT);
    sigdelset(&passed, SIGTERM);
    sigprocmask(SIG_SETMASK, &passed, NULL);
    return error;
}

int child_mirror_end(const struct child *child)
{
    if (WIFEXITED(child->status))
        return WEXITSTATUS(child->status);
    int number = WTERMSIG(child->status);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    return 128 + number;
}
