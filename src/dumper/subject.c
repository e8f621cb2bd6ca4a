#include "dumper/subject.h"

#include "dumper/comments.h"
#include "dumper/snapshot.h"

void subject_init(struct subject *subject, struct reader *reader, pid_t pid, bool alive)
{
    *subject = (struct subject){
        .reader = reader, .code = {.reader = reader, .pid = alive ? pid : 0}, .pid = pid};
    history_init(&subject->history, &subject->code);
}

void subject_free(struct subject *subject)
{
    history_free(&subject->history);
    code_free(&subject->code);
}

int subject_profile(struct subject *subject, struct occasion occasion, struct profile *profile)
{
    profile_init(profile);
    uint64_t time = occasion.time != 0 ? occasion.time : os_now(CLOCK_REALTIME);
    uint64_t started = LOAD(&subject->reader->view.header->round_started);
    profile->time = (int64_t)time;
    profile->duration = (int64_t)(time - MIN(time, started));
    int error = snapshot_take(subject->reader, &subject->code, profile);
    if (error == 0) {
        history_add_to(&subject->history, profile);
        comments_add(profile, subject, occasion);
    }
    return error;
}
