#include "library/record/tally.h"

#include "common/ledger/contexts.h"
#include "library/api/label_sets.h"
#include "library/record/hook_guard.h"
#include "library/record/record.h"

uint32_t tally_add_site(struct thread *thread, uint64_t hash, struct site_key key, uint32_t labels)
{
    key.context = walker_context(&thread->walker);
    key.thread = thread->name;
    key.round = LOAD(&thread->share.round);
    if (labels != 0 && (key.labels = contexts_text(&host.ledger, scopes_at(labels)->text)) == 0)
        return 0;
    return sites_add(&thread->sites, &host.ledger, &host.arena, hash, key);
}

uint32_t tally_site(struct thread *thread, struct site_key key, uint32_t labels,
                    struct registers caller)
{
    uint64_t variant =
        (uint64_t)(uint32_t)key.function << 32 | (uint32_t)key.kind << 16 | key.size_class;
    uint64_t hash = walker_walk(&thread->walker, caller.pc, caller.sp, caller.fp) ^
                    hash_step(hash_step(thread->salt, variant), scopes_at(labels)->hash);
    uint32_t site = sites_find(&thread->sites, hash)->site;
    if (UNLIKELY(site == 0) && (site = tally_add_site(thread, hash, key, labels)) == 0)
        record_loss(LOSS_STACK);
    return site;
}

void tally_event(enum site_kind kind, int32_t function, struct registers caller)
{
    if (gate.header != NULL && LOAD(&gate.header->paused))
        return;
    struct visit visit = visit_enter(false);
    if (visit.thread == NULL)
        return;
    uint32_t index =
        tally_site(visit.thread, (struct site_key){.kind = (uint16_t)kind, .function = function},
                   visit.thread->labels, caller);
    if (index != 0) {
        struct ledger_site *site = ledger_record(&host.ledger.view, LEDGER_SITES, index);
        OWNER_ADD(&site->objects, 1);
    }
    visit_leave(visit);
}
