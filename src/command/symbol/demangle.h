/* Turns a symbol into the name that its author would know. */
#pragma once

/* Demangles C++ and Rust, without parameters, and drops what compilers and linkers append, such as
 * `.cold` or `@@VERSION`. The caller frees the result. */
char *demangle(const char *symbol);
