/* A site's largest stacks, as lines of text for the screen. For top/ only. */
#pragma once

#include "command/top/reading.h"

struct stack_line {
    enum { STACK_HEADING, STACK_WRAPPER, STACK_FRAME } kind;
    char *text;
    char *place;
};

typedef VECTOR(struct stack_line) stack_lines;

/* Refills `lines`, by live bytes or else by the bytes allocated so far. */
void stacks_describe(stack_lines *lines, const struct top_reading *reading, struct site site,
                     bool by_live);
void stacks_free(stack_lines *lines);
