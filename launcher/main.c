/* Picks the command, and prints the error that it comes back with. */
#include "base/cleanup.h"
#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"

int main(void)
{
    return STATUS_REFUSED;
}
