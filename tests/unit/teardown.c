/* When the teardown looks for orphans again. */
#include "init/teardown.h"

#include <criterion/criterion.h>

static int64_t rest_ms(int64_t cpu_us, bool child_exited)
{
    return teardown_next_step_at(&(struct teardown_step){1000, cpu_us, child_exited}) - 1000;
}

Test(teardown, a_childs_exit_brings_the_next_step_at_once)
{
    cr_assert_eq(rest_ms(200, true), 0);
    cr_assert_eq(rest_ms(200, false), 50);
}

Test(teardown, a_costly_step_is_followed_by_a_rest_no_longer_than_a_rescan)
{
    cr_assert_eq(rest_ms(20000, true), 20);
    cr_assert_eq(rest_ms(400000, true), 50);
}
