#include "command/dumper/notice.h"

#include "common/base/text.h"

#include <string.h>

void notice_post(struct ledger_header *header, const char *notice)
{
    uint32_t none = NOTICE_NONE;
    if (!atomic_compare_exchange_strong(&header->notice_state, &none, NOTICE_PRINTING))
        return;
    /* A long text is cut short. What follows the last colon has a field of its own, so that a long
     * path cannot push out the cause of an error. */
    const char *cause = strrchr(notice, ':');
    cause = cause != NULL ? cause : notice + strlen(notice);
    struct text first = TEXT_IN(header->notice);
    struct text second = TEXT_IN(header->notice_cause);
    text_add_bytes(&first, notice, (size_t)(cause - notice));
    text_add(&second, cause);
    RELEASE(&header->notice_state, NOTICE_POSTED);
    atomic_fetch_add(&header->refresh_count, 1);
}
