/* The help of `trainbox run`, made from the option table. */
#pragma once

void help_print_run(void);
