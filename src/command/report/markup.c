#include "command/report/markup.h"

#include <string.h>

void markup_json(FILE *output, const char *text)
{
    fputc('"', output);
    for (; *text != '\0'; text++) {
        if (*text == '"' || *text == '\\')
            fprintf(output, "\\%c", *text);
        else if (*text == '<' || (unsigned char)*text < ' ')
            fprintf(output, "\\u%04x", *text);
        else
            fputc(*text, output);
    }
    fputc('"', output);
}

void markup_xml(FILE *output, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (strchr("<>&\"'", text[i]) != NULL)
            fprintf(output, "&#%d;", text[i]);
        else
            fputc(text[i], output);
    }
}
