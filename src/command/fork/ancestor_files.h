/* Ledger files of processes that have forked. Once such a file's final profile is written, it is
 * named .KEY.ancestor, and stays for as long as a descendant may have to be recovered. */
#pragma once

#include "common/ledger/format.h"

/* The folder of the ledger file at `path`, where its ancestors' are too. The caller frees it. */
char *ancestor_files_folder(const char *path);

/* Opens the file in `folder` that has the ledger with this key, for reading. It must belong to
 * root, to us or to the owner of `child`, which is an open ledger. Negative if there is none. */
int ancestor_files_open(const char *folder, uint64_t key, int child);

/* Renames the open ledger as an ancestor's, or else removes it. Returns 0 or a negative error. */
int ancestor_files_keep(int ledger, const char *path, uint64_t key);

/* Removes the open ledger's file, if it has been renamed so. */
void ancestor_files_drop(int ledger);

/* For a process that has no dumper: whether another file in the folder is of a child of its. */
bool ancestor_files_has_child(const char *folder, uint64_t key);

/* Removes the ancestor's file with this key unless a child's file is left, and so on upwards. */
void ancestor_files_prune(const char *folder, uint64_t key);

/* Prunes this user's ancestors that no dumper holds. A child with no file leads no recovery to
 * them. */
void ancestor_files_sweep(const char *folder);
