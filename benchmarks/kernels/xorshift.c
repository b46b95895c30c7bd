#include <stdint.h>

enum { N = 4000 };
uint64_t state;

void optstat_setup(void) {
  for (int i = 0; i < N; i++) state += i;
}

void optstat_run(void) {
  uint64_t s = state;
  for (int i = 0; i < N; i++) s ^= s << 13, s ^= s >> 7, s ^= s << 17;
  state = s;
}
