/* Making the release files, for install.c and wheel.c. */
#pragma once

#include "support/shell.h"

#define MAKE "env -u MAKEFLAGS -u MAKELEVEL make --silent"

/* The release files are slow to make, so the first test of a run that wants them makes them. BUILD is spelt
 * as the outer make spelt it, since the recorded header dependencies go by that name. */
static inline void make_once(const char *goal)
{
    assert_status(sh("exec 9>$STAGE/make.lock && flock 9 && cd $CHECKOUT && { test -e $STAGE/made-%1$s || "
                     "PATH=$PATH:$TEST_TOOLS/packaging/bin " MAKE
                     " -j$(nproc) BUILD=$(realpath --relative-base=. $BUILD_FOLDER) %1$s; } && "
                     "touch $STAGE/made-%1$s",
                     goal),
                  0);
}
