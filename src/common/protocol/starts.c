#include "common/protocol/starts.h"

#include "common/base/hash.h"
#include "common/base/os.h"
#include "common/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_NAME_LENGTH = 200, SEND_TIMEOUT_SECONDS = 5 };

static void make_path(struct start_path *path, const char *profiles, uint64_t secret,
                      const char *note)
{
    struct text text = TEXT_IN(path->text);
    TEXT_JOIN(&text, profiles, "/.heapledger-starts-", TEXT_HEX(tree_id(secret)));
    if (note != NULL)
        TEXT_JOIN(&text, "/", note);
    if (text.cut)
        path->text[0] = '\0';
}

void starts_folder(struct start_path *path, const char *profiles, uint64_t secret)
{
    make_path(path, profiles, secret, NULL);
}

bool starts_are_noted(const char *profiles, uint64_t secret)
{
    struct start_path path;
    make_path(&path, profiles, secret, NULL);
    return OS_CALL(faccessat, AT_FDCWD, path.text, F_OK) == 0;
}

struct tree_address starts_address(const struct tree *tree)
{
    return tree_address(tree->notes_key >> 32);
}

bool starts_file(const struct tree *tree, const struct start_message *message)
{
    if (message->key != tree->notes_key || message->note[sizeof message->note - 1] != '\0' ||
        strchr(message->note, '/') != NULL)
        return false;
    struct start_path path;
    make_path(&path, tree->folder, tree->secret, message->note);
    return (message->is_removal ? OS_CALL(unlinkat, AT_FDCWD, path.text, 0)
                                : OS_CALL(mknodat, AT_FDCWD, path.text, S_IFREG | S_IRUSR, 0)) == 0;
}

static bool send_to_check(const struct tree *tree, const struct start_message *message)
{
    long fd = OS_CALL(socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return false;
    struct timeval timeout = {.tv_sec = SEND_TIMEOUT_SECONDS};
    OS_CALL(setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    struct tree_address address = starts_address(tree);
    long sent;
    do
        sent = OS_CALL(sendto, fd, message, sizeof *message, MSG_NOSIGNAL, &address.name,
                       address.size);
    while (sent == -EINTR);
    OS_CALL(close, fd);
    return sent > 0;
}

static bool deliver(const struct tree *tree, const struct start_note *note, bool is_removal)
{
    struct start_message message = {.key = tree->notes_key, .is_removal = is_removal};
    const char *file = text_base_name(note->file);
    const char *name = text_base_name(note->name);
    const char kind[] = {(char)note->kind, '\0'};
    struct text text = TEXT_IN(message.note);
    TEXT_JOIN(&text, kind, TEXT_HEX(hash_bytes(file, strlen(file))), ".", TEXT_HEX(note->id), ".");
    text_add_bytes(&text, name, MIN(strlen(name), (size_t)MAX_NAME_LENGTH));
    return starts_file(tree, &message) || send_to_check(tree, &message);
}

bool starts_add(const struct tree *tree, const struct start_note *note)
{
    return deliver(tree, note, false);
}

void starts_remove(const struct tree *tree, const struct start_note *note)
{
    deliver(tree, note, true);
}

bool starts_is_loader(const char *file)
{
    const char *name = text_base_name(file);
    return text_starts_with(name, "ld-linux") || strcmp(name, "ld.so") == 0;
}
