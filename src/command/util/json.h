/* Writes one JSON object to a stream as it goes, through yajl. Any part of the command may call it;
 * a writer belongs to one thread. Errors of the stream are the caller's to find.
 *
 * Each value takes its `key`, which is NULL inside an array. Strings must be UTF-8. The output is
 * safe inside an HTML script element. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

struct json;

/* Opens the outermost object. json_close ends it and its line, and frees the writer. */
struct json *json_open(FILE *output);
void json_close(struct json *json);

void json_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_array(struct json *json, const char *key);
void json_end_array(struct json *json);

/* Starts a new line before whatever comes next. Without these three, all is on one line. */
void json_newline(struct json *json);
void json_rows(struct json *json, const char *key); /* json_array, on a new line */
void json_row(struct json *json);                   /* json_object in an array, on a new line */

/* A NULL `text` gives null. */
void json_string(struct json *json, const char *key, const char *text);
void json_bool(struct json *json, const char *key, bool value);
void json_int(struct json *json, const char *key, int64_t value);
void json_uint(struct json *json, const char *key, uint64_t value);

/* `format` is one conversion, such as "%.3f". A value that is not finite gives null. */
void json_double(struct json *json, const char *key, const char *format, double value);
