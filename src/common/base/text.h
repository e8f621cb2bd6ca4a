/* Builds strings in a fixed buffer, without allocating. Safe in hooks and signal handlers. */
#pragma once

#include "common/base/compiler.h"

/* The string is always terminated. What does not fit is left out, and sets `cut`. */
struct text {
    char *start;
    size_t length;
    size_t capacity;
    bool cut;
};

struct text text_in(char *buffer, size_t capacity);
#define TEXT_IN(array) text_in(array, sizeof(array))

void text_add_bytes(struct text *text, const char *bytes, size_t length);
void text_add(struct text *text, const char *string);
void text_add_number(struct text *text, uint64_t number, unsigned base); /* 10 or 16 */

/* Adds several strings, as in TEXT_JOIN(&text, "cannot open ", path). */
#define TEXT_JOIN(text, ...) text_add_all(text, (const char *const[]){__VA_ARGS__, NULL})
void text_add_all(struct text *text, const char *const *strings);

/* These give strings that last until the end of the enclosing block, as in
 * TEXT_OF(32, "/proc/", TEXT_DECIMAL(pid), "/comm"). The first argument is the buffer's size. */
#define TEXT_OF(size, ...)                                                                         \
    text_concat((char[size]){0}, size, (const char *const[]){__VA_ARGS__, NULL})
#define TEXT_DECIMAL(number) text_format_number((char[TEXT_NUMBER_SIZE]){0}, number, 10)
#define TEXT_HEX(number) text_format_number((char[TEXT_NUMBER_SIZE]){0}, number, 16)
enum { TEXT_NUMBER_SIZE = sizeof "18446744073709551615" };
const char *text_concat(char *buffer, size_t capacity, const char *const *strings);
const char *text_format_number(char buffer[TEXT_NUMBER_SIZE], uint64_t number, unsigned base);

/* Adds untrusted text in a form that is safe to print: control characters and bytes that are not
 * UTF-8 become \xNN. It takes at most TEXT_ESCAPE_GROWTH times the room. */
enum { TEXT_ESCAPE_GROWTH = 4 };
void text_add_escaped(struct text *text, const char *bytes, size_t length);

/* The length of the printable UTF-8 character at the start, or 0 if there is none. */
size_t text_printable(const char *bytes, size_t length);

/* The length of the longest prefix of a UTF-8 string that fits and splits no character. */
size_t text_fitting(const char *string, size_t room);

/* Adds at most `room` bytes of untrusted text, made safe for a file name and never empty. */
void text_add_file_name(struct text *text, const char *name, size_t room);

/* Adds `path`, after the current folder if it is relative. Returns 0 or a negative error. */
int text_add_absolute(struct text *text, const char *path);

/* Adds `path`, after the absolute `folder` if it is relative. */
void text_add_under(struct text *text, const char *folder, const char *path);

/* The part of a path after its last slash. */
const char *text_base_name(const char *path);

bool text_starts_with(const char *string, const char *prefix);
