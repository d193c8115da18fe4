/* Clean-up attributes: `cleanup_close int fd = open(...);` is closed on every way out of its scope.
 * None of them changes errno. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CLEANUP(function) __attribute__((cleanup(function)))
#define cleanup_free CLEANUP(free_pointer)
#define cleanup_close CLEANUP(close_descriptor)
#define cleanup_dir CLEANUP(close_directory)

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void free_pointer(void *pointer)
{
    const int saved = errno;
    free(*(void **)pointer);
    errno = saved;
}

static inline void close_descriptor(int *fd)
{
    const int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline void close_directory(DIR **dir)
{
    const int saved = errno;
    if (*dir)
        closedir(*dir);
    errno = saved;
}

/* Returns the descriptor and sets the variable to -1, so that `cleanup_close` leaves it open. */
static inline int take_descriptor(int *fd)
{
    const int taken = *fd;
    *fd = -1;
    return taken;
}
