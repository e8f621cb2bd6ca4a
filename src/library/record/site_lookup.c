#include "library/record/site_lookup.h"

#include "library/record/hook_guard.h"
#include "library/record/label_sets.h"

uint32_t site_add(struct thread *thread, uint64_t hash, struct site_key key, uint32_t labels)
{
    ASSERT(hook_guard_is_inside() && site_index_find(&thread->sites, hash)->site == 0);
    uint32_t context = walker_context(&thread->walker);
    uint32_t text = labels != 0 ? intern_text(host_ledger(), label_sets_at(labels)->text) : 0;
    if (context == 0 || (labels != 0 && text == 0) ||
        !site_index_make_room(&thread->sites, host_arena()))
        return 0;
    uint32_t index = ledger_append(host_ledger(), LEDGER_SITES, 1);
    if (index == 0)
        return 0;
    struct ledger_site *site = host_site(index);
    site->thread = thread->name;
    site->size_class = key.size_class;
    site->kind = key.kind;
    site->labels = text;
    site->function = key.function;
    STORE(&site->round, LOAD(&thread->live_bytes.round));
    RELEASE(&site->context, context);
    *site_index_find(&thread->sites, hash) = (struct site_index_entry){hash, index};
    thread->sites.count++;
    return index;
}

uint32_t site_lookup(struct thread *thread, struct site_key key, uint32_t labels,
                     struct registers caller)
{
    uint64_t variant =
        (uint64_t)(uint32_t)key.function << 32 | (uint32_t)key.kind << 16 | key.size_class;
    uint64_t hash = walker_walk(&thread->walker, caller.pc, caller.sp, caller.fp) ^
                    hash_step(hash_step(thread->salt, variant), label_sets_at(labels)->hash);
    uint32_t site = site_index_find(&thread->sites, hash)->site;
    if (UNLIKELY(site == 0) && (site = site_add(thread, hash, key, labels)) == 0)
        host_report_no_room(LOSS_STACK);
    return site;
}

void site_count_event(enum site_kind kind, int32_t function, struct registers caller)
{
    if (host_header() != NULL && LOAD(&host_header()->paused))
        return;
    struct hook_guard guard = hook_guard_enter(FOR_ALLOCATION);
    if (guard.thread == NULL)
        return;
    uint32_t index =
        site_lookup(guard.thread, (struct site_key){.kind = (uint16_t)kind, .function = function},
                    guard.thread->labels, caller);
    if (index != 0)
        OWNER_ADD(&host_site(index)->objects, 1);
    hook_guard_leave(guard);
}
