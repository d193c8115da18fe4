/* Whether huge pages are wasted. The kernel does not tell which parts of one were ever touched, so we look:
 * a huge page that holds a little data and otherwise zeros was probably written only here and there. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { HUGE_PAGE_BYTES = 2 << 20, HUGE_PAGES_PROBED = 8 };

/* For the first whole huge page from `offset` on, in a file or in /proc/PID/mem: 1 if it is sparse, -1 if it
 * is dense, and 0 if it is all zeros or cannot be read. Add these up to let several pages vote. */
int huge_page_sparseness(int fd, uint64_t offset);
