/* A seccomp profile is either refused with a reason, or becomes a filter of a size that the kernel takes. */
#include "box/privileges/filter.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct sock_fprog filter = {0};
    struct error err = {0};
    if (filter_from_json((const char *)data, size, 0xff, &filter, &err))
        assert(filter.len > 0 && filter.len <= BPF_MAXINSNS &&
               BPF_CLASS(filter.filter[filter.len - 1].code) == BPF_RET);
    else
        assert(err.status == STATUS_REFUSED && err.message[0]);
    filter_free(&filter);
    return 0;
}
