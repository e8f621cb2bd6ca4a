#include "command/top/top.h"

#include "command/top/draw.h"
#include "command/top/loader.h"
#include "command/top/screen.h"
#include "common/base/os.h"

static char *browse(struct watch *watch, struct browser *browser)
{
    char *fault = screen_open();
    if (fault != NULL)
        return fault;
    struct loader *loader;
    int error = loader_start(watch, &loader);
    browser_update(browser);
    while (error == 0 && !browser->done) {
        draw_browser(browser, loader_busy_time(loader));
        if (!screen_wait(browser->paused ? -1 : loader_descriptor(loader)))
            break;
        for (int key; !browser->done && (key = screen_key()) != SCREEN_NO_KEY;)
            browser_press(browser, key);
        loader_pause(loader, browser->paused);
        if (!browser->paused && loader_collect(loader, &browser->news))
            browser_update(browser);
    }
    screen_close();
    return error != 0 ? memory_format("cannot start a thread: %s", os_error_text(error)) : NULL;
}

static char *print_frames(struct watch *watch, struct browser *browser,
                          const struct top_options *options)
{
    for (uint64_t done = 0; options->frames == 0 || done < options->frames; done++) {
        if (!browser->news.ended) {
            watch_rest(watch);
            struct news later = watch_load(watch);
            if (later.fault != NULL)
                return later.fault;
            watch_merge_news(&browser->news, &later);
        }
        browser_update(browser);
        options->print(stdout, &browser->news, &browser->rows, options->sites);
        if (fflush(stdout) != 0 || browser->news.ended)
            break;
    }
    return NULL;
}

char *top_show(struct feed feed, const struct top_options *options)
{
    static struct watch watch;
    struct browser browser = {
        .news = watch_begin(&watch, feed, &options->blame, options->delay),
        .order.measure = options->sort,
    };
    if (browser.news.fault != NULL)
        return browser.news.fault;
    char *fault =
        options->print != NULL ? print_frames(&watch, &browser, options) : browse(&watch, &browser);
    browser_free(&browser);
    return fault;
}
