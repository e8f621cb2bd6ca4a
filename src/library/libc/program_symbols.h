/* Finds functions that the program does not export, in the symbol table of its file. Never
 * allocates; keeps errno. */
#pragma once

/* The function's address, or NULL if the program lacks it, is stripped or cannot be read. */
void *program_symbols_function(const char *name);
