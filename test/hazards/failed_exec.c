/* Fails in every exec function, with the right errno, and must still be profiled afterwards. Then
 * children use each one, and arguments and environments must arrive. */
#include "hazard.h"
#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>

enum { FORMS = 9 };

static int execute(int form, const char *shell)
{
    char *script = "exit $(($0 + ${EXTRA:-1}))";
    char *arguments[] = {"sh", "-c", script, "40", NULL};
    char *environment[] = {"EXTRA=2", NULL};
    switch (form) {
    case 0:
        return execl(shell, "sh", "-c", script, "41", (char *)NULL);
    case 1:
        return execlp(shell, "sh", "-c", script, "41", (char *)NULL);
    case 2:
        return execle(shell, "sh", "-c", script, "40", (char *)NULL, environment);
    case 3:
        return execve(shell, arguments, environment);
    case 4:
        return execvpe(shell, arguments, environment);
    case 5:
        return execveat(AT_FDCWD, shell, arguments, environment, 0);
    case 6:
        return fexecve(open(shell, O_RDONLY | O_CLOEXEC), arguments, environment);
    default:
        arguments[3] = "41";
        return form == 7 ? execv(shell, arguments) : execvp(shell, arguments);
    }
}

int main(void)
{
    for (int form = 0; form < FORMS; form++) {
        CHECK(execute(form, "/dev/null") == -1 && errno == EACCES);
        pid_t child = fork();
        if (child == 0)
            _exit(execute(form, "/bin/sh"));
        int status;
        CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 42);
    }
    hazard_marker();
    return hazard_ok();
}
