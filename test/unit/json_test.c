/* The JSON writer: nesting, line breaks, numbers, and text that cannot leave a script element. */
#include "command/util/json.h"
#include "unit.h"

#include <math.h>
#include <stdlib.h>

static char *written;
static size_t written_size;
static FILE *stream;

static struct json *begin(void)
{
    stream = open_memstream(&written, &written_size);
    assert_non_null(stream);
    return json_open(stream);
}

static void assert_wrote(struct json *json, const char *expected)
{
    json_close(json);
    assert_int_equal(fclose(stream), 0);
    assert_string_equal(written, expected);
    free(written);
}

TEST(json_breaks_a_line_after_the_comma_and_only_where_asked)
{
    struct json *json = begin();
    JSON_OBJECT (json, "flags")
        json_bool(json, "on", true);
    JSON_ROWS (json, "rows")
        for (int i = 0; i < 2; i++)
            JSON_ROW (json)
                json_string(json, ",", i == 0 ? "," : NULL);
    JSON_ARRAY (json, "empty")
        json_newline(json);
    assert_wrote(json, "{\"flags\":{\"on\":true},\n\"rows\":[\n{\",\":\",\"},\n{\",\":null}],"
                       "\"empty\":[\n]}\n");
}

TEST(json_keeps_whole_numbers_exact_and_gives_null_for_what_is_not_finite)
{
    struct json *json = begin();
    JSON_ARRAY (json, "n") {
        json_int(json, NULL, INT64_MIN);
        json_int(json, NULL, 0);
        json_uint(json, NULL, UINT64_MAX);
        json_double(json, NULL, "%.3f", 2.0 / 3);
        json_double(json, NULL, "%g", NAN);
        json_double(json, NULL, "%f", -INFINITY);
    }
    assert_wrote(json, "{\"n\":[-9223372036854775808,0,18446744073709551615,0.667,null,null]}\n");
}

TEST(json_text_can_neither_end_a_script_element_nor_open_a_comment_in_it)
{
    struct json *json = begin();
    json_string(json, "<", "</script><!--\"\\é");
    assert_wrote(json, "{\"\\u003c\":\"\\u003c/script>\\u003c!--\\\"\\\\é\"}\n");
}
