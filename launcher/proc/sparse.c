#include "proc/sparse.h"

#include "base/alloc.h"
#include "base/cleanup.h"

#include <string.h>
#include <sys/param.h>

enum { SMALL_PAGE_BYTES = 4096, SMALL_PAGES = HUGE_PAGE_BYTES / SMALL_PAGE_BYTES };

int huge_page_sparseness(int fd, uint64_t offset)
{
    static const char zeros[SMALL_PAGE_BYTES];
    cleanup_free char *page = xcalloc(1, HUGE_PAGE_BYTES);
    if (pread(fd, page, HUGE_PAGE_BYTES, (off_t)roundup(offset, (uint64_t)HUGE_PAGE_BYTES)) !=
        HUGE_PAGE_BYTES)
        return 0;
    size_t written = 0;
    for (size_t i = 0; i < SMALL_PAGES; i++)
        written += memcmp(page + i * SMALL_PAGE_BYTES, zeros, sizeof zeros) != 0;
    return written == 0 ? 0 : written <= SMALL_PAGES / 4 ? 1 : -1;
}
