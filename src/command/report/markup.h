/* Writes a profile's texts so that they stay text. They are already printable UTF-8. */
#pragma once

#include <stdio.h>

/* A JSON string, safe inside a script element too. */
void markup_json(FILE *output, const char *text);

/* The first `length` bytes, for XML or HTML content. */
void markup_xml(FILE *output, const char *text, size_t length);

/* Goes before each item of a list. */
static inline void markup_comma(FILE *output, size_t index)
{
    if (index > 0)
        fputc(',', output);
}
