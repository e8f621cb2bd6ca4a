/* Lets the library load with any glibc, if only to say that it is too old. The loader refuses to
 * start a program if a library names a symbol version that is missing. So ours names none after
 * 2.16, and this module finds the later functions at run time. Hooks may call those as usual. */
#pragma once

/* Call once, at start-up. Returns NULL, or the version of a glibc that is too old. */
const char *glibc_connect(void);
