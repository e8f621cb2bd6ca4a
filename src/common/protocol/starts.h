/* How `check` learns of programs that were started and not profiled, such as static ones.
 *
 * It makes a hidden folder among the profiles. A process leaves a note there before it starts a
 * program, and the library leaves another once it runs in that program. A note is an empty file,
 * named KIND KEY.RANDOM.NAME, as making one needs no descriptor and meets no limit on file sizes.
 * KEY is a hash of the base name of the program's file, which both sides know.
 *
 * A process that has changed its user or its root folder cannot reach that folder. It sends the
 * note to an abstract socket instead, and `check` files it. Never allocates. */
#pragma once

#include "common/protocol/tree.h"

#include <limits.h>

enum start_kind { START_EXPECTED = '+', START_SEEN = '-' };

struct start_path {
    char text[PATH_MAX]; /* empty if it would be too long */
};

/* The folder of notes for the tree with this folder of profiles and this secret. */
void starts_folder(struct start_path *path, const char *profiles, uint64_t secret);

/* Whether that folder exists, which means that the tree runs under `check`. */
bool starts_are_noted(const char *profiles, uint64_t secret);

struct start_note {
    enum start_kind kind;
    const char *file; /* as given to exec */
    const char *name; /* what the option `only` goes by */
    uint64_t id;      /* random */
};

/* Returns false if `check` will not learn of the note. */
bool starts_add(const struct tree *tree, const struct start_note *note);
void starts_remove(const struct tree *tree, const struct start_note *note);

/* One datagram to the socket at starts_address. */
struct start_message {
    uint64_t key; /* the tree's notes_key, of which the socket's name shows only half */
    uint8_t is_removal;
    char note[NAME_MAX]; /* the name of its file */
};

struct tree_address starts_address(const struct tree *tree);

/* Makes or removes the note's file. False if it cannot, or the message is not the tree's. */
bool starts_file(const struct tree *tree, const struct start_message *message);

/* The loader, when it is run as a program, takes the name of the one that it loads. So it is not
 * expected under its own. */
bool starts_is_loader(const char *file);
