/* Tells `run` and `check` whether the loader will ignore LD_PRELOAD for a program. */
#pragma once

/* Returns why the program, as execvp would find it, cannot be profiled; or NULL. */
const char *preload_check_program(const char *program);
