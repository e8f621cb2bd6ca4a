/* The secret that the option token_file names. */
#pragma once

#include <stdbool.h>

/* Returns NULL, or a message that says why there is no token. The caller frees both. */
char *token_read(const char *path, char **token);

/* `token` is from token_read, and `offered` may be NULL. The time taken tells nothing of the token.
 */
bool token_matches(const char *token, const char *offered);
