/* Its main thread ends, and another waits for the end of its input. */
#include <pthread.h>
#include <stdio.h>

static void *wait_for_input(void *unused)
{
    getchar();
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, wait_for_input, NULL);
    pthread_exit(NULL);
}
