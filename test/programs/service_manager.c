/* Stands in for systemd under Type=forking without PIDFile=. It runs a program, and once that has
 * exited prints the ids of its own children that live. systemd finds the main process only if there
 * is exactly one. It then waits for them all. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    char text[4096];
    if (argc < 2 || prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return 127;
    pid_t first = fork();
    if (first == 0) {
        snprintf(text, sizeof text, "%d", getpid());
        setenv("SYSTEMD_EXEC_PID", text, 1);
        execvp(argv[1], argv + 1);
        _exit(127);
    }
    while (wait(NULL) != first)
        continue;
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
    FILE *children = fopen("/proc/thread-self/children", "r");
    if (children == NULL || fgets(text, sizeof text, children) == NULL)
        return 1;
    fprintf(stderr, "%s\n", text);
    fclose(children);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
