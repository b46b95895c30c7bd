#define FUNCTION(name, body) \
  __asm__(".text; .globl " #name "; .type " #name ", @function; " #name ": " body "; .size " #name ", .-" #name);
