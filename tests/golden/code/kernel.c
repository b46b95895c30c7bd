/* Assembly only, so that every compiler gives the same bytes. -DHEAD is the changed side. */
#include "function.h"

#ifdef HEAD
FUNCTION(optstat_run, "mov $500, %ecx; 1: add %ecx, %eax; add %ecx, %eax; dec %ecx; jnz 1b; ret")
#else
FUNCTION(optstat_run, "mov $1000, %ecx; 1: add %ecx, %eax; dec %ecx; jnz 1b; ret")
#endif
