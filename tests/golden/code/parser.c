/* Assembly only, so that every compiler gives the same bytes. -DHEAD is the changed side. */
#include "function.h"

#ifdef HEAD
FUNCTION(parse, "push %rbx; mov %rdi, %rbx; 1: movzbl (%rbx), %eax; lea (%rax,%rax,4), %eax; add $7, %eax;"
                "inc %rbx; test %al, %al; jnz 1b; pop %rbx; ret")
FUNCTION(emit, "xor %eax, %eax; ret")
FUNCTION(flush, "mov %rdi, (%rsi); ret")
#else
FUNCTION(parse, "push %rbx; mov %rdi, %rbx; 1: call scan; inc %rbx; test %al, %al; jnz 1b; pop %rbx; ret")
FUNCTION(scan, "movzbl (%rbx), %eax; lea (%rax,%rax,4), %eax; add $7, %eax; ret")
FUNCTION(emit, "mov $0, %eax; ret")
#endif
FUNCTION(reset, "movq $0, (%rdi); ret")
