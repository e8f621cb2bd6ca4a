#include "command/top/top.h"

#include "command/top/draw.h"
#include "command/top/loader.h"
#include "command/top/screen.h"
#include "common/base/os.h"

static char *browse(struct poller *poller, struct browser *browser)
{
    char *error = screen_open();
    if (error != NULL)
        return error;
    struct loader *loader;
    int status = loader_start(poller, &loader);
    browser_update(browser);
    while (status == 0 && !browser->done) {
        draw_browser(browser, loader_busy_time(loader));
        if (!screen_wait(browser->paused ? -1 : loader_descriptor(loader)))
            break;
        for (int key; !browser->done && (key = screen_key()) != SCREEN_NO_KEY;)
            browser_press(browser, key);
        loader_pause(loader, browser->paused);
        if (!browser->paused && loader_collect(loader, &browser->state))
            browser_update(browser);
    }
    screen_close();
    return status != 0 ? memory_format("cannot start a thread: %s", os_error_text(status)) : NULL;
}

static char *print_frames(struct poller *poller, struct browser *browser,
                          const struct top_options *options)
{
    for (uint64_t done = 0; options->frames == 0 || done < options->frames; done++) {
        if (!browser->state.ended) {
            poller_sleep(poller);
            struct poller_state later = poller_load(poller);
            if (later.error != NULL)
                return later.error;
            poller_merge(&browser->state, &later);
        }
        browser_update(browser);
        options->print(stdout, &browser->state, &browser->rows, options->sites);
        if (fflush(stdout) != 0 || browser->state.ended)
            break;
    }
    return NULL;
}

char *top_show(struct feed feed, const struct top_options *options)
{
    static struct poller poller;
    struct browser browser = {
        .state = poller_begin(&poller, feed, &options->blame, options->delay),
        .order.measure = options->sort,
    };
    if (browser.state.error != NULL)
        return browser.state.error;
    char *error = options->print != NULL ? print_frames(&poller, &browser, options)
                                         : browse(&poller, &browser);
    browser_free(&browser);
    return error;
}
